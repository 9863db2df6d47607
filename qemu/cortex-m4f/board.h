/* Arm's MPS2 board with the AN386 image: a Cortex-M4F at 25 MHz. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

enum { CYCLES_PER_US = 25, TIMER0_IRQ = 8 };
enum uart { UART_CONSOLE = 0x40004000, UART_PROFILE = 0x40005000 };

#define TIMER0_CONTROL REGISTER(0x40000000)
#define TIMER0_VALUE REGISTER(0x40000004)
#define TIMER0_RELOAD REGISTER(0x40000008)
#define TIMER0_CLEAR REGISTER(0x4000000C)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define ICSR REGISTER(0xE000ED04)

extern char text_start[], text_end[], ram_start[], ram_end[];

void uart_write(enum uart uart, const uint8_t *bytes, size_t length);
void print(const char *text);
void print_count(const char *label, uint32_t count);
_Noreturn void power_off(bool success);

int main(void);
void pendsv_handler(void);
void systick_handler(void);
void timer0_handler(void);
