/* For the tests, not for a port: compares each sample's sp with what the task says it is. */
#pragma once

#include "tasks.h"

/* Runs `code` with its sp declared. It is one statement, or the compiler could pop in between. */
#define WITH_EXPECTED_SP(code, operand, ...)                                        \
    __asm__ volatile("str sp, %[expected]; " code "; str %[zero], %[expected]"      \
                     : operand, [expected] "=m"(current_task->expected_sp)          \
                     : [zero] "r"(0)                                                \
                     : "cc", __VA_ARGS__)

/* Called last in the profiler's interrupt. */
void frame_check(uint32_t sampled_sp);
void frame_check_report(void);
