/* Makes every call of the header, well and badly. The native stream goes to stdout as text. */
#include <assert.h>
#include <kernel_prof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char etext[];

static kernel_prof *prof;
static uint32_t timer_period, bins[4];
static char logged[256];

static void set_timer(uint32_t period_us) { timer_period = period_us; }
static uint64_t now(void) { static uint64_t time; return ++time; }
static void current(kernel_prof_task *task) { task->id = 7; }
static void log_text(const char *text, size_t length) { strncat(logged, text, length); }
static void print(void *file, const char *line) { fprintf(file, "%s\n", line); }
static void count(void *total, const uint8_t *bytes, size_t length) { *(size_t *)total += bytes ? length : 0; }
static bool refuse(void *context, size_t offset, const uint8_t *bytes, size_t length) {
    return (void)context, (void)offset, (void)bytes, (void)length, false;
}

KERNEL_PROF_ENTRY(timer_entry, on_tick)

void on_tick(const kernel_prof_registers *registers) {
    kernel_prof_registers in_kernel = *registers;
    assert(registers->user && !registers->masked);
    in_kernel.user = false;
    assert(kernel_prof_tick(prof, &in_kernel, 0) == 0);
}

/* Pushes what the CPU would. The stub must give rax back, after borrowing it. */
__attribute__((noipa)) void interrupted(void) {
    uint64_t kept = 42;
    __asm__ volatile("mov %%rsp, %%rcx; and $-16, %%rsp; mov %%ss, %%edx; push %%rdx; push %%rcx;"
                     "pushfq; mov %%cs, %%edx; push %%rdx; lea 1f(%%rip), %%rdx; push %%rdx;"
                     "jmp timer_entry; 1:" : "+a"(kept) : : "rcx", "rdx", "memory");
    assert(kept == 42);
}

/* CALL fails for a BAD that is null, and for one that is misaligned. */
#define REFUSES(call)                                                         \
    for (int i = 0; i < 2; i++) {                                             \
        void *BAD = i ? (char *)prof + 1 : NULL;                              \
        assert(call == -KERNEL_PROF_EFAULT);                                  \
    }

static const kernel_prof_source sources[] = {{KERNEL_PROF_EVENT_CLOCK, 500}, {KERNEL_PROF_EVENT_ALLOCATION, 1000}};
static const kernel_prof_config config = {.sources = sources, .source_count = 2};
static const kernel_prof_task task = {.id = 7};
static const kernel_prof_mapping mapping = {.start = 0x1000, .end = 0x2000, .path = "/bin/x"};
static kernel_prof_registers registers;
static kernel_prof_stats stats;
static kernel_prof_file file;
static char buffer[KERNEL_PROF_MAX_ARGUMENT_SIZE];
static uint64_t number;

