/* Reserves `kernel_prof_unwind_table`, for `prof unwind-table` to fill in after the link. */
#define KERNEL_PROF_RESERVE_UNWIND_TABLE(bytes) \
    const unsigned char kernel_prof_unwind_table[bytes] = {0xFF}

/* KERNEL_PROF_ENTRY(name, handler) defines the interrupt entry point `void name(void)`, which calls
 * `void handler(const kernel_prof_registers *)`. The handler must not be static.
 *
 * On Cortex-M, `name` goes into the vector table. On x86_64 it goes into the IDT, for an NMI or any
 * vector without an error code; it neither swaps gs nor saves vector registers. */
#if defined(__arm__)
#define KERNEL_PROF_ENTRY(name, handler)                                                     \
    __attribute__((used)) void handler(const kernel_prof_registers *);                       \
    __attribute__((naked)) void name(void) {                                                 \
        __asm__("ldr r0, =" #handler "; ldr r1, =kernel_prof_cortex_m_stub; bx r1; .ltorg"); \
    }
#elif defined(__x86_64__)
#define KERNEL_PROF_ENTRY(name, handler)                                                     \
    __attribute__((used)) void handler(const kernel_prof_registers *);                       \
    void name(void);                                                                         \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function; " #name ":"   \
            "push %rax; lea " #handler "(%rip), %rax; jmp kernel_prof_x86_64_stub;"          \
            ".size " #name ", . - " #name "; .popsection");
#endif
