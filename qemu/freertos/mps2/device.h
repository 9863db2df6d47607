/* Arm's MPS2 board with the AN385 image, under the names that CMSIS gives its parts. */
#pragma once

#include "board.h"

struct timer {
    volatile uint32_t CTRL, VALUE, RELOAD, INTCLEAR;
};

#define CMSDK_TIMER0 ((struct timer *)0x40000000)
#define CMSDK_TIMER1 ((struct timer *)0x40001000)

enum { TIMER0_IRQn = 8, TIMER1_IRQn = 9, DUALTIMER_IRQn = 10 };

static inline void NVIC_EnableIRQ(int number) { REGISTER(0xE000E100) = 1 << number; }