static void bad_pointers_are_refused(const kernel_prof_kernel *kernel) {
    kernel_prof *other;
    kernel_prof_kernel without_cpu = *kernel;
    without_cpu.cpus = 2;
    assert(kernel_prof_size(&without_cpu) == -KERNEL_PROF_EINVAL);
    REFUSES(kernel_prof_size(BAD));
    REFUSES(kernel_prof_init(BAD, &number, SIZE_MAX, &other));
    REFUSES(kernel_prof_init(kernel, BAD, SIZE_MAX, &other));
    REFUSES(kernel_prof_init(kernel, &number, SIZE_MAX, BAD));
    REFUSES(kernel_prof_tick(BAD, &registers, 0));
    REFUSES(kernel_prof_tick(prof, BAD, 0));
    assert(kernel_prof_next_interval_us(NULL) == 1000);
    REFUSES(kernel_prof_event(BAD, KERNEL_PROF_EVENT_ALLOCATION));
    REFUSES(kernel_prof_registers_behind(BAD, &number, 0, &registers));
    REFUSES(kernel_prof_registers_behind(prof, BAD, 0, &registers));
    REFUSES(kernel_prof_registers_behind(prof, &number, 0, BAD));
    REFUSES(kernel_prof_x86_64_registers(BAD, 0, 0, 0, 0, 0));
    REFUSES(kernel_prof_start(BAD, &config));
    REFUSES(kernel_prof_start(prof, BAD));
    REFUSES(kernel_prof_start(prof, &((kernel_prof_config){.sources = BAD, .source_count = 1})));
    REFUSES(kernel_prof_start_background(BAD, 1000));
    REFUSES(kernel_prof_start_overwriting(BAD, &config));
    REFUSES(kernel_prof_start_overwriting(prof, BAD));
    assert(kernel_prof_send_remains(NULL, 1, count, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_send_remains_text(&number, 1, NULL, NULL) == -KERNEL_PROF_EFAULT);
    REFUSES(kernel_prof_stop(BAD));
    REFUSES(kernel_prof_stop_for_panic(BAD));
    REFUSES(kernel_prof_drain(BAD));
    REFUSES(kernel_prof_finish(BAD));
    REFUSES(kernel_prof_is_running(BAD));
    REFUSES(kernel_prof_check_unwind_table(BAD));
    REFUSES(kernel_prof_get_stats(BAD, &stats));
    REFUSES(kernel_prof_get_stats(prof, BAD));
    REFUSES(kernel_prof_get_count(BAD, 0, 0, &number));
    REFUSES(kernel_prof_get_count(prof, 0, 0, BAD));
    REFUSES(kernel_prof_task_created(BAD, &task, NULL));
    REFUSES(kernel_prof_task_created(prof, BAD, NULL));
    REFUSES(kernel_prof_task_named(BAD, &task, ""));
    REFUSES(kernel_prof_task_named(prof, BAD, ""));
    REFUSES(kernel_prof_task_executed(BAD, &task, NULL, 0));
    REFUSES(kernel_prof_task_executed(prof, &task, BAD, 1));
    REFUSES(kernel_prof_task_mapped(BAD, 7, &mapping));
    REFUSES(kernel_prof_task_mapped(prof, 7, BAD));
    REFUSES(kernel_prof_task_exited(BAD, 7));
    REFUSES(kernel_prof_pump(BAD, count, NULL));
    REFUSES(kernel_prof_pump_text(BAD, print, NULL));
    REFUSES(kernel_prof_set_pump_budget(BAD, 100));
    REFUSES(kernel_prof_open(BAD, &file, 0, true));
    REFUSES(kernel_prof_open(prof, BAD, 0, true));
    REFUSES(kernel_prof_close(BAD, &file));
    REFUSES(kernel_prof_close(prof, BAD));
    REFUSES(kernel_prof_read(BAD, &file, buffer, 1));
    REFUSES(kernel_prof_read(prof, BAD, buffer, 1));
    REFUSES(kernel_prof_read_with(prof, BAD, 1, refuse, NULL));
    REFUSES(kernel_prof_write(BAD, &file, buffer, 1));
    REFUSES(kernel_prof_write(prof, BAD, buffer, 1));
    REFUSES(kernel_prof_ioctl(BAD, &file, 0, 0, buffer));
    REFUSES(kernel_prof_ioctl(prof, BAD, 0, 0, buffer));
    REFUSES(kernel_prof_poll(BAD, &file));
    REFUSES(kernel_prof_poll(prof, BAD));
    assert(kernel_prof_task_named(prof, &task, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_pump(prof, NULL, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_pump_text(prof, NULL, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_read(prof, &file, NULL, 1) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_read_with(prof, &file, 1, NULL, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_write(prof, &file, NULL, 1) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_event(prof, 99) == -KERNEL_PROF_EINVAL);
}

static void device_works(void) {
    enum { HITS = 87654321 };
    assert(kernel_prof_open(prof, &file, 2, true) == -KERNEL_PROF_EINVAL);
    assert(kernel_prof_open(prof, &file, KERNEL_PROF_NODE_PROF, true) == 0);
    assert(kernel_prof_start_background(prof, 1000) == 0 && timer_period == 1000);
    assert(kernel_prof_poll(prof, &file) == 0);
    assert(kernel_prof_read(prof, &file, buffer, 1) == -KERNEL_PROF_EAGAIN);
    assert(kernel_prof_x86_64_registers(&registers, 0x1234, 8, 0x202, 0, 0) == 0);
    assert(kernel_prof_tick(prof, &registers, 0) == 0 && kernel_prof_poll(prof, &file) == 1);
    assert(kernel_prof_read_with(prof, &file, 9, refuse, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_read(prof, &file, buffer, sizeof buffer) == 9);
    assert(memcmp(buffer, "\1\x34\x12\0\0\0\0\0", 9) == 0);

    size_t hits[2];
    assert(kernel_prof_argument_size(HITS) == sizeof hits);
    assert(kernel_prof_ioctl(prof, &file, HITS, 0, NULL) == -KERNEL_PROF_EFAULT);
    assert(kernel_prof_ioctl(prof, &file, HITS, 0, hits) == 0 && hits[0] == 0 && hits[1] == 1);
    assert(kernel_prof_write(prof, &file, "stop", 4) == 4 && timer_period == 0);
    assert(kernel_prof_close(prof, &file) == 0);

    assert(kernel_prof_open(prof, &file, KERNEL_PROF_NODE_PERF, true) == 0);
    assert(kernel_prof_ioctl(prof, &file, KERNEL_PROF_IOCTL_STOP, 0, NULL) == 0);
    assert(strcmp(logged, "perf did not stop: it is not running\n") == 0);
}

static void histogram_works(void) {
    kernel_prof_config binned = {.sources = sources, .source_count = 1, .options = KERNEL_PROF_OPTION_HISTOGRAM};
    size_t sent = 0;
    assert(kernel_prof_start(prof, &binned) == 0);
    assert(kernel_prof_tick(prof, &registers, 0) == 0 && bins[2] == 1);
    assert(kernel_prof_finish(prof) == 0 && kernel_prof_pump(prof, count, &sent) == 1);
    assert(sent > 0 && bins[2] == 0 && kernel_prof_is_running(prof) == 1);
    assert(kernel_prof_drain(prof) == 0 && kernel_prof_stop_for_panic(prof) == 0);
    kernel_prof_pump(prof, count, &sent);
}

static void a_budget_bounds_each_pump(void) {
    assert(kernel_prof_start(prof, &config) == 0);
    for (int i = 0; i < 10; i++) assert(kernel_prof_tick(prof, &registers, 0) == 0);
    assert(kernel_prof_stop(prof) == 0 && kernel_prof_set_pump_budget(prof, 1) == 0);
    size_t sent = 0;
    assert(kernel_prof_pump(prof, count, &sent) == 1);
    assert(kernel_prof_get_stats(prof, &stats) == 0 && stats.buffered > 0);
    while (kernel_prof_pump(prof, count, &sent) == 1) {}
    assert(kernel_prof_get_stats(prof, &stats) == 0 && stats.buffered == 0);
}

static void a_flight_recorder_overwrites_and_leaves_remains(void) {
    static uint64_t memory[KERNEL_PROF_SIZE(1, 128, 0, 0) / 8];
    const kernel_prof_kernel small = {.ring_words = 128};
    const kernel_prof_config timed = {.sources = sources, .source_count = 1};
    kernel_prof *flight;
    size_t sent = 0;
    memset(memory, 0xA5, sizeof memory);
    assert(kernel_prof_send_remains(memory, sizeof memory, count, &sent) == 0 && sent == 0);
    assert(kernel_prof_init(&small, memory, sizeof memory, &flight) == 0);
    assert(kernel_prof_start_overwriting(flight, &timed) == 0);
    for (int i = 0; i < 100; i++) assert(kernel_prof_tick(flight, &registers, 0) == 0);
    assert(kernel_prof_pump(flight, count, &sent) == 0);
    assert(kernel_prof_finish(flight) == -KERNEL_PROF_EBUSY);
    assert(kernel_prof_get_stats(flight, &stats) == 0 && stats.lost == 0 && stats.drained > 0);
    assert(stats.buffered > 0 && stats.buffered + stats.drained == 100);
    assert(kernel_prof_send_remains(memory, sizeof memory, count, &sent) == 1 && sent > sizeof memory);
}

/* Its stream goes to stdout too. */
static void events_are_traced(void) {
    static uint64_t memory[KERNEL_PROF_TRACE_SIZE(1, 64) / 8];
    static const kernel_prof_task other = {.id = 8};
    kernel_prof_config traced = {.sources = sources, .source_count = 1, .options = KERNEL_PROF_OPTION_TRACE};
    memset(memory, 0xA5, sizeof memory);
    assert(kernel_prof_start(prof, &traced) == -KERNEL_PROF_EINVAL);
    REFUSES(kernel_prof_trace_init(BAD, memory, sizeof memory));
    REFUSES(kernel_prof_trace_init(prof, BAD, sizeof memory));
    assert(kernel_prof_trace_init(prof, memory, sizeof memory / 2) == -KERNEL_PROF_ENOSPC);
    assert(kernel_prof_trace_init(prof, memory, sizeof memory) == 0);
    assert(kernel_prof_trace_init(prof, memory, sizeof memory) == -KERNEL_PROF_EBUSY);
    kernel_prof_trace_name_object(prof, &number, "number");
    kernel_prof_trace_name_object(prof, &stats, "forgotten");
    kernel_prof_trace_name_object(prof, &stats, NULL);
    kernel_prof_trace_name_interrupt(prof, 15, "timer");
    kernel_prof_trace_mark(prof, "too early");

    assert(kernel_prof_start(prof, &traced) == 0);
    assert(kernel_prof_is_tracing(prof) && !kernel_prof_is_tracing(NULL));
    kernel_prof_trace_exit(NULL);
    kernel_prof_trace_mark(prof, NULL);
    kernel_prof_trace_switch(prof, NULL, 0, 0);
    kernel_prof_trace_begin(prof, "job", 250);
    kernel_prof_trace_wait(prof, &stats);
    kernel_prof_trace_wait_here(prof, &number);
    kernel_prof_trace_wait_at(prof, NULL, &registers);
    kernel_prof_trace_switch(prof, &other, 3, KERNEL_PROF_LEFT_BLOCKED);
    kernel_prof_trace_enter(prof, 15);
    kernel_prof_trace_wake(prof, 7, KERNEL_PROF_CONTEXT_INTERRUPT);
    kernel_prof_trace_exit(prof);
    kernel_prof_trace_switch(prof, &task, -1, KERNEL_PROF_LEFT_PREEMPTED);
    kernel_prof_trace_acquire(prof, &number);
    kernel_prof_trace_release(prof, &number);
    kernel_prof_trace_mark(prof, "done");
    kernel_prof_trace_end(prof, "job");
    assert(kernel_prof_stop(prof) == 0 && kernel_prof_pump_text(prof, print, stdout) == 1);
}

static void tasks_and_samples_are_pumped(void) {
    const char *arguments[] = {"server", "-v"};
    assert(kernel_prof_task_created(prof, &task, NULL) == 0);
    assert(kernel_prof_task_executed(prof, &task, arguments, 2) == 0);
    assert(kernel_prof_task_mapped(prof, 7, &mapping) == 0);
    assert(kernel_prof_task_named(prof, &task, "worker") == 0);
    assert(kernel_prof_start(prof, &config) == 0 && timer_period == 500);
    assert(kernel_prof_start(prof, &config) == -KERNEL_PROF_EBUSY);
    for (int i = 0; i < 10; i++) {
        interrupted();
        assert(kernel_prof_event(prof, KERNEL_PROF_EVENT_ALLOCATION) == 0);
        assert(labs((long)kernel_prof_next_interval_us(prof) - 500) <= 250);
    }
    assert(kernel_prof_task_exited(prof, 7) == 0 && kernel_prof_stop(prof) == 0);
    assert(kernel_prof_get_count(prof, 0, 1, &number) == 0 && number == 10);
    assert(kernel_prof_pump_text(prof, print, stdout) == 1);
    assert(kernel_prof_get_stats(prof, &stats) == 0 && stats.taken == 12 && stats.delivered == 12);
}

int main(void) {
    char *frame = __builtin_frame_address(0);
    kernel_prof_histogram histogram = {.start = (void *)0x1214, .shift = 4, .counters = bins, .counter_count = 4};
    kernel_prof_kernel kernel = {
        .ring_words = 63, .paths = 16, .tasks = 4, .mappings = 4, .device = true,
        .stacks = {.start = frame - 65536, .end = frame},
        .code = {.start = (void *)main, .end = etext},
        .task = current, .now = now, .clock_hz = 1000000, .set_timer = set_timer, .log = log_text,
        .hooks = 1 << KERNEL_PROF_EVENT_ALLOCATION,
        .histograms = &histogram, .histogram_count = 1,
    };
    assert(kernel_prof_size(&kernel) == -KERNEL_PROF_EINVAL);
    kernel.ring_words = SIZE_MAX / 2;
    assert(kernel_prof_size(&kernel) == -KERNEL_PROF_EINVAL);
    kernel.ring_words = 1024;

    /* The memory starts as rubbish, and the byte after it must stay so. */
    ptrdiff_t size = kernel_prof_size(&kernel);
    unsigned char *memory = memset(malloc(size + 1), 0xA5, size + 1);
    assert(kernel_prof_init(&kernel, memory, size - 1, &prof) == -KERNEL_PROF_ENOSPC);
    assert(kernel_prof_init(&kernel, memory, size, &prof) == 0);
    assert(kernel_prof_check_unwind_table(prof) == -KERNEL_PROF_EINVAL);

    device_works();
    bad_pointers_are_refused(&kernel);
    histogram_works();
    tasks_and_samples_are_pumped();
    events_are_traced();
    a_budget_bounds_each_pump();
    a_flight_recorder_overwrites_and_leaves_remains();
    assert(memory[size] == 0xA5);
    return 0;
}
