/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include "kernel_prof_riscv.h"

#define READ_CSR(name) __extension__({ size_t value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })
#define WRITE_CSR(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"(value) : "memory")
#define SET_CSR(name, bits) __asm__ volatile("csrs " #name ", %0" : : "r"(bits) : "memory")

enum { RA = 1, SP = 2, S0 = 8 };
enum { STATUS_SIE = 1 << 1, STATUS_MPP_SUPERVISOR = 1 << 11, STATUS_MPRV = 1 << 17 };
enum { SUPERVISOR_SOFTWARE = 1, MACHINE_TIMER = 7 };

/* From the SBI specification, version 3.0. */
enum { SSE = 0x535345, SSE_REGISTER = 2, SSE_ENABLE = 4, SSE_UNMASK = 8, OVERFLOW_EVENT = 0x10000 };
enum { PMU = 0x504D55, PMU_COUNT = 0, PMU_CHOOSE = 2, PMU_START = 3, PMU_STOP = 4 };
enum { CYCLES = 1, FIRST_WITH_OVERFLOW = 3, NOT_IN_MACHINE_MODE = 1 << 7, WITH_VALUE = 1 };

void kernel_prof_machine_entry(void), kernel_prof_sbi_entry(void);

/* Both entries are given the address of a hart's `registers`, which is the top of its stack. */
__asm__(
#if __riscv_xlen == 64
    ".macro kernel_prof_word op, register, index; \\op\\()d \\register, 8 * \\index(sp); .endm\n"
#else
    ".macro kernel_prof_word op, register, index; \\op\\()w \\register, 4 * \\index(sp); .endm\n"
#endif
    ".macro kernel_prof_each op\n"
    "    .irp n, 1, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29, 30, 31\n"
    "    kernel_prof_word \\op, x\\n, \\n\n"
    "    .endr\n"
    ".endm\n"
    /* With the interrupted sp in t0. */
    ".macro kernel_prof_handle handler\n"
    "    kernel_prof_word s, t0, 2\n"
    "    kernel_prof_word l, gp, 32\n"
    "    kernel_prof_word l, tp, 33\n"
    "    mv a0, sp\n"
    "    call \\handler\n"
    "    kernel_prof_each l\n"
    "    kernel_prof_word l, sp, 2\n"
    ".endm\n"
    ".pushsection .text\n"
    ".balign 4\n"
    "kernel_prof_machine_entry:\n"
    "    csrrw sp, mscratch, sp\n"
    "    kernel_prof_each s\n"
    "    csrrw t0, mscratch, sp\n"
    "    kernel_prof_handle on_machine_trap\n"
    "    mret\n"
    /* The firmware keeps a6 and a7 for us, and has put the hart's number in a6 and our argument in
     * a7. OpenSBI 1.5 has them the other way round, so the larger is taken. */
    "kernel_prof_sbi_entry:\n"
    "    bgeu a7, a6, 1f\n"
    "    mv a7, a6\n"
    "1:  mv a6, sp\n"
    "    mv sp, a7\n"
    "    kernel_prof_each s\n"
    "    mv t0, a6\n"
    "    kernel_prof_handle on_sbi_event\n"
    "    li a7, 0x535345\n"
    "    li a6, 6\n" /* sbi_sse_complete */
    "    ecall\n"
    ".popsection\n");

static kernel_prof_hart *owner_of(size_t *registers) {
    return (kernel_prof_hart *)((char *)registers - offsetof(kernel_prof_hart, registers));
}

static void remember_pointers(kernel_prof_hart *hart) {
    __asm__ volatile("mv %0, gp; mv %1, tp" : "=r"(hart->gp), "=r"(hart->tp));
}

/* It divides nothing wider than 32 bits, which would need libgcc. */
static uint64_t cycles_in(uint32_t us, uint32_t hz) {
    uint32_t fraction = hz % 1000000 * 4096 / 1000000;
    return (uint64_t)us * (hz / 1000000) + ((uint64_t)us * fraction + 2048) / 4096 + 1;
}

static void set_deadline(kernel_prof_hart *hart, uint32_t us) {
    uint32_t high, low;
    do high = hart->time[1], low = hart->time[0]; while (high != hart->time[1]);
    uint64_t deadline = ((uint64_t)high << 32 | low) + cycles_in(us, hart->hz);
    hart->deadline[0] = (uint32_t)deadline;
    hart->deadline[1] = (uint32_t)(deadline >> 32);
}

static void use_page_table(size_t satp) {
    if (READ_CSR(satp) == satp) return;
    WRITE_CSR(satp, satp);
    __asm__ volatile("sfence.vma" : : : "memory");
}

