/* kernel-prof for FreeRTOS. SPDX-License-Identifier: MIT OR Apache-2.0 */

#include "FreeRTOS.h"
#include "task.h"

#ifndef KERNEL_PROF_FREERTOS_H
#error "Add #include <kernel_prof_freertos.h> at the end of FreeRTOSConfig.h"
#endif
#if configNUMBER_OF_CORES > 1 || portUSING_MPU_WRAPPERS
#error "kernel-prof's FreeRTOS port is for one core, without the MPU wrappers"
#endif

#if KERNEL_PROF_FLIGHT_RECORDER && KERNEL_PROF_TRACE
#error "A flight recorder cannot be traced: choose KERNEL_PROF_FLIGHT_RECORDER or KERNEL_PROF_TRACE"
#endif

#define START (KERNEL_PROF_FLIGHT_RECORDER ? kernel_prof_start_overwriting : kernel_prof_start)
#define PERIOD_US (1000000 / (KERNEL_PROF_HZ))
#define PUMP_STACK_WORDS ((KERNEL_PROF_PUMP_STACK_BYTES) / sizeof(StackType_t))

/* The pump wakes this often, or as soon as a third of the ring may be full if that is sooner. */
#define PUMP_MS (KERNEL_PROF_TRACE ? 5 : 20)
#define WORDS_IN_A_SAMPLE 16
#define FILLING_MS (1000 * ((KERNEL_PROF_RING_WORDS) / 3 / WORDS_IN_A_SAMPLE) / (KERNEL_PROF_HZ))
#define PUMP_TICKS pdMS_TO_TICKS(FILLING_MS < PUMP_MS ? FILLING_MS : PUMP_MS)

#define MEMORY_BYTES KERNEL_PROF_SIZE(1, KERNEL_PROF_RING_WORDS, KERNEL_PROF_PATHS, KERNEL_PROF_TASKS)

/* The running task. The kernel exports it for the ports' assembly code. */
extern TaskHandle_t volatile pxCurrentTCB;

/* From kernel_prof_code.ld. */
extern const char kernel_prof_code_start[], kernel_prof_code_end[];

KERNEL_PROF_RESERVE_UNWIND_TABLE(KERNEL_PROF_TABLE_BYTES);

#ifdef KERNEL_PROF_SECTION
__attribute__((section(KERNEL_PROF_SECTION)))
#endif
static uint64_t kernel_prof_memory[(MEMORY_BYTES + 7) / 8];

static kernel_prof *prof;
static TaskHandle_t idle_task;
static volatile uint32_t pump_rounds;
static volatile bool is_timer_wanted;

kernel_prof *kernel_prof_freertos(void) { return prof; }

/* The interrupt's side. */

/* FreeRTOS hides a task's fields, but StaticTask_t is public and has the same layout. */
static const StaticTask_t *running_task(void) { return (const StaticTask_t *)pxCurrentTCB; }

static bool find_stack(size_t address, bool user, kernel_prof_window *window) {
    const StackType_t *lowest = running_task()->pxDummy6, *highest = running_task()->pxDummy8;
    (void)user;
    window->start = lowest;
    window->end = highest + 1;
#if defined(__arm__)
    if (address < (size_t)lowest || address > (size_t)(highest + 1)) {
        /* Handlers use the main stack, from here up to the vector table's first word. */
        const void *const *vectors = *(const void *const *volatile *)0xE000ED08;
        window->start = __builtin_frame_address(0);
        window->end = vectors[0];
    }
#endif
    return address >= (size_t)window->start && address <= (size_t)window->end;
}

static void describe_task(kernel_prof_task *task) {
    TaskHandle_t running = pxCurrentTCB;
    task->id = (uintptr_t)running;
    task->idle = running == idle_task;
}

static uint64_t now(void) { return KERNEL_PROF_CLOCK; }

static void set_timer(uint32_t microseconds) {
    is_timer_wanted = microseconds != 0;
    kernel_prof_freertos_set_timer(microseconds);
}

/* The timer is set first, so that the time which a sample takes does not lower the rate. */
static void sample(const kernel_prof_registers *registers) {
    kernel_prof_freertos_set_timer(is_timer_wanted ? kernel_prof_next_interval_us(prof) : 0);
    kernel_prof_tick(prof, registers, 0);
}

#if defined(__arm__)

void kernel_prof_freertos_sample(const kernel_prof_registers *registers) { sample(registers); }

#elif defined(__riscv)

#if tskKERNEL_VERSION_MAJOR != 11 || tskKERNEL_VERSION_MINOR != 2
#warning "Check the positions below against this FreeRTOS's portContext.h: they are those of V11.2"
#endif

/* Where the trap handler has put things on the task's stack, in words. */
#ifdef __riscv_32e
enum { SAVED_RA = 1, SAVED_S0 = 5, CONTEXT_WORDS = 15 };
#else
enum { SAVED_RA = 1, SAVED_S0 = 5, CONTEXT_WORDS = 31 };
#endif

static void find_trapped_registers(kernel_prof_registers *registers) {
    const size_t *top = running_task()->pxDummy1;
    const size_t *saved = top + (KERNEL_PROF_ADDITIONAL_CONTEXT_SIZE);
    size_t pc, status;
    __asm__ volatile("csrr %0, mepc; csrr %1, mstatus" : "=r"(pc), "=r"(status));
    kernel_prof_riscv_machine_registers(registers, pc, status, (size_t)(saved + CONTEXT_WORDS),
                                        saved[SAVED_S0], saved[SAVED_RA]);
}

