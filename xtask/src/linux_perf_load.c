/* A load for Linux perf to record: many stacks, in a program, its C library and the kernel.
 * Usage: load MILLISECONDS, of CPU time. Half of it is spent in a child, after an exec. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static unsigned state = 1;
static volatile unsigned sink;
static char text[4096];

static inline unsigned next(void) {
    state = state * 1664525 + 1013904223;
    return state >> 16;
}

static void check(int is_good, const char *call) {
    if (!is_good) {
        perror(call);
        exit(1);
    }
}

static void spin(void) {
    for (int i = 0; i < 2000; i++)
        sink = next();
}

static void format(void) {
    for (int i = 0; i < 10; i++)
        sink = snprintf(text, sizeof text, "%u %f", next(), next() / 7.0) + strlen(text);
}

static void pipe_through(void) {
    int ends[2];
    check(pipe(ends) == 0, "pipe");
    check(write(ends[1], text, sizeof text) > 0 && read(ends[0], text, sizeof text) > 0, "pipe");
    close(ends[0]);
    close(ends[1]);
}

static void look_up(void) {
    struct stat status;
    int file = open("/proc/self/stat", O_RDONLY);
    check(file >= 0 && fstat(file, &status) == 0 && read(file, text, 256) > 0, "/proc");
    close(file);
}

static void fault(void) {
    char *pages = mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(pages != MAP_FAILED, "mmap");
    memset(pages, 1, 16384);
    munmap(pages, 16384);
}

static void (*const leaves[])(void) = {spin, format, pipe_through, look_up, fault};

#define LAYER(name, call) \
    static __attribute__((noipa)) void name(void) { \
        call; \
        sink = 0; \
    }

LAYER(dispatch, leaves[next() % 5]())
LAYER(store, dispatch())
LAYER(fetch, dispatch())
LAYER(plan, next() & 1 ? store() : fetch())
LAYER(parse, next() & 1 ? plan() : store())
LAYER(decode, next() & 1 ? parse() : plan())
LAYER(serve, next() & 1 ? decode() : parse())

int main(int count, char **arguments) {
    check(count >= 2, "usage");
    if (count == 2 && fork() == 0)
        check(execl(arguments[0], arguments[0], arguments[1], "child", NULL) == 0, "exec");
    while (clock() / (CLOCKS_PER_SEC / 1000) < atol(arguments[1]) / 2)
        for (int i = 0; i < 100; i++)
            serve();
    wait(NULL);
    return 0;
}
