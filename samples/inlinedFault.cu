// A wild store three inlined calls deep. With the argument "healthy" it stores nothing wild and
// exits with 3; with "host" the host crashes instead.
#include <cstdio>
#include <cstring>

template <typename T, int N> struct Tile {};

template <typename Layout> __device__ __forceinline__ void store(float *out, long index, float value)
{
    out[index] = value;                                // @store
}

__device__ __forceinline__ void scale(float *out, long index, float factor)
{
    store<Tile<Tile<float, 4>, 8>>(out, index, factor * threadIdx.x); // @scale
}

__device__ __forceinline__ void scatter(float *out, long stride)
{
    long index = blockIdx.x * blockDim.x + threadIdx.x;
    scale(out, index == 77 ? index * stride : index, 2.0f); // @scatter
}

__global__ void spread(float *out, long stride)
{
    scatter(out, stride);                              // @kernel
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    float *out = nullptr;
    if (strcmp(mode, "host") == 0) {
        *(volatile float *)(long)argc = 1;             // @host-crash
    }
    cudaMalloc(&out, 128 * sizeof(float));
    spread<<<2, 64>>>(out, strcmp(mode, "healthy") == 0 ? 1 : 1L << 32); // @launch
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
    return 3;
}
