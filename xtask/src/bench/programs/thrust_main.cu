#include <thrust/host_vector.h>

double crunchAll(int count);

int firstValue(const thrust::host_vector<int> &values, int offset)
{
    return values[0] + offset;
}

int main(int argc, char **)
{
    thrust::host_vector<int> values(4, 7);
    return argc > 1 ? crunchAll(argc) : firstValue(values, argc);
}
