/* A kernel in the shape of FreeRTOS: tasks on process stacks, known only by handle. */
#pragma once

#include <stdint.h>

struct task {
    uint32_t *saved_sp; /* First, for pendsv_handler. */
    uint32_t wake_tick;
    volatile uint32_t expected_sp; /* See frame_check.h. */
    _Alignas(8) uint32_t stack[512];
};

extern struct task *volatile current_task;
extern struct task idle_task;
extern volatile uint32_t tick_count;

void task_create(struct task *task, const char *name, void (*body)(void));
void task_sleep_until(uint32_t tick);
/* Runs the tasks in turn, and `idle` when all of them sleep. */
_Noreturn void scheduler_start(void (*idle)(void));
