// A grid of 1,048,576 threads, far more than can be resident at once, or of argv[1] blocks.
#include <cstdio>
#include <cstdlib>

__global__ void label(unsigned *labels)
{
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    labels[id] = 3 * id + 1;                           // @label
}

int main(int argc, char **argv)
{
    const unsigned blocks = argc > 1 ? atoi(argv[1]) : 4096, threads = 256;
    unsigned *labels;
    if (cudaMallocManaged(&labels, blocks * threads * sizeof *labels) != cudaSuccess) return 2;
    label<<<blocks, threads>>>(labels);

    bool right = cudaDeviceSynchronize() == cudaSuccess;
    for (unsigned id = 0; right && id < blocks * threads; ++id) right = labels[id] == 3 * id + 1;
    printf("Result = %s\n", right ? "PASS" : "FAIL");
    return !right;
}