void kernel_prof_freertos_tick(void) {
    kernel_prof_registers registers;
    find_trapped_registers(&registers);
    sample(&registers);
}

#else
#error "kernel-prof's FreeRTOS port is for Cortex-M and RISC-V"
#endif

static void set_up_once(void);

#if KERNEL_PROF_TRACE
#include "kernel_prof_freertos_trace.inc"
#else
static void set_up_trace(void) {}
static bool start_clock(void) { return true; }
static void trace_birth(void *task) { (void)task; }
#endif

/* The pump task. */

/* Writes a line and its end in one call, so that a driver with a lock keeps it whole. */
static void write_line(void *context, const char *line) {
    static uint8_t buffer[96];
    size_t length = 0;
    (void)context;
    while (*line && length < sizeof buffer - 2) buffer[length++] = (uint8_t)*line++;
    buffer[length++] = '\r';
    buffer[length++] = '\n';
    kernel_prof_freertos_write(buffer, length);
}

static void write_bytes(void *context, const uint8_t *bytes, size_t length) {
    (void)context;
    kernel_prof_freertos_write(bytes, length);
}

static int pump_once(void) {
    return KERNEL_PROF_TEXT ? kernel_prof_pump_text(prof, write_line, NULL)
                            : kernel_prof_pump(prof, write_bytes, NULL);
}

/* It begins at the highest priority, so that sampling starts before the firmware's tasks do. */
static void pump_task(void *unused) {
    static const kernel_prof_source clock = {KERNEL_PROF_EVENT_CLOCK, PERIOD_US};
    static const kernel_prof_config config = {
        .sources = &clock,
        .source_count = 1,
        .options = KERNEL_PROF_TRACE ? KERNEL_PROF_OPTION_TRACE : 0,
    };
    (void)unused;
    idle_task = xTaskGetIdleTaskHandle();
    if (!prof) {
        write_line(NULL, "kernel-prof: check KERNEL_PROF_RING_WORDS, _PATHS and _TASKS");
    } else if (!start_clock()) {
        write_line(NULL, "kernel-prof: SysTick is off, so define KERNEL_PROF_CLOCK and _CLOCK_HZ");
    } else if (START(prof, &config) != 0) {
        write_line(NULL, "kernel-prof: KERNEL_PROF_HZ is out of range");
    }
    vTaskPrioritySet(NULL, KERNEL_PROF_PUMP_PRIORITY);
    for (;;) {
        while (pump_once() > 0) {}
        pump_rounds++;
        vTaskDelay(PUMP_TICKS ? PUMP_TICKS : 1);
    }
}

void kernel_prof_freertos_stop(void) {
    while (kernel_prof_stop(prof) == -KERNEL_PROF_EAGAIN) vTaskDelay(1);
    /* The round that is under way may have found nothing just before the stop. */
    for (uint32_t first = pump_rounds; pump_rounds - first < 2;) vTaskDelay(1);
}

#ifdef KERNEL_PROF_SECTION
int kernel_prof_freertos_send_remains(void (*print)(void *context, const char *line), void *context) {
    if (prof) return -KERNEL_PROF_EBUSY;
    return kernel_prof_send_remains_text(kernel_prof_memory, sizeof kernel_prof_memory, print, context);
}
#endif

/* The kernel's hooks. */

/* Runs as the first task is created or the first object named, and so before the scheduler starts.
 * In line, its large frame would be on the stack of every task that creates another. */
__attribute__((noinline)) static void set_up(void) {
    static const kernel_prof_kernel constants = {
        .ring_words = KERNEL_PROF_RING_WORDS,
        .paths = KERNEL_PROF_PATHS,
        .tasks = KERNEL_PROF_TASKS,
        .window = find_stack,
        .code = {.start = kernel_prof_code_start, .end = kernel_prof_code_end},
        .unwind_table = kernel_prof_unwind_table,
        .unwind_table_size = sizeof kernel_prof_unwind_table,
        .now = now,
        .task = describe_task,
        .set_timer = set_timer,
    };
    /* A rate is often a variable, such as SystemCoreClock. */
    kernel_prof_kernel kernel = constants;
    kernel.clock_hz = KERNEL_PROF_CLOCK_HZ;
    kernel_prof_init(&kernel, kernel_prof_memory, sizeof kernel_prof_memory, &prof);
    set_up_trace();

#if configSUPPORT_STATIC_ALLOCATION
    static StackType_t stack[PUMP_STACK_WORDS];
    static StaticTask_t task;
    xTaskCreateStatic(pump_task, "prof", PUMP_STACK_WORDS, NULL, configMAX_PRIORITIES - 1, stack, &task);
#else
    if (xTaskCreate(pump_task, "prof", PUMP_STACK_WORDS, NULL, configMAX_PRIORITIES - 1, NULL) != pdPASS) {
        configASSERT(!"the heap has no room for the profiler's task");
    }
#endif
}

static void set_up_once(void) {
    static bool is_set_up;
    if (!is_set_up) {
        is_set_up = true;
        set_up();
    }
}

void kernel_prof_freertos_task_created(void *task) {
    kernel_prof_task identity = {.id = (uintptr_t)task};
    set_up_once();
    kernel_prof_task_named(prof, &identity, pcTaskGetName(task));
    trace_birth(task);
}

void kernel_prof_freertos_task_deleted(void *task) { kernel_prof_task_exited(prof, (uintptr_t)task); }
