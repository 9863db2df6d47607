/* Trace events, for a session with KERNEL_PROF_OPTION_TRACE. Each is of the running task or
 * interrupt. They are safe in any context, never wait, and are kept even if they interrupt another.
 * But on a core without compare-and-swap, such as a Cortex-M0, an NMI handler must make none.
 * Outside such a session, or with a null `prof`, they cost two loads and do nothing.
 *
 * An object is known by its address, and is never read. A name must last for good; 63 bytes count. */

#define KERNEL_PROF_INLINE __attribute__((always_inline)) static inline

/* An event's kind and detail as docs/format.md numbers them, and a rank or a name's most bytes. */
#define KERNEL_PROF_LABEL(kind, detail, measure) \
    ((uint32_t)(kind) | ((uint32_t)(detail) & 3) << 4 | (uint32_t)(measure) << 6)

/* Whether events are being recorded, for a hook that has work to do before it can report. */
KERNEL_PROF_INLINE bool kernel_prof_is_tracing(const kernel_prof *prof) {
    return prof && **(const volatile size_t *const *)(const void *)prof;
}

/* This CPU turns to `next`. `left` is the KERNEL_PROF_LEFT_* that says why the task before stops.
 * `priority` is from 0 to 255, the most urgent; or -1 if there are none. */
KERNEL_PROF_INLINE void kernel_prof_trace_switch(kernel_prof *prof, const kernel_prof_task *next,
                                                 int priority, uint32_t left) {
    if (!kernel_prof_is_tracing(prof) || !next) return;
    uint32_t rank = (priority < 0 ? 0u : priority > 255 ? 256u : (uint32_t)priority + 1) << 1;
    kernel_prof_record_task(prof, KERNEL_PROF_LABEL(2, left, rank | next->idle), next->id);
}

/* The task with this id becomes ready. `by` is KERNEL_PROF_CONTEXT_INTERRUPT if an interrupt is the
 * cause, and 0 if the running task is. */
KERNEL_PROF_INLINE void kernel_prof_trace_wake(kernel_prof *prof, uint64_t id, uint32_t by) {
    if (kernel_prof_is_tracing(prof)) kernel_prof_record_task(prof, KERNEL_PROF_LABEL(3, by, 0), id);
}

KERNEL_PROF_INLINE void kernel_prof_trace_plain_(kernel_prof *prof, uint32_t kind, size_t subject) {
    if (kernel_prof_is_tracing(prof)) kernel_prof_record(prof, kind, subject, 0);
}

/* The running task begins to wait for an object, or for time to pass if that is null. It sleeps if
 * a switch follows, and otherwise spins until it acquires the object. */
KERNEL_PROF_INLINE void kernel_prof_trace_wait(kernel_prof *prof, const void *object) {
    kernel_prof_trace_plain_(prof, 4, (size_t)object);
}

/* The same with the caller's stack, which costs about as much time and stack as a tick. */
KERNEL_PROF_INLINE void kernel_prof_trace_wait_here(kernel_prof *prof, const void *object) {
    if (!kernel_prof_is_tracing(prof)) return;
    kernel_prof_record_wait(prof, object, NULL);
    /* As a tail call, it would leave the caller out of the stack. */
    __asm__ volatile("");
}

/* The same with the stack under `registers`, for a scheduler that runs on a stack of its own. */
KERNEL_PROF_INLINE void kernel_prof_trace_wait_at(kernel_prof *prof, const void *object,
                                                  const kernel_prof_registers *registers) {
    if (kernel_prof_is_tracing(prof)) kernel_prof_record_wait(prof, object, registers);
}

/* The running task has taken a lock. */
KERNEL_PROF_INLINE void kernel_prof_trace_acquire(kernel_prof *prof, const void *lock) {
    kernel_prof_trace_plain_(prof, 5, (size_t)lock);
}

/* It lets go of one. Call this while it still holds the lock. */
KERNEL_PROF_INLINE void kernel_prof_trace_release(kernel_prof *prof, const void *lock) {
    kernel_prof_trace_plain_(prof, 6, (size_t)lock);
}

/* The handler of this interrupt begins. On Cortex-M, give the exception's number, as IPSR has it. */
KERNEL_PROF_INLINE void kernel_prof_trace_enter(kernel_prof *prof, uint32_t number) {
    kernel_prof_trace_plain_(prof, 7, number);
}

/* The innermost handler ends. */
KERNEL_PROF_INLINE void kernel_prof_trace_exit(kernel_prof *prof) {
    kernel_prof_trace_plain_(prof, 8, 0);
}

/* Marks a moment. */
KERNEL_PROF_INLINE void kernel_prof_trace_mark(kernel_prof *prof, const char *name) {
    if (name) kernel_prof_trace_plain_(prof, KERNEL_PROF_LABEL(9, 0, 63), (size_t)name);
}

/* A span begins, which should end within `deadline_us` microseconds, unless that is 0. */
KERNEL_PROF_INLINE void kernel_prof_trace_begin(kernel_prof *prof, const char *name,
                                                uint32_t deadline_us) {
    if (!kernel_prof_is_tracing(prof) || !name) return;
    kernel_prof_record(prof, KERNEL_PROF_LABEL(10, deadline_us != 0, 63), (size_t)name, deadline_us);
}

/* The span of this name ends. It may have begun in another task, or in an interrupt. */
KERNEL_PROF_INLINE void kernel_prof_trace_end(kernel_prof *prof, const char *name) {
    if (name) kernel_prof_trace_plain_(prof, KERNEL_PROF_LABEL(11, 0, 63), (size_t)name);
}
