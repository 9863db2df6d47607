#include "frame_check.h"

#include "board.h"

#define FPCCR REGISTER(0xE000EF34)

enum { LAZY_STATE_PENDING = 1, FPU_CONTEXT_ACTIVE = 1 << 2, ONLY_ACTIVE_HANDLER = 1 << 11 };

static uint32_t frames[2][2], wrong_sp, used_fpu;

void frame_check(uint32_t sampled_sp) {
    uint32_t control;
    __asm__ volatile("mrs %0, control" : "=r"(control));
    used_fpu += (control & FPU_CONTEXT_ACTIVE) != 0;

    uint32_t expected = current_task ? current_task->expected_sp : 0;
    if (expected && (ICSR & ONLY_ACTIVE_HANDLER)) {
        wrong_sp += sampled_sp != expected;
        frames[FPCCR & LAZY_STATE_PENDING][expected % 8 != 0]++;
    }
}

void frame_check_report(void) {
    print_count("basic aligned", frames[0][0]);
    print_count("basic padded", frames[0][1]);
    print_count("extended aligned", frames[1][0]);
    print_count("extended padded", frames[1][1]);
    print_count("wrong sp", wrong_sp);
    print_count("ticks that used the FPU", used_fpu);
}
