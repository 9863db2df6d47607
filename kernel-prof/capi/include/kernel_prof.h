/* kernel-prof's C interface. SPDX-License-Identifier: MIT OR Apache-2.0
 * Generated from kernel-prof/capi by `cargo xtask test`: do not edit.
 *
 * A function that returns int or ptrdiff_t fails with minus one of the KERNEL_PROF_E* numbers,
 * and has then changed nothing. A null or misaligned pointer gives -KERNEL_PROF_EFAULT, except that
 * an empty array may be null. No call waits for one that it may have preempted: it gives
 * -KERNEL_PROF_EAGAIN instead.
 *
 * Zero every structure before you fill it in, as an initialiser does: zero is each field's default.
 *
 * Where each call may be made, and its deepest stack in bytes on a Cortex-M3, from the library's
 * code, rounded up. Add that of your callbacks, and of the calls that they make. A walk takes 300
 * less with an unwind table and a ring of 256 words or more; that of a wait, with 128 events.
 *
 *   the sampling interrupt, also an NMI  tick 720, registers_behind 120, next_interval_us 16
 *   any context                          event 700, is_running 16, stop_for_panic 100,
 *                                        set_pump_budget 16, trace_wait_here, trace_wait_at 760,
 *                                        any other trace_ call 200
 *   a task or a scheduler's hook         task_created, task_named, task_executed, task_mapped 400,
 *                                        task_exited 200
 *   a task                               size, trace_init, check_unwind_table, stop, finish 120,
 *                                        get_stats 200, init, send_remains, get_count 400,
 *                                        start, start_overwriting, start_background, drain 600,
 *                                        pump, pump_text 750 (1,150 with a trace or mappings)
 *   a system call                        open, close, argument_size 120, poll, ioctl 1,300,
 *                                        read, read_with, write 1,700
 *
 * docs/embedding-c.md has the rest. */

#ifndef KERNEL_PROF_H
#define KERNEL_PROF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Errors, by Linux's numbering. */
#define KERNEL_PROF_EBADF 9
#define KERNEL_PROF_EAGAIN 11
#define KERNEL_PROF_EFAULT 14
#define KERNEL_PROF_EBUSY 16
#define KERNEL_PROF_EINVAL 22
#define KERNEL_PROF_ENOTTY 25
#define KERNEL_PROF_ENOSPC 28

/* What can be sampled. */
#define KERNEL_PROF_EVENT_CLOCK 0
#define KERNEL_PROF_EVENT_TASK_SWITCH 1
#define KERNEL_PROF_EVENT_INTERRUPT 2
#define KERNEL_PROF_EVENT_ALLOCATION 3
#define KERNEL_PROF_EVENT_MUTEX_WAIT 4

/* The interrupt that calls kernel_prof_tick. */
#define KERNEL_PROF_TIMER_MASKABLE 0
#define KERNEL_PROF_TIMER_UNMASKABLE 1
#define KERNEL_PROF_TIMER_SCHEDULER_TICK 2

/* On whose behalf code runs, if not on the current task's. */
#define KERNEL_PROF_CONTEXT_INTERRUPT 50945
#define KERNEL_PROF_CONTEXT_SWITCH 50946

/* Why a task stops running. */
#define KERNEL_PROF_LEFT_PREEMPTED 0
#define KERNEL_PROF_LEFT_BLOCKED 1
#define KERNEL_PROF_LEFT_YIELDED 2
#define KERNEL_PROF_LEFT_EXITED 3

/* Options of a session. */
#define KERNEL_PROF_OPTION_HISTOGRAM 1
#define KERNEL_PROF_OPTION_FOLLOW_CHILDREN 2
#define KERNEL_PROF_OPTION_FIXED_INTERVAL 4
#define KERNEL_PROF_OPTION_TRACE 16

/* The device's two names. */
#define KERNEL_PROF_NODE_PROF 0
#define KERNEL_PROF_NODE_PERF 1

