#include <stdlib.h>

long sum;

void add(long term)
{
    sum += term; // @add
}

int main(int argc, char **argv)
{
    long last = atol(argv[argc - 1]);
    for (long term = 0; term <= last; ++term) {
        add(term);
    }
}
