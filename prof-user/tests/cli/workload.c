/* Spends known shares of its CPU time on known lines, in the way that argv[1] names. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define SPIN(ms) \
    for (long end = cpu_ms() + (ms); cpu_ms() < end;) \
        for (volatile int turn = 0; turn < 500000; turn++)

static void *second(void *result) {
    SPIN(200); /* second line */
    return result;
}

/* Its arguments are in registers while mcount runs. */
static double sum(long a, long b, long c, long d, long e, long f, double x, double y) {
    return a + b + c + d + e + f + x + y;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    volatile double negative = -1;
    pthread_t thread;
    int status = 0;

    /* Nothing of the C library's may have been replaced. */
    if (sum(1, 2, 3, 4, 5, 6, 7, 8) != 36 || !isnan(sqrt(negative)) || errno != EDOM)
        return 1;
    SPIN(200); /* hot line */
    if (!strcmp(mode, "thread"))
        return pthread_create(&thread, NULL, second, NULL) || pthread_join(thread, NULL);
    if (!strcmp(mode, "fork"))
        return fork() ? wait(&status) < 0 || status : second(NULL) != NULL;
    if (!strcmp(mode, "exec"))
        return execv(argv[2], argv + 2);
    return 0;
}
