//! Work whose cost is known: a round is a million instructions, split 60/30/10.

use core::hint::black_box;

/// A turn of the loop is two instructions.
const TURNS_PER_PERCENT: usize = 5_000;

#[inline(always)]
fn spin(percent: usize) {
    let turns = percent * TURNS_PER_PERCENT;
    // SAFETY: the loop changes only its own register and the flags.
    unsafe { core::arch::asm!("2: subs {0}, {0}, #1", "b.ne 2b", inout(reg) turns => _) }
}

#[inline(never)]
fn work_60() {
    spin(60);
}

#[inline(never)]
#[unsafe(link_section = ".rom")]
fn work_30() {
    spin(30);
}

#[inline(never)]
fn work_10() {
    spin(10);
}

// `black_box` keeps each call from becoming a jump, which would leave no caller.

#[inline(never)]
fn parse() {
    work_60();
    black_box(());
}

#[inline(never)]
fn route() {
    work_30();
    black_box(());
}

#[inline(never)]
fn reply() {
    work_10();
    black_box(());
}

#[inline(never)]
pub fn serve(rounds: usize) {
    for _ in 0..rounds {
        parse();
        route();
        reply();
    }
}
