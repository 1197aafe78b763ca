// Multiplies two matrices in shared-memory tiles and checks the product on the host.
//
//   matrixMul [ROWS INNER COLUMNS]    A is ROWS x INNER, B is INNER x COLUMNS
//
// Comments that start with "@" name the lines that the tests stop at.

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                     \
    do {                                                                                \
        cudaError_t status = (call);                                                    \
        if (status != cudaSuccess) {                                                    \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                    \
        }                                                                               \
    } while (0)

struct Shape {
    int rows;
    int inner;
    int columns;
};

// Elements past the edge read as zero, so that any size works.
__device__ float element(const float *matrix, int row, int column, int height, int width)
{
    bool inside = row < height && column < width;      // @element
    return inside ? matrix[row * width + column] : 0.0f;
}

template <int TILE>
__global__ void multiplyTiles(float *C, const float *A, const float *B, Shape shape)
{
    __shared__ float tileA[TILE][TILE];
    __shared__ float tileB[TILE][TILE];

    int tx = threadIdx.x;                              // @kernel-entry
    int ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int column = blockIdx.x * TILE + tx;
    float sum = 0.0f;                                  // @kernel

    for (int start = 0; start < shape.inner; start += TILE) {
        tileA[ty][tx] = element(A, row, start + tx, shape.rows, shape.inner);        // @load
        tileB[ty][tx] = element(B, start + ty, column, shape.inner, shape.columns);
        __syncthreads();                               // @barrier

        for (int k = 0; k < TILE; ++k) {
            sum += tileA[ty][k] * tileB[k][tx];        // @accumulate
        }
        __syncthreads();
    }

    if (row < shape.rows && column < shape.columns) {
        C[row * shape.columns + column] = sum;         // @store
    }
}

// Small whole numbers keep every product and sum exact in a float.
static std::vector<float> fill(int count, int period)
{
    std::vector<float> matrix(count);
    for (int i = 0; i < count; ++i) {
        matrix[i] = i % period + 1;
    }
    return matrix;
}

static std::vector<float> multiplyOnDevice(const float *A, const float *B, Shape shape)
{
    const int tile = 16;
    size_t bytesA = sizeof(float) * shape.rows * shape.inner;
    size_t bytesB = sizeof(float) * shape.inner * shape.columns;
    size_t bytesC = sizeof(float) * shape.rows * shape.columns;

    float *deviceA, *deviceB, *deviceC;
    CHECK(cudaMalloc(&deviceA, bytesA));               // @first-cuda-call
    CHECK(cudaMalloc(&deviceB, bytesB));
    CHECK(cudaMalloc(&deviceC, bytesC));
    CHECK(cudaMemcpy(deviceA, A, bytesA, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(deviceB, B, bytesB, cudaMemcpyHostToDevice));

    dim3 block(tile, tile);
    dim3 grid((shape.columns + tile - 1) / tile, (shape.rows + tile - 1) / tile);
    multiplyTiles<tile><<<grid, block>>>(deviceC, deviceA, deviceB, shape);          // @launch
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());                    // @wait

    std::vector<float> C(shape.rows * shape.columns);
    CHECK(cudaMemcpy(C.data(), deviceC, bytesC, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(deviceA));
    CHECK(cudaFree(deviceB));
    CHECK(cudaFree(deviceC));
    return C;
}

static int countWrong(const float *C, const float *A, const float *B, Shape shape)
{
    int wrong = 0;
    for (int row = 0; row < shape.rows; ++row) {
        for (int column = 0; column < shape.columns; ++column) {
            float expected = 0.0f;
            for (int k = 0; k < shape.inner; ++k) {
                expected += A[row * shape.inner + k] * B[k * shape.columns + column];
            }
            wrong += C[row * shape.columns + column] != expected;
        }
    }
    return wrong;
}

static bool validSize(int size)
{
    return size >= 1 && size <= 16384;
}

int main(int argc, char **argv)
{
    Shape shape = {32, 32, 48};                        // @main
    if (argc == 4) {
        shape = {atoi(argv[1]), atoi(argv[2]), atoi(argv[3])};
    }
    bool valid = validSize(shape.rows) && validSize(shape.inner) && validSize(shape.columns);
    if ((argc != 1 && argc != 4) || !valid) {
        fprintf(stderr, "usage: %s [ROWS INNER COLUMNS], each from 1 to 16384\n", argv[0]);
        return 2;
    }
    printf("A(%d x %d) * B(%d x %d)\n", shape.rows, shape.inner, shape.inner, shape.columns);

    std::vector<float> A = fill(shape.rows * shape.inner, 7);
    std::vector<float> B = fill(shape.inner * shape.columns, 5);
    std::vector<float> C = multiplyOnDevice(A.data(), B.data(), shape);

    int wrong = countWrong(C.data(), A.data(), B.data(), shape);                     // @check
    if (wrong != 0) {
        printf("Result = FAIL (%d wrong elements)\n", wrong);
        return 1;
    }
    printf("Result = PASS\n");
    return 0;
}
