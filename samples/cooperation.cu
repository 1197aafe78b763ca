// Threads that work together: shuffles, votes, barriers, atomics, a lock and cooperative groups.
// Each thread checks what it gets against what the definition of the operation says.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>

namespace cg = cooperative_groups;

constexpr unsigned ALL = 0xffffffff;
constexpr int BLOCKS = 3, THREADS = 96, TOTAL = BLOCKS * THREADS;

__managed__ int failures, finished;

#define EXPECT(condition)                                                               \
    if (!(condition) && atomicAdd(&failures, 1) < 10)                                   \
    printf("line %d, thread %d: %s\n", __LINE__, threadIdx.x, #condition)

__global__ void warps()
{
    int lane = threadIdx.x % 32;
    int sum = lane;
    for (int distance = 16; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(ALL, sum, distance);
    }
    EXPECT(sum == 31 * 32 / 2);                         // @reduced
    EXPECT(__shfl_sync(ALL, lane * 0.5, 3, 8) == (lane / 8 * 8 + 3) * 0.5);
    EXPECT(__shfl_up_sync(ALL, lane, 2, 16) == (lane % 16 < 2 ? lane : lane - 2));
    EXPECT(__shfl_down_sync(ALL, lane, 5) == (lane > 26 ? lane : lane + 5));
    EXPECT(__ballot_sync(ALL, lane % 4 == 0) == 0x11111111);
    EXPECT(__any_sync(ALL, lane == 7) && !__all_sync(ALL, lane != 7));
    EXPECT(__match_any_sync(ALL, lane / 8) == 0xffu << lane / 8 * 8);
    int same;
    EXPECT(__match_all_sync(ALL, 1ll << 40, &same) == ALL && same);
#if __CUDA_ARCH__ >= 800
    EXPECT(__reduce_min_sync(ALL, lane - 9) == -9);
#endif
    if (lane % 2) {
        EXPECT(__shfl_sync(0xaaaaaaaa, lane, 1) == 1);
    } else {
        EXPECT(__ballot_sync(0x55555555, lane < 4) == 5);
    }
    __syncwarp();
    atomicAdd(&finished, 1);
}

__global__ void barriers()
{
    __shared__ int forward[THREADS];
    extern __shared__ double backward[];
    int id = threadIdx.x, mirror = THREADS - 1 - id;
    forward[id] = id;
    backward[mirror] = id;
    __syncthreads();
    EXPECT(forward[mirror] == mirror && backward[id] == mirror);
    EXPECT(__syncthreads_count(id % 3 == 0) == THREADS / 3);
    EXPECT(__syncthreads_or(id == 70) && !__syncthreads_and(id != 70));

    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    EXPECT(cg::reduce(tile, id, cg::plus<int>()) == id / 8 * 64 + 28);
    EXPECT(tile.shfl(id, 7) == (id | 7));
    atomicAdd(&finished, 1);
}

struct Totals {
    int sum, least, most, lock, guarded;
    unsigned wrapped, bits;
    unsigned long long wide;
    float single;
    double precise;
};

__global__ void atomics(Totals *totals)
{
    __shared__ int inBlock;
    int id = blockIdx.x * THREADS + threadIdx.x;
    inBlock = 0;
    __syncthreads();
    atomicSub(&inBlock, 2);
    atomicAdd(&totals->sum, id);
    atomicMin(&totals->least, -id);
    atomicMax(&totals->most, id);
    atomicInc(&totals->wrapped, 99);
    atomicOr(&totals->bits, 1u << id % 20);
    atomicAdd(&totals->wide, 1ull << 33);
    atomicAdd(&totals->single, 0.5f);
    atomicAdd(&totals->precise, 0.25);
    if (id % 16 == 0) {
        while (atomicCAS(&totals->lock, 0, 1) != 0) {
        }
        ++*(volatile int *)&totals->guarded;
        __threadfence();
        atomicExch(&totals->lock, 0);
    }
    __syncthreads();
    EXPECT(inBlock == -2 * THREADS);
    atomicAdd(&finished, 1);
}

int main()
{
    Totals *onDevice, t = {};
    cudaMalloc(&onDevice, sizeof t);
    cudaMemset(onDevice, 0, sizeof t);
    warps<<<BLOCKS, THREADS>>>();
    barriers<<<BLOCKS, THREADS, THREADS * sizeof(double)>>>();
    atomics<<<BLOCKS, THREADS>>>(onDevice);
    cudaError_t status = cudaMemcpy(&t, onDevice, sizeof t, cudaMemcpyDeviceToHost);
    bool passed = status == cudaSuccess && failures == 0 && finished == 3 * TOTAL &&
                  t.sum == TOTAL * (TOTAL - 1) / 2 && t.least == 1 - TOTAL && t.most == TOTAL - 1 &&
                  t.wrapped == TOTAL % 100 && t.bits == 0xfffff && t.wide == TOTAL * (1ull << 33) &&
                  t.single == TOTAL / 2 && t.precise == TOTAL / 4 && t.guarded == TOTAL / 16;
    printf("%s\nResult = %s\n", cudaGetErrorString(status), passed ? "PASS" : "FAIL");
    return !passed;
}
