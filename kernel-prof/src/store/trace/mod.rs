//! Trace events, in memory of their own: a trace cannot thin out or drop a nested event, as the
//! rings of samples do.
//!
//! ```text
//! for each CPU: state, events, the stacks of waits, a workspace for walks
//! and then:     shared state, the encoder's dictionary, names
//! ```

mod entry;
mod names;
mod ring;

use core::slice;

pub(crate) use entry::{Entry, Label, OPENING};
pub use names::Name;
pub(crate) use names::interrupt_key;
use names::{NameSlot, Names};
use ring::Events;
pub(crate) use ring::Oldest;

use super::gate::Gate;
use super::ring::Ring;
use super::slot::{Index, Table};
use crate::format::memory::record::LENGTH_MASK;
use crate::format::trace::{Encoder, MAX_SUBJECTS, Subject};
use crate::kernel::Trace;
use crate::sync::{Word, Word32};

/// A stack's first word has its number above its length.
pub(crate) const STACK_NUMBER_STEP: usize = LENGTH_MASK + 1;

/// One CPU's counters. They only grow, and wrap.
#[repr(C)]
pub(crate) struct TraceCpu {
    head: Word,
    tail: Word,
    pub(crate) lost: Word,
    /// The sum of `lost` and the session at the last opening. While it is another, the ring is shut.
    pub(crate) opened_at: Word,
    /// The reader's.
    pub(crate) reported_lost: Word,

    /// Whoever holds it is the producer of stacks, and may use the workspace.
    pub(crate) gate: Gate,
    pub(crate) stack_number: Word,
    pub(crate) workspace_epoch: Word,
    stack_head: Word,
    stack_tail: Word,
}

/// What all CPUs share.
#[repr(C)]
pub(crate) struct Shared {
    pub(crate) encoder: Encoder,
    /// Held while events are taken out. A profiler's lock is not enough, since safe code can give
    /// two profilers one trace.
    pub(crate) reader: Gate,
    /// The latest session whose events are to be discarded. The request for it shows it.
    pub(crate) discarded_session: Word32,
    /// The CPU whose events the reader takes first.
    pub(crate) turn: Word,
    name_index: Index,
    name_changes: Word32,
    pub(crate) name_changes_seen: Word32,
}

const fn words_of<T>() -> usize {
    const { assert!(size_of::<T>().is_multiple_of(size_of::<Word>())) };
    const { assert!(align_of::<T>() <= align_of::<Word>()) };
    size_of::<T>() / size_of::<Word>()
}

/// A CPU's state, padded. Then each event has four words, and three for stacks and walks.
const CPU_WORDS: usize = 16;
const WORDS_AN_EVENT: usize = 7;
const _: () = assert!(words_of::<TraceCpu>() <= CPU_WORDS);

#[inline(always)]
pub(crate) const fn lane_words(events: usize) -> usize {
    CPU_WORDS + WORDS_AN_EVENT * events
}

#[inline(always)]
const fn subject_count(events: usize) -> usize {
    if events / 4 < MAX_SUBJECTS { events / 4 } else { MAX_SUBJECTS }
}

#[inline(always)]
const fn name_count(events: usize) -> usize {
    events / 8
}

/// How many words a trace takes. `None` if a size is out of range.
pub(crate) const fn words(cpus: usize, events: usize) -> Option<usize> {
    if cpus == 0 || events < 64 || events > 1 << 18 || !events.is_power_of_two() {
        return None;
    }
    let Some(lanes) = lane_words(events).checked_mul(cpus) else { return None };
    lanes.checked_add(
        words_of::<Shared>()
            + subject_count(events) * words_of::<Subject>()
            + name_count(events) * words_of::<NameSlot>(),
    )
}

/// One CPU's part of a trace.
#[derive(Clone, Copy)]
pub(crate) struct TraceLane<'a> {
    pub(crate) cpu: &'a TraceCpu,
    pub(crate) number: usize,
    /// Its state's words too.
    first: *const Word,
    events: usize,
}

impl<'a> TraceLane<'a> {
    /// `count` values, `offset` words after the CPU's state.
    ///
    /// # Safety
    /// They must lie in the lane, and be made of words.
    #[inline(always)]
    unsafe fn part<T>(&self, offset: usize, count: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.first.add(CPU_WORDS + offset).cast(), count) }
    }

    #[inline(always)]
    pub(crate) fn events(&self) -> Events<'a> {
        // SAFETY: the first four of the lane's seven words for each event, of which it has some.
        let slots = unsafe {
            core::hint::assert_unchecked(self.events != 0);
            self.part(0, self.events)
        };
        Events { head: &self.cpu.head, tail: &self.cpu.tail, slots }
    }

    #[inline(always)]
    pub(crate) fn stacks(&self) -> Ring<'a> {
        // SAFETY: the next two and a half of them.
        let words = unsafe { self.part(4 * self.events, self.events / 2 * 5) };
        Ring { head: &self.cpu.stack_head, tail: &self.cpu.stack_tail, words }
    }

    #[inline(always)]
    pub(crate) fn workspace(&self) -> &'a [Word] {
        // SAFETY: the last half of one.
        unsafe { self.part(self.events / 2 * 13, self.events / 2) }
    }
}

/// `Trace::new` has checked that there are as many [`words`] as all these parts take. Each part is
/// made of atomic integers that need no more alignment than a word, and for which zero is valid.
impl Trace {
    #[inline(always)]
    pub(crate) fn lane(&self, cpu: usize) -> Option<TraceLane<'_>> {
        if cpu >= self.cpus {
            return None;
        }
        // SAFETY: see above.
        let first = unsafe { self.words.as_ptr().add(cpu * self.stride) };
        // SAFETY: see above.
        Some(TraceLane { cpu: unsafe { &*first.cast() }, number: cpu, first, events: self.events })
    }

    #[inline(always)]
    fn after_lanes(&self, offset: usize) -> *const Word {
        self.words.as_ptr().wrapping_add(self.cpus * self.stride + offset)
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> &Shared {
        // SAFETY: see above.
        unsafe { &*self.after_lanes(0).cast() }
    }

    #[inline(always)]
    pub(crate) fn subjects(&self) -> &[Subject] {
        let first = self.after_lanes(words_of::<Shared>());
        // SAFETY: see above.
        unsafe { slice::from_raw_parts(first.cast(), subject_count(self.events)) }
    }

    #[inline(always)]
    pub(crate) fn names(&self) -> Names<'_> {
        let first = self.subjects().len() * words_of::<Subject>() + words_of::<Shared>();
        // SAFETY: see above.
        let slots = unsafe {
            slice::from_raw_parts(self.after_lanes(first).cast(), name_count(self.events))
        };
        let shared = self.shared();
        Names { table: Table { slots, index: &shared.name_index }, changes: &shared.name_changes }
    }
}
