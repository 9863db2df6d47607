//! One CPU's share of the profiler.

use core::hint::spin_loop;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::fence;

use crate::abi::MAX_EVENTS;
use crate::ring::Ring;
use crate::sync::Word;

/// How deep entries may nest and still be counted exactly: a task, two interrupts and an NMI.
pub(crate) const LEVELS: usize = 4;

/// How long to wait for another CPU's sample. It takes microseconds, unless that CPU has halted.
const PATIENCE: u32 = 1 << 26;

/// Counters only grow, and wrap. Each has one writer, so plain loads and stores are enough:
/// entries on a CPU nest properly, and each level of nesting has counters of its own.
#[repr(C)]
pub struct Cpu {
    /// How many entries into the profiler are under way on this CPU. Only the outermost samples.
    pub(crate) depth: Word,
    pub(crate) head: Word,
    pub(crate) taken: Word,
    pub(crate) user_hits: Word,
    pub(crate) stored: Word,
    pub(crate) binned: Word,
    pub(crate) lost: Word,
    pub(crate) filtered: Word,
    /// One more than the tail at which a sample did not fit, or 0 if the last one did.
    pub(crate) stalled_at: Word,
    /// Lateness that has not yet added up to a whole tick, in microseconds.
    pub(crate) lateness: Word,
    pub(crate) random: Word,
    /// Where the last sample found its task.
    pub(crate) task_slot: Word,
    /// Samples that were due inside another entry, by level.
    pub(crate) nested: [Word; LEVELS - 1],
    /// Occurrences of each event, by level. Control zeroes them between sessions.
    pub(crate) counts: [[Word; MAX_EVENTS]; LEVELS],

    // The reader's, under its lock.
    pub(crate) tail: Word,
    pub(crate) consumed: Word,
    /// The value of `stored` at which a drain or a finishing stream stops.
    pub(crate) until: Word,
    pub(crate) reported_lost: Word,
    pub(crate) reported_nested: Word,
}

/// A CPU's sample counters at one moment.
pub(crate) struct Tally {
    /// Without the nested ones.
    pub(crate) taken: usize,
    pub(crate) user_hits: usize,
    pub(crate) buffered: usize,
    pub(crate) binned: usize,
    pub(crate) lost: usize,
    pub(crate) nested: usize,
    pub(crate) filtered: usize,
}

fn sum<'a>(words: impl IntoIterator<Item = &'a Word>) -> usize {
    words.into_iter().fold(0, |sum, word| sum.wrapping_add(word.get()))
}

impl Cpu {
    #[inline(always)]
    pub(crate) fn count(&self, event: usize) -> usize {
        sum(self.counts.iter().filter_map(|level| level.get(event)))
    }

    /// Counts a sample that found no room.
    #[inline(always)]
    pub(crate) fn stall(&self) {
        self.stalled_at.set(self.tail.get().wrapping_add(1));
        self.lost.add(1);
    }

    pub(crate) fn buffered(&self) -> usize {
        // The reader may take a sample just before the producer counts it.
        (self.stored.get().wrapping_sub(self.consumed.get()) as isize).max(0) as usize
    }

    /// Waits until no entry is under way here, and says whether that came true.
    ///
    /// On our own CPU such an entry is one that we interrupted, so waiting would not help.
    /// That is asked at each turn, because the caller may be moved to another CPU.
    pub(crate) fn wait_until_quiet(&self, is_own: impl Fn() -> bool) -> bool {
        for _ in 0..PATIENCE {
            // Acquire: pairs with the Release that ends an entry, so all it wrote is visible.
            if self.depth.atomic().load(Acquire) == 0 {
                return true;
            }
            if is_own() {
                break;
            }
            spin_loop();
        }
        false
    }

    /// Reads the counters between two samples, so that they add up.
    pub(crate) fn tally(&self, is_own: impl Fn() -> bool + Copy) -> Tally {
        loop {
            // Acquire: pairs with the fence that opens an entry. If this sample is counted as
            // taken, the wait below sees it under way or done.
            let taken = self.taken.atomic().load(Acquire);
            let is_quiet = self.wait_until_quiet(is_own);
            let tally = Tally {
                taken,
                user_hits: self.user_hits.get(),
                buffered: self.buffered(),
                binned: self.binned.get(),
                lost: self.lost.get(),
                nested: sum(&self.nested),
                filtered: self.filtered.get(),
            };
            // Acquire: pairs with the fence after `taken` is raised. If we read any outcome of a
            // later sample, we now see that it was taken.
            fence(Acquire);
            if !is_quiet || self.taken.atomic().load(Relaxed) == taken {
                return tally;
            }
        }
    }
}

/// A CPU's state and the words of its ring.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub(crate) cpu: &'a Cpu,
    pub(crate) words: &'a [Word],
}

impl<'a> Lane<'a> {
    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'a> {
        Ring { head: &self.cpu.head, tail: &self.cpu.tail, words: self.words }
    }
}
