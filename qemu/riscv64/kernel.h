/* A machine-mode kernel for QEMU's virt board. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HARTS = 2, CLOCK_HZ = 10000000, CLOCKS_PER_US = CLOCK_HZ / 1000000 };

#define CLINT_TIME (*(volatile uint64_t *)0x0200BFF8)
#define CLINT_DEADLINE ((volatile uint64_t *)0x02004000)

#define READ_CSR(name) ({ uintptr_t value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })

extern char text_start[], text_end[], data_start[], data_end[];

/* What trap_entry saves. The interrupted sp is just above it. */
struct trap_frame {
    uintptr_t ra, s0, t[7], a[8], pc;
};

struct task {
    uintptr_t ra, sp, s[12]; /* First, for switch_context. */
    unsigned id;
    uint32_t ready;
    _Alignas(16) char stack[16384];
};

/* board.c */
void console_write(const uint8_t *bytes, size_t length);
void print(const char *text);
/* Memory that is never freed, and not cleared. */
void *allocate(size_t size);
_Noreturn void power_off(bool success);

/* tasks.c */
void task_create(const char *name, void (*body)(void));
/* Null while this hart is between tasks. */
struct task *current_task(void);
void yield(void);
_Noreturn void schedule(void);

/* profiler.c */
bool profiler_init(void);
void profiler_task_created(unsigned id, const char *name);
void profiler_task_exited(unsigned id);
void profiler_timer_interrupt(const struct trap_frame *frame);
/* Copies the device to the console, and stops the session once it has given `samples`. */
bool profiler_record(uint64_t samples);
