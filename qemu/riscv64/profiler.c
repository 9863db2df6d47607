/* All contact with the profiler. `profiler_record` stands in for a program that uses the device. */
#include <kernel_prof.h>

#include "kernel.h"

enum { PERIOD_US = 200 };

static kernel_prof *prof;

KERNEL_PROF_RESERVE_UNWIND_TABLE(16 * 1024);

static size_t hart(void) { return READ_CSR(mhartid); }
static uint64_t now(void) { return CLINT_TIME; }

static void set_deadline(size_t hart, uint32_t interval_us) {
    CLINT_DEADLINE[hart] = interval_us ? now() + (uint64_t)interval_us * CLOCKS_PER_US : UINT64_MAX;
}

static void set_timer(uint32_t period_us) {
    for (size_t hart = 0; hart < HARTS; hart++) set_deadline(hart, period_us);
}

static void describe_current_task(kernel_prof_task *described) {
    struct task *task = current_task();
    described->id = task ? task->id : 0;
    described->idle = !task;
}

bool profiler_init(void) {
    static const kernel_prof_kernel kernel = {
        .cpus = HARTS,
        .ring_words = 1 << 16,
        .paths = 256,
        .tasks = 16,
        .device = true,
        .stacks = {.start = data_start, .end = data_end},
        .code = {.start = text_start, .end = text_end},
        .unwind_table = kernel_prof_unwind_table,
        .unwind_table_size = sizeof kernel_prof_unwind_table,
        .cpu = hart,
        .now = now,
        .clock_hz = CLOCK_HZ,
        .task = describe_current_task,
        .set_timer = set_timer,
    };
    set_timer(0);
    ptrdiff_t size = kernel_prof_size(&kernel);
    return size > 0 && kernel_prof_init(&kernel, allocate(size), size, &prof) == 0 &&
           kernel_prof_start_background(prof, PERIOD_US) == 0;
}

void profiler_task_created(unsigned id, const char *name) {
    kernel_prof_task task = {.id = id};
    kernel_prof_task_created(prof, &task, NULL);
    kernel_prof_task_named(prof, &task, name);
}

void profiler_task_exited(unsigned id) { kernel_prof_task_exited(prof, id); }

void profiler_timer_interrupt(const struct trap_frame *frame) {
    kernel_prof_registers registers;
    kernel_prof_riscv_machine_registers(&registers, frame->pc, READ_CSR(mstatus),
                                        (uintptr_t)(frame + 1), frame->s0, frame->ra);
    /* The other hart may have just moved the deadline, even to "never". */
    uint64_t deadline = CLINT_DEADLINE[hart()], time = now();
    kernel_prof_tick(prof, &registers, time > deadline ? (time - deadline) / CLOCKS_PER_US : 0);
    /* Off first: if the other hart starts a session meanwhile, one of us then turns it on. */
    set_deadline(hart(), 0);
    __asm__ volatile("fence iorw, iorw" : : : "memory");
    if (kernel_prof_is_running(prof)) set_deadline(hart(), kernel_prof_next_interval_us(prof));
}

bool profiler_record(uint64_t samples) {
    kernel_prof_file file;
    if (kernel_prof_open(prof, &file, KERNEL_PROF_NODE_PROF, true) ||
        kernel_prof_ioctl(prof, &file, KERNEL_PROF_IOCTL_SET_FORMAT, KERNEL_PROF_FORMAT_TEXT, NULL))
        return false;
    for (;;) {
        kernel_prof_stats stats;
        if (kernel_prof_get_stats(prof, &stats) == 0 && stats.delivered >= samples)
            kernel_prof_write(prof, &file, "stop", 4);

        uint8_t buffer[256];
        ptrdiff_t length = kernel_prof_read(prof, &file, buffer, sizeof buffer);
        if (length > 0) console_write(buffer, length);
        else if (length == -KERNEL_PROF_EAGAIN) yield();
        else return length == 0 && kernel_prof_close(prof, &file) == 0;
    }
}
