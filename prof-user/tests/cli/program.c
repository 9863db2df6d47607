/* Stands for a kernel or a program. It never runs: tests make up samples at its marks. */

#define MARK(name) __asm__ volatile(".globl " #name "\n" #name ": nop")

void kernel_prof_anchor(void) {}

static inline __attribute__((always_inline)) void helper(void) {
    MARK(in_helper);
}

static inline __attribute__((always_inline)) void kernel_prof_hook(void) {
    MARK(in_hook);
}

void leaf(void) {
    MARK(in_leaf);
    helper();
}

void mid(void) {
    MARK(in_mid);
#ifdef SECOND_BUILD
    __asm__ volatile("nop; nop; nop; nop");
#endif
}

void allocate(void) {
    kernel_prof_hook();
}

void unmask(void) {
    MARK(in_unmask);
}

void cpp(void) __asm__("_ZN2fs5Inode4readEPci");
void cpp(void) {
    MARK(in_cpp);
}

void rust(void) __asm__("_ZN6kernel5sched4pick17h0123456789abcdefE");
void rust(void) {
    MARK(in_rust);
}

/* Not to be demangled as the type `float`. */
void f(void) {
    MARK(in_f);
}

int main(void) {
    MARK(in_main);
    return 0;
}

long disk[4];

static inline __attribute__((always_inline)) void fold(void);

void iterate(void) {
    fold();
}

#line 1 "/rustc/0123/library/core/src/iter.rs"
static inline __attribute__((always_inline)) void fold(void) {
    MARK(in_fold);
}
