/* A 32-bit Linux program with no C library. It samples itself, and prints what the device gives. */
#include <kernel_prof.h>

extern char __executable_start[], etext[];
static kernel_prof *prof;

static void system_call(int number, size_t first, const void *second, size_t third) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
}

static void expect(bool holds) {
    if (!holds) system_call(1, 1, NULL, 0);
}

__attribute__((noipa)) void sampled(void) {
    size_t pc, sp;
    kernel_prof_registers registers;
    __asm__ volatile("1: mov $1b, %0; mov %%esp, %1" : "=r"(pc), "=r"(sp));
    expect(!kernel_prof_i686_registers(&registers, pc, 8, 0x202, sp, (size_t)__builtin_frame_address(0)));
    expect(!kernel_prof_tick(prof, &registers, 0));
}

__attribute__((noipa)) void caller(void) {
    for (int i = 0; i < 10; i++) sampled();
    expect(kernel_prof_is_running(prof) == 1);
}

void _start(void) {
    static uint64_t memory[4096];
    static kernel_prof_kernel kernel = {.ring_words = 1024, .device = true, .code = {__executable_start, etext, NULL}};
    static kernel_prof_file file;
    static char buffer[100];
    kernel.stacks.end = __builtin_frame_address(0);
    kernel.stacks.start = (const char *)kernel.stacks.end - 4096;
    expect(!kernel_prof_init(&kernel, memory, sizeof memory, &prof));
    expect(!kernel_prof_open(prof, &file, KERNEL_PROF_NODE_PROF, true));
    expect(!kernel_prof_ioctl(prof, &file, KERNEL_PROF_IOCTL_SET_FORMAT, KERNEL_PROF_FORMAT_NATIVE, NULL));
    expect(kernel_prof_write(prof, &file, "stare", 5) == -KERNEL_PROF_EINVAL);
    expect(kernel_prof_write(prof, &file, "start", 5) == 5);
    caller();
    expect(!kernel_prof_stop(prof));
    for (ptrdiff_t count; (count = kernel_prof_read(prof, &file, buffer, sizeof buffer)) > 0;)
        system_call(4, 1, buffer, count);
    system_call(1, 0, NULL, 0);
}
