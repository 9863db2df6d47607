//! The rings of all CPUs, as one queue of sections and their samples.

use heapless::Vec;

use super::losses::{self, Listener, Nobody};
use crate::format::sample::Sample;
use crate::format::{MAX_SEGMENTS, Segment};
use crate::store::record::{Kind, Record};
use crate::store::{Cpu, Lane, Section, Storage, Store};
use crate::sync::Word;

/// The most samples from one ring in a row, so that a busy CPU cannot starve the others.
const TURN: usize = 64;

/// Where the reader stands, and what it has taken out so far. Counters wrap.
#[repr(C)]
pub(super) struct Cursor {
    /// Whether each ring is read only as far as its `until`.
    pub(super) is_bounded: bool,
    /// The session was seen running, so its stop must end a stream even if the rings are empty.
    pub(super) owes_end: bool,
    /// The one whose turn it is.
    pub(super) cpu: usize,
    turn: usize,
    /// Taken from a ring or a histogram, and not yet in the store's account.
    pub(super) in_hand: usize,
    pub(super) settled: Settled,
    pub(super) reported_strays: usize,
    pub(super) discards: u32,
    /// The section that the oldest samples belong to.
    pub(super) section: Section,
}

impl Cursor {
    /// How many more of a CPU's samples may be taken out.
    #[inline(always)]
    fn allowance(&self, cpu: &Cpu) -> usize {
        let left = cpu.until.get().wrapping_sub(cpu.consumed.get()) as isize;
        if self.is_bounded { left.max(0) as usize } else { usize::MAX }
    }
}

/// The samples that some reader or drain has accounted for.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    /// Out of a ring or a histogram.
    pub(super) taken_out: usize,
    pub(super) lost: usize,
    pub(super) filtered: usize,
}

/// What comes next.
pub(super) enum Item<T> {
    /// It stays in its ring until [`Queue::pop`].
    Sample(T),
    /// Ticks had no sample here, and have been reported.
    Gap,
    /// Every ring has reached the next section: see [`Queue::enter_section`].
    Section,
}

pub(super) struct Queued<'a> {
    pub(super) sample: Sample,
    pub(super) stack: &'a [Word],
    cpu: &'a Cpu,
    /// Where its record ends.
    end: usize,
}

/// Samples that follow one another in a ring.
pub(super) struct Row<'a> {
    pub(super) lane: Lane<'a>,
    /// The CPU's.
    pub(super) number: usize,
    /// The most that may be taken out.
    pub(super) most: usize,
}

/// A stack's segments, innermost first.
pub(super) fn segments(stack: &[Word]) -> impl Iterator<Item = Segment<'_>> {
    // Not `collect`, which could panic.
    let mut segments = Vec::<_, MAX_SEGMENTS>::new();
    Segment::all(stack).for_each(|segment| _ = segments.push(segment));
    core::iter::from_fn(move || segments.pop())
}

pub(super) struct Queue<'a, S> {
    pub(super) store: &'a Store<S>,
    pub(super) cursor: &'a mut Cursor,
}

impl<'a, S: Storage> Queue<'a, S> {
    /// The next item of the current section, from whichever ring has one.
    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<Item<Queued<'a>>> {
        Some(match self.seek(&mut Nobody)? {
            Item::Sample(()) => Item::Sample(self.oldest()?),
            Item::Gap => Item::Gap,
            Item::Section => Item::Section,
        })
    }

    /// The same, but a sample is left for [`row`](Self::row), and `listener` is told of a gap.
    #[inline(always)]
    pub(super) fn seek(&mut self, listener: &mut impl Listener) -> Option<Item<()>> {
        let (memory, cursor) = (&self.store.memory, &mut *self.cursor);
        let mut at_section = 0;
        for tried in 0..memory.cpus() {
            if memory.cpus() > 1 && (tried != 0 || cursor.turn >= TURN) {
                cursor.turn = 0;
                cursor.cpu = if cursor.cpu + 1 < memory.cpus() { cursor.cpu + 1 } else { 0 };
            }
            let number = if memory.cpus() > 1 { cursor.cpu } else { 0 };
            let lane = memory.lane(number)?;
            let Some((start, words)) = lane.ring().peek() else { continue };
            let (cpu, record, end) = (lane.cpu, Record(words), start + words.len());
            if !record.is_sample() {
                if let Some(missing) = record.missing() {
                    let is_shared = record.is(Kind::SharedGap);
                    losses::report_gap(cursor, listener, number, cpu, missing, is_shared);
                }
                if !record.is(Kind::Section) {
                    cpu.pop(end);
                    return Some(Item::Gap);
                }
                at_section += 1;
            } else if cursor.allowance(cpu) != 0 {
                return Some(Item::Sample(()));
            }
        }
        (at_section == memory.cpus()).then_some(Item::Section)
    }

    /// The samples from the one that [`seek`](Self::seek) has found on.
    #[inline(always)]
    pub(super) fn row(&self) -> Option<Row<'a>> {
        let (memory, cursor) = (&self.store.memory, &*self.cursor);
        let (number, turn_left) = match memory.cpus() {
            1 => (0, usize::MAX),
            _ => (cursor.cpu, TURN.saturating_sub(cursor.turn)),
        };
        let lane = memory.lane(number)?;
        Some(Row { lane, number, most: turn_left.min(cursor.allowance(lane.cpu)) })
    }

    /// That one.
    #[inline(always)]
    pub(super) fn oldest(&self) -> Option<Queued<'a>> {
        let Row { lane, number, .. } = self.row()?;
        let (start, words) = lane.ring().peek()?;
        let (sample, stack) = Record(words).sample_and_stack(number)?;
        Some(Queued { sample, stack, cpu: lane.cpu, end: start + words.len() })
    }

    /// Takes a sample out. Those of a row go in order.
    #[inline(always)]
    pub(super) fn pop(&mut self, sample: &Queued<'_>) {
        self.pop_until(sample.cpu, sample.end);
    }

    /// The same, of the sample whose record ends there.
    #[inline]
    pub(super) fn pop_until(&mut self, cpu: &Cpu, end: usize) {
        cpu.pop(end);
        cpu.consumed.add(1);
        self.take_in_hand(1);
        self.cursor.turn = self.cursor.turn.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn take_in_hand(&mut self, samples: usize) {
        let Cursor { in_hand, settled, .. } = self.cursor;
        *in_hand = in_hand.wrapping_add(samples);
        settled.taken_out = settled.taken_out.wrapping_add(samples);
    }

    /// Puts the samples in hand down to one of the account's counters.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, counter: &Word) {
        counter.add(core::mem::take(&mut self.cursor.in_hand));
    }

    /// Moves past an [`Item::Section`].
    #[inline]
    pub(super) fn enter_section(&mut self) {
        for (_, lane) in self.store.lanes() {
            if let Some((record, end)) = lane.section() {
                record.read_section(&mut self.cursor.section);
                lane.cpu.pop(end);
            }
        }
    }

    /// Makes the rings seem to end where they end now, however fast they fill.
    pub(super) fn bound(&mut self) {
        self.cursor.owes_end = self.store.settings.run().fills_rings();
        self.store.lanes().for_each(|(_, lane)| lane.cpu.until.set(lane.cpu.stored.get()));
        self.cursor.is_bounded = true;
    }

    /// The same, unless they are bounded already. It reads every CPU's counters, so it is put off.
    pub(super) fn bound_once(&mut self) {
        if !self.cursor.is_bounded {
            self.bound();
        }
    }
}
