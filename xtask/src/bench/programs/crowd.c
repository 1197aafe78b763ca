#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t arrived;

static void descend(long depth)
{
    if (depth > 0) {
        descend(depth - 1);
    }
    sem_post(&arrived), pause();
}

static void *work(void *index)
{
    descend((long)index % 8);
    return NULL;
}

int main(int argc, char **argv)
{
    long count = atol(argv[argc - 1]);
    for (long index = 1; index < count; ++index) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)index);
        sem_wait(&arrived);
    }
    return 0; // @gathered
}
