/* A kernel would list these files among its own. */
#include <riscv/kernel_prof_riscv.c>
#ifdef PRESET
#include <riscv/kernel_prof_riscv_preset.c>
#endif
