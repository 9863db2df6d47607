#pragma once

#include "FreeRTOS.h"
#include "board.h"
#include "task.h"

enum priority { TRAFFIC = 2, PERIODIC, LOGGER, URGENT, SUPERVISOR };

#define OUT_OF_LINE __attribute__((noipa))

/* A hundred instructions a turn, whatever the compiler does. */
#ifdef __arm__
#define COUNT_DOWN "subs %0, #1; bne 1b"
#else
#define COUNT_DOWN "addi %0, %0, -1; bnez %0, 1b"
#endif
#define SPIN(hundreds, done)                                                                       \
    do {                                                                                           \
        uint32_t turns = hundreds;                                                                 \
        __asm__ volatile("1: .rept 98; nop; .endr;" COUNT_DOWN : "+r"(turns) : : "cc");            \
        done += hundreds;                                                                          \
    } while (0)

/* Makes a task with a stack of 512 bytes. */
TaskHandle_t spawn(TaskFunction_t body, const char *name, void *argument, enum priority priority);

void print(const char *text);
void print_count(const char *label, uint32_t count);

/* Tasks whose work is counted, and so is the truth that a profile is judged by. */
void counted_work_start(void);
void counted_work_print(void);

/* Twenty tasks that use queues, a mutex, a timer and the heap, and make and end other tasks. */
void traffic_start(void);

void logger_start(void);

/* A task that faults. It needs KERNEL_PROF_FLIGHT_RECORDER, and comes before any other. */
void crash_start(void);

/* These need KERNEL_PROF_TRACE. */
void late_start(void);
void late_print(void);
void blocking_start(void);
void clock_check_start(void);
void clock_check_print(void);
