//! A queue of four-word events that any number of nested or preempted writers share. Nobody waits.
//!
//! A writer reserves a slot by moving the head, fills it, and commits it by its first word. One that
//! is preempted in between holds up the reader, who may give the slot up. Writers then pass it over
//! until its owner has come back and let go of it, so a late write can spoil no other event.
//!
//! ```text
//! EMPTY ── commit ──► an event ── read ──► EMPTY
//!   └── given up ──► ABANDONED ── the writer comes back ──► RELEASED ── passed ──► EMPTY
//! ```

use core::hint::cold_path;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::entry::{ABANDONED, EMPTY, RELEASED};
use crate::sync::{Atomic, Word};

/// `head` and `tail` only grow, and wrap. The number of slots is a power of two.
pub(crate) struct Events<'a, C = Word> {
    pub(crate) head: &'a C,
    pub(crate) tail: &'a C,
    pub(crate) slots: &'a [[C; 4]],
}

/// What the oldest slot holds.
#[derive(Clone, Copy)]
pub(crate) enum Oldest {
    Event([usize; 4]),
    /// Its writer has not finished.
    Pending,
    /// Nothing: writers passed it over.
    Unused,
}

pub(crate) struct Offer<'a, C> {
    head: &'a C,
    position: usize,
    slot: &'a [C; 4],
    /// How many slots are taken before it.
    pub(crate) used: usize,
}

impl<C: Atomic<usize>> Offer<'_, C> {
    /// Stores an event, unless another has got in since the offer; then ask again. So a time that
    /// is read in between is in the ring's order.
    #[inline(always)]
    pub(crate) fn take(&self, words: [usize; 4]) -> bool {
        let [state, second, third, fourth] = self.slot;
        let is_free = state.load(Relaxed) == EMPTY;
        // Release: pairs with the Acquire in `used`. The reader changes the slot's state only after
        // we have looked at it.
        if !self.head.replace(self.position, self.position.wrapping_add(1), Release) || !is_free {
            cold_path();
            return false;
        }
        second.store(words[1], Relaxed);
        third.store(words[2], Relaxed);
        fourth.store(words[3], Relaxed);
        // Both Release: they pair with the Acquire in `oldest`, and publish those words.
        if !state.replace(EMPTY, words[0], Release) {
            cold_path();
            state.store(RELEASED, Release);
        }
        true
    }
}

impl<'a, C: Atomic<usize>> Events<'a, C> {
    #[inline(always)]
    fn slot(&self, position: usize) -> Option<&'a [C; 4]> {
        self.slots.get(position & self.slots.len().wrapping_sub(1))
    }

    /// The slot that the next event would get, unless the ring is full.
    #[inline(always)]
    pub(crate) fn offer(&self) -> Option<Offer<'a, C>> {
        // Relaxed: `Offer::take` checks it.
        let position = self.head.load(Relaxed);
        // Acquire: pairs with the Release in `pop`. The reader is done with the slot.
        let used = position.wrapping_sub(self.tail.load(Acquire));
        // Signed: if we were preempted just now, the tail has passed our head.
        if used as isize >= self.slots.len() as isize {
            return None;
        }
        Some(Offer { head: self.head, position, slot: self.slot(position)?, used })
    }

    /// How many slots are taken.
    #[inline(always)]
    pub(crate) fn used(&self) -> usize {
        // The tail comes first, so that it cannot have passed the head. Relaxed: it guards nothing.
        let tail = self.tail.load(Relaxed);
        // Acquire: pairs with the Release in `take`.
        self.head.load(Acquire).wrapping_sub(tail)
    }

    /// Reader only, and only while slots are [`used`](Self::used). So are the next two.
    #[inline(always)]
    pub(crate) fn oldest(&self) -> Oldest {
        let Some([state, second, third, fourth]) = self.slot(self.tail.load(Relaxed)) else {
            return Oldest::Pending;
        };
        // Acquire: pairs with the Releases in `take`.
        match state.load(Acquire) {
            EMPTY => Oldest::Pending,
            ABANDONED | RELEASED => Oldest::Unused,
            first => Oldest::Event([
                first,
                second.load(Relaxed),
                third.load(Relaxed),
                fourth.load(Relaxed),
            ]),
        }
    }

    /// Gives up the oldest event, unless its writer has just finished.
    #[inline(always)]
    pub(crate) fn abandon(&self) -> bool {
        // Relaxed: the Release in `pop` shows it to later writers.
        self.slot(self.tail.load(Relaxed))
            .is_some_and(|slot| slot[0].replace(EMPTY, ABANDONED, Relaxed))
    }

    /// Moves past the oldest slot, which must not be pending.
    #[inline(always)]
    pub(crate) fn pop(&self) {
        let tail = self.tail.load(Relaxed);
        // Acquire: pairs with the Release that lets go of a slot. Its late words land first.
        if let Some([state, ..]) = self.slot(tail).filter(|slot| slot[0].load(Acquire) != ABANDONED)
        {
            state.store(EMPTY, Relaxed);
        }
        // Release: pairs with the Acquire in `offer`.
        self.tail.store(tail.wrapping_add(1), Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::vec::Vec;

    use super::*;
    use crate::sync::model::Modelled;

    #[derive(Default)]
    struct Memory<const WEAK: bool> {
        ends: [Modelled<WEAK>; 2],
        slots: [[Modelled<WEAK>; 4]; 1],
    }

    impl<const WEAK: bool> Memory<WEAK> {
        fn events(&self) -> Events<'_, Modelled<WEAK>> {
            Events { head: &self.ends[0], tail: &self.ends[1], slots: &self.slots }
        }

        fn push(&self, value: usize) -> bool {
            core::iter::from_fn(|| self.events().offer()).any(|offer| offer.take([value; 4]))
        }

        /// An event's value, or 0 for one that it gave up.
        fn take(&self) -> Option<usize> {
            let events = self.events();
            let taken = match (events.used() != 0).then(|| events.oldest())? {
                Oldest::Event(words) => {
                    assert_eq!(words, [words[0]; 4], "torn event");
                    Some(words[0])
                }
                Oldest::Pending => Some(events.abandon().then_some(0)?),
                Oldest::Unused => None,
            };
            events.pop();
            taken
        }
    }

    /// One writer may stall anywhere, while the reader gives its slot up and another writer wants it.
    fn model<const WEAK: bool>() {
        loom::model(|| {
            let memory = Arc::new(Memory::<WEAK>::default());
            let shared = memory.clone();
            let slow = loom::thread::spawn(move || shared.push(1));
            let mut taken: Vec<usize> = memory.take().into_iter().collect();
            let mut accepted = usize::from(memory.push(2));
            taken.extend(memory.take());
            accepted += usize::from(slow.join().unwrap());
            // The slot comes back into use, at the latest once the reader has passed it.
            for value in [3, 4] {
                taken.extend(memory.take());
                accepted += usize::from(memory.push(value));
            }
            taken.extend(memory.take());
            assert_eq!((taken.len(), taken.last()), (accepted, Some(&4)), "{taken:?}");
        });
    }

    #[test]
    fn loom_finds_every_event_whole_or_counted_and_no_slot_lost_for_good() {
        model::<false>();
    }

    #[test]
    #[should_panic = "torn event"]
    fn loom_finds_a_torn_event_once_the_orderings_are_weakened() {
        model::<true>();
    }
}
