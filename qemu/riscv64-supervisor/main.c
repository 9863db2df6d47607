/* A supervisor kernel with paging. Its work is split 60/30/10, and only the 30 has SIE set. */
#include <riscv/kernel_prof_riscv.h>

#include "layout.h"

#define UART ((volatile uint8_t *)0x10000000)
#define OUT_OF_LINE __attribute__((noipa))
#define WRITE_CSR(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"(value) : "memory")

enum { ROUNDS = 700, TURNS_PER_PERCENT = 1000, MTIME = 0x200BFF8, MTIMECMP = 0x2004000 };
enum { TICK_PERIOD = 1000000, SOFTWARE_INTERRUPT = 2 };

extern char text_start[], text_end[];
_Alignas(16) char stack[STACK_SIZE];

#ifdef PRESET
#define prof kernel_prof_riscv_profiler
#else
static kernel_prof *prof;
static kernel_prof_hart hart;
#endif

KERNEL_PROF_RESERVE_UNWIND_TABLE(12 * 1024);

/* Each maps the devices, RAM and RAM's alias as three pages of 1 GiB. */
#define PAGE(address, rights) ((address) >> 2 | 0xC1 | (rights))
enum { READ_WRITE = 6, EXECUTE = 8 };
static const _Alignas(4096) uint64_t kernel_table[512] = {
    PAGE(0, READ_WRITE), 0, PAGE(0x80000000, READ_WRITE | EXECUTE), PAGE(0x80000000, READ_WRITE)};

static inline void use_page_table(const uint64_t *table) {
    WRITE_CSR(satp, 8ul << 60 | (uintptr_t)table >> 12);
    __asm__ volatile("sfence.vma");
}

void turn_paging_on(void) { use_page_table(kernel_table); }

#ifdef UNDER_SBI
static const uint64_t *const process_table = kernel_table;

static bool ticks_are_right(size_t count) { return count == 0; }

/* Under icount a cycle is an instruction, which takes 32 ns on this board. */
static bool connect_source(void) { return kernel_prof_riscv_use_sbi_events(&hart, prof, 31250000) == 0; }
#else
/* Like that of an xv6 process, it does not have the kernel's variables. */
static const _Alignas(4096) uint64_t process_table[512] = {
    0, 0, PAGE(0x80000000, EXECUTE), PAGE(0x80000000, READ_WRITE | EXECUTE)};

void set_up_machine_mode(void) {
    WRITE_CSR(mstatus, 1 << 11);
    WRITE_CSR(medeleg, 0xFFFF);
    WRITE_CSR(mideleg, 0xFFFF);
    WRITE_CSR(pmpaddr0, -1ul);
    WRITE_CSR(pmpcfg0, 0xF);
#ifdef PRESET
    kernel_prof_riscv_start(&(kernel_prof_riscv_board){
        .ram_start = 0x80000000, .ram_end = 0x88000000, .code_end = text_end,
        .clint = 0x2000000, .timer_hz = 10000000, .tick_period = TICK_PERIOD});
#else
    kernel_prof_riscv_take_machine_timer(&hart, MTIME, MTIMECMP, 10000000);
    kernel_prof_riscv_forward_ticks(&hart, TICK_PERIOD);
#endif
}

static bool ticks_are_right(size_t count) {
    return *(volatile uint64_t *)MTIME / TICK_PERIOD - count <= 1;
}

#ifndef PRESET
static bool connect_source(void) {
    kernel_prof_riscv_attach(&hart, prof);
    return true;
}
#endif
#endif

/* The three have the same instructions, so the split is known whatever the compiler does. */
#define WORK(name)                                 \
    OUT_OF_LINE static void name(uint32_t turns) { \
        while (turns--) __asm__ volatile("nop");   \
    }
WORK(work_60)
WORK(work_30)
WORK(work_10)

OUT_OF_LINE static void parse(void) {
    work_60(60 * TURNS_PER_PERCENT);
    __asm__ volatile("csrsi sstatus, 2");
}

OUT_OF_LINE static void route(void) {
    work_30(30 * TURNS_PER_PERCENT);
    __asm__ volatile("csrci sstatus, 2");
}

OUT_OF_LINE static void reply(void) {
    use_page_table(process_table);
#ifdef PRESET
    /* As xv6 runs its trampoline, at a second address. */
    void (*volatile elsewhere)(uint32_t) = (void (*)(uint32_t))((uintptr_t)work_10 + ALIAS_OFFSET);
    elsewhere(10 * TURNS_PER_PERCENT);
#else
    work_10(10 * TURNS_PER_PERCENT);
#endif
    use_page_table(kernel_table);
}

static void print(void *context, const char *line) {
    (void)context;
    for (; *line; line++) *UART = *line;
    *UART = '\n';
}

#ifdef PRESET
static bool start_profiler(void) { return prof; }
#else
static bool start_profiler(void) {
    static uint64_t memory[2048];
    static const kernel_prof_source clock = {KERNEL_PROF_EVENT_CLOCK, 1000};
    static const kernel_prof_config config = {.sources = &clock, .source_count = 1};
    static kernel_prof_kernel kernel = {
        .ring_words = 1024,
        .paths = 64,
        .code = {.start = text_start, .end = text_end},
        .unwind_table = kernel_prof_unwind_table,
        .unwind_table_size = sizeof kernel_prof_unwind_table,
        .timer = KERNEL_PROF_TIMER_UNMASKABLE,
    };
    kernel.stacks.start = (void *)((uintptr_t)stack + ALIAS_OFFSET);
    kernel.stacks.end = (void *)((uintptr_t)stack + ALIAS_OFFSET + STACK_SIZE);
    return kernel_prof_init(&kernel, memory, sizeof memory, &prof) == 0 && connect_source() &&
           kernel_prof_start(prof, &config) == 0;
}
#endif

void main(void) {
    bool is_started = start_profiler();
    size_t ticks = 0, pending;
    for (int round = 0; is_started && round < ROUNDS; round++) {
        parse(), route(), reply();
        kernel_prof_pump_text(prof, print, NULL);
        __asm__ volatile("csrrc %0, sip, %1" : "=r"(pending) : "r"(SOFTWARE_INTERRUPT));
        ticks += (pending & SOFTWARE_INTERRUPT) != 0;
    }
    bool success = is_started && ticks_are_right(ticks);
    kernel_prof_stop(prof);
    while (kernel_prof_pump_text(prof, print, NULL) > 0) {}
    for (;;) *(volatile uint32_t *)0x100000 = success ? 0x5555 : 0x13333;
}