/* The ioctls that a kernel may want to make itself. */
#define KERNEL_PROF_IOCTL_START 21505
#define KERNEL_PROF_IOCTL_STOP 21506
#define KERNEL_PROF_IOCTL_DRAIN 12345678
#define KERNEL_PROF_IOCTL_FINISH 47363
#define KERNEL_PROF_IOCTL_SET_FORMAT 47361
#define KERNEL_PROF_IOCTL_SET_OPTIONS 47362
#define KERNEL_PROF_MAX_ARGUMENT_SIZE 256

/* What a file reads as. */
#define KERNEL_PROF_FORMAT_ASTRAL 0
#define KERNEL_PROF_FORMAT_NATIVE 1
#define KERNEL_PROF_FORMAT_TEXT 2
#define KERNEL_PROF_FORMAT_LITEOS 3

/* The profiler. */
typedef struct kernel_prof kernel_prof;

/* Enough bytes for kernel_prof_init, as a constant, without a device, mappings or histograms. */
#define KERNEL_PROF_SIZE(cpus, ring_words, paths, tasks) \
    ((256 + (cpus) * ((ring_words) + 64)) * sizeof(void *) + 12 * (paths) + 144 * (tasks))

/* Enough bytes for kernel_prof_trace_init, and a multiple of 8. Each CPU's ring holds `events`, a
 * power of two from 64 on. An eighth as many objects and interrupts can have names. */
#define KERNEL_PROF_TRACE_SIZE(cpus, events) \
    (((cpus) * (7 * (events) + 16) + 32) * sizeof(void *) + 8 * (events))

/* The period of KERNEL_PROF_EVENT_CLOCK for this many samples a second. */
#define KERNEL_PROF_AT_HZ(rate) (1000000 / (rate))

#ifdef __cplusplus
#define KERNEL_PROF_C_LINKAGE extern "C"
#else
#define KERNEL_PROF_C_LINKAGE
#endif

/* Reserves `kernel_prof_unwind_table`, for `prof unwind-table` to fill in after the link. */
#define KERNEL_PROF_RESERVE_UNWIND_TABLE(bytes) \
    const unsigned char kernel_prof_unwind_table[bytes] = {0xFF}

/* KERNEL_PROF_ENTRY(name, handler) defines the interrupt entry point `void name(void)`, which calls
 * `void handler(const kernel_prof_registers *)`. The handler must not be static.
 *
 * On Cortex-M, `name` goes into the vector table. On x86_64 it goes into the IDT, for an NMI or any
 * vector without an error code; it neither swaps gs nor saves vector registers. */
