// A busy kernel with a line that no thread reaches.
#include <cstdio>

__global__ void count(int *total, int rounds)
{
    int sum = 0;
    for (int round = 0; round < rounds; ++round) {
        if (sum < 0) {
            sum = 0; // @unreached
        }
        sum += 1;
    }
    atomicAdd(total, sum);
}

int main()
{
    const int blocks = 64, threads = 256, rounds = 2000;
    int *total;
    cudaMallocManaged(&total, sizeof(int));
    *total = 0;
    count<<<blocks, threads>>>(total, rounds);
    cudaDeviceSynchronize();
    printf("Result = %s\n", *total == blocks * threads * rounds ? "PASS" : "FAIL");
}
