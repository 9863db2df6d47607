//! A queue of variable-length records, for one producer and one consumer. Neither ever waits.
//!
//! The producer writes `head` and the consumer `tail`; they are equal only when the ring is empty.
//! A record is never split, so both sides see it as one slice. Its first word has its length in
//! the low bits, and a length of zero says that the next record is at the start.

use core::hint::cold_path;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::sync::Word;

/// The bits of a record's first word that hold its length.
pub(crate) const LENGTH_MASK: usize = 0x3FF;

/// What a ring is made of. Tests put loom's atomics in, and so check the code that ships.
pub(crate) trait Cell {
    fn load(&self, ordering: Ordering) -> usize;
    fn store(&self, value: usize, ordering: Ordering);
}

impl Cell for Word {
    #[inline(always)]
    fn load(&self, ordering: Ordering) -> usize {
        self.atomic().load(ordering)
    }

    #[inline(always)]
    fn store(&self, value: usize, ordering: Ordering) {
        self.atomic().store(value, ordering);
    }
}

pub(crate) struct Ring<'a, C = Word> {
    pub(crate) head: &'a C,
    pub(crate) tail: &'a C,
    pub(crate) words: &'a [C],
}

impl<'a, C: Cell> Ring<'a, C> {
    /// Offers `write` the free words at the head and, if it declines, those at the start. It
    /// answers with the length of the record that it put there. Gives how many words are then
    /// taken, if it did. Producer only.
    #[inline(always)]
    pub(crate) fn push(&self, mut write: impl FnMut(&[C]) -> Option<usize>) -> Option<usize> {
        // Relaxed: only the producer writes it.
        let head = self.head.load(Relaxed);
        // Acquire: pairs with the Release in `pop`. The consumer is done with the words it freed.
        let tail = self.tail.load(Acquire);
        let end = if head >= tail { self.words.len() } else { tail - 1 };
        let new_head =
            match self.words.get(..end).and_then(|words| words.get(head..)).and_then(&mut write) {
                Some(length) => head + length,
                None if head < tail => return None,
                None => {
                    cold_path();
                    let length = write(self.words.get(..tail.checked_sub(1)?)?)?;
                    self.words.get(head).inspect(|skipped| skipped.store(0, Relaxed));
                    length
                }
            };
        // Release: pairs with the Acquire in `peek`. Who sees the new head sees the record.
        self.head.store(new_head, Release);
        Some(self.distance(tail, new_head))
    }

    #[inline(always)]
    fn distance(&self, tail: usize, head: usize) -> usize {
        head.wrapping_sub(tail).wrapping_add(if head < tail { self.words.len() } else { 0 })
    }

    /// The oldest record and where it starts. Consumer only.
    #[inline]
    pub(crate) fn peek(&self) -> Option<(usize, &'a [C])> {
        // Relaxed: only the consumer writes it.
        let tail = self.tail.load(Relaxed);
        // Acquire: pairs with the Release in `push`.
        if self.head.load(Acquire) == tail {
            return None;
        }
        let length_at = |at| self.words.get(at).map_or(0, |c: &C| c.load(Relaxed) & LENGTH_MASK);
        let (start, length) = match length_at(tail) {
            0 => (0, length_at(0)),
            length => (tail, length),
        };
        Some((start, self.words.get(start..start + length)?))
    }

    /// Frees a record that `peek` gave. Consumer only.
    #[inline(always)]
    pub(crate) fn pop(&self, start: usize, record: &[C]) {
        // Release: pairs with the Acquire in `push`.
        self.tail.store(start + record.len(), Release);
    }

    /// How many words are taken. Relaxed, because it only decides when to wake a reader.
    #[inline(always)]
    pub(crate) fn used(&self) -> usize {
        self.distance(self.tail.load(Relaxed), self.head.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;
    use std::vec::Vec;

    use loom::sync::atomic::AtomicUsize;

    use super::*;

    /// A modelled word. If `WEAK`, it ignores the ordering that it is asked for.
    struct Modelled<const WEAK: bool> {
        atomic: AtomicUsize,
        /// For the head and the tail: what the owner reads back. loom looks for a race only at a
        /// word's last access, so the owner's own load would hide every race from it.
        own_copy: Option<Word>,
    }

    impl<const WEAK: bool> Cell for Modelled<WEAK> {
        fn load(&self, ordering: Ordering) -> usize {
            match &self.own_copy {
                Some(copy) if ordering == Relaxed => copy.get(),
                _ => self.atomic.load(if WEAK { Relaxed } else { ordering }),
            }
        }

        fn store(&self, value: usize, ordering: Ordering) {
            self.own_copy.as_ref().inspect(|copy| copy.set(value));
            self.atomic.store(value, if WEAK { Relaxed } else { ordering });
        }
    }

    fn ring<C>(cells: &[C]) -> Ring<'_, C> {
        Ring { head: &cells[0], tail: &cells[1], words: &cells[2..] }
    }

    fn take<C: Cell>(ring: &Ring<'_, C>) -> Option<usize> {
        let (start, record) = ring.peek()?;
        let words: Vec<usize> = record.iter().map(|cell| cell.load(Relaxed)).collect();
        assert!(words.len() == 2 && words[0] >> 10 == words[1], "torn record");
        ring.pop(start, record);
        Some(words[1])
    }

    /// Four records of two words through five words: the ring fills, wraps and is reused.
    fn model<const WEAK: bool>() {
        static HAS_WRAPPED: AtomicBool = AtomicBool::new(false);
        loom::model(|| {
            let cell = |index| Modelled { atomic: 0.into(), own_copy: (index < 2).then(Word::new) };
            let cells: Arc<Vec<Modelled<WEAK>>> = Arc::new((0..7).map(cell).collect());
            let shared = cells.clone();
            let producer = loom::thread::spawn(move || {
                let push = |&value: &usize| {
                    ring(&shared)
                        .push(|room| {
                            let [first, second] = room.first_chunk()?;
                            first.store(value << 10 | 2, Relaxed);
                            second.store(value, Relaxed);
                            Some(2)
                        })
                        .is_some()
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
