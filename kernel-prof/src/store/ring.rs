//! A queue of variable-length records, for one producer and one consumer. Neither ever waits.
//!
//! The producer writes `head` and the consumer `tail`; they are equal only when the ring is empty.
//! A record is never split, so both sides see it as one slice. Its first word has its length in
//! the low bits, and a first word of zero says that the next record is at the start.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::format::memory::record::LENGTH_MASK;
use crate::sync::{Atomic, Word};

/// Where a record may go. It tries the head first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Head,
    Start,
}

pub(crate) struct Ring<'a, C = Word> {
    pub(crate) head: &'a C,
    pub(crate) tail: &'a C,
    pub(crate) words: &'a [C],
}

impl<'a, C: Atomic<usize>> Ring<'a, C> {
    /// The free words at one place, and where they start. Producer only.
    #[inline(always)]
    pub(crate) fn room(&self, place: Place) -> Option<(usize, &'a [C])> {
        // Relaxed: only the producer writes it.
        let head = self.head.load(Relaxed);
        // Acquire: pairs with the Release in `pop`. The consumer is done with the words it freed.
        let tail = self.tail.load(Acquire);
        let (start, end) = match place {
            Place::Head if head < tail => (head, tail - 1),
            Place::Start if head < tail => return None,
            Place::Head => (head, self.words.len()),
            Place::Start => {
                // Nobody reads this unless the record is committed.
                self.words.get(head).inspect(|skipped| skipped.store(0, Relaxed));
                (0, tail.checked_sub(1)?)
            }
        };
        Some((start, self.words.get(..end)?.get(start..)?))
    }

    /// The head if it has `wanted` free words, or else the place with the most; and how many it
    /// has. For a producer that also moves the tail, so Relaxed.
    #[inline]
    pub(crate) fn best_room(&self, wanted: usize) -> (Place, usize) {
        let (head, tail) = (self.head.load(Relaxed), self.tail.load(Relaxed));
        let at_head = if head < tail { tail - 1 } else { self.words.len() }.saturating_sub(head);
        let at_start = if head < tail { 0 } else { tail.saturating_sub(1) };
        if at_head >= wanted.min(at_start) {
            (Place::Head, at_head)
        } else {
            (Place::Start, at_start)
        }
    }

    /// Publishes a record that has been written into such room, and ends at `position`.
    #[inline(always)]
    pub(crate) fn commit(&self, position: usize) {
        // Release: pairs with the Acquire in `peek`. Who sees the head sees the record.
        self.head.store(position, Release);
    }

    #[inline(always)]
    fn distance(&self, tail: usize, head: usize) -> usize {
        head.wrapping_sub(tail).wrapping_add(if head < tail { self.words.len() } else { 0 })
    }

    /// The oldest record and where it starts. Consumer only.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<(usize, &'a [C])> {
        // Relaxed: only the consumer writes it.
        self.record_at(self.tail.load(Relaxed))
    }

    /// The record that follows one which ends at `position`, and where it starts. Consumer only.
    #[inline(always)]
    pub(crate) fn record_at(&self, position: usize) -> Option<(usize, &'a [C])> {
        // Acquire: pairs with the Release in `commit`.
        if self.head.load(Acquire) == position {
            return None;
        }
        let is_here = self.words.get(position).is_some_and(|first| first.load(Relaxed) != 0);
        let start = if is_here { position } else { 0 };
        let rest = self.words.get(start..)?;
        Some((start, rest.get(..rest.first()?.load(Relaxed) & LENGTH_MASK)?))
    }

    /// Frees the records up to `position`, where one that `peek` gave ends. Consumer only.
    #[inline(always)]
    pub(crate) fn pop(&self, position: usize) {
        // Release: pairs with the Acquire in `room`.
        self.tail.store(position, Release);
    }

    /// Whether it is less than half full.
    #[inline(always)]
    pub(crate) fn is_roomy(&self) -> bool {
        self.used() < self.words.len() / 2
    }

    /// How many words are taken. Relaxed, because it only guides decisions.
    #[inline(always)]
    pub(crate) fn used(&self) -> usize {
        self.distance(self.tail.load(Relaxed), self.head.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::vec::Vec;

    use super::*;
    use crate::sync::model::Modelled;

    /// A modelled word of a ring.
    struct Cell<const WEAK: bool> {
        shared: Modelled<WEAK>,
        /// For the head and the tail: what the owner reads back. loom looks for a race only at a
        /// word's last access, so the owner's own load would hide every race from it.
        own_copy: Option<Word>,
    }

    impl<const WEAK: bool> Atomic<usize> for Cell<WEAK> {
        fn load(&self, ordering: Ordering) -> usize {
            match &self.own_copy {
                Some(copy) if ordering == Relaxed => copy.get(),
                _ => self.shared.load(ordering),
            }
        }

        fn store(&self, value: usize, ordering: Ordering) {
            self.own_copy.as_ref().inspect(|copy| copy.set(value));
            self.shared.store(value, ordering);
        }

        fn swap(&self, _: usize, _: Ordering) -> usize {
            unreachable!("a ring needs only loads and stores")
        }

        fn replace(&self, _: usize, _: usize, _: Ordering) -> bool {
            unreachable!("a ring needs only loads and stores")
        }

        fn fence(_: Ordering) {
            unreachable!("a ring needs only loads and stores")
        }
    }

    fn ring<C>(cells: &[C]) -> Ring<'_, C> {
        Ring { head: &cells[0], tail: &cells[1], words: &cells[2..] }
    }

    fn take<C: Atomic<usize>>(ring: &Ring<'_, C>) -> Option<usize> {
        let (start, record) = ring.peek()?;
        let words: Vec<usize> = record.iter().map(|cell| cell.load(Relaxed)).collect();
        assert!(words.len() == 2 && words[0] >> 10 == words[1], "torn record");
        ring.pop(start + record.len());
        Some(words[1])
    }

    /// Four records of two words through five words: the ring fills, wraps and is reused.
    fn model<const WEAK: bool>() {
        static HAS_WRAPPED: AtomicBool = AtomicBool::new(false);
        loom::model(|| {
            let cell = |index| Cell {
                shared: Modelled::default(),
                own_copy: (index < 2).then(Word::default),
            };
            let cells: Arc<Vec<Cell<WEAK>>> = Arc::new((0..7).map(cell).collect());
            let shared = cells.clone();
            let producer = loom::thread::spawn(move || {
                let push = |&value: &usize| {
                    [Place::Head, Place::Start].into_iter().any(|place| {
                        let ring = ring(&shared);
                        let Some((start, [first, second, ..])) = ring.room(place) else {
                            return false;
                        };
                        first.store(value << 10 | 2, Relaxed);
                        second.store(value, Relaxed);
                        ring.commit(start + 2);
                        true
                    })
                };
                (1..=4).filter(push).collect::<Vec<usize>>()
            });
            let ring = ring(&cells);
            let mut received: Vec<usize> = (0..3).filter_map(|_| take(&ring)).collect();
            let accepted = producer.join().unwrap();
            received.extend(core::iter::from_fn(|| take(&ring)));
            assert_eq!(received, accepted);
            HAS_WRAPPED.fetch_or(accepted.len() > 2, Relaxed);
        });
        assert!(HAS_WRAPPED.load(Relaxed), "no interleaving reused a word");
    }

    #[test]
    fn loom_finds_every_accepted_record_whole_and_in_order() {
        model::<false>();
    }

    #[test]
    #[should_panic = "torn record"]
    fn loom_finds_a_torn_record_once_the_orderings_are_weakened() {
        model::<true>();
    }
}