#if defined(__arm__)
#define KERNEL_PROF_ENTRY(name, handler)                                                     \
    KERNEL_PROF_C_LINKAGE __attribute__((used)) void handler(const kernel_prof_registers *); \
    KERNEL_PROF_C_LINKAGE __attribute__((naked)) void name(void) {                           \
        __asm__("ldr r0, =" #handler "; ldr r1, =kernel_prof_cortex_m_stub; bx r1; .ltorg"); \
    }
#elif defined(__x86_64__)
#define KERNEL_PROF_ENTRY(name, handler)                                                     \
    KERNEL_PROF_C_LINKAGE __attribute__((used)) void handler(const kernel_prof_registers *); \
    KERNEL_PROF_C_LINKAGE void name(void);                                                   \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function; " #name ":"   \
            "push %rax; lea " #handler "(%rip), %rax; jmp kernel_prof_x86_64_stub;"          \
            ".size " #name ", . - " #name "; .popsection");
#endif

/**
 * What the kernel keeps for each open file. A kernel with no such state opens one for everybody.
 */
typedef struct kernel_prof_file {
    uint32_t opaque[8];
} kernel_prof_file;

/**
 * What an interrupt found in the registers.
 */
typedef struct kernel_prof_registers {
    /**
     * The instruction that was about to run.
     */
    size_t pc;
    size_t sp;
    /**
     * rbp, ebp, x29, r7 or s0.
     */
    size_t fp;
    /**
     * The link register, where there is one.
     */
    size_t link;
    /**
     * On Cortex-M, the process stack pointer.
     */
    size_t process_sp;
    /**
     * Whether user code was running.
     */
    bool user;
    /**
     * Whether interrupts were masked.
     */
    bool masked;
    /**
     * KERNEL_PROF_CONTEXT_* if the code runs for no task, or 0. KERNEL_PROF_ENTRY sets it on
     * Cortex-M.
     */
    uint16_t context;
} kernel_prof_registers;

/**
 * One event of a session.
 */
typedef struct kernel_prof_source {
    /**
     * KERNEL_PROF_EVENT_*.
     */
    uint32_t event;
    /**
     * Events, or microseconds, between samples.
     */
    uint32_t period;
} kernel_prof_source;

/**
 * What a session measures. Only `sources` is needed: leave the rest zero.
 */
typedef struct kernel_prof_config {
    /**
     * From one to seven.
     */
    const struct kernel_prof_source *sources;
    size_t source_count;
    /**
     * Labels the samples, for `prof --section`.
     */
    uint32_t section;
    /**
     * KERNEL_PROF_OPTION_* bits.
     */
    uint32_t options;
    /**
     * Counts the events, and takes no samples.
     */
    bool count_only;
    /**
     * Only these tasks are sampled, unless there are none.
     */
    const uint64_t *tasks;
    size_t task_count;
    /**
     * Only these processes are sampled, unless there are none.
     */
    const uint64_t *processes;
    size_t process_count;
} kernel_prof_config;

/**
 * Addresses that can be read without a fault or a side effect.
 */
typedef struct kernel_prof_window {
    const void *start;
    const void *end;
    /**
     * Where `start` is to be read, if not at `start`.
     */
    const void *mapped_at;
} kernel_prof_window;

/**
 * A thread, or whatever the kernel schedules. Ids are opaque, and may be used again.
 */
typedef struct kernel_prof_task {
    /**
     * Its id or handle.
     */
    uint64_t id;
    /**
     * Its process's id; 0 if it is a process of its own.
     */
    uint64_t process;
    /**
     * Whether the CPU has nothing to do.
     */
    bool idle;
} kernel_prof_task;

/**
 * One counter for every 2^shift bytes of code from `start` on.
 */
typedef struct kernel_prof_histogram {
    const void *start;
    uint32_t shift;
    /**
     * Zeroed, and the profiler's for good.
     */
    uint32_t *counters;
    size_t counter_count;
} kernel_prof_histogram;

/**
 * What the profiler is to have room for, and what it may ask of the kernel.
 *
 * Only `ring_words`, and one of `stacks` and `window`, are needed: leave the rest zero. Callbacks
 * marked "Interrupt" run while sampling, and must not lock, wait, fault or use the FPU. The other
 * calls may use them too.
 */
typedef struct kernel_prof_kernel {
    /**
     * CPUs, each with a ring of its own. 0 means 1, which is the most without compare-and-swap.
     */
    size_t cpus;
    /**
     * Pointer-sized words in each ring, at least 64. A sample takes about 6, and one a frame.
     * Up to 24 of those beyond 88 hold the profiler's own state. With an unwind table, up to a
     * quarter serve its walks, mostly as a cache.
     */
    size_t ring_words;
    /**
     * Call paths that the encoder remembers, at 12 bytes each: 0, or a power of two up to 1024.
     */
    size_t paths;
    /**
     * Tasks known by name, at about 150 bytes each.
     */
    size_t tasks;
    /**
     * Mappings and argument lists, at about 300 bytes each.
     */
    size_t mappings;
    /**
     * Makes room for the device calls: 13 KiB, or 9 on a 32-bit target.
     */
    bool device;
    /**
     * The most frames in a sample, up to 255. 0 means 64.
     */
    size_t max_depth;
    /**
     * Memory that holds every kernel stack, such as all of RAM.
     */
    struct kernel_prof_window stacks;
    /**
     * Interrupt. Takes the place of `stacks`: fills in the window around an address, if there is
     * one. For a user address it must be memory that the current task itself may read.
     */
    bool (*window)(size_t address, bool user, struct kernel_prof_window *window);
    /**
     * The kernel's code. It identifies the image, and tells return addresses from data.
     */
    struct kernel_prof_window code;
    /**
     * Interrupt. Whether an address outside `code` is code too: a module's, or a user program's.
     */
    bool (*is_code)(size_t address, bool user);
    /**
     * The image's GNU build id, which must stay where it is.
     */
    const uint8_t *build_id;
    size_t build_id_length;
    /**
     * What `prof unwind-table` filled in: see KERNEL_PROF_RESERVE_UNWIND_TABLE. With one, kernel
     * stacks need no frame pointers. It must stay where it is.
     */
    const uint8_t *unwind_table;
    size_t unwind_table_size;
    /**
     * Interrupt. This CPU's number, from 0. Needed with several `cpus`.
     */
    size_t (*cpu)(void);
    /**
     * Interrupt. A clock that all CPUs share. It may be a raw up-counter of 16, 24 or 32 bits.
     */
    uint64_t (*now)(void);
    uint64_t clock_hz;
    /**
     * Interrupt. Fills in the task on this CPU.
     */
    void (*task)(struct kernel_prof_task *task);
    /**
     * Interrupt. Fills in the registers of a trap that the sampled code is handling, if there is
     * one. Level 0 is the innermost, and the user's are the last.
     */
    bool (*interrupted)(size_t level, struct kernel_prof_registers *registers);
    /**
     * One of KERNEL_PROF_TIMER_*.
     */
    uint32_t timer;
    /**
     * The periods that the timer can run at. 0 means 10 microseconds, and no upper limit.
     */
    uint32_t min_period_us;
    uint32_t max_period_us;
    /**
     * Called by whoever starts or stops a session. Runs the timer on every CPU at this mean period,
     * or stops it if that is 0.
     */
    void (*set_timer)(uint32_t period_us);
    /**
     * Bit KERNEL_PROF_EVENT_* is set for each event that kernel_prof_event is called with.
     */
    uint32_t hooks;
    /**
     * The code ranges of histogram mode, which all CPUs share.
     */
    const struct kernel_prof_histogram *histograms;
    size_t histogram_count;
    /**
     * Interrupt. A ring is half full: arrange for the reader to be woken.
     */
    void (*half_full)(void);
    /**
     * Called by whoever uses /dev/perf, with no lock held. Prints a piece of what it logs, line
     * ends included.
     */
    void (*log)(const char *text, size_t length);
} kernel_prof_kernel;

/**
 * Where every sample has gone. `taken` is the sum of the others.
 */
typedef struct kernel_prof_stats {
    uint64_t taken;
    uint64_t delivered;
    uint64_t buffered;
    uint64_t lost;
    uint64_t filtered;
    uint64_t drained;
} kernel_prof_stats;

/**
 * Executable code from a file, in a user address space.
 */
typedef struct kernel_prof_mapping {
    size_t start;
    size_t end;
    /**
     * Where in the file `start` is.
     */
    uint64_t offset;
    const char *path;
    /**
     * The file's GNU build id, if it is known.
     */
    const uint8_t *build_id;
    size_t build_id_length;
} kernel_prof_mapping;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Opens a KERNEL_PROF_NODE_*. -EINVAL unless the profiler was made with `device` set.
 *
 * The device shows kernel addresses and the stacks of every program, so let only those open it
 * who may debug the kernel.
 */
int kernel_prof_open(kernel_prof *prof,
                     struct kernel_prof_file *file,
                     uint32_t node,
                     bool writable);

/**
 * Closes a file. On -EAGAIN, call it again.
 */
int kernel_prof_close(kernel_prof *prof, struct kernel_prof_file *file);

/**
 * Reads into kernel memory, and gives the count: 0 at the end of a native stream. It never
 * blocks; for a blocking read, sleep a little on -EAGAIN and try again.
 */
ptrdiff_t kernel_prof_read(kernel_prof *prof,
                           struct kernel_prof_file *file,
                           void *buffer,
                           size_t length);

/**
 * Reads into user memory. `copy` stores each piece at its offset, and says whether it could; if
 * not, nothing is lost.
 */
ptrdiff_t kernel_prof_read_with(kernel_prof *prof,
                                struct kernel_prof_file *file,
                                size_t length,
                                bool (*copy)(void *context,
                                             size_t offset,
                                             const uint8_t *bytes,
                                             size_t length),
                                void *context);

/**
 * Takes a configuration or a command from kernel memory, and gives what `write` is to return.
 */
ptrdiff_t kernel_prof_write(kernel_prof *prof,
                            struct kernel_prof_file *file,
                            const void *bytes,
                            size_t length);

/**
 * How many bytes an ioctl exchanges through its pointer: at most KERNEL_PROF_MAX_ARGUMENT_SIZE.
 */
size_t kernel_prof_argument_size(uint32_t request);

/**
 * Carries out an ioctl. `value` is its argument as it was passed. The kernel copies
 * kernel_prof_argument_size bytes from that address into `buffer` before, and back after a success.
 */
int kernel_prof_ioctl(kernel_prof *prof,
                      struct kernel_prof_file *file,
                      uint32_t request,
                      size_t value,
                      void *buffer);

/**
 * 1 if a read would succeed, and 0 if not.
 */
int kernel_prof_poll(kernel_prof *prof, struct kernel_prof_file *file);

#if defined(__arm__)
/**
 * The body of KERNEL_PROF_ENTRY. Do not call it.
 */
void kernel_prof_cortex_m_stub(void);
#endif

#if defined(__x86_64__)
/**
 * The body of KERNEL_PROF_ENTRY. Do not call it.
 */
void kernel_prof_x86_64_stub(void);
#endif

#if defined(__x86_64__)
/**
 * Fills in `registers` from what an interrupt saved.
 */
int kernel_prof_x86_64_registers(struct kernel_prof_registers *registers,
                                 uint64_t rip,
                                 uint64_t cs,
                                 uint64_t rflags,
                                 uint64_t rsp,
                                 uint64_t rbp);
#endif

#if defined(__i386__)
/**
 * Fills in `registers` from what an interrupt saved. For kernel code, `esp` is the address just
 * above the saved eflags.
 */
int kernel_prof_i686_registers(struct kernel_prof_registers *registers,
                               uint32_t eip,
                               uint32_t cs,
                               uint32_t eflags,
                               uint32_t esp,
                               uint32_t ebp);
#endif

#if defined(__aarch64__)
/**
 * Fills in `registers` from what an exception saved.
 */
int kernel_prof_aarch64_registers(struct kernel_prof_registers *registers,
                                  uint64_t elr,
                                  uint64_t spsr,
                                  uint64_t sp,
                                  uint64_t x29,
                                  uint64_t x30);
#endif

#if (defined(__riscv) || defined(__riscv))
/**
 * Fills in `registers` from what a trap into machine mode saved.
 */
int kernel_prof_riscv_machine_registers(struct kernel_prof_registers *registers,
                                        size_t mepc,
                                        size_t mstatus,
                                        size_t sp,
                                        size_t s0,
                                        size_t ra);
#endif

#if (defined(__riscv) || defined(__riscv))
/**
 * Fills in `registers` from what a trap into supervisor mode saved.
 */
int kernel_prof_riscv_supervisor_registers(struct kernel_prof_registers *registers,
                                           size_t sepc,
                                           size_t sstatus,
                                           size_t sp,
                                           size_t s0,
                                           size_t ra);
#endif

/**
 * Starts a flight recorder: a session whose newest samples overwrite the oldest. What was unread
 * is discarded. Until it stops the pump sends nothing, and a finish or a drain gives -EBUSY.
 * -EINVAL also for a session that only counts, fills a histogram or is traced; and -EAGAIN while a
 * pump or a read is under way.
 */
int kernel_prof_start_overwriting(kernel_prof *prof, const struct kernel_prof_config *config);

/**
 * After a reset, and before kernel_prof_init: gives `write` what a profiler left in `memory`,
 * which start-up must have left alone. 1 if there was something, and 0 if not, as after power-on.
 */
int kernel_prof_send_remains(const void *memory,
                             size_t size,
                             void (*write)(void *context, const uint8_t *bytes, size_t length),
                             void *context);

/**
 * The same as printable lines, like those of kernel_prof_pump_text.
 */
int kernel_prof_send_remains_text(const void *memory,
                                  size_t size,
                                  void (*print)(void *context, const char *line),
                                  void *context);

/**
 * Gives `write` the native stream's next bytes. 1 if there were any, 0 if not, and -EAGAIN if
 * this has preempted another reader.
 *
 * While a session runs this sends at most a kilobyte, and only once samples have gathered, so an
 * idle loop can call it all the time. After a stop or a finish it sends all that is left.
 * `write` may block, and may make any call but another pump.
 */
int kernel_prof_pump(kernel_prof *prof, void (*write)(void *context,
                                                      const uint8_t *bytes,
                                                      size_t length), void *context);

/**
 * The same as printable lines, for a console that also carries the log. Each ends in a NUL, and
 * `print` adds the line end.
 */
int kernel_prof_pump_text(kernel_prof *prof,
                          void (*print)(void *context, const char *line),
                          void *context);

/**
 * Bounds each pump: it then sends one frame, which takes no further record once it has `bytes`,
 * also after a stop. Call it until it gives 0. Less than 100 wastes the line, and 0 lifts the bound.
 */
int kernel_prof_set_pump_budget(kernel_prof *prof,
                                size_t bytes);

/**
 * Ends the native stream after the samples that are queued now. The session goes on.
 */
int kernel_prof_finish(kernel_prof *prof);

/**
 * For a panic handler: stops the session, so pump until it gives 0 to send everything. No call
 * that is under way, on any CPU, may ever continue.
 */
int kernel_prof_stop_for_panic(kernel_prof *prof);

/**
 * How many bytes kernel_prof_init needs. -EINVAL if a size is out of range, or if there are
 * several `cpus` and no `cpu`.
 */
ptrdiff_t kernel_prof_size(const struct kernel_prof_kernel *kernel);

/**
 * Makes a stopped profiler in `memory`, which is aligned to 8 bytes, need not be zeroed, and is
 * the profiler's for good. `kernel` is copied. -ENOSPC if `size` is too small.
 */
int kernel_prof_init(const struct kernel_prof_kernel *kernel,
                     void *memory,
                     size_t size,
                     kernel_prof **prof);

/**
 * Takes a timed sample. `late_us` is how long after it was due the timer fired, or 0 if that is
 * not known. It never waits.
 */
int kernel_prof_tick(kernel_prof *prof,
                     const struct kernel_prof_registers *registers,
                     uint32_t late_us);

/**
 * The microseconds to this CPU's next tick: random, with the period as their mean.
 * Safe in any context. It cannot fail: a null `prof` gives 1000, so an early tick keeps its timer.
 */
uint32_t kernel_prof_next_interval_us(kernel_prof *prof);

/**
 * Reports one KERNEL_PROF_EVENT_*, and samples the caller's stack if one is due. It never waits.
 * If the caller is preempted, its CPU's samples count as lost until it has gone on.
 */
int kernel_prof_event(kernel_prof *prof, uint32_t event);

/**
 * For a handler that is not given the interrupted registers: finds those of kernel code from
 * `frame`, which is __builtin_frame_address(0) in the first C function of the interrupt, and from
 * the interrupted `pc`. It needs frame pointers, and entry code that leaves that register alone.
 */
int kernel_prof_registers_behind(kernel_prof *prof,
                                 const void *frame,
                                 size_t pc,
                                 struct kernel_prof_registers *registers);

/**
 * Starts a session. -EBUSY if one is running, -ENOSPC if unread samples leave no room, and
 * -EINVAL if the kernel cannot do what `config` asks.
 */
int kernel_prof_start(kernel_prof *prof, const struct kernel_prof_config *config);

/**
 * Stops the session, if one is running. Once it has succeeded no sample is under way, but for one
 * that the caller has itself interrupted. -EAGAIN if another CPU does not finish its sample.
 */
int kernel_prof_stop(kernel_prof *prof);

/**
 * 1 while a session is running, and 0 if not. Safe in any context.
 */
int kernel_prof_is_running(kernel_prof *prof);

/**
 * Starts timed sampling that gives way to any other session, and returns after each drain.
 */
int kernel_prof_start_background(kernel_prof *prof, uint32_t period_us);

/**
 * Checks the unwind table, as a start does until it has passed. -EINVAL if there is none, or if it
 * was never filled in, is damaged, or was made from another build.
 */
int kernel_prof_check_unwind_table(kernel_prof *prof);

/**
 * Discards what has not been read.
 */
int kernel_prof_drain(kernel_prof *prof);

/**
 * Accounts for every sample.
 */
int kernel_prof_get_stats(kernel_prof *prof, struct kernel_prof_stats *stats);

/**
 * How often one of the running or the last session's sources has occurred on one CPU.
 */
int kernel_prof_get_count(kernel_prof *prof, size_t cpu, size_t source, uint64_t *count);

/**
 * A task is about to run for the first time. It takes the name and the mappings of `parent`,
 * which may be null. Like the other task calls, this never waits, and works in a critical section.
 */
int kernel_prof_task_created(kernel_prof *prof,
                             const struct kernel_prof_task *task,
                             const struct kernel_prof_task *parent);

/**
 * A task has this name now. It need not have been announced.
 */
int kernel_prof_task_named(kernel_prof *prof,
                           const struct kernel_prof_task *task,
                           const char *name);

/**
 * A task runs a new program, whose mappings the kernel reports next. The arguments are in kernel
 * memory, and the first becomes its name.
 */
int kernel_prof_task_executed(kernel_prof *prof,
                              const struct kernel_prof_task *task,
                              const char *const *arguments,
                              size_t argument_count);

/**
 * Code has been mapped into a task's process. It replaces every mapping that it overlaps.
 */
int kernel_prof_task_mapped(kernel_prof *prof,
                            uint64_t id,
                            const struct kernel_prof_mapping *mapping);

/**
 * A task has ended, and its id may be used again.
 */
int kernel_prof_task_exited(kernel_prof *prof, uint64_t id);

/**
 * Gives the profiler room for trace events, once, so that a session can have
 * KERNEL_PROF_OPTION_TRACE. `memory` is aligned to 8 bytes, need not be zeroed, and is the
 * profiler's for good: see KERNEL_PROF_TRACE_SIZE. -ENOSPC if it is too small for 64 events a CPU.
 */
int kernel_prof_trace_init(kernel_prof *prof, void *memory, size_t size);

/**
 * The body of the kernel_prof_trace_ events. Do not call it.
 */
void kernel_prof_record(const kernel_prof *prof, uint32_t label, size_t subject, size_t extra);

/**
 * The same for an event about a task. Do not call it.
 */
void kernel_prof_record_task(const kernel_prof *prof, uint32_t label, uint64_t id);

/**
 * The same for a wait with a stack, which is the caller's if `registers` is null. Do not call it.
 */
void kernel_prof_record_wait(const kernel_prof *prof,
                             const void *object,
                             const struct kernel_prof_registers *registers);

/**
 * Names an object, at any time after kernel_prof_trace_init. A null `text` forgets its name.
 */
void kernel_prof_trace_name_object(kernel_prof *prof, const void *object, const char *text);

/**
 * Names an interrupt, at any time after kernel_prof_trace_init.
 */
void kernel_prof_trace_name_interrupt(kernel_prof *prof, uint32_t number, const char *text);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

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

#endif  /* KERNEL_PROF_H */
