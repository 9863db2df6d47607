#include "board.h"

#define CPACR REGISTER(0xE000ED88)

enum { UART_DATA = 0, UART_STATE = 4, UART_CONTROL = 8, UART_DIVIDER = 16 };

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[];

static void uart_enable(enum uart uart) {
    REGISTER(uart + UART_DIVIDER) = 16;
    REGISTER(uart + UART_CONTROL) = 1;
}

void uart_write(enum uart uart, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        while (REGISTER(uart + UART_STATE) & 1) {}
        REGISTER(uart + UART_DATA) = bytes[i];
    }
}

void print(const char *text) {
    for (; *text; text++) uart_write(UART_CONSOLE, (const uint8_t *)text, 1);
}

void print_count(const char *label, uint32_t count) {
    char digits[12], *first = digits + sizeof digits;
    *--first = '\0';
    *--first = '\n';
    do *--first = '0' + count % 10; while (count /= 10);
    print(label);
    print(": ");
    print(first);
}

/* Semihosting's SYS_EXIT, with "application exit" or "run-time error". */
void power_off(bool success) {
    register uint32_t operation __asm__("r0") = 0x18;
    register uint32_t reason __asm__("r1") = success ? 0x20026 : 0x20023;
    for (;;) __asm__ volatile("bkpt 0xAB" : : "r"(operation), "r"(reason));
}

void reset(void) {
    for (uint32_t *from = data_image, *to = data_start; to < data_end;) *to++ = *from++;
    for (uint32_t *word = bss_start; word < bss_end;) *word++ = 0;
    CPACR |= 0xF << 20;
    uart_enable(UART_CONSOLE);
    uart_enable(UART_PROFILE);
    power_off(main() == 0);
}

static void fault(void) {
    print("fault\n");
    power_off(false);
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {
    ram_end, reset, fault, fault,
    [14] = pendsv_handler,
    [15] = systick_handler,
    [16 + TIMER0_IRQ] = timer0_handler,
};
