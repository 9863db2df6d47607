/* A kernel with a memcpy of its own, and arithmetic that takes helpers from libgcc. */
#include <kernel_prof.h>

void *memcpy(void *to, const void *from, size_t length) {
    while (length--) ((volatile char *)to)[length] = ((const char *)from)[length];
    return to;
}

#ifdef __arm__
double divide(double a, double b, uint64_t c, uint64_t d) { return a / b + c / d; }
#endif

#ifdef KERNEL_PROF_ENTRY
KERNEL_PROF_ENTRY(timer_entry, on_tick)
#endif

void on_tick(const kernel_prof_registers *registers) { kernel_prof_tick(NULL, registers, 0); }

void start(const kernel_prof_kernel *kernel, void *memory, const kernel_prof_config *config) {
    kernel_prof *prof;
    kernel_prof_init(kernel, memory, kernel_prof_size(kernel), &prof);
    kernel_prof_start(prof, config);
    kernel_prof_stop(prof);
    kernel_prof_pump_text(prof, NULL, NULL);
}
