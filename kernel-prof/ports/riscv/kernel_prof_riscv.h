/* Two sources that sample a RISC-V supervisor kernel while sstatus.SIE is clear.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Compile kernel_prof_riscv.c into the kernel. Then use the preset, or give a profiler of your own
 * `.timer = KERNEL_PROF_TIMER_UNMASKABLE` and no `set_timer`. docs/riscv.md has the recipes. */
#ifndef KERNEL_PROF_RISCV_H
#define KERNEL_PROF_RISCV_H

#include <kernel_prof.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the preset must know of a 64-bit machine. */
typedef struct kernel_prof_riscv_board {
    /* RAM, in whole pages. The kernel begins at its start, and is mapped there. */
    uintptr_t ram_start, ram_end;
    const void *code_end;
    /* The CLINT's address, and the rate of its mtime. */
    uintptr_t clint;
    uint32_t timer_hz;
    /* 0, or the period for kernel_prof_riscv_forward_ticks. */
    uint32_t tick_period;
} kernel_prof_riscv_board;

/* The preset, in kernel_prof_riscv_preset.c. Call it in machine mode on each hart, once .bss is zero.
 * It makes and starts a profiler, and takes the machine timer as below. Returns 0 or the profiler's
 * error; -KERNEL_PROF_ENOSPC if the hart's id is KERNEL_PROF_RISCV_HARTS or more. */
int kernel_prof_riscv_start(const kernel_prof_riscv_board *board);

/* The preset's profiler, to pump, stop and start. Null until it has started. */
extern kernel_prof *kernel_prof_riscv_profiler;

/* One for each hart: zeroed, and mapped for good. Its fields are private. */
typedef struct kernel_prof_hart {
    size_t stack[512] __attribute__((aligned(16)));
    size_t registers[32];
    size_t gp, tp, satp;
    kernel_prof *prof;
    uint32_t (*sample)(kernel_prof_registers *);
    volatile uint32_t *time, *deadline;
    uint32_t hz, tick_period, last_tick;
    size_t counter;
} kernel_prof_hart;

/* For a kernel that starts in machine mode. Call it there, on each hart, with the addresses of mtime
 * and of this hart's mtimecmp. It takes those, mtvec and mscratch for itself, so delegate every
 * other trap. The kernel's code and `hart` must be mapped at their physical addresses. */
void kernel_prof_riscv_take_machine_timer(kernel_prof_hart *hart, uintptr_t mtime,
                                          uintptr_t mtimecmp, uint32_t hz);

/* If that timer was the kernel's own, call this next. The port then raises the supervisor's software
 * interrupt once in every `period` cycles of mtime, at the first sample after it is due. */
void kernel_prof_riscv_forward_ticks(kernel_prof_hart *hart, uint32_t period);

/* Then call this on each hart in supervisor mode, once paging is on and `prof` is made. The
 * profiler's callbacks will see the page table, gp and tp of this moment, even in a user's time. */
void kernel_prof_riscv_attach(kernel_prof_hart *hart, kernel_prof *prof);

/* For a kernel under an SBI firmware with supervisor software events, on a processor with Sscofpmf.
 * Call it on each hart, in place of the two above; `hz` is the rate of the processor's cycles. The
 * kernel and `hart` must be mapped in every address space. The callbacks will see the gp and tp of
 * this moment. Returns 0, or the SBI's error: -2 if it has no such events or no counter for them. */
long kernel_prof_riscv_use_sbi_events(kernel_prof_hart *hart, kernel_prof *prof, uint32_t hz);

#ifdef __cplusplus
}
#endif
#endif
