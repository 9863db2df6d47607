//! What the kernel's workloads and the `work` program have in common.

/// The system call that runs a kernel workload: `(operation, amount)`.
pub const SYSTEM_CALL: u32 = 1000;

pub const SPIN: usize = 0;
pub const SPLIT: usize = 1;
pub const MASKED_THEN_OPEN: usize = 2;
pub const ALLOCATE: usize = 3;
pub const HOLD_MUTEX: usize = 4;
pub const TIME_STOPPED_HOOK: usize = 5;
pub const TIME_STOPPED_TICK: usize = 6;
pub const RUN_BARE_TIMER: usize = 7;
pub const COUNT_TIMER_INTERRUPTS: usize = 10;
pub const COUNT_TIMER_STOPS: usize = 11;
pub const CONTEND: usize = 20;
pub const READ_BLAME: usize = 21;

/// Executes 1,000 instructions for each microsecond, which is what they take under icount.
///
/// Most are `nop`s, which QEMU counts but does not spend time on. Without icount the chain of
/// multiplications sets the pace, which is then the same wherever a copy of the loop lies.
#[inline(always)]
pub fn spin(microseconds: usize) {
    if microseconds > 0 {
        // SAFETY: it changes only its two registers and the flags.
        unsafe {
            core::arch::asm!(
                // Aligned, because QEMU runs a loop that crosses a page far more slowly.
                ".p2align 8",
                "2:", ".rept 12", "imul {1}, {1}", ".endr", ".rept 86", "nop", ".endr",
                "dec {0}", "jnz 2b",
                inout(reg) microseconds * 10 => _,
                inout(reg) microseconds => _,
                options(nomem, nostack),
            );
        }
    }
}
