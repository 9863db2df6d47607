#include "device.h"

enum { UART = 0x10000000, FINISHER = 0x100000, RTC = 0x101000, PLIC = 0x0C000000 };
enum { TIME_LOW = 0, TIME_HIGH = 4, ALARM_LOW = 8, ALARM_HIGH = 12, IRQ_ENABLED = 16, CLEAR_ALARM = 20, CLEAR_IRQ = 28 };
enum { PLIC_ENABLE = 0x2000, PLIC_CLAIM = 0x200004 };

/* The board has one UART, so the profile is text among the firmware's own. */
void console_put(char letter) { *(volatile char *)UART = letter; }
void line_put(uint8_t byte) { console_put(byte); }

void power_off(bool success) {
    for (;;) REGISTER(FINISHER) = success ? 0x5555 : 0x13333;
}

void radio_start(void) { fail("this board has no ", "radio"); }

uint32_t board_nanoseconds(void) { return REGISTER(RTC + TIME_LOW); }

/* The UART interrupts as soon as it may, since it is always ready to send. */
enum { DOORBELL_IRQ = 10, UART_INTERRUPTS = 1, WHEN_READY = 2 };

void doorbell_ring(void) { ((volatile char *)UART)[UART_INTERRUPTS] = WHEN_READY; }

__attribute__((weak)) void doorbell_answer(void) {}

void alarm_set(uint32_t microseconds) {
    REGISTER(RTC + CLEAR_ALARM) = REGISTER(RTC + CLEAR_IRQ) = 1;
    if (!microseconds) return;
    uint64_t due = REGISTER(RTC + TIME_LOW);
    due += ((uint64_t)REGISTER(RTC + TIME_HIGH) << 32) + microseconds * 1000;
    REGISTER(RTC + ALARM_HIGH) = due >> 32;
    REGISTER(RTC + ALARM_LOW) = due;
}

/* These two also time the sampling interrupt. */
uint32_t plic_claim(void) {
    sampler_nanoseconds -= REGISTER(RTC + TIME_LOW);
    return REGISTER(PLIC + PLIC_CLAIM);
}

void plic_complete(uint32_t source) {
    if (source == DOORBELL_IRQ) {
        ((volatile char *)UART)[UART_INTERRUPTS] = 0;
        doorbell_answer();
    }
    REGISTER(PLIC + PLIC_CLAIM) = source;
    sampler_nanoseconds += REGISTER(RTC + TIME_LOW);
}

void clock_check_start(void) { fail("this board has no ", "SysTick"); }
void clock_check_print(void) {}

void freertos_risc_v_application_exception_handler(void) { fail("an exception", ""); }

/* QEMU has loaded the data, and RAM starts as zeroes. */
__attribute__((used)) static void start(void) {
    REGISTER(PLIC + 4 * ALARM_IRQ) = REGISTER(PLIC + 4 * DOORBELL_IRQ) = 1;
    REGISTER(PLIC + PLIC_ENABLE) = 1 << ALARM_IRQ | 1 << DOORBELL_IRQ;
    REGISTER(RTC + IRQ_ENABLED) = 1;
    power_off(main() == 0);
}

__attribute__((naked, section(".text.reset"))) void reset(void) {
    __asm__("la sp, stack_top; la t0, freertos_risc_v_trap_handler; csrw mtvec, t0; call start");
}
