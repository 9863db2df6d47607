/* FreeRTOS firmware with two dozen tasks. It runs for a while, and prints what it truly did. */
#include "firmware.h"

uint32_t traced_creations, traced_deletions;
volatile uint32_t sampler_nanoseconds;

void print(const char *text) {
    while (*text) console_put(*text++);
}

void print_count(const char *label, uint32_t count) {
    char digits[13], *first = digits + sizeof digits;
    *--first = '\0';
    *--first = '\n';
    do *--first = '0' + count % 10; while (count /= 10);
    *--first = ' ';
    print(label);
    print(first);
}

void fail(const char *what, const char *name) {
    print(what);
    print(name);
    print("\n");
    power_off(false);
}

void vApplicationStackOverflowHook(TaskHandle_t task, char *name) {
    (void)task;
    fail("a stack overflowed: ", name);
}

TaskHandle_t spawn(TaskFunction_t body, const char *name, void *argument, enum priority priority) {
    TaskHandle_t task;
    if (xTaskCreate(body, name, configMINIMAL_STACK_SIZE, argument, priority, &task) != pdPASS) {
        fail("no room for ", name);
    }
    return task;
}

#if KERNEL_PROF_TRACE
static uint32_t least_free_stack(void) {
    static TaskStatus_t tasks[40];
    uint32_t least = UINT32_MAX;
    for (UBaseType_t count = uxTaskGetSystemState(tasks, 40, NULL); count--;) {
        uint32_t free = sizeof(StackType_t) * tasks[count].usStackHighWaterMark;
        if (free < least) least = free;
    }
    return least;
}
#endif

static void supervisor_task(void *unused) {
    (void)unused;
    TickType_t ticks = (settings.seconds ? settings.seconds : 10) * configTICK_RATE_HZ;
    vTaskDelay(ticks);
    print("\n");
    print_count("milliseconds", ticks);
    print_count("sampler-nanoseconds", sampler_nanoseconds);
    counted_work_print();
    print_count("tasks", uxTaskGetNumberOfTasks());
    print_count("traced-creations", traced_creations);
    print_count("traced-deletions", traced_deletions);
#if KERNEL_PROF_TRACE
    print_count("least-free-stack", least_free_stack());
    if (settings.scenario == LATE) late_print();
    if (settings.scenario == CLOCK_CHECK) clock_check_print();
#endif
#ifndef WITHOUT_PROFILER
    kernel_prof_freertos_stop();
    size_t unused_stack = sizeof(StackType_t) * uxTaskGetStackHighWaterMark(xTaskGetHandle("prof"));
    print_count("pump-stack", KERNEL_PROF_PUMP_STACK_BYTES - unused_stack);
#endif
    power_off(true);
}

static void start_tasks(void) {
#if KERNEL_PROF_TRACE
    if (settings.scenario == BLOCKING) return blocking_start();
    if (settings.scenario == CLOCK_CHECK) return clock_check_start();
    if (settings.scenario == LATE) late_start();
#endif
    counted_work_start();
    if (settings.scenario != RADIO) traffic_start();
    if (settings.scenario == SHARED_CONSOLE) logger_start();
}

int main(void) {
#if KERNEL_PROF_FLIGHT_RECORDER
    crash_start();
#endif
    spawn(supervisor_task, "supervisor", NULL, SUPERVISOR);
    start_tasks();
    vTaskStartScheduler();
    return 1;
}
