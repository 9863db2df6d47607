/* A whole profiler for a kernel that starts in machine mode. Samples are taken there too, at
 * physical addresses, and the stacks are found through the page table of the moment.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#include "kernel_prof_riscv.h"

#if __riscv_xlen != 64
#error "The preset reads the page tables of 64-bit harts only."
#endif

#ifndef KERNEL_PROF_RISCV_HARTS
#define KERNEL_PROF_RISCV_HARTS 8
#endif
#ifndef KERNEL_PROF_RISCV_HZ
#define KERNEL_PROF_RISCV_HZ 250
#endif

enum { HARTS = KERNEL_PROF_RISCV_HARTS, RING_WORDS = 2048, PATHS = 256 };
enum { CLINT_DEADLINES = 0x4000, CLINT_TIME = 0xBFF8 };

/* From the privileged specification: Sv39, Sv48 and Sv57 are modes 8 to 10. */
enum { PAGE_BITS = 12, INDEX_BITS = 9, MODE_SHIFT = 60, BARE = 0, SV39 = 8 };
enum { ENTRY_VALID = 1, ENTRY_LEAF = 7 << 1, ENTRY_USER = 1 << 4, ENTRY_PAGE_SHIFT = 10 };
#define PAGE_SIZE ((size_t)1 << PAGE_BITS)
#define PAGE_AT(number) (((number) & (((size_t)1 << 44) - 1)) << PAGE_BITS)

kernel_prof *kernel_prof_riscv_profiler;

static kernel_prof_hart harts[HARTS];
static kernel_prof_riscv_board board;

static bool is_ram(size_t physical) { return physical >= board.ram_start && physical < board.ram_end; }

static bool is_code(size_t physical) { return physical >= board.ram_start && physical < (size_t)board.code_end; }

/* Where in RAM the kernel has this address, if it does. A user's pages do not count. */
static bool translate(size_t address, size_t *physical) {
    size_t satp;
    __asm__ volatile("csrr %0, satp" : "=r"(satp));
    if (satp >> MODE_SHIFT == BARE) return is_ram(*physical = address);
    size_t page = PAGE_AT(satp);
    for (int level = (int)(satp >> MODE_SHIFT) - SV39 + 2; level >= 0 && is_ram(page); level--) {
        int shift = PAGE_BITS + INDEX_BITS * level;
        size_t entry = ((const volatile size_t *)page)[address >> shift & ((1 << INDEX_BITS) - 1)];
        if (!(entry & ENTRY_VALID) || (entry & ENTRY_USER)) return false;
        page = PAGE_AT(entry >> ENTRY_PAGE_SHIFT);
        if (entry & ENTRY_LEAF) return is_ram(*physical = page + (address & (((size_t)1 << shift) - 1)));
    }
    return false;
}

static bool page_around(size_t address, bool user, kernel_prof_window *window) {
    size_t start = address & ~(PAGE_SIZE - 1), physical;
    if (user || !translate(start, &physical)) return false;
    window->start = (const void *)start;
    window->end = (const void *)(start + PAGE_SIZE);
    window->mapped_at = (const void *)physical;
    return true;
}

/* A sample runs on its hart's own stack. For any other caller this gives HARTS or more. */
static size_t sampling_hart(void) { return ((size_t)__builtin_frame_address(0) - (size_t)harts) / sizeof *harts; }

static size_t cpu(void) { return sampling_hart() < HARTS ? sampling_hart() : 0; }

/* The supervisor need not have the timer mapped, so it is given the time of the last sample. */
static uint64_t now(void) {
    static volatile uint64_t last;
    if (sampling_hart() >= HARTS) return last;
    uint64_t time = *(volatile uint64_t *)(board.clint + CLINT_TIME);
    last = time;
    return time;
}

static uint32_t sample(kernel_prof_registers *registers) {
    /* Acquire: pairs with the store in start_profiler, and so sees the board and the profiler. */
    kernel_prof *prof = __atomic_load_n(&kernel_prof_riscv_profiler, __ATOMIC_ACQUIRE);
    if (prof) {
        /* Code that runs at a second address, such as a trampoline, has its name at the first. */
        size_t pc;
        if (!registers->user && !is_code(registers->pc) && translate(registers->pc, &pc) && is_code(pc))
            registers->pc = pc;
        kernel_prof_tick(prof, registers, 0);
    }
    return kernel_prof_next_interval_us(prof);
}

static int start_profiler(const kernel_prof_riscv_board *given) {
    static uint64_t memory[KERNEL_PROF_SIZE(HARTS, RING_WORDS, PATHS, 0) / 8];
    static const kernel_prof_source clock = {KERNEL_PROF_EVENT_CLOCK, KERNEL_PROF_AT_HZ(KERNEL_PROF_RISCV_HZ)};
    static const kernel_prof_config config = {.sources = &clock, .source_count = 1};
    static kernel_prof_kernel kernel = {
        .cpus = HARTS,
        .ring_words = RING_WORDS,
        .paths = PATHS,
        .window = page_around,
        .cpu = cpu,
        .now = now,
        .timer = KERNEL_PROF_TIMER_UNMASKABLE,
    };
    /* Field by field, since a copy of the whole may call memcpy. */
    board.ram_start = given->ram_start, board.ram_end = given->ram_end;
    board.code_end = given->code_end, board.clint = given->clint;
    kernel.code.start = (const void *)given->ram_start;
    kernel.code.end = given->code_end;
    kernel.clock_hz = given->timer_hz;
    kernel_prof *prof;
    int error = kernel_prof_init(&kernel, memory, sizeof memory, &prof);
    if (!error) error = kernel_prof_start(prof, &config);
    /* Release: pairs with the load in sample. */
    if (!error) __atomic_store_n(&kernel_prof_riscv_profiler, prof, __ATOMIC_RELEASE);
    return error;
}

int kernel_prof_riscv_start(const kernel_prof_riscv_board *given) {
    static int arrivals;
    size_t id;
    __asm__ volatile("csrr %0, mhartid" : "=r"(id));
    if (id >= HARTS) return -KERNEL_PROF_ENOSPC;
    /* Relaxed: it only chooses the hart that goes on, and guards no data. */
    int error = __atomic_fetch_add(&arrivals, 1, __ATOMIC_RELAXED) == 0 ? start_profiler(given) : 0;
    harts[id].sample = sample;
    kernel_prof_riscv_take_machine_timer(&harts[id], given->clint + CLINT_TIME,
                                         given->clint + CLINT_DEADLINES + 8 * id, given->timer_hz);
    kernel_prof_riscv_forward_ticks(&harts[id], given->tick_period);
    return error;
}
