/* A clock that is fine enough for a trace, from the timer that makes FreeRTOS's tick. This is a part
 * of kernel_prof_freertos.c. SPDX-License-Identifier: MIT OR Apache-2.0 */

#if defined(KERNEL_PROF_USES_SYSTICK_)

#if configUSE_TICKLESS_IDLE > 1
#error "SysTick may stop in your tickless idle. Define KERNEL_PROF_CLOCK and KERNEL_PROF_CLOCK_HZ as a counter that runs on"
#endif

#define SYST_CSR (*(volatile uint32_t *)0xE000E010)
#define SYST_RVR (*(volatile uint32_t *)0xE000E014)
#define SYST_CVR (*(volatile uint32_t *)0xE000E018)
#define TICK_IS_PENDING (*(volatile uint32_t *)0xE000ED04 >> 26 & 1)
#if __ARM_ARCH > 6
#define TICK_IS_ACTIVE (*(volatile uint32_t *)0xE000ED24 >> 11 & 1)
#else
#define TICK_IS_ACTIVE 0u
#endif
#define COUNTFLAG (1u << 16)

/* Whoever first sees that the counter has wrapped counts that: a reader of any priority, or the tick's
 * hook. Every access masks all interrupts. */
static struct {
    uint64_t period_began;
    /* The cycles into the period, at the last reading. */
    uint32_t phase;
    /* The wrap of the tick that comes to its hook next has been counted. */
    bool is_counted;
#if configUSE_TICKLESS_IDLE
    uint64_t latest;
    /* In a sleep: when the last tick that the kernel has seen began, and a tick's length. Else 0. */
    uint64_t tick_began;
    uint32_t tick_cycles;
    bool has_sleep_run_out;
#endif
} systick;

__attribute__((always_inline)) static inline uint32_t mask_all(void) {
    uint32_t was_masked;
    __asm__ volatile("mrs %0, primask; cpsid i" : "=r"(was_masked) : : "memory");
    return was_masked;
}

__attribute__((always_inline)) static inline void restore_mask(uint32_t was_masked) {
    __asm__ volatile("msr primask, %0" : : "r"(was_masked) : "memory");
}

/* Whether the counter has wrapped since the last reading. */
__attribute__((always_inline)) static inline bool take_wrap(void) {
#if configUSE_TICKLESS_IDLE
    /* Reading COUNTFLAG clears it, and the kernel needs it at the end of a sleep. */
    if (systick.tick_cycles) return !systick.has_sleep_run_out && (TICK_IS_PENDING || TICK_IS_ACTIVE);
#endif
    return SYST_CSR & COUNTFLAG;
}

__attribute__((always_inline)) static inline uint64_t read_systick(bool is_the_hook) {
    uint32_t was_masked = mask_all(), period = SYST_RVR + 1, left = SYST_CVR;
    bool has_wrapped = take_wrap();
    if (has_wrapped) left = SYST_CVR;
    /* Zero is the end of one period and the start of the next. */
    uint32_t phase = left ? period - left : has_wrapped ? 0 : systick.phase;
    /* The flag is not all the evidence, since CMSIS-RTOS's tick handler clears it. */
    if (has_wrapped || phase < systick.phase || (is_the_hook && !systick.is_counted)) {
        systick.period_began += period;
        systick.is_counted = true;
#if configUSE_TICKLESS_IDLE
        systick.has_sleep_run_out = true;
#endif
    }
    if (is_the_hook && !TICK_IS_PENDING) systick.is_counted = false;
    systick.phase = phase;
    uint64_t time = systick.period_began + phase;
#if configUSE_TICKLESS_IDLE
    systick.latest = time;
    if (is_the_hook) systick.tick_began += systick.tick_cycles;
#endif
    restore_mask(was_masked);
    return time;
}

uint64_t kernel_prof_freertos_clock(void) { return read_systick(false); }

static void count_tick(void) { read_systick(true); }

/* Forgets what was read before the kernel set SysTick up. False if it has not. */
static bool start_clock(void) {
    uint32_t was_masked = mask_all(), is_on = SYST_CSR & 1;
    systick.phase = 0;
    systick.is_counted = false;
    restore_mask(was_masked);
    return is_on;
}

#if configUSE_TICKLESS_IDLE

/* The kernel has masked interrupts, and is about to start one long period. It takes a pending tick
 * as part of that. */
void kernel_prof_freertos_sleeping(bool is_confirmed) {
    if (!is_confirmed) return;
    uint64_t time = kernel_prof_freertos_clock();
    systick.tick_cycles = SYST_RVR + 1;
    systick.tick_began = systick.period_began - (systick.is_counted ? systick.tick_cycles : 0);
    systick.period_began = time;
    systick.phase = 0;
    systick.is_counted = systick.has_sleep_run_out = false;
}

/* Interrupts are masked again, and the counter is back in step with the ticks. */
void kernel_prof_freertos_slept(uint32_t ticks) {
    if (!systick.tick_cycles) return;
    /* The rest of this period may be so short that it is over already. */
    do {
        systick.is_counted = TICK_IS_PENDING;
    } while (SYST_CSR & COUNTFLAG);
    /* A sleep is at most one load of a 24-bit counter. */
    systick.period_began = systick.tick_began + (ticks + systick.is_counted) * systick.tick_cycles;
    systick.phase = systick.tick_cycles = 0;
    /* The kernel may take it to be earlier than the interrupt that woke it has seen. */
    uint64_t seen = systick.latest, estimate = kernel_prof_freertos_clock();
    if (estimate < seen) systick.period_began += seen - estimate;
}

#endif

#else

static void count_tick(void) {}
static bool start_clock(void) { return true; }

#endif

#if defined(KERNEL_PROF_USES_MTIME_)

#if !configMTIME_BASE_ADDRESS
#error "This chip has no mtime. Define KERNEL_PROF_CLOCK and KERNEL_PROF_CLOCK_HZ as a fine counter of 32 bits or more"
#endif

uint64_t kernel_prof_freertos_clock(void) {
    const volatile uint32_t *mtime = (const volatile uint32_t *)(uintptr_t)(configMTIME_BASE_ADDRESS);
    for (;;) {
        uint32_t high = mtime[1], low = mtime[0];
        if (high == mtime[1]) return (uint64_t)high << 32 | low;
    }
}

#endif
