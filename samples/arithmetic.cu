// Does the same arithmetic on the device and on the host, and compares the results:
// integers, bit intrinsics, rounding modes, math functions, and 16- and 8-bit floats.

#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int CASES = 256;

struct Results {
    uint64_t exact[160];
    double close[40];
    int exactCount;
    int closeCount;

    template <typename T> __host__ __device__ void put(T value)
    {
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof value);
        exact[exactCount++] = bits;
    }

    __host__ __device__ void approximate(double value) { close[closeCount++] = value; }
};

// The host does with plain C++ what the device does with an intrinsic.
#ifdef __CUDA_ARCH__
#define EITHER(device, host) (device)
#else
#define EITHER(device, host) (host)
#endif

template <typename F> auto rounded(int mode, F compute)
{
    fesetround(mode);
    volatile auto result = compute();
    fesetround(FE_TONEAREST);
    return result;
}

#define DIRECTED(out, intrinsic, arguments, host)                                       \
    out.put(EITHER(intrinsic##_rn arguments, rounded(FE_TONEAREST, [&] { return host; })));  \
    out.put(EITHER(intrinsic##_rz arguments, rounded(FE_TOWARDZERO, [&] { return host; }))); \
    out.put(EITHER(intrinsic##_ru arguments, rounded(FE_UPWARD, [&] { return host; })));     \
    out.put(EITHER(intrinsic##_rd arguments, rounded(FE_DOWNWARD, [&] { return host; })))

template <typename T> __host__ __device__ void integers(Results &out, T a, T b)
{
    T divisor = b == 0 || b == T(-1) ? T(3) : b;
    out.put(T(uint64_t(a) * uint64_t(b) - uint64_t(a)));
    out.put(T(a / divisor ^ a % divisor));
    out.put(T(a >> (b & 7)));
    out.put(int64_t(a < b ? a : b));
    out.put(float(a));
}

uint32_t reversed(uint32_t bits)
{
    uint32_t result = 0;
    for (int i = 0; i < 32; ++i) {
        result |= (bits >> i & 1) << (31 - i);
    }
    return result;
}

__host__ __device__ void bitTricks(Results &out, uint64_t a, uint64_t b)
{
    uint32_t low = a, high = b;
    [[maybe_unused]] uint64_t both = uint64_t(high) << 32 | low;
    unsigned __int128 wide = (unsigned __int128)a * b + ((unsigned __int128)b << 64 | a);
    out.put(uint64_t(wide >> 61));
    out.put(uint64_t(wide / (b | 1)));
    out.put(EITHER(__popcll(a), __builtin_popcountll(a)));
    out.put(EITHER(__clz(low), low ? __builtin_clz(low) : 32));
    out.put(EITHER(__ffsll(a), __builtin_ffsll(a)));
    out.put(EITHER(__brev(low), reversed(low)));
    out.put(EITHER(__byte_perm(low, high, 0x0123), __builtin_bswap32(low)));
    out.put(EITHER(__funnelshift_l(low, high, 11), uint32_t(both << 11 >> 32)));
    out.put(EITHER(__mulhi(int(low), int(high)), int(int64_t(int(low)) * int(high) >> 32)));
    out.put(EITHER(__umul24(low, high), (low & 0xffffff) * (high & 0xffffff)));
    out.put(EITHER(__usad(low, high, 1), (low > high ? low - high : high - low) + 1));
    out.put(EITHER(__dp4a(low & 0xffff, 0x0302u, 5u), (low & 255) * 2 + (low >> 8 & 255) * 3 + 5));
    out.put(EITHER(__vsadu4(low & 0xffff, 0), (low & 255) + (low >> 8 & 255)));
    out.put(low >> 5 & 0x3ff);
}

__host__ __device__ void roundings(Results &out, double x, double y, long long whole)
{
    volatile double a = x, b = y;
    volatile float f = x, g = y;
    volatile long long n = whole;
    DIRECTED(out, __fadd, (f, g), f + g);
    DIRECTED(out, __fmul, (f, g), f * g);
    DIRECTED(out, __fdiv, (f, g), f / g);
    DIRECTED(out, __fmaf, (f, g, f), fmaf(f, g, f));
    DIRECTED(out, __fsqrt, (fabsf(f)), sqrtf(fabsf(f)));
    DIRECTED(out, __dadd, (a, b), a + b);
    DIRECTED(out, __dmul, (a, b), a * b);
    DIRECTED(out, __ddiv, (a, b), a / b);
    DIRECTED(out, __fma, (a, b, a), fma(a, b, a));
    DIRECTED(out, __dsqrt, (fabs(a)), sqrt(fabs(a)));
    DIRECTED(out, __double2float, (a), float(a));
    DIRECTED(out, __ll2float, (n), float(n));
    DIRECTED(out, __ll2double, (n), double(n));
    DIRECTED(out, __float2int, (f), int(lrintf(f)));
}

__host__ __device__ void smallFloats(Results &out, float f, float g)
{
    __half h = f, k = g;
    __nv_bfloat16 p = f, q = g;
    out.put(h + k);
    out.put(h * k);
    out.put(-h);
    out.put(h < k);
    out.put(__hmax(h, k));
    out.put(__float2half_rd(f * 1e-6f));
    out.put(__float2half_ru(f * 1e4f));
    out.put(__half2int_rz(h));
    out.put(__hmul2(__floats2half2_rn(f, g), __halves2half2(k, k)));
    out.put(p - q);
    out.put(p * q);
    out.put(float(p));
    out.put(__float2bfloat16_rz(f));
    out.put(__nv_fp8_e4m3(f * 20));
    out.put(__nv_fp8_e5m2(g / 4096));
    out.put(float(__nv_fp8_e4m3(g)));
    out.put(float(__nv_fp8_e5m2(f)));
}

template <typename T> __host__ __device__ void mathFunctions(Results &out, T x, T y)
{
    out.approximate(sin(x * 10000));
    out.approximate(cos(x));
    out.approximate(exp(x / 8));
    out.approximate(log(fabs(x)));
    out.approximate(pow(fabs(x), y / 16));
    out.approximate(atan2(x, y));
    out.approximate(tanh(x / 16));
    out.approximate(erf(x / 16));
    out.approximate(cbrt(x));
    out.approximate(hypot(x, y));
    out.put(fmod(x, y));
    out.put(floor(x) + round(y) + trunc(x) + ceil(y));
    out.put(copysign(fmin(x, y), y));
}

__host__ __device__ void compute(Results &out, int seed)
{
    uint64_t a = (seed + 1) * 0x9e3779b97f4a7c15ull, b = (a ^ a >> 29) * 0xbf58476d1ce4e5b9ull;
    double x = double(int64_t(a)) / 0x1p58, y = double(int64_t(b)) / 0x1p59;
    b >>= seed % 64;
    out.exactCount = out.closeCount = 0;                // @compute
    integers<int8_t>(out, a, b);
    integers<uint8_t>(out, a, b);
    integers<int16_t>(out, a, b);
    integers<uint16_t>(out, a, b);
    integers<int32_t>(out, a, b);
    integers<uint32_t>(out, a, b);
    integers<int64_t>(out, a, b);
    integers<uint64_t>(out, a, b);
    bitTricks(out, a, b);
    roundings(out, x, y, a);
    smallFloats(out, x, y);
    mathFunctions<float>(out, x, y);
    mathFunctions<double>(out, x, y);
}

__global__ void computeAll(Results *results)
{
    int seed = blockIdx.x * blockDim.x + threadIdx.x;
    compute(results[seed], seed);
}

int countDifferences(const Results &device, int seed)
{
    Results host;
    compute(host, seed);
    int differences = device.exactCount != host.exactCount;
    for (int i = 0; i < host.exactCount; ++i) {
        if (device.exact[i] != host.exact[i]) {
            printf("case %d, result %d: %#lx, expected %#lx\n", seed, i, device.exact[i], host.exact[i]);
            ++differences;
        }
    }
    for (int i = 0; i < host.closeCount; ++i) {
        double tolerance = i < host.closeCount / 2 ? 1e-6 : 1e-14;  // float, then double
        if (!(fabs(device.close[i] - host.close[i]) <= tolerance * fabs(host.close[i]))) {
            printf("case %d, function %d: %.17g, expected %.17g\n", seed, i, device.close[i], host.close[i]);
            ++differences;
        }
    }
    return differences;
}

int main()
{
    Results *results;
    cudaMallocManaged(&results, CASES * sizeof(Results));
    computeAll<<<CASES / 64, 64>>>(results);
    cudaError_t status = cudaDeviceSynchronize();
    int differences = status != cudaSuccess;
    for (int seed = 0; seed < CASES && !differences; ++seed) {
        differences = countDifferences(results[seed], seed);
    }
    printf("%s\nResult = %s\n", cudaGetErrorString(status), differences ? "FAIL" : "PASS");
    return differences != 0;
}
