/* For the tests, not for a port: compares each sample's sp with what the task says it is. */
#pragma once

#include "tasks.h"

#define frame_check_expect_this_sp()                  \
    do {                                              \
        uint32_t sp;                                  \
        __asm__ volatile("mov %0, sp" : "=r"(sp));    \
        current_task->expected_sp = sp;               \
    } while (0)
#define frame_check_expect_nothing() (current_task->expected_sp = 0)

/* Called last in the profiler's interrupt. */
void frame_check(uint32_t sampled_sp);
void frame_check_report(void);
