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

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{Atomic, Word};

// No event's first word is one of these.
const EMPTY: usize = 0;
const ABANDONED: usize = 14;
const RELEASED: usize = 15;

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

impl<C: Atomic<usize>> Events<'_, C> {
    #[inline(always)]
    fn slot(&self, position: usize) -> Option<&[C; 4]> {
        self.slots.get(position & self.slots.len().wrapping_sub(1))
    }

    /// Adds the event that `make` gives, and says how many were queued before it. `None` if the
    /// ring is full, or `make` declines. If another event gets in first, `make` is asked again, so
    /// the times that it reads are in the ring's order.
    #[inline(always)]
    pub(crate) fn push(&self, make: impl Fn() -> Option<[usize; 4]>) -> Option<usize> {
        loop {
            // Relaxed: the exchange below checks it.
            let head = self.head.load(Relaxed);
            // Acquire: pairs with the Release in `pop`. The reader is done with the slot.
            let used = head.wrapping_sub(self.tail.load(Acquire));
            // Signed: if we were preempted just now, the tail has passed our head.
            if used as isize >= self.slots.len() as isize {
                return None;
            }
            let [state, second, third, fourth] = self.slot(head)?;
            let is_free = state.load(Relaxed) == EMPTY;
            let words = make()?;
            // Release: pairs with the Acquire in `used`. The reader changes the slot's state only
            // after we have looked at it.
            if !self.head.replace(head, head.wrapping_add(1), Release) || !is_free {
                core::hint::cold_path();
                continue;
            }
            second.store(words[1], Relaxed);
            third.store(words[2], Relaxed);
            fourth.store(words[3], Relaxed);
            // Both Release: they pair with the Acquire in `oldest`, and publish those words.
            if !state.replace(EMPTY, words[0], Release) {
                core::hint::cold_path();
                state.store(RELEASED, Release);
            }
            return Some(used);
        }
    }

    /// How many slots are taken.
    #[inline(always)]
    pub(crate) fn used(&self) -> usize {
        // The tail comes first, so that it cannot have passed the head. Relaxed: it guards nothing.
        let tail = self.tail.load(Relaxed);
        // Acquire: pairs with the Release in `push`.
        self.head.load(Acquire).wrapping_sub(tail)
    }

    /// Reader only, and only while slots are [`used`](Self::used). So are the next two.
    #[inline(always)]
    pub(crate) fn oldest(&self) -> Oldest {
        let Some([state, second, third, fourth]) = self.slot(self.tail.load(Relaxed)) else {
            return Oldest::Pending;
        };
        // Acquire: pairs with the Releases in `push`.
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
        // Release: pairs with the Acquire in `push`.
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
            self.events().push(|| Some([value; 4])).is_some()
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
