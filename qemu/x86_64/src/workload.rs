//! Kernel work of known size and shape, which the tests run through a system call of their own.

use alloc::boxed::Box;
use core::hint::black_box;

use x86_64::instructions::interrupts;

use crate::arch::{clock, sample_timer};
use crate::contention;
use crate::errno::{EINVAL, Result};
use crate::measure;
use crate::stepping;
use crate::task::mutex::Mutex;
use crate::task::scheduler;

#[path = "../workloads/src/shared.rs"]
mod shared;

pub use shared::{SYSTEM_CALL, spin};

pub fn run(operation: usize, amount: usize) -> Result<usize> {
    match operation {
        shared::SPIN => spin_in_kernel(amount),
        shared::SPLIT => split(amount),
        shared::MASKED_THEN_OPEN => masked_then_open(amount),
        shared::ALLOCATE => allocate_blocks(amount),
        shared::HOLD_MUTEX => return hold_mutex(amount),
        shared::CONTEND => contention::take_a_turn(),
        shared::READ_BLAME => return Ok(contention::blamed_us(amount)),
        shared::TIME_STOPPED_HOOK => return Ok(measure::stopped_hook()),
        shared::TIME_STOPPED_TICK => return Ok(measure::stopped_tick()),
        shared::RUN_BARE_TIMER => measure::run_bare_timer(amount as u32),
        shared::COUNT_TIMER_INTERRUPTS => return Ok(sample_timer::interrupts()),
        shared::COUNT_TIMER_STOPS => return Ok(sample_timer::stops()),
        oracle::RUN_IN_KERNEL => return Ok(stepping::run_shapes(amount as u32)),
        oracle::FINISH => stepping::finish(),
        _ => return Err(EINVAL),
    }
    Ok(0)
}

#[inline(never)]
fn spin_in_kernel(microseconds: usize) {
    spin(microseconds);
}

/// Spends 60%, 30% and 10% of the time in three functions, each under a caller of its own.
#[inline(never)]
fn split(microseconds: usize) {
    call_sixty(microseconds / 10);
    call_thirty(microseconds / 10);
    call_ten(microseconds / 10);
    black_box(());
}

macro_rules! share {
    ($caller:ident, $worker:ident, $tenths:literal) => {
        #[inline(never)]
        fn $caller(tenth: usize) {
            $worker(tenth);
            // Not a tail call, which would leave no frame.
            black_box(());
        }

        #[inline(never)]
        fn $worker(tenth: usize) {
            // Needs the stack, so the frame is built before the loop.
            spin(black_box($tenths * tenth));
        }
    };
}

share!(call_sixty, sixty, 6);
share!(call_thirty, thirty, 3);
share!(call_ten, ten, 1);

#[inline(never)]
fn masked_then_open(microseconds: usize) {
    critical(microseconds);
    open(microseconds);
    black_box(());
}

#[inline(never)]
fn critical(microseconds: usize) {
    interrupts::disable();
    spin(microseconds);
    interrupts::enable();
}

#[inline(never)]
fn open(microseconds: usize) {
    spin(microseconds);
    // Keeps the compiler from merging this function with its twins.
    black_box(1u8);
}

#[inline(never)]
fn allocate_blocks(count: usize) {
    for number in 0..count {
        drop(black_box(Box::new(number)));
    }
}

#[inline(never)]
fn hold_mutex(microseconds: usize) -> Result<usize> {
    static MUTEX: Mutex = Mutex::new();
    let sleep = || {
        scheduler::wait_until(
            scheduler::awaited::TIME,
            clock::now_ns() + microseconds as u64 * 1000,
            || None::<()>,
        )
    };
    MUTEX.with(sleep).map(|_| 0)
}
