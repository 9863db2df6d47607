//! One CPU's share of the profiler.

use core::mem::offset_of;

use super::gate::Gate;
use super::record::{self, Kind, Missing, Record};
use super::ring::{Place, Ring};
use crate::abi::MAX_EVENTS;
use crate::format::memory::Places;
use crate::sync::{Wide, Word};

/// For how many tasks at once a CPU counts lost samples apart.
const LOSERS: usize = 3;

/// Counters only grow, and wrap.
#[repr(C)]
pub struct Cpu {
    // Written by whoever holds the gate.
    pub(crate) gate: Gate,
    head: Word,
    pub(crate) taken: Word,
    pub(crate) user_hits: Word,
    pub(crate) stored: Word,
    pub(crate) binned: Word,
    /// Those that were skipped included.
    pub(crate) lost: Word,
    pub(crate) filtered: Word,
    pub(crate) gap: Gap,
    /// Lateness that has not yet added up to a whole tick, in microseconds.
    pub(crate) lateness: Word,
    /// Where the last sample found its task.
    pub(crate) task_slot: Word,
    /// How many of the lane's words, at its end, are a workspace for walks by table.
    workspace_words: Word,
    /// The [`table_epoch`](super::settings::Settings::table_epoch) that those words are from.
    pub(crate) workspace_epoch: Word,

    // Written by the reader.
    pub(crate) tail: Word,
    pub(crate) consumed: Word,
    /// The value of `stored` at which a drain or a finishing stream stops.
    pub(crate) until: Word,
    pub(crate) reported_lost: Word,
    pub(crate) reported_nested: Word,

    /// The same as `until`, for a drain that control has asked of the reader.
    pub(crate) drain_until: Word,
    /// The generator of the timer's intervals; 0 until the kernel has asked for one.
    pub(crate) random: Word,

    // Written by anyone.
    /// Samples that were due while another call held the gate.
    pub(crate) nested: Word,
    /// Occurrences of each event. Control zeroes them between sessions.
    pub(crate) counts: [Word; MAX_EVENTS],

    pub(crate) losers: [Loser; LOSERS],
    /// Samples that a flight recorder has freed. They count as consumed too.
    pub(crate) overwritten: Word,
}

/// The ticks since the last sample that was stored, while a ring is short of room.
#[repr(C)]
pub(crate) struct Gap {
    /// Whether any of the others is not 0.
    pub(crate) is_open: Word,
    /// How many more ticks are to be skipped.
    pub(crate) to_skip: Word,
    /// How many have been. The samples around them stand for them.
    pub(crate) skipped: Word,
    /// One more than the tail at which a sample did not fit, or 0 if the last one did.
    pub(crate) stalled_at: Word,
}

impl Gap {
    #[inline]
    pub(crate) fn close(&self) {
        self.is_open.set(0);
        self.to_skip.set(0);
        self.skipped.set(0);
        self.stalled_at.set(0);
    }
}

/// A task that has lost samples. The sampler may give the entry to another task once the reader
/// has reported them all.
#[repr(C)]
pub(crate) struct Loser {
    pub(crate) lost: Word,
    pub(crate) reported: Word,
    pub(crate) id: Wide,
    /// Its serial, or `IDLE`.
    pub(crate) serial: Word,
}

impl Loser {
    pub(crate) const IDLE: usize = usize::MAX;
}

impl Cpu {
    /// A dump says where these are, so they may move.
    pub(super) const PLACES: Places = {
        const fn place(offset: usize) -> u8 {
            (offset / size_of::<Word>()) as u8
        }
        Places {
            head: place(offset_of!(Self, head)),
            tail: place(offset_of!(Self, tail)),
            stored: place(offset_of!(Self, stored)),
            consumed: place(offset_of!(Self, consumed)),
            lost: place(offset_of!(Self, lost)),
            reported_lost: place(offset_of!(Self, reported_lost)),
            rule_words: place(offset_of!(Self, workspace_words)),
            random: place(offset_of!(Self, random)),
        }
    };

    /// Frees the ring's records up to `position`. Consumer only.
    #[inline(always)]
    pub(crate) fn pop(&self, position: usize) {
        Ring { head: &self.head, tail: &self.tail, words: &[] }.pop(position);
    }

    /// How many samples lie in the ring.
    #[inline(always)]
    pub(crate) fn buffered(&self) -> usize {
        // The reader may take a sample just before the producer counts it.
        (self.stored.get().wrapping_sub(self.consumed.get()) as isize).max(0) as usize
    }
}

/// A CPU's state, and the words of its ring and its workspace.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub(crate) cpu: &'a Cpu,
    pub(crate) words: &'a [Word],
}

impl<'a> Lane<'a> {
    /// The ring's words, and the workspace's.
    #[inline(always)]
    fn split(&self) -> (&'a [Word], &'a [Word]) {
        // SAFETY: `set_aside` leaves some of the words to the ring.
        unsafe { self.words.split_at_unchecked(self.words.len() - self.cpu.workspace_words.get()) }
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'a> {
        Ring { head: &self.cpu.head, tail: &self.cpu.tail, words: self.split().0 }
    }

    #[inline(always)]
    pub(crate) fn workspace(&self) -> &'a [Word] {
        self.split().1
    }

    /// The oldest record, if it starts a section, and where it ends. Consumer only.
    #[inline(never)]
    pub(crate) fn section(&self) -> Option<(Record<'a>, usize)> {
        let (start, words) = self.ring().peek()?;
        Record(words).is(Kind::Section).then_some((Record(words), start + words.len()))
    }

    /// Says whether a record that closes the gap fits, and if it `commits` puts it in the ring.
    /// Producer only.
    #[inline(never)]
    pub(crate) fn push_gap(&self, kind: Kind, body: &[u32], commits: bool) -> bool {
        let (ring, length) = (self.ring(), record::length(body));
        let mut place = Place::Head;
        let (start, words) = loop {
            match ring.room(place).and_then(|(start, room)| Some((start, room.get(..length)?))) {
                Some(found) => break found,
                None if place == Place::Head => place = Place::Start,
                None => return false,
            }
        };
        if commits {
            let gap = Missing { lost: self.cpu.lost.get(), skipped: self.cpu.gap.skipped.get() };
            record::write(words, kind, gap, body);
            ring.commit(start + length);
            self.cpu.gap.close();
        }
        true
    }

    /// Frees every record. For one who is both the consumer and the producer.
    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.cpu.pop(self.cpu.head.get());
        self.cpu.consumed.set(self.cpu.stored.get());
        self.cpu.gap.close();
    }

    /// Makes the last `words` the workspace, if the ring can spare its end just now. Only while
    /// nothing is armed, and always with the same number.
    #[inline]
    pub(crate) fn set_aside(&self, words: usize) {
        let (head, tail) = (self.cpu.head.get(), self.cpu.tail.get());
        if tail <= head && head + words < self.words.len() {
            self.cpu.workspace_words.set(words);
        }
    }
}
