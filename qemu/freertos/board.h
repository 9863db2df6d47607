/* What the firmware needs of a board. On both, an instruction takes 32 ns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

enum scenario {
    /* Periodic work, and traffic among many tasks. */
    BUSY,
    /* The same, and an urgent task that runs for two seconds in every six. */
    HOG,
    /* Periodic work, and an interrupt handler that mostly preempts the idle task. */
    RADIO,
    /* As BUSY, with the profile on the console, where another task splits its lines. */
    SHARED_CONSOLE,
    /* As BUSY, with a quarter of the periodic work, which leaves room for a trace. */
    LIGHT,
    /* Also a quarter of the traffic, a priority inversion and a missed deadline. This and the rest
     * need a trace. */
    LATE,
    /* One task waits in every way, and another ends each wait. */
    BLOCKING,
    /* The port's clock is compared with the board's. */
    CLOCK_CHECK,
};

/* QEMU's loader puts these at the end of RAM. Zero is the default of each. */
extern const struct settings {
    uint32_t scenario, seconds, line_bytes_per_second;
} settings;

/* The time in the sampling interrupt, which is the one place that no sample can land in. */
extern volatile uint32_t sampler_nanoseconds;

void console_put(char letter);
/* The line that carries only the profile. */
void line_put(uint8_t byte);
/* Has radio_receive called from an interrupt, 997 times a second. */
void radio_start(void);
/* Has doorbell_answer called from an interrupt, at once. */
void doorbell_ring(void);
/* From a counter that neither FreeRTOS nor the profiler uses. It wraps. */
uint32_t board_nanoseconds(void);
_Noreturn void power_off(bool success);

/* What a board needs of the firmware. */
int main(void);
void radio_receive(void);
void doorbell_answer(void);
void uart_write(const uint8_t *bytes, size_t length);
_Noreturn void fail(const char *what, const char *name);
