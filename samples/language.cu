// C++ in a kernel: templates, structures by value, constant memory, recursion, calls through
// pointers, virtual functions, the device heap, printf and assert.
//
//   language [assert]    with an argument, one thread fails an assertion

#include <cassert>
#include <cstdio>

constexpr int THREADS = 40;

struct Particle {
    char tag;
    double mass;
    short cell[5];
    float3 position;
};

__constant__ int primes[6] = {2, 3, 5, 7, 11, 13};
__constant__ float scale;
__device__ int offset = 100;
__device__ int *offsetPointer = &offset;

struct Shape {
    __host__ __device__ virtual int area() const = 0;
    __host__ __device__ virtual ~Shape() {}
};

struct Square : Shape {
    int side;
    __host__ __device__ Square(int side) : side(side) {}
    __host__ __device__ int area() const override { return side * side; }
};

struct Triangle : Shape {
    int base;
    __host__ __device__ Triangle(int base) : base(base) {}
    __host__ __device__ int area() const override { return base * 3 / 2; }
};

__host__ __device__ __noinline__ int fibonacci(int n)
{
    if (n < 2) {
        return n;                                       // @leaf
    }
    int previous = fibonacci(n - 1);                    // @recurse
    return previous + fibonacci(n - 2);
}

__host__ __device__ __noinline__ Particle moved(Particle particle, int id)
{
    particle.cell[id % 5] += id;
    particle.position.y += particle.mass;
    return particle;
}

__host__ __device__ int twice(int x) { return 2 * x; }
__host__ __device__ int negated(int x) { return -x; }

template <typename T, int N> __host__ __device__ T sum(const T (&values)[N])
{
    T total = 0;
    for (T value : values) {
        total += value;
    }
    return total;
}

__host__ __device__ int choose(int id)
{
    switch (id % 7) {
    case 0: return 17;
    case 1: return id * id;
    case 2: return id << 3;
    case 3: return fibonacci(5);
    case 5: return 1000 / id;
    default: return -1;
    }
}

__host__ __device__ long work(Particle particle, int id)
{
    int (*operations[])(int) = {twice, negated};
    Shape *shape = id % 3 ? static_cast<Shape *>(new Square(id)) : new Triangle(id);
    Particle after = moved(particle, id);
    long result = shape->area() + operations[id % 2](id) + choose(id);
    delete shape;
    result = result * 100 + fibonacci(id % 8);          // @work
    return result * 1000 + sum(after.cell) + long(after.position.y) + after.tag;
}

template <typename T> __global__ void run(T *results, Particle particle, int forbidden)
{
    int id = threadIdx.x;
    assert(id != forbidden);                            // @assert
    results[id] = work(particle, id) + T(primes[id % 6] * scale) + *offsetPointer;
    if (id == 33) {
        printf("thread %d: %-5s|%6.2f|%#llx|%c|%*u|100%%\n", id, "text", particle.mass, 1ull << 40,
               particle.tag, 4, 7u);
    }
}

int main(int argc, char **)
{
    const Particle particle = {'p', 2.5, {1, 2, 3, 4, 5}, {0, 7.5f, 0}};
    const int hostPrimes[] = {2, 3, 5, 7, 11, 13};
    const float hostScale = 4;
    long *onDevice, results[THREADS];
    cudaMalloc(&onDevice, sizeof results);
    cudaMemcpyToSymbol(scale, &hostScale, sizeof hostScale);
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    run<<<1, THREADS>>>(onDevice, particle, argc > 1 ? 37 : -1);
    cudaError_t status = cudaMemcpy(results, onDevice, sizeof results, cudaMemcpyDeviceToHost);
    bool passed = status == cudaSuccess;
    for (int id = 0; id < THREADS && passed; ++id) {
        passed = results[id] == work(particle, id) + hostPrimes[id % 6] * 4 + 100;
    }
    printf("%s\nResult = %s\n", cudaGetErrorString(status), passed ? "PASS" : "FAIL");
    return !passed;
}
