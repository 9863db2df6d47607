/* Two faults of real firmware, each twice a second. The board's counter measures both.
 *
 * `storage` holds the bus when `motor` needs it, and then `telemetry`, between the two in priority,
 * runs. The bus is a binary semaphore, so its holder inherits no priority.
 * `radio` preempts a step of `steering`, which so misses its deadline. */
#include "firmware.h"
#include "semphr.h"

#define LOW LOGGER
#define MIDDLE URGENT
#define HIGH SUPERVISOR

enum { FAST_TICKS = 10, SLOW_TICKS = 500 };

static SemaphoreHandle_t bus;
static uint32_t done;
static uint32_t longest_bus_wait, longest_compression, longest_step, missed_steps;

OUT_OF_LINE static void write_flash(void) { SPIN(780, done); }
OUT_OF_LINE static void set_current(void) { SPIN(30, done); }
OUT_OF_LINE static void steer(void) { SPIN(340, done); }
OUT_OF_LINE static void compress_log(void) { SPIN(2800, done); }
OUT_OF_LINE static void verify_signature(void) { SPIN(2500, done); }

/* Sleeps until the next tick that is `offset` past a multiple of `period`. */
static void wait_for_turn(TickType_t period, TickType_t offset) {
    TickType_t last = (xTaskGetTickCount() + period - offset) / period * period + offset - period;
    xTaskDelayUntil(&last, period);
}

static uint32_t note_longest(uint32_t *longest, uint32_t began) {
    uint32_t took = board_nanoseconds() - began;
    if (took > *longest) *longest = took;
    return took;
}

static void storage_task(void *unused) {
    for ((void)unused;;) {
        wait_for_turn(SLOW_TICKS, 100);
        xSemaphoreTake(bus, portMAX_DELAY);
        write_flash();
        xSemaphoreGive(bus);
    }
}

static void motor_task(void *unused) {
    for ((void)unused;;) {
        wait_for_turn(FAST_TICKS, 1);
        uint32_t began = board_nanoseconds();
        xSemaphoreTake(bus, portMAX_DELAY);
        note_longest(&longest_bus_wait, began);
        set_current();
        xSemaphoreGive(bus);
    }
}

static void telemetry_task(void *unused) {
    for ((void)unused;;) {
        wait_for_turn(SLOW_TICKS, 102);
        uint32_t began = board_nanoseconds();
        compress_log();
        note_longest(&longest_compression, began);
    }
}

static void steering_task(void *unused) {
    for ((void)unused;;) {
        wait_for_turn(2 * FAST_TICKS, 15);
        uint32_t began = board_nanoseconds();
        KERNEL_PROF_BEGIN("steering step", 4000);
        steer();
        KERNEL_PROF_END("steering step");
        missed_steps += note_longest(&longest_step, began) > 4000 * 1000;
    }
}

static void radio_task(void *unused) {
    for ((void)unused;;) {
        wait_for_turn(SLOW_TICKS, 356);
        KERNEL_PROF_MARK("update received");
        verify_signature();
    }
}

void late_start(void) {
    bus = xSemaphoreCreateBinary();
    vQueueAddToRegistry(bus, "spi bus");
    xSemaphoreGive(bus);
    spawn(storage_task, "storage", NULL, LOW);
    spawn(telemetry_task, "telemetry", NULL, MIDDLE);
    spawn(motor_task, "motor", NULL, HIGH);
    spawn(steering_task, "steering", NULL, LOW);
    spawn(radio_task, "radio", NULL, MIDDLE);
}

void late_print(void) {
    print_count("longest-bus-wait", longest_bus_wait);
    print_count("longest-compression", longest_compression);
    print_count("longest-step", longest_step);
    print_count("missed-steps", missed_steps);
}
