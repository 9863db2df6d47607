#include "kernel.h"

#define UART ((volatile uint8_t *)0x10000000)
#define TEST_FINISHER (*(volatile uint32_t *)0x00100000)

enum { UART_LINE_STATUS = 5, UART_EMPTY = 0x20 };

static const uintptr_t TIMER_INTERRUPT = 1ul << 63 | 7;

void console_write(const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        while (!(UART[UART_LINE_STATUS] & UART_EMPTY)) {}
        *UART = bytes[i];
    }
}

void print(const char *text) {
    for (; *text; text++) console_write((const uint8_t *)text, 1);
}

void *allocate(size_t size) {
    static uintptr_t next = (uintptr_t)data_end;
    uintptr_t start = (next + 15) & ~15ul;
    next = start + size;
    return (void *)start;
}

void power_off(bool success) {
    for (;;) TEST_FINISHER = success ? 0x5555 : 0x13333;
}

void trap(const struct trap_frame *frame) {
    if (READ_CSR(mcause) != TIMER_INTERRUPT) {
        print("unexpected trap\n");
        power_off(false);
    }
    profiler_timer_interrupt(frame);
}
