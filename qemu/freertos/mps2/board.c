#include "device.h"

enum { CONSOLE = 0x40004000, LINE = 0x40005000, UART_CONTROL = 8, UART_DIVIDER = 16 };

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

void console_put(char letter) { REGISTER(CONSOLE) = letter; }
void line_put(uint8_t byte) { REGISTER(LINE) = byte; }

/* Semihosting's SYS_EXIT, with "application exit" or "run-time error". */
void power_off(bool success) {
    register uint32_t operation __asm__("r0") = 0x18;
    register uint32_t reason __asm__("r1") = success ? 0x20026 : 0x20023;
    for (;;) __asm__ volatile("bkpt 0xAB" : : "r"(operation), "r"(reason));
}

void radio_start(void) {
    ((volatile uint8_t *)0xE000E400)[TIMER1_IRQn] = 5 << 5;
    CMSDK_TIMER1->RELOAD = 25000000 / 997;
    CMSDK_TIMER1->CTRL = 9;
    NVIC_EnableIRQ(TIMER1_IRQn);
}

static void radio_handler(void) {
    radio_receive();
    CMSDK_TIMER1->INTCLEAR = 1;
}

/* Times the sampling interrupt. The second handler has the same priority, and so follows at once. */
enum { AFTER_SAMPLE_IRQ = 7, CYCLE_COUNTER = 0x40028018, NVIC_PEND = 0xE000E200, NS_PER_CYCLE = 40 };
__attribute__((used)) static volatile uint32_t sample_began;

__attribute__((naked)) static void before_sample(void) {
    __asm__("ldr r0, =%c0; ldr r0, [r0]; ldr r1, =sample_began; str r0, [r1];"
            "ldr r0, =%c1; movs r1, %2; str r1, [r0]; b TIMER0_Handler; .ltorg"
            :
            : "i"(CYCLE_COUNTER), "i"(NVIC_PEND), "i"(1 << AFTER_SAMPLE_IRQ));
}

static void after_sample(void) {
    sampler_nanoseconds += NS_PER_CYCLE * (REGISTER(CYCLE_COUNTER) - sample_began);
}

uint32_t board_nanoseconds(void) { return NS_PER_CYCLE * REGISTER(CYCLE_COUNTER); }

enum { DOORBELL_IRQ = 6 };

void doorbell_ring(void) {
    ((volatile uint8_t *)0xE000E400)[DOORBELL_IRQ] = 5 << 5;
    NVIC_EnableIRQ(DOORBELL_IRQ);
    REGISTER(NVIC_PEND) = 1 << DOORBELL_IRQ;
    __asm__ volatile("dsb; isb" : : : "memory");
}

void reset(void) {
#ifdef __ARM_FP
    enum { CPACR = 0xE000ED88 };
    REGISTER(CPACR) = 15 << 20;
#endif
    for (volatile uint32_t *from = data_image, *to = data_start; to < data_end;) *to++ = *from++;
    for (volatile uint32_t *word = bss_start; word < bss_end;) *word++ = 0;
    REGISTER(CONSOLE + UART_DIVIDER) = REGISTER(LINE + UART_DIVIDER) = 16;
    REGISTER(CONSOLE + UART_CONTROL) = REGISTER(LINE + UART_CONTROL) = 1;
    NVIC_EnableIRQ(AFTER_SAMPLE_IRQ);
    power_off(main() == 0);
}

static void fault(void) { fail("a fault", ""); }

void vPortSVCHandler(void), xPortPendSVHandler(void), xPortSysTickHandler(void);
__attribute__((weak, alias("fault"))) void TIMER0_Handler(void), DUALTIMER_Handler(void), doorbell_answer(void);
__attribute__((weak, alias("fault"))) void HardFault_Handler(void);

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {
    stack_top, reset, fault, HardFault_Handler,
    [11] = vPortSVCHandler,
    [14] = xPortPendSVHandler,
    [15] = xPortSysTickHandler,
    [16 + DOORBELL_IRQ] = doorbell_answer,
    [16 + AFTER_SAMPLE_IRQ] = after_sample,
    [16 + TIMER0_IRQn] = before_sample,
    [16 + TIMER1_IRQn] = radio_handler,
    [16 + DUALTIMER_IRQn] = DUALTIMER_Handler,
};
