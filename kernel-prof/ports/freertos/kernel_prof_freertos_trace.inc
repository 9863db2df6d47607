/* From the hooks of kernel_prof_freertos_hooks.h to trace events. This is a part of
 * kernel_prof_freertos.c. SPDX-License-Identifier: MIT OR Apache-2.0 */

#if tskKERNEL_VERSION_MAJOR < 11
#error "KERNEL_PROF_TRACE needs the hooks of FreeRTOS V11 or later"
#endif
#if (KERNEL_PROF_EVENTS) < 64 || (KERNEL_PROF_EVENTS) & ((KERNEL_PROF_EVENTS) - 1)
#error "KERNEL_PROF_EVENTS must be a power of two, from 64 on"
#endif
#ifdef KERNEL_PROF_ISR_HOOKS_ARE_TAKEN_
#pragma message "kernel-prof: the traceISR_ macros are already defined, so the trace has no interrupt but the tick"
#endif

#include "kernel_prof_freertos_clock.inc"

/* What tasks wait for that has no address. */
static char notification, resumption;

/* Between the two hooks of a switch, which run with the kernel's interrupts masked. */
static const StaticTask_t *previous;
static uint32_t why_it_left;
/* An interrupt has asked for the next switch, so that is no yield. */
static volatile bool is_switch_forced;

/* A task's stack begins below this word, so each task has one to spare. */
static StackType_t *object_of(const StaticTask_t *task) { return task->pxDummy8; }
static bool is_on_event_list(const StaticTask_t *task) { return task->xDummy3[1].pvDummy3[3]; }
static UBaseType_t priority_of(const StaticTask_t *task) { return task->uxDummy5; }

#if defined(__arm__)

enum { TICK_INTERRUPT = 15 };

/* The handler that is running, or 0. */
static uint32_t current_interrupt(void) {
    uint32_t exception;
    __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
    return exception;
}

/* In PendSV. The processor's frame is at PSP, and the port has saved the other registers below it. */
static bool find_switched_registers(kernel_prof_registers *registers) {
    enum { LR = 5, PC, XPSR, FRAME_WORDS, R4_TO_R11 = 8, S16_TO_S31 = 16, FPU_FRAME_WORDS = 18 };
    const uint32_t *saved = running_task()->pxDummy1, *frame;
    __asm__ volatile("mrs %0, psp" : "=r"(frame));
    /* With TrustZone, the task may be in secure code. */
    if (frame - saved < R4_TO_R11) return false;
    bool has_fpu = frame - saved >= R4_TO_R11 + S16_TO_S31, is_padded = frame[XPSR] >> 9 & 1;
#ifdef portARCH_NAME
    /* The ports for Armv6-M and Armv8-M have words of their own below r4. */
    saved = frame - (has_fpu ? S16_TO_S31 : 0) - R4_TO_R11;
#endif
    *registers = (kernel_prof_registers){
        .pc = frame[PC],
        .sp = (size_t)(frame + FRAME_WORDS + (has_fpu ? FPU_FRAME_WORDS : 0) + is_padded),
        .fp = saved[7 - 4],
        .link = frame[LR],
        .process_sp = (size_t)frame,
    };
    return true;
}

#else

enum { TICK_INTERRUPT = 7 };

/* The handler that is running, or 0. Handlers have a stack of their own. */
static uint32_t current_interrupt(void) {
    const StaticTask_t *task = running_task();
    size_t sp, cause;
    __asm__ volatile("mv %0, sp; csrr %1, mcause" : "=r"(sp), "=r"(cause));
    return sp >= (size_t)task->pxDummy6 && sp <= (size_t)task->pxDummy8 ? 0 : cause & 0xFFF;
}

static bool find_switched_registers(kernel_prof_registers *registers) {
    find_trapped_registers(registers);
    return true;
}

#endif

