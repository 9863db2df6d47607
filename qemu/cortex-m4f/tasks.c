#include "tasks.h"

#include "board.h"
#include "profiler.h"

#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SHPR3 REGISTER(0xE000ED20)

enum { MAX_TASKS = 8, PEND_SV = 1 << 28, THUMB_STATE = 1 << 24 };

/* What pendsv_handler saves, under what the processor saves. */
struct context {
    uint32_t r4_to_r11[8], exception_return;
    uint32_t r0, r1_to_r3[3], r12, lr, pc, xpsr;
};

struct task *volatile current_task;
struct task idle_task;
volatile uint32_t tick_count;

static struct task *tasks[MAX_TASKS];
static unsigned task_count, turn;

void task_entry(void (*body)(void));
_Noreturn void run_on_process_stack(void (*body)(void), uint32_t *top);

void task_create(struct task *task, const char *name, void (*body)(void)) {
    struct context *context = (struct context *)(task + 1) - 1;
    context->exception_return = 0xFFFFFFFD;
    context->r0 = (uint32_t)body;
    context->pc = (uint32_t)task_entry & ~1u;
    context->xpsr = THUMB_STATE;
    task->saved_sp = (uint32_t *)context;
    tasks[task_count++] = task;
    profiler_task_created(task, name);
}

void task_sleep_until(uint32_t tick) {
    current_task->wake_tick = tick;
    ICSR = PEND_SV;
    __asm__ volatile("dsb; isb" : : : "memory");
}

void systick_handler(void) {
    tick_count++;
    ICSR = PEND_SV;
}

struct task *choose_task(void) {
    for (unsigned i = 0; i < task_count; i++) {
        turn = (turn + 1) % task_count;
        if (tasks[turn]->wake_tick <= tick_count) return tasks[turn];
    }
    return &idle_task;
}

void scheduler_start(void (*idle)(void)) {
    current_task = &idle_task;
    profiler_task_created(&idle_task, "idle");
    SHPR3 = 0xFFFF0000; /* The kernel's two handlers take the lowest priority. */
    __asm__ volatile("cpsid i");
    SYSTICK_RELOAD = 1000 * CYCLES_PER_US - 1;
    SYSTICK_CONTROL = 7;
    run_on_process_stack(idle, (uint32_t *)(&idle_task + 1));
}
