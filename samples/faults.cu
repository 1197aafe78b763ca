// One thread in 256 goes wrong, in the way that the argument names.
//
//   faults wild | misaligned | shared | assert | trap | every | call | none

#include <cassert>
#include <cstdio>
#include <cstring>

enum Fault { NONE, WILD, MISALIGNED, SHARED, ASSERT, TRAP, EVERY, CALL, FAULTS };
static const char *const NAMES[FAULTS] = {"none",   "wild", "misaligned", "shared",
                                          "assert", "trap", "every",      "call"};

const int CULPRIT = 173;  // block 2, thread 45

__device__ void store(int *place, int value)
{
    *place = value;                                    // @store
}

__global__ void misbehave(int *out, Fault fault)
{
    __shared__ int scratch[64];
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    bool culprit = id == CULPRIT;

    long long offset = sizeof(int) * id;
    offset += culprit && fault == WILD ? 1LL << 40 : 0;
    offset += culprit && fault == MISALIGNED ? 1 : 0;
    offset += fault == EVERY ? 1LL << 40 : 0;
    int slot = culprit && fault == SHARED ? 1 << 20 : threadIdx.x;

    scratch[slot] = id;                                // @shared
    assert(!(culprit && fault == ASSERT));             // @assert
    if (culprit && fault == TRAP) {
        __trap();                                      // @trap
    }
    store((int *)((char *)out + offset), scratch[threadIdx.x]);  // @call
}

int main(int argc, char **argv)
{
    int fault = NONE;
    while (argc == 2 && fault < FAULTS && strcmp(argv[1], NAMES[fault]) != 0) {
        ++fault;
    }
    if (argc > 2 || fault == FAULTS) {
        fprintf(stderr, "usage: %s wild|misaligned|shared|assert|trap|every|call|none\n", argv[0]);
        return 2;
    }

    int *out;
    cudaMalloc(&out, 256 * sizeof(int));
    if (fault == CALL) {
        void *huge;
        cudaMalloc(&huge, 1ULL << 50);                 // @failing-call
        cudaGetLastError();
    }
    misbehave<<<4, 64>>>(out, Fault(fault));           // @launch
    cudaError_t status = cudaDeviceSynchronize();
    printf("status: %s\n", cudaGetErrorName(status));
    return status != cudaSuccess;
}
