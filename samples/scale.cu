// A kernel for other programs to load while they run: as a cubin, from a shared library, or
// through NVRTC.

extern "C" __global__ void scale(int *values, int factor)
{
    int index = threadIdx.x;                           // @first
    int scaled = index * factor;
    values[index] = scaled;                            // @store
}

#ifndef __CUDACC_RTC__
// Runs the kernel on 32 threads and returns the sum of their results, or -1.
extern "C" int scaledSum(int factor)
{
    int values[32], *onDevice, sum = 0;
    if (cudaMalloc(&onDevice, sizeof values) != cudaSuccess) return -1;
    scale<<<1, 32>>>(onDevice, factor);
    if (cudaMemcpy(values, onDevice, sizeof values, cudaMemcpyDeviceToHost) != cudaSuccess) return -1;
    for (int value : values) sum += value;
    return cudaFree(onDevice) == cudaSuccess ? sum : -1;
}
#endif
