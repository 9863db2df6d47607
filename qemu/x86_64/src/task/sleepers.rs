//! Who is asleep, so that a trace can say who woke them. The scheduler itself needs no such list.
//!
//! It takes no lock, since an NMI may wake them. Two tasks whose ids are `MAX_TASKS` apart share an
//! entry, and the trace then lacks a wake-up.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::MAX_TASKS;
use crate::profiler::{self, Context};

/// A bit for each entry that is in use.
static ASLEEP: [AtomicU64; MAX_TASKS / 64] = [const { AtomicU64::new(0) }; _];
/// A task's id, and the time at which it wakes by itself.
static ENTRIES: [(AtomicU32, AtomicU64); MAX_TASKS] =
    [const { (AtomicU32::new(0), AtomicU64::new(0)) }; _];

pub fn add(id: u32, wake_at_ns: u64) {
    let index = id as usize % MAX_TASKS;
    ENTRIES[index].0.store(id, Relaxed);
    ENTRIES[index].1.store(wake_at_ns, Relaxed);
    // Release: pairs with the Acquire in `wake_due`, and publishes the entry.
    ASLEEP[index / 64].fetch_or(1 << (index % 64), Release);
}

/// Says whether it was still asleep.
pub fn remove(id: u32) -> bool {
    let index = id as usize % MAX_TASKS;
    // Relaxed: it only decides who reports the wake-up.
    ASLEEP[index / 64].fetch_and(!(1 << (index % 64)), Relaxed) & 1 << (index % 64) != 0
}

/// Reports that every task wakes whose time has come by `now_ns`.
pub fn wake_due(now_ns: u64, by: Context) {
    for (word, entries) in ASLEEP.iter().zip(ENTRIES.chunks(64)) {
        // Acquire: pairs with the Release in `add`.
        let mut bits = word.load(Acquire);
        while let Some((id, wake_at_ns)) = entries.get(bits.trailing_zeros() as usize) {
            bits &= bits - 1;
            let id = id.load(Relaxed);
            if wake_at_ns.load(Relaxed) <= now_ns && remove(id) {
                profiler::tracer().wake(id.into(), by);
            }
        }
    }
}
