//! Work whose cost is known: one call of each, per round, is split 60/30/10.

const TURNS_PER_PERCENT: u32 = 600;

/// `work_10` does its part of a round in this many calls.
pub const TICKS_PER_ROUND: u32 = 4;

#[inline(always)]
fn spin(turns: u32) {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe { core::arch::asm!("2: subs {0}, #1", "bne 2b", inout(reg) turns => _) }
}

#[inline(never)]
pub fn work_60() {
    spin(60 * TURNS_PER_PERCENT);
}

#[inline(never)]
pub fn work_30() {
    spin(30 * TURNS_PER_PERCENT);
}

#[inline(never)]
pub fn work_10() {
    spin(10 * TURNS_PER_PERCENT / TICKS_PER_ROUND);
}
