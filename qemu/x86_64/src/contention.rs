//! A spin lock that several CPUs fight over. It keeps its own account of who kept the others
//! waiting, which a trace must agree with.

use core::hint::{black_box, spin_loop};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::arch::clock;
use crate::arch::cpu::{self, MAX_CPUS};
use crate::profiler;
use crate::workload::spin;

static TABLE_LOCK: AtomicBool = AtomicBool::new(false);
// Relaxed: these two are values on their own.
/// When each CPU began to wait, in cycles, or `u64::MAX` if it does not.
static WAITING_SINCE: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(u64::MAX) }; _];
/// How long the others have waited while each CPU held the lock.
static BLAMED: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(0) }; _];

/// Holds the lock for 100 microseconds on the first CPU, 200 on the second, and so on.
#[inline(never)]
pub fn take_a_turn() {
    let (cpu, tracer, lock) = (cpu::index(), profiler::tracer(), (&raw const TABLE_LOCK).addr());
    tracer.begin("turn", None);
    // Acquire: pairs with the Release below.
    let take = || !TABLE_LOCK.swap(true, Acquire);
    if !take() {
        tracer.wait_here(lock);
        WAITING_SINCE[cpu].store(clock::cycles(), Relaxed);
        while !take() {
            spin_loop();
        }
        WAITING_SINCE[cpu].store(u64::MAX, Relaxed);
    }
    tracer.acquire(lock);
    let began = clock::cycles();
    update_table(100 * (cpu + 1));
    let ended = clock::cycles();
    let waits =
        WAITING_SINCE.iter().map(|since| ended.saturating_sub(since.load(Relaxed).max(began)));
    BLAMED[cpu].fetch_add(waits.sum(), Relaxed);
    tracer.release(lock);
    TABLE_LOCK.store(false, Release);
    tracer.end("turn");
}

#[inline(never)]
fn update_table(microseconds: usize) {
    spin(microseconds);
    // Keeps the compiler from merging this function with its twins.
    black_box(1u16);
}

pub fn blamed_us(cpu: usize) -> usize {
    BLAMED.get(cpu).map_or(0, |cycles| cycles.load(Relaxed) / clock::cycles_per_us()) as usize
}