static void set_up_trace(void) {
    static uint64_t memory[KERNEL_PROF_TRACE_SIZE(1, KERNEL_PROF_EVENTS) / 8];
    kernel_prof_trace_init(prof, memory, sizeof memory);
    kernel_prof_trace_name_object(prof, &notification, "a notification");
    kernel_prof_trace_name_object(prof, &resumption, "vTaskResume");
    kernel_prof_trace_name_interrupt(prof, TICK_INTERRUPT, "tick");
}

void kernel_prof_freertos_name(const void *object, const char *name) {
    set_up_once();
    kernel_prof_trace_name_object(prof, object, name);
}

/* Switches. */

static bool awaits_notification(const StaticTask_t *task) {
#if configUSE_TASK_NOTIFICATIONS
    enum { WAITING = 1 };
    for (size_t i = 0; i < sizeof task->ucDummy19; i++) {
        if (task->ucDummy19[i] == WAITING) return true;
    }
#endif
    (void)task;
    return false;
}

static const void *awaited_by(const StaticTask_t *task, bool has_no_timeout) {
    StackType_t object = *object_of(task);
    if (is_on_event_list(task)) return (void *)object;
    if (awaits_notification(task)) return object & 1 ? (void *)(object - 1) : &notification;
    return has_no_timeout ? &resumption : NULL;
}

void kernel_prof_freertos_leaving(uint32_t why) {
    previous = running_task();
    why_it_left = why;
}

void kernel_prof_freertos_blocking(bool has_no_timeout) {
    const void *object = awaited_by(running_task(), has_no_timeout);
    kernel_prof_registers registers;
    kernel_prof_freertos_leaving(KERNEL_PROF_LEFT_BLOCKED);
    if (KERNEL_PROF_WAIT_STACKS && find_switched_registers(&registers)) {
        kernel_prof_trace_wait_at(prof, object, &registers);
    } else {
        kernel_prof_trace_wait(prof, object);
    }
}

static void switch_to(const StaticTask_t *task, uint32_t why) {
    kernel_prof_task next = {.id = (uintptr_t)task, .idle = (const void *)task == idle_task};
    kernel_prof_trace_switch(prof, &next, (int)priority_of(task), why);
}

void kernel_prof_freertos_switched(void) {
    const StaticTask_t *next = running_task();
    bool is_forced = is_switch_forced;
    is_switch_forced = false;
    if (!previous || previous == next) return;
    /* taskYIELD has no hook. It is what is left: no interrupt asked, and no task is more urgent. */
    bool has_yielded = why_it_left == KERNEL_PROF_LEFT_PREEMPTED && !is_forced &&
                       (!configUSE_PREEMPTION || priority_of(next) <= priority_of(previous));
    switch_to(next, has_yielded ? KERNEL_PROF_LEFT_YIELDED : why_it_left);
}

/* Only a running task can block in a trace. So a ready one runs for an instant as another suspends
 * it, lest all its suspension count as a wait for the processor. */
void kernel_prof_freertos_suspending(void *task) {
    switch_to(task, KERNEL_PROF_LEFT_YIELDED);
    kernel_prof_trace_wait(prof, &resumption);
    switch_to(running_task(), KERNEL_PROF_LEFT_BLOCKED);
}

/* Wake-ups. */

void kernel_prof_freertos_woken(void *task, bool is_by_interrupt) {
    /* A task that is woken before its switch has not waited. */
    if (task == pxCurrentTCB) return;
    uint32_t by = is_by_interrupt || current_interrupt() ? KERNEL_PROF_CONTEXT_INTERRUPT : 0;
    kernel_prof_trace_wake(prof, (uintptr_t)task, by);
}

/* An interrupt that finds a queue locked leaves the wake-up to the task that unlocks it. */
void kernel_prof_freertos_woken_at_queue(void *task) {
    enum { UNLOCKED = 0xFF };
    const StaticQueue_t *queue = (const StaticQueue_t *)*object_of(task);
    kernel_prof_freertos_woken(task, (queue->ucDummy5[0] & queue->ucDummy5[1]) != UNLOCKED);
}

