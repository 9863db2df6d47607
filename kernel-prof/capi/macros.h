/* The profiler. */
typedef struct kernel_prof kernel_prof;

/* Enough bytes for kernel_prof_init, as a constant, without a device, mappings or histograms. */
#define KERNEL_PROF_SIZE(cpus, ring_words, paths, tasks) \
    ((256 + (cpus) * ((ring_words) + 64)) * sizeof(void *) + 12 * (paths) + 144 * (tasks))

/* Enough bytes for kernel_prof_trace_init, and a multiple of 8. Each CPU's ring holds `events`, a
 * power of two from 64 on. An eighth as many objects and interrupts can have names. */
#define KERNEL_PROF_TRACE_SIZE(cpus, events) \
    (((cpus) * (7 * (events) + 16) + 32) * sizeof(void *) + 8 * (events))

/* The period of KERNEL_PROF_EVENT_CLOCK for this many samples a second. */
#define KERNEL_PROF_AT_HZ(rate) (1000000 / (rate))

#ifdef __cplusplus
#define KERNEL_PROF_C_LINKAGE extern "C"
#else
#define KERNEL_PROF_C_LINKAGE
#endif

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
    KERNEL_PROF_C_LINKAGE __attribute__((used)) void handler(const kernel_prof_registers *); \
    KERNEL_PROF_C_LINKAGE __attribute__((naked)) void name(void) {                           \
        __asm__("ldr r0, =" #handler "; ldr r1, =kernel_prof_cortex_m_stub; bx r1; .ltorg"); \
    }
#elif defined(__x86_64__)
#define KERNEL_PROF_ENTRY(name, handler)                                                     \
    KERNEL_PROF_C_LINKAGE __attribute__((used)) void handler(const kernel_prof_registers *); \
    KERNEL_PROF_C_LINKAGE void name(void);                                                   \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function; " #name ":"   \
            "push %rax; lea " #handler "(%rip), %rax; jmp kernel_prof_x86_64_stub;"          \
            ".size " #name ", . - " #name "; .popsection");
#endif
