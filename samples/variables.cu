// A variable in each address space and of each kind of type, with values that follow from the
// thread's index.
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

constexpr int THREADS = 64;

enum Phase { Load, Compute = 4, Store };

struct Settings {
    int stride;
    float gain;
    unsigned mode : 3;
    int bias : 7;
    Phase phase;
};

struct Counter {
    int total;

    __device__ int add(int amount)
    {
        total += amount;                               // @method
        return total;
    }
};

__constant__ float weights[4] = {0.5f, 1.5f, 2.5f, 3.5f};
__device__ int launches = 7;
__managed__ int answer = 42;

__device__ __forceinline__ int cube(int x)
{
    int square = x * x;
    return square * x;                                 // @inlined
}

__device__ double blend(const Settings &settings, int *history, float weight)
{
    double mixed = history[1] * weight;
    long long wide = (1LL << 40) + history[2];
    mixed += settings.gain;                            // @blend
    return mixed + (wide >> 40);
}

__device__ float narrow(int id)
{
    __half h = __float2half(id + 0.25f);
    __nv_bfloat16 b = __float2bfloat16(-1.5f);
    __nv_fp8_e4m3 small;
    __nv_fp8_e5m2 tiny;
    small.__x = 0x3c;                                  // 1.5
    tiny.__x = 0xc0;                                   // -2
    float4 corner = make_float4(1, 2, 3, id);
    return __half2float(h) + __bfloat162float(b) + corner.w + small.__x + tiny.__x;  // @narrow
}

__global__ void inspect(float *out, Settings settings, int count, const char *label)
{
    __shared__ int tile[THREADS];
    extern __shared__ float spill[];
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    int history[3] = {id, 2 * id, 3 * id};
    bool odd = id % 2;
    char letter = label[id % 4];
    short little = -id;
    tile[threadIdx.x] = 10 * id;                       // @filled
    spill[threadIdx.x] = id / 4.0f;
    __syncthreads();

    Counter counter = {100};
    int *neighbour = &tile[(threadIdx.x + 1) % THREADS];
    int value = *neighbour;                            // @spaces
    if (odd) {
        value += cube(id);                             // @odd
    } else {
        value += counter.add(id);                      // @even
    }
    double mixed = blend(settings, history, weights[id % 4]);
    float narrowed = narrow(id);
    out[id] = value + mixed + narrowed + letter + little + odd + count + launches + answer;  // @store
}

int main()
{
    float *out;
    char *label;
    cudaMallocManaged(&out, 2 * THREADS * sizeof(float));
    cudaMalloc(&label, 64);
    cudaMemcpy(label, "cuda", 5, cudaMemcpyHostToDevice);
    inspect<<<2, THREADS, THREADS * sizeof(float)>>>(out, {3, 0.75f, 5, -9, Compute}, 128, label);
    bool right = cudaDeviceSynchronize() == cudaSuccess;
    for (int id = 0; id < 2 * THREADS && right; ++id) {  // @check
        int value = 10 * (id / THREADS * THREADS + (id + 1) % THREADS) + (id % 2 ? id * id * id : 100 + id);
        double mixed = 2 * id * (0.5 + id % 4) + 1.75;
        double narrowed = 2 * id - 1.25 + 0x3c + 0xc0;
        right = out[id] == float(value + mixed + narrowed + "cuda"[id % 4] - id + id % 2 + 177);
    }
    puts(right ? "Result = PASS" : "Result = FAIL");
    return !right;
}
