/* Reads the port's clock from the highest priority, at every distance from a tick's edge, while a
 * task masks the tick, suspends the scheduler and sleeps. It is compared with the board's counter. */
#include "../firmware.h"
#include "device.h"

enum { DUALTIMER = 0x40002000, LOAD = 0, CONTROL = 8, INTCLEAR = 12, PERIODIC_WITH_INTERRUPT = 0xE2 };
enum { TICK_CYCLES = configCPU_CLOCK_HZ / configTICK_RATE_HZ, NS_PER_CYCLE = 40 };
enum { SYST_CVR = 0xE000E018, SHCSR = 0xE000ED24, TICK_IS_ACTIVE = 1 << 11 };

static uint32_t readings, readings_in_tick, sleeps, done;
static uint32_t worst_error_ns;

/* Has the next reading come this many cycles after the edge of the tick after next. */
static void aim(int32_t after_edge) {
    REGISTER(DUALTIMER + LOAD) = REGISTER(SYST_CVR) % TICK_CYCLES + 2 * TICK_CYCLES + after_edge;
    REGISTER(DUALTIMER + CONTROL) = PERIODIC_WITH_INTERRUPT;
}

void DUALTIMER_Handler(void) {
    static uint32_t last_lead;
    uint32_t lead = NS_PER_CYCLE * (uint32_t)kernel_prof_freertos_clock() - board_nanoseconds();
    uint32_t error = __builtin_abs((int32_t)(lead - last_lead));
    if (readings++ && error > worst_error_ns) worst_error_ns = error;
    last_lead = lead;
    readings_in_tick += (REGISTER(SHCSR) & TICK_IS_ACTIVE) != 0;
    REGISTER(DUALTIMER + INTCLEAR) = 1;
    aim((int32_t)(readings * 7 % 901) - 150);
}

void on_sleep(void) { sleeps++; }

OUT_OF_LINE static void work(uint32_t hundreds) { SPIN(hundreds, done); }

static void hostile_task(void *unused) {
    (void)unused;
    aim(0);
    NVIC_EnableIRQ(DUALTIMER_IRQn);
    for (;;) {
        work(2000);
        taskENTER_CRITICAL();
        for (uint32_t began = board_nanoseconds(); board_nanoseconds() - began < 700000;) {}
        taskEXIT_CRITICAL();
        vTaskSuspendAll();
        work(1000);
        xTaskResumeAll();
        vTaskDelay(23);
    }
}

void clock_check_start(void) { spawn(hostile_task, "hostile", NULL, PERIODIC); }

void clock_check_print(void) {
    print_count("readings-in-tick", readings_in_tick);
    print_count("sleeps", sleeps);
    print_count("worst-error", worst_error_ns);
}
