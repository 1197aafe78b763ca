// Linked many times over, to stand for the many units of a project that all include Thrust.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

template <typename T> static T crunch(int count)
{
    thrust::device_vector<T> values = thrust::host_vector<T>(count, T(1));
    thrust::sort(values.begin(), values.end());
    thrust::inclusive_scan(values.begin(), values.end(), values.begin());
    return thrust::reduce(values.begin(), values.end());
}

double crunchAll(int count)
{
    return crunch<int>(count) + crunch<float>(count);
}
