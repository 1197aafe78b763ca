// One behaviour for each first argument. The exit code says whether the program's own check passed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };
long total;
volatile long watched, released, ticks;
static long rounds;

long visit(long value) { return __atomic_add_fetch(&total, value, __ATOMIC_SEQ_CST); }
long combine(long a, long b) { return a * 1000 + b; }
void never_return(void) { for (;;) pause(); }

// Each kind of instruction that is passed in its own way. Returns 3 for odd arguments, else 1.
long shapes(long);
__asm__(".text\n.globl shapes, shapes_end\n"
        "shapes: lea 2f(%rip), %rcx\n"
        "  cmpl $0x7fffffff, total(%rip)\n"
        "  xor %eax, %eax\n"
        "  call *%rcx\n"
        "  test $1, %edi\n"
        "  jz 1f\n"
        "  call 2f\n"
        "  call 2f\n"
        "  jmp 1f\n"
        "2: inc %rax\n"
        "1: ret\n"
        "shapes_end:\n");

static void *hammer(void *unused) {
    for (long i = 0; i < rounds; i++) visit(1);
    return unused;
}

static void *store(void *unused) {
    for (long i = 0; i < rounds; i++) watched = i;
    return unused;
}

static void *churn(void *unused) {
    while (!released) {
        pthread_t thread;
        pthread_create(&thread, 0, hammer, 0);
        pthread_join(thread, 0);
        __atomic_sub_fetch(&total, rounds, __ATOMIC_SEQ_CST);
    }
    return unused;
}

static void in_threads(void *(*body)(void *)) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, body, 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
}

static void tick(int signal) { ticks += signal != 0; }

static void start_timer(void) {
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, 0);
}

static void *await_input(void *unused) {
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    if (epoll_wait(poller, &event, 1, -1) != 1) exit(9);
    released = 1;
    return unused;
}

static int status_of(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 100;
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    rounds = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(mode, "hammer")) {
        start_timer();
        in_threads(hammer);
        return total != THREADS * rounds;
    }
    if (!strcmp(mode, "shapes")) {
        for (long i = 0; i < rounds; i++)
            if (shapes(i) != (i & 1 ? 3 : 1)) return 1;
        return 0;
    }
    if (!strcmp(mode, "reserve")) {
        char *pages = mmap(0, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(pages, 4096, PROT_READ);
        visit((long)pages + 4096);
    }
    if (!strcmp(mode, "store")) return in_threads(store), 0;
    if (!strcmp(mode, "busy")) {
        pthread_t reader;
        pthread_create(&reader, 0, await_input, 0);
        puts("ready");
        fflush(stdout);
        in_threads(churn);
        return total != 0;
    }
    if (!strcmp(mode, "ticks")) {
        start_timer();
        visit(0);
        while (ticks < rounds) {}
        return 0;
    }
    if (!strcmp(mode, "raise")) {
        signal(SIGUSR1, tick);
        raise(SIGUSR1);
        raise(SIGUSR1);
        return ticks;
    }
    if (!strcmp(mode, "load")) {
        for (int i = 0; i < 2; i++) dlclose(dlopen(argv[2], RTLD_NOW));
        return 0;
    }
    if (!strcmp(mode, "fork") || !strcmp(mode, "vfork")) {
        pid_t child = mode[0] == 'f' ? fork() : vfork();
        if (!child) visit(5), _exit(7);
        visit(6);
        return status_of(child) + 1;
    }
    if (!strcmp(mode, "spawn")) {
        pid_t child;
        posix_spawn(&child, argv[0], 0, 0, (char *[]){argv[0], "visit", "4", 0}, 0);
        return status_of(child) + 1;
    }
    if (!strcmp(mode, "exec")) execl(argv[0], argv[0], "visit", "3", NULL);
    if (!strcmp(mode, "family")) {
        if (fork()) visit(0);
        never_return();
    }
    return visit(rounds);
}