static void trace_birth(void *task) {
    *object_of(task) = 0;
    kernel_prof_trace_wake(prof, (uintptr_t)task, 0);
}

/* Objects. */

void kernel_prof_freertos_using(const void *object) {
    const StaticTask_t *task = running_task();
    if (task) *object_of(task) = (StackType_t)object;
}

void kernel_prof_freertos_taken(void *holder) {
    if (holder) kernel_prof_trace_acquire(prof, (void *)*object_of(holder));
}

void kernel_prof_freertos_given(void *holder) {
    if (holder) kernel_prof_trace_release(prof, (void *)*object_of(holder));
}

/* A binary semaphore is mostly a signal. It counts as a lock once a task has given what it took. A
 * queue without items never uses its read position, so that holds the taker and this bit. */
enum { IS_A_LOCK = 1 };

static bool is_binary_semaphore(const StaticQueue_t *queue) {
    enum { LENGTH = 1, ITEM_SIZE };
    const void *null_in_a_mutex = queue->pvDummy1[0];
    return queue->uxDummy4[ITEM_SIZE] == 0 && queue->uxDummy4[LENGTH] == 1 && null_in_a_mutex;
}

void kernel_prof_freertos_semaphore_taken(void *queue) {
    StaticQueue_t *semaphore = queue;
    if (!is_binary_semaphore(semaphore)) return;
    uintptr_t is_a_lock = (uintptr_t)semaphore->u.pvDummy2 & IS_A_LOCK;
    semaphore->u.pvDummy2 = (void *)((uintptr_t)pxCurrentTCB | is_a_lock);
    if (is_a_lock) kernel_prof_trace_acquire(prof, semaphore);
}

void kernel_prof_freertos_sending(void *queue) {
    enum { COUNT };
    StaticQueue_t *semaphore = queue;
    kernel_prof_freertos_using(queue);
    if (!semaphore || !is_binary_semaphore(semaphore) || semaphore->uxDummy4[COUNT]) return;
    uintptr_t taker = (uintptr_t)semaphore->u.pvDummy2;
    if (!(taker & IS_A_LOCK) && taker != (uintptr_t)pxCurrentTCB) return;
    semaphore->u.pvDummy2 = (void *)IS_A_LOCK;
    kernel_prof_trace_release(prof, semaphore);
}

/* Interrupts. */

void kernel_prof_freertos_tick_began(void) {
    /* A task also comes here, for the ticks that a suspended scheduler has put off. */
    uint32_t interrupt = current_interrupt();
    if (interrupt == TICK_INTERRUPT) count_tick();
    if (KERNEL_PROF_TRACE_TICK && interrupt) kernel_prof_trace_enter(prof, interrupt);
}

void kernel_prof_freertos_tick_ended(bool switches) {
    if (switches) is_switch_forced = true;
    if (KERNEL_PROF_TRACE_TICK && current_interrupt()) kernel_prof_trace_exit(prof);
}

/* portYIELD_FROM_ISR reports the end of a handler even if nothing reported its beginning, so each
 * has a bit. A handler that preempts another leaves the word as it found it. */
enum { MAX_INTERRUPTS = 512 };
static volatile uint32_t begun[MAX_INTERRUPTS / 32];

void kernel_prof_freertos_handler_began(void) {
    uint32_t interrupt = current_interrupt();
    if (!interrupt || interrupt == TICK_INTERRUPT || interrupt >= MAX_INTERRUPTS) return;
    begun[interrupt / 32] |= 1u << interrupt % 32;
    kernel_prof_trace_enter(prof, interrupt);
}

void kernel_prof_freertos_handler_ended(bool switches) {
    uint32_t interrupt = current_interrupt(), bit = 1u << interrupt % 32;
    if (switches) is_switch_forced = true;
    if (interrupt >= MAX_INTERRUPTS || !(begun[interrupt / 32] & bit)) return;
    begun[interrupt / 32] &= ~bit;
    kernel_prof_trace_exit(prof);
}
