/* Three tasks whose work is split 60/30/10, and one that records them. */
#include "kernel.h"

enum { SAMPLES = 12000, TURNS_PER_PERCENT = 1000 };
enum { MSTATUS_INTERRUPTS = 1 << 3, MIE_TIMER = 1 << 7 };

#define OUT_OF_LINE __attribute__((noipa))

/* The same loop in each function, aligned alike, so that a turn costs the same in all three. */
#define SPIN(percent)                                                                    \
    do {                                                                                 \
        uintptr_t turns = (percent) * TURNS_PER_PERCENT;                                 \
        __asm__ volatile(".balign 16; 1: addi %0, %0, -1; bnez %0, 1b" : "+r"(turns));   \
    } while (0)

OUT_OF_LINE static void work_60(void) { SPIN(60); }
OUT_OF_LINE static void work_30(void) { SPIN(30); }
OUT_OF_LINE static void work_10(void) { SPIN(10); }

/* The empty statement keeps the call from becoming a jump, which would leave no caller. */
#define CALL(function) do { function(); __asm__ volatile(""); } while (0)

OUT_OF_LINE static void parse(void) { CALL(work_60); }
OUT_OF_LINE static void route(void) { CALL(work_30); }
OUT_OF_LINE static void reply(void) { CALL(work_10); }

static void serve(void) {
    for (;; yield()) {
        parse();
        route();
        reply();
    }
}

static void record(void) { power_off(profiler_record(SAMPLES)); }

void main(uintptr_t hart) {
    static bool booted;
    if (hart == 0) {
        if (!profiler_init()) power_off(false);
        task_create("alpha", serve);
        task_create("beta", serve);
        task_create("gamma", serve);
        task_create("recorder", record);
        /* Release: pairs with the load below, and publishes the profiler. */
        __atomic_store_n(&booted, true, __ATOMIC_RELEASE);
    }
    while (!__atomic_load_n(&booted, __ATOMIC_ACQUIRE)) {}
    __asm__ volatile("csrs mie, %0; csrs mstatus, %1" : : "r"(MIE_TIMER), "r"(MSTATUS_INTERRUPTS));
    schedule();
}
