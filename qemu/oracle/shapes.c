/* Optimised C of every shape that matters to a stack walk. src/lib.rs has the same in Rust. */

#include <stdarg.h>

#define APART __attribute__((noipa))

typedef unsigned step(unsigned);

APART static unsigned c_leaf(unsigned value) { return value * 0x9e3779b9u ^ value >> 5; }

APART static unsigned c_mid(unsigned value) { return c_leaf(c_leaf(value) ^ 1) + 3; }

APART static unsigned c_fibonacci(unsigned n)
{
    volatile unsigned sum = n < 2 ? n : c_fibonacci(n - 1) + c_fibonacci(n - 2);
    return sum;
}

APART static unsigned c_tail_call(unsigned value) { return c_mid(c_leaf(value) ^ value); }

APART static unsigned c_leaf_with_frame(unsigned value)
{
    volatile unsigned words[3] = {value, ~value, value >> 3};
    return words[value % 3];
}

APART static unsigned c_indirect(unsigned choice, unsigned value)
{
    static step *const volatile targets[] = {c_leaf, c_mid, c_tail_call, c_leaf_with_frame};
    return targets[(choice + 1) % 4](targets[choice % 4](value));
}

/* Compiles to a jump table. */
APART static unsigned c_switch(unsigned choice, unsigned value)
{
    switch (choice) {
    case 0: return c_leaf(value) ^ value;
    case 1: return value >> 7;
    case 2: return c_mid(value);
    case 3: return c_leaf_with_frame(value) + value;
    case 4: return value * value;
    case 5: return c_leaf(c_mid(value)) ^ 9;
    case 6: return c_tail_call(value ^ 6);
    default: return ~value;
    }
}

/* Builds its frame on one path only. */
APART static unsigned c_early_exit(unsigned leave, unsigned value)
{
    return leave ? value : c_mid(value) ^ c_leaf(value ^ 5);
}

APART __attribute__((cold)) static unsigned c_rare(unsigned value) { return c_leaf(value) + 1; }

/* On x86, GCC moves the rare branch into a function of its own, which starts with a frame. */
APART static unsigned c_split(unsigned rare, unsigned value)
{
    unsigned first = c_leaf(value);
    if (rare)
        first = c_rare(first) ^ c_rare(value);
    return c_leaf(first) ^ value;
}

APART static unsigned c_use(volatile unsigned *word) { return *word = c_leaf(7); }

APART static unsigned c_large_frame(unsigned value)
{
    volatile unsigned words[2500];
    return c_use(&words[value % 2500]) ^ c_mid(value);
}

APART static unsigned c_variable_frame(unsigned count)
{
    volatile unsigned words[count];
    return c_use(&words[count - 1]) + count;
}

APART static unsigned c_variable_arguments(unsigned count, ...)
{
    va_list arguments;
    unsigned total = 0;
    va_start(arguments, count);
    while (count--)
        total += c_leaf(va_arg(arguments, unsigned));
    va_end(arguments);
    return total;
}

APART static unsigned c_many_registers(unsigned value)
{
    unsigned a = c_leaf(value), b = c_leaf(a), c = c_leaf(b), d = c_leaf(c), e = c_leaf(d);
    unsigned f = c_leaf(e), g = c_leaf(f), h = c_leaf(g), i = c_leaf(h), j = c_leaf(i);
    return c_variable_arguments(9, a, b, c, d, e, f, g, h, i) + (a ^ b) * (c ^ d) + (e ^ f) * (g ^ j);
}

#ifdef __ARM_FP
/* Saves floating-point registers, and makes the next exception frame an extended one. */
APART static unsigned c_floating(unsigned value, step *visit)
{
    float scaled = (float)value * 0.75f;
    return (unsigned)(scaled * (float)(visit(value) & 3) + scaled / 4);
}
#else
APART static unsigned c_floating(unsigned value, step *visit) { return visit(value) + 1; }
#endif

/* Runs every shape once. `visit` is called from deep inside, for a trap or a change of language. */
unsigned c_run(unsigned seed, step *visit)
{
    unsigned total = c_mid(seed) ^ c_fibonacci(5) ^ c_tail_call(seed);
    for (unsigned i = 0; i < 6; i++) {
        total ^= c_indirect(i, total) ^ c_switch((seed + i) % 8, total);
        total ^= c_early_exit(i & 1, total) ^ c_split(i == 2, total);
    }
    total ^= c_large_frame(total) ^ c_variable_frame(3 + seed % 40) ^ c_many_registers(total);
    return total ^ c_floating(total & 0xff, visit);
}
