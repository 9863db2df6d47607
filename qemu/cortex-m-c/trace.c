/* Measures what trace events cost C firmware, for `cargo xtask bench trace`.
 *
 * It reports what an RTOS would, for 24 tasks and 8 locks, at random times up to 0.2 ms apart. With
 * NO_STACKS its waits have none, and with UNTRACED it makes no trace call at all. */
#include "meter.h"
#include "profiler.h"

enum { ROUNDS = 1000, LOCKS = 8, EVENTS = 256 };

KERNEL_PROF_RESERVE_UNWIND_TABLE(24 * 1024);

static kernel_prof *prof;
static struct task tasks[TASKS], *running, *next;
static char locks[LOCKS], *lock;
static struct meter switched, woken, other, with_stack, off, pump;

static uint64_t now(void) { return ~TIMER1_VALUE; }
static void describe_task(kernel_prof_task *task) { task->id = (uintptr_t)running; }
static void send(void *context, const uint8_t *bytes, size_t length) { (void)context, meter_send(bytes, length); }
static int pump_once(void) { return kernel_prof_pump(prof, send, NULL); }

/* No tick comes, so that the line carries only events. */
KERNEL_PROF_ENTRY(sample_handler, on_tick)
void on_tick(const kernel_prof_registers *registers) { kernel_prof_tick(prof, registers, 0); }

static uint32_t random_below(uint32_t limit) {
    static uint32_t state;
    state = state * 1664525 + 1013904223;
    return (state >> 12) % limit;
}

#ifdef UNTRACED
#define REPORT(name, call) static int name(void) { return lock == locks; }
#else
#define REPORT(name, call) static int name(void) { return kernel_prof_trace_##call, 0; }
#endif

REPORT(enter, enter(prof, 16 + TIMER0_IRQ))
REPORT(wake, wake(prof, (uintptr_t)next, KERNEL_PROF_CONTEXT_INTERRUPT))
REPORT(leave, exit(prof))
REPORT(turn, switch(prof, &next->identity, 2, KERNEL_PROF_LEFT_BLOCKED))
REPORT(begin, begin(prof, "control loop", 2000))
REPORT(acquire, acquire(prof, lock))
REPORT(mark, mark(prof, "sensor read"))
REPORT(release, release(prof, lock))
REPORT(end, end(prof, "control loop"))
#ifdef NO_STACKS
REPORT(wait, wait(prof, lock))
#define WAIT_METER other
#else
REPORT(wait, wait_here(prof, lock))
#define WAIT_METER with_stack
#endif

/* One event of each kind that has no stack, with their arguments in registers. */
__attribute__((noipa)) static int ten_events(void) {
#ifndef UNTRACED
    kernel_prof *const it = prof;
    const kernel_prof_task *const task = &next->identity;
    const char *const object = lock;
    kernel_prof_trace_enter(it, 15);
    kernel_prof_trace_wake(it, 1, 0);
    kernel_prof_trace_exit(it);
    kernel_prof_trace_switch(it, task, 2, 0);
    kernel_prof_trace_begin(it, object, 200);
    kernel_prof_trace_acquire(it, object);
    kernel_prof_trace_mark(it, object);
    kernel_prof_trace_release(it, object);
    kernel_prof_trace_end(it, object);
    kernel_prof_trace_wait(it, object);
#endif
    return 0;
}

__attribute__((noipa)) static void report(struct meter *meter, int (*call)(void)) {
    uint32_t began = CYCLE_COUNTER, pause = random_below(200 * CYCLES_PER_US);
    while (CYCLE_COUNTER - began < pause) {}
    meter_call(meter, call);
}

__attribute__((noipa)) static void run_a_task(void) {
    next = &tasks[random_below(TASKS)];
    lock = &locks[random_below(LOCKS)];
    report(&other, enter);
    report(&woken, wake);
    report(&other, leave);
    report(&switched, turn);
    running = next;
    report(&other, begin);
    report(&other, acquire);
    report(&other, mark);
    report(&other, release);
    report(&other, end);
    report(&WAIT_METER, wait);
    while (meter_call(&pump, pump_once) > 0) {}
}

__attribute__((noipa)) static bool start(void) {
    static uint64_t memory[KERNEL_PROF_SIZE(1, 1024, 256, 32) / 8];
    static const kernel_prof_kernel kernel = {
        .ring_words = 1024,
        .paths = 256,
        .tasks = 32,
        .stacks = {.start = ram_start, .end = ram_end},
        .code = {.start = text_start, .end = text_end},
        .unwind_table = kernel_prof_unwind_table,
        .unwind_table_size = sizeof kernel_prof_unwind_table,
        .now = now,
        .clock_hz = CYCLES_PER_US * 1000000,
        .task = describe_task,
    };
    static const kernel_prof_source clock = {KERNEL_PROF_EVENT_CLOCK, 1000};
    kernel_prof_config config = {.sources = &clock, .source_count = 1};
    int error = kernel_prof_init(&kernel, memory, sizeof memory, &prof);
    for (struct task *task = tasks; task < tasks + TASKS; task++) {
        task->identity.id = (uintptr_t)task;
        error |= kernel_prof_task_named(prof, &task->identity, "worker");
    }
#ifndef UNTRACED
    static uint64_t trace_memory[KERNEL_PROF_TRACE_SIZE(1, EVENTS) / 8];
    error |= kernel_prof_trace_init(prof, trace_memory, sizeof trace_memory);
    config.options = KERNEL_PROF_OPTION_TRACE;
#endif
    lock = locks;
    running = next = tasks;
    for (int round = 0; round < ROUNDS / 10; round++) meter_call(&off, ten_events);
    return (error | kernel_prof_start(prof, &config)) == 0;
}

void task_main(void) {
    meter_init();
    bool has_started = start();
    for (int round = 0; round < ROUNDS; round++) run_a_task();
    kernel_prof_stop(prof);
    meter_call(&pump, pump_once);
    meter_print("switch", &switched);
    meter_print("wake", &woken);
    meter_print("other", &other);
    meter_print("wait", &with_stack);
    meter_print("off", &off);
    meter_print("pump", &pump);
    power_off(has_started);
}