__attribute__((used)) static void on_machine_trap(size_t *saved) {
    kernel_prof_hart *hart = owner_of(saved);
    /* There is nobody to tell of a trap that the kernel did not delegate. */
    while (READ_CSR(mcause) != ((size_t)1 << (__riscv_xlen - 1) | MACHINE_TIMER)) __asm__ volatile("wfi");
    size_t status = READ_CSR(mstatus), satp = READ_CSR(satp);
    kernel_prof_registers registers;
    kernel_prof_riscv_machine_registers(&registers, READ_CSR(mepc), status, saved[SP], saved[S0], saved[RA]);
    registers.masked = !registers.user && !(status & STATUS_SIE);
    uint32_t interval_us = 1000;
    if (hart->sample) {
        interval_us = hart->sample(&registers);
    } else if (hart->prof) {
        /* Loads and stores go through the kernel's page table, where its stacks are. */
        use_page_table(hart->satp);
        SET_CSR(mstatus, STATUS_MPRV | STATUS_MPP_SUPERVISOR);
        kernel_prof_tick(hart->prof, &registers, 0);
        interval_us = kernel_prof_next_interval_us(hart->prof);
        WRITE_CSR(mstatus, status);
        use_page_table(satp);
    }
    if (hart->tick_period && hart->time[0] - hart->last_tick >= hart->tick_period) {
        hart->last_tick += (hart->time[0] - hart->last_tick) / hart->tick_period * hart->tick_period;
        SET_CSR(mip, 1 << SUPERVISOR_SOFTWARE);
    }
    set_deadline(hart, interval_us);
}

void kernel_prof_riscv_take_machine_timer(kernel_prof_hart *hart, uintptr_t mtime,
                                          uintptr_t mtimecmp, uint32_t hz) {
    hart->time = (volatile uint32_t *)mtime;
    hart->deadline = (volatile uint32_t *)mtimecmp;
    hart->hz = hz;
    remember_pointers(hart);
    set_deadline(hart, 1000);
    WRITE_CSR(mscratch, hart->registers);
    WRITE_CSR(mtvec, kernel_prof_machine_entry);
    SET_CSR(mie, 1 << MACHINE_TIMER);
}

void kernel_prof_riscv_forward_ticks(kernel_prof_hart *hart, uint32_t period) {
    hart->last_tick = hart->time[0];
    hart->tick_period = period;
}

void kernel_prof_riscv_attach(kernel_prof_hart *hart, kernel_prof *prof) {
    remember_pointers(hart);
    hart->satp = READ_CSR(satp);
    /* The timer may fire at any instruction, and takes `prof` to mean that the rest is there. */
    __asm__ volatile("" : : : "memory");
    hart->prof = prof;
}

struct answer { long error; size_t value; };

static struct answer call_sbi(size_t extension, size_t function, size_t first, size_t second,
                              size_t third, uint64_t last) {
    register size_t a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register size_t a3 __asm__("a3") = (size_t)last;
    register size_t a4 __asm__("a4") = __riscv_xlen == 32 ? (size_t)(last >> 32) : 0;
    register size_t a5 __asm__("a5") = 0, a6 __asm__("a6") = function, a7 __asm__("a7") = extension;
    __asm__ volatile("ecall" : "+r"(a0), "+r"(a1) : "r"(a2), "r"(a3), "r"(a4), "r"(a5), "r"(a6), "r"(a7) : "memory");
    return (struct answer){(long)a0, a1};
}

static long start_counter(kernel_prof_hart *hart) {
    uint64_t cycles = cycles_in(kernel_prof_next_interval_us(hart->prof), hart->hz);
    return call_sbi(PMU, PMU_START, hart->counter, 1, WITH_VALUE, -cycles).error;
}

__attribute__((used)) static void on_sbi_event(size_t *saved) {
    kernel_prof_hart *hart = owner_of(saved);
    kernel_prof_registers registers;
    kernel_prof_riscv_supervisor_registers(&registers, READ_CSR(sepc), READ_CSR(sstatus), saved[SP], saved[S0], saved[RA]);
    call_sbi(PMU, PMU_STOP, hart->counter, 1, 0, 0);
    kernel_prof_tick(hart->prof, &registers, 0);
    start_counter(hart);
}

long kernel_prof_riscv_use_sbi_events(kernel_prof_hart *hart, kernel_prof *prof, uint32_t hz) {
    remember_pointers(hart);
    hart->prof = prof;
    hart->hz = hz;
    struct answer answer = call_sbi(SSE, SSE_REGISTER, OVERFLOW_EVENT, (size_t)kernel_prof_sbi_entry, (size_t)hart->registers, 0);
    if (!answer.error) answer = call_sbi(PMU, PMU_COUNT, 0, 0, 0, 0);
    if (answer.error) return answer.error;
    /* A processor has at most 32 counters. Any further ones are the firmware's. */
    size_t counters = UINT32_MAX >> (answer.value < 32 ? 32 - answer.value : 0) >> FIRST_WITH_OVERFLOW;
    answer = call_sbi(PMU, PMU_CHOOSE, FIRST_WITH_OVERFLOW, counters, NOT_IN_MACHINE_MODE, CYCLES);
    hart->counter = answer.value;
    if (!answer.error) answer = call_sbi(SSE, SSE_ENABLE, OVERFLOW_EVENT, 0, 0, 0);
    if (answer.error) return answer.error;
    /* OpenSBI 1.5 has no such call, and needs none. */
    call_sbi(SSE, SSE_UNMASK, 0, 0, 0, 0);
    return start_counter(hart);
}
