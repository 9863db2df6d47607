/* Three periodic tasks whose work is split 60/30/10. Two of them use the FPU. */
#include "board.h"
#include "frame_check.h"
#include "profiler.h"
#include "tasks.h"

enum { ROUNDS = 600, TICKS_PER_ROUND = 4, TURNS_PER_PERCENT = 500 };

#define OUT_OF_LINE __attribute__((noipa))

/* Three instructions a turn, so that the split is known whatever the compiler does. */
#define SPIN(percent, instruction, ...)                                                  \
    do {                                                                                 \
        uint32_t turns = (percent) * TURNS_PER_PERCENT;                                  \
        WITH_EXPECTED_SP("1: " instruction "; subs %0, #1; bne 1b", "+&r"(turns),        \
                         __VA_ARGS__);                                                   \
    } while (0)

/* A leaf that saves one register leaves sp off by four, so the processor pads its frame. */
OUT_OF_LINE static void work_60(void) { SPIN(60, "vadd.f32 s0, s0, s0", "s0"); }
OUT_OF_LINE static void work_30(void) { SPIN(30, "vadd.f32 s0, s0, s0", "s0", "r4"); }
OUT_OF_LINE static void work_10(void) { SPIN(10, "adds r4, #1", "r4"); }

static void wait_for_next_round(void) {
    task_sleep_until(tick_count - tick_count % TICKS_PER_ROUND + TICKS_PER_ROUND);
}

static void filter_task(void) {
    for (;; wait_for_next_round()) work_60();
}

static void control_task(void) {
    for (;; wait_for_next_round()) work_30();
}

static void checksum_task(void) {
    for (;; wait_for_next_round()) work_10();
}

static void idle(void) {
    while (tick_count < ROUNDS * TICKS_PER_ROUND) {
        profiler_pump();
        __asm__ volatile("wfi");
    }
    profiler_finish();
    frame_check_report();
    power_off(true);
}

int main(void) {
    static struct task filter, control, checksum;
    if (!profiler_init()) return 1;
    task_create(&filter, "filter", filter_task);
    task_create(&control, "control", control_task);
    task_create(&checksum, "checksum", checksum_task);
    scheduler_start(idle);
}
