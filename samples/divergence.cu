// Branches, inlined calls and a barrier: the things that make stepping a warp hard.
#include <cstdio>

constexpr int threads = 128;

__device__ __forceinline__ int square(int x)
{
    int product = x * x;                               // @square
    return product;                                    // @square-return
}

__device__ int sumTo(int n)
{
    if (n == 0)                                        // @recursion
        return 0;
    int below = sumTo(n - 1);                          // @recurse
    return below + n;                                  // @add
}

__global__ void diverge(int *out)
{
    __shared__ int values[threads];
    int id = threadIdx.x;                              // @entry
    int value;
    // A line with no code.                               @comment
    if (id % 2 == 0) {                                 // @branch
        value = square(id);                            // @even
    } else {
        value = sumTo(id % 5);                         // @odd
    }
    values[id] = value;                                // @join
    __syncthreads();                                   // @barrier
    out[id] = values[threads - 1 - id];                // @exchange
}                                                      // @end

int main()
{
    int *out;
    cudaMallocManaged(&out, threads * sizeof(int));    // @main
    diverge<<<1, threads>>>(out);                      // @first-launch
    diverge<<<1, threads>>>(out);                      // @second-launch
    bool right = cudaDeviceSynchronize() == cudaSuccess;
    for (int id = 0; id < threads; ++id) {             // @check
        int other = threads - 1 - id, n = other % 5;
        right = right && out[id] == (other % 2 == 0 ? other * other : n * (n + 1) / 2);
    }
    std::puts(right ? "Result = PASS" : "Result = FAIL");
    return right ? 0 : 1;
}
