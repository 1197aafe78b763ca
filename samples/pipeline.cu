// Runs a few steps of upload, two kernels and download, each step inside an NVTX range.
//
//   pipeline [STEPS]

#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvToolsExt.h>

const int COUNT = 256;

__global__ void scale(float *values, float factor)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

template <int AMOUNT>
__global__ void shift(float *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += AMOUNT;                // @shift
}

static void step(float *host, float *device)
{
    nvtxRangePushA("step");
    cudaMemcpy(device, host, COUNT * sizeof(float), cudaMemcpyHostToDevice);  // @upload
    scale<<<4, 64>>>(device, -1.0f);                                        // @launch-scale
    shift<3><<<2, 128>>>(device);                                           // @launch-shift
    cudaDeviceSynchronize();                                                // @wait
    cudaMemcpy(host, device, COUNT * sizeof(float), cudaMemcpyDeviceToHost);  // @download
    nvtxRangePop();
}

int main(int argc, char **argv)
{
    int steps = argc > 1 ? atoi(argv[1]) : 5;
    float host[COUNT] = {};
    float *device;
    nvtxRangePushA("whole run");
    cudaMalloc(&device, sizeof host);
    cudaMemset(device, 0, sizeof host);
    for (int i = 0; i < steps; ++i) {
        step(host, device);
    }
    cudaFree(device);
    nvtxRangePop();

    // Each step turns x into 3 - x.
    bool right = cudaGetLastError() == cudaSuccess && host[COUNT - 1] == steps % 2 * 3;  // @check
    printf("Result = %s\n", right ? "PASS" : "FAIL");
    return right ? 0 : 1;
}
