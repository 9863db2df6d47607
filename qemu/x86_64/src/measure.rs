//! What the benchmarks need from inside the kernel. No part of the profiler's integration.

use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel_prof::{Registers, Software, x86_64_entry};
use x86_64::instructions::interrupts;

use crate::arch::{clock, sample_timer};
use crate::profiler::PROF;

// Relaxed: used on one CPU.
static BARE_PERIOD_US: AtomicU32 = AtomicU32::new(0);

x86_64_entry!(pub fn bare_entry => |_| sample_timer::serve(|_| {}, || BARE_PERIOD_US.load(Relaxed)));

/// Runs the timer with no session, for `bare_entry`. Zero stops it.
pub fn run_bare_timer(period_us: u32) {
    BARE_PERIOD_US.store(period_us, Relaxed);
    sample_timer::start(Some(period_us));
}

pub fn stopped_hook() -> usize {
    extern "C" fn hook(_: &Registers) {
        PROF.event(Software::Allocation);
    }
    cycles_per_call(hook)
}

pub fn stopped_tick() -> usize {
    extern "C" fn tick(registers: &Registers) {
        PROF.tick(registers);
    }
    cycles_per_call(tick)
}

type Timed = extern "C" fn(&Registers);

/// What a function costs above a lone `ret`. Under icount a cycle is an instruction.
fn cycles_per_call(function: Timed) -> usize {
    #[unsafe(naked)]
    extern "C" fn nothing(_: &Registers) {
        core::arch::naked_asm!(".cfi_startproc", "ret", ".cfi_endproc")
    }
    #[inline(never)]
    fn time(function: Timed) -> u64 {
        let start = clock::cycles();
        black_box(function)(black_box(&Registers::new(0, 0, 0)));
        clock::cycles() - start
    }
    interrupts::without_interrupts(|| time(function) - time(nothing)) as usize
}
