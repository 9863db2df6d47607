/* All contact with the profiler. Its timer keeps the reset priority, above the kernel's. */
#include "profiler.h"

#include <kernel_prof.h>

#include "board.h"
#include "frame_check.h"
#include "tasks.h"

static kernel_prof *prof;

KERNEL_PROF_RESERVE_UNWIND_TABLE(12 * 1024);

static void set_timer(uint32_t period_us) {
    TIMER0_RELOAD = UINT32_MAX; /* After firing, it counts how late its handler is. */
    TIMER0_VALUE = period_us * CYCLES_PER_US;
    TIMER0_CLEAR = 1;
    TIMER0_CONTROL = period_us ? 9 : 0; /* Counting, and the interrupt. */
}

static void describe_current_task(kernel_prof_task *task) {
    task->id = (uintptr_t)current_task;
    task->idle = current_task == &idle_task;
}

KERNEL_PROF_ENTRY(timer0_handler, on_tick)

void on_tick(const kernel_prof_registers *registers) {
    kernel_prof_tick(prof, registers, (UINT32_MAX - TIMER0_VALUE) / CYCLES_PER_US);
    set_timer(kernel_prof_next_interval_us(prof));
    frame_check(registers->sp);
}

bool profiler_init(void) {
    static uint64_t memory[1024];
    static const kernel_prof_kernel kernel = {
        .ring_words = 1024,
        .paths = 64,
        .tasks = 8,
        .stacks = {.start = ram_start, .end = ram_end},
        .code = {.start = text_start, .end = text_end},
        .unwind_table = kernel_prof_unwind_table,
        .unwind_table_size = sizeof kernel_prof_unwind_table,
        .task = describe_current_task,
        .set_timer = set_timer,
    };
    static const kernel_prof_source clock = {KERNEL_PROF_EVENT_CLOCK, 250};
    static const kernel_prof_config config = {.sources = &clock, .source_count = 1};
    NVIC_ENABLE = 1 << TIMER0_IRQ;
    return kernel_prof_init(&kernel, memory, sizeof memory, &prof) == 0 &&
           kernel_prof_start(prof, &config) == 0;
}

void profiler_task_created(const struct task *task, const char *name) {
    kernel_prof_task named = {.id = (uintptr_t)task, .process = (uintptr_t)task};
    kernel_prof_task_named(prof, &named, name);
}

static void send(void *uart, const uint8_t *bytes, size_t length) {
    uart_write((uintptr_t)uart, bytes, length);
}

void profiler_pump(void) { kernel_prof_pump(prof, send, (void *)UART_PROFILE); }

void profiler_finish(void) {
    kernel_prof_stop(prof);
    profiler_pump();
}
