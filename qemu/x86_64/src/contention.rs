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

/// A host may stop a CPU between an event and the account's own look at the clock. So there are two
/// accounts, the first with every interval at its shortest and the second at its longest.
struct Account {
    /// When each CPU began to wait, in cycles, or `u64::MAX` if it does not.
    waiting_since: [AtomicU64; MAX_CPUS],
    /// How long the others have waited while each CPU held the lock.
    blamed: [AtomicU64; MAX_CPUS],
}

static ACCOUNTS: [Account; 2] = [const {
    Account {
        waiting_since: [const { AtomicU64::new(u64::MAX) }; _],
        blamed: [const { AtomicU64::new(0) }; _],
    }
}; 2];

// Relaxed throughout: these are values on their own.
impl Account {
    fn waited(&self, began: u64) -> u64 {
        let now = clock::cycles();
        self.waiting_since
            .iter()
            .map(|since| now.saturating_sub(since.load(Relaxed).max(began)))
            .sum()
    }
}

/// Holds the lock for 100 microseconds on the first CPU, 200 on the second, and so on.
#[inline(never)]
pub fn take_a_turn() {
    let (cpu, tracer, lock) = (cpu::index(), profiler::tracer(), (&raw const TABLE_LOCK).addr());
    let [least, most] = &ACCOUNTS;
    tracer.begin("turn", None);
    // Acquire: pairs with the Release below.
    let take = || !TABLE_LOCK.swap(true, Acquire);
    if !take() {
        most.waiting_since[cpu].store(clock::cycles(), Relaxed);
        tracer.wait_here(lock);
        least.waiting_since[cpu].store(clock::cycles(), Relaxed);
        while !take() {
            spin_loop();
        }
        ACCOUNTS.iter().for_each(|account| account.waiting_since[cpu].store(u64::MAX, Relaxed));
    }
    let earliest = clock::cycles();
    tracer.acquire(lock);
    let latest = clock::cycles();
    update_table(100 * (cpu + 1));
    least.blamed[cpu].fetch_add(least.waited(latest), Relaxed);
    tracer.release(lock);
    most.blamed[cpu].fetch_add(most.waited(earliest), Relaxed);
    TABLE_LOCK.store(false, Release);
    tracer.end("turn");
}

#[inline(never)]
fn update_table(microseconds: usize) {
    spin(microseconds);
    // Keeps the compiler from merging this function with its twins.
    black_box(1u16);
}

/// What one account has for one CPU. `index` is twice the CPU's number, plus the account's.
pub fn blamed_us(index: usize) -> usize {
    let cycles = ACCOUNTS[index % 2].blamed.get(index / 2).map_or(0, |cycles| cycles.load(Relaxed));
    (cycles / clock::cycles_per_us()) as usize
}
