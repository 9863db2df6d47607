//! How records lie in a ring.
//!
//! A record's first word holds its length and then either the flags of a sample, or a kind and 16
//! bits of payload. There is room for 64 kinds, and any of them may end in a stack.
//!
//! ```text
//! sample:  flags, time, [serial, task, [the rest of a wide task id, process]], stack
//! gap:     kind and skipped ticks, lost
//! section: kind and skipped ticks, lost, number, id, flags, fields, count, (kind, id, period)...
//! seal:    kind and a hash of the sample before it
//! ```
//!
//! `lost` is the CPU's running total, which includes the skipped ticks. Dumps show these records, so
//! a change needs a new version in [`format::memory`](crate::format::memory).

use super::Section;
use crate::format::memory::record::*;
use crate::format::memory::{HASH_SEED, mix};
use crate::format::sample::Sample;
use crate::format::{MAX_STACK_WORDS, change};
use crate::kernel::{Registers, Task};
use crate::sync::{Wide, Word};

pub(crate) const MAX_SKIPPED: usize = 0xFFFF;

/// What a record is, if it is no sample.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub(crate) enum Kind {
    /// Ticks without a sample. The sample before stands for those that were skipped.
    Gap = GAP,
    /// The same, but the sample after stands for half of them.
    SharedGap = SHARED_GAP,
    /// A session starts. It also closes the last one's gap.
    Section = SECTION,
}

pub(crate) const MAX_MISSED: u32 = u32::MAX >> (LATENESS_SHIFT + 1);

const _: () = assert!(LENGTH_MASK < HAS_KIND && MAX_STACK_WORDS + Draft::MAX_HEADER <= LENGTH_MASK);

/// Hands out a record's words in order.
struct Fields<'a>(&'a [Word]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn next<const N: usize>(&mut self) -> Option<&'a [Word; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    fn wide(&mut self) -> Option<&'a Wide> {
        self.next().map(Wide::of)
    }
}

/// What the interrupt's registers and the timer say of a sample.
#[derive(Clone, Copy)]
pub(crate) struct Flags(usize);

impl Flags {
    #[inline(always)]
    pub(crate) fn new(registers: &Registers, event: usize, lateness: u32) -> Self {
        Self(
            usize::from(registers.context()) << ACTIVITY_SHIFT
                | (usize::from(registers.masked) * MASKED)
                | event << EVENT_SHIFT
                | (lateness as usize) << LATENESS_SHIFT,
        )
    }

    #[inline(always)]
    pub(crate) fn is_for_task(self) -> bool {
        self.0 >> ACTIVITY_SHIFT & 3 == 0
    }

    #[inline(always)]
    pub(crate) fn has_missed_ticks(self) -> bool {
        self.0 >> LATENESS_SHIFT > 1
    }
}

/// A sample that is being written into a ring's free words.
pub(crate) struct Draft<'a> {
    first: &'a Word,
    /// Its flags, and its length so far.
    head: usize,
    /// Where its stack goes.
    pub(crate) stack: &'a [Word],
}

impl<'a> Draft<'a> {
    /// The most words before the stack.
    pub(crate) const MAX_HEADER: usize = 2 + 3 * Wide::WORDS;

    #[inline(always)]
    pub(crate) fn begin(room: &'a [Word], flags: Flags, time: u64) -> Option<Self> {
        // With room for the longest header and the least stack, the other checks fall away.
        room.get(Self::MAX_HEADER + 1)?;
        let mut fields = Fields(room);
        let [first] = fields.next()?;
        fields.wide()?.set(time);
        Some(Self { first, head: flags.0 | (1 + Wide::WORDS), stack: fields.0 })
    }

    /// `serial_of` comes last, so that little has to be kept across its search.
    #[inline(always)]
    pub(crate) fn with_task(self, task: &Task, serial_of: impl FnOnce(u64) -> u32) -> Option<Self> {
        let (mut head, mut fields) = (self.head, Fields(self.stack));
        if task.idle && Flags(head).is_for_task() {
            core::hint::cold_path();
            head |= IDLE << ACTIVITY_SHIFT;
        }
        let [serial_word, id] = fields.next()?;
        id.set(task.id as usize);
        head += HAS_TASK + 2;
        if task.process != task.id || task.id != task.id as usize as u64 {
            let high = fields.next::<{ Wide::WORDS - 1 }>()?;
            high.first().inspect(|high| high.set((task.id >> 32) as usize));
            fields.wide()?.set(task.process);
            head += HAS_PROCESS + 2 * Wide::WORDS - 1;
        }
        let serial = serial_of(task.id);
        serial_word.set(serial as usize);
        // Firmware without tasks saves two words. On 64 bits the test would cost more.
        if Wide::WORDS > 1 && task.id as u32 | serial == 0 && head & HAS_PROCESS == 0 {
            core::hint::cold_path();
            return Some(Self { head: head - (HAS_TASK + 2), ..self });
        }
        Some(Self { head, stack: fields.0, ..self })
    }

    /// Completes a sample whose stack has this many words, and gives its length.
    #[inline(always)]
    pub(crate) fn finish(self, stack_words: usize) -> usize {
        self.first.set(self.head + stack_words);
        (self.head + stack_words) & LENGTH_MASK
    }
}

/// How many words a record of any other kind takes.
#[inline(always)]
pub(super) fn length(body: &[u32]) -> usize {
    2 + body.len()
}

/// Writes one into that many words.
#[inline(always)]
pub(super) fn write(words: &[Word], kind: Kind, gap: Missing, body: &[u32]) {
    if let [first, lost, rest @ ..] = words {
        first.set(gap.skipped << PAYLOAD_SHIFT | kind as usize | words.len());
        lost.set(gap.lost);
        rest.iter().zip(body).for_each(|(word, &value)| word.set(value as usize));
    }
}

/// The record of one word that vouches for a sample.
#[inline(always)]
pub(crate) fn seal(sample: &[Word]) -> usize {
    let mut hash = HASH_SEED;
    for word in sample {
        hash = mix(hash, word.get() as u32);
        if Wide::WORDS == 1 {
            hash = mix(hash, (word.get() as u64 >> 32) as u32);
        }
    }
    (hash as usize) << PAYLOAD_SHIFT | SEAL | 1
}

/// The ticks before a record that have no sample.
#[derive(Clone, Copy)]
pub(crate) struct Missing {
    /// The CPU's running total.
    pub(crate) lost: usize,
    /// How many of the latest were skipped on purpose.
    pub(crate) skipped: usize,
}

/// Where the words begin that say whose a sample is.
const OWNER: usize = 1 + Wide::WORDS;

/// What two samples have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likeness {
    None,
    /// All but the time and the stack.
    Owner,
    /// All but the time and the innermost address.
    Path,
}

/// A record in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub(crate) &'a [Word]);

impl<'a> Record<'a> {
    #[inline(always)]
    fn head(&self) -> usize {
        self.0.first().map_or(0, Word::get)
    }

    #[inline(always)]
    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.head() & KIND_MASK == kind as usize
    }

    #[inline(always)]
    pub(crate) fn is_sample(&self) -> bool {
        self.head() & HAS_KIND == 0
    }

    /// `None` for a seal. Not for a sample.
    #[inline(always)]
    pub(crate) fn missing(&self) -> Option<Missing> {
        let [first, lost] = self.0.first_chunk()?;
        Some(Missing { lost: lost.get(), skipped: first.get() >> PAYLOAD_SHIFT })
    }

    /// Where a sample's stack begins.
    #[inline(always)]
    fn stack_start(head: usize) -> usize {
        let process = if head & HAS_PROCESS != 0 { 2 * Wide::WORDS - 1 } else { 0 };
        OWNER + process + if head & HAS_TASK != 0 { 2 } else { 0 }
    }

    /// A sample's [`Context`](crate::Context) by its number, its time in the clock's ticks, and its
    /// stack.
    #[inline(always)]
    pub(crate) fn outline(&self) -> Option<(u8, &'a Wide, &'a [Word])> {
        let mut fields = Fields(self.0);
        let head = fields.next::<1>()?[0].get();
        let activity = head >> ACTIVITY_SHIFT & 3;
        let context = if activity == IDLE { 0 } else { activity as u8 };
        Some((context, fields.wide()?, self.0.get(Self::stack_start(head)..)?))
    }

    /// How much a sample has in common with the one before it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub(crate) fn likeness(self, last: Self) -> Likeness {
        let ([head, ..], [last_head, ..]) = (self.0, last.0) else { return Likeness::None };
        // Lateness is told of for each sample that has it.
        let differences = head.get() ^ (last_head.get() % (1 << LATENESS_SHIFT));
        if differences > LENGTH_MASK {
            return Likeness::None;
        }
        let leaf = Self::stack_start(head.get());
        if !self.agrees(last, OWNER, leaf) {
            Likeness::None
        } else if differences == 0 && self.agrees(last, leaf + 1, self.0.len()) {
            Likeness::Path
        } else {
            Likeness::Owner
        }
    }

    /// Whether two records have the same words from `start` up to `end`.
    #[inline(always)]
    fn agrees(self, other: Self, mut start: usize, end: usize) -> bool {
        let (Some(own), Some(other)) = (self.0.get(..end), other.0.get(..end)) else {
            return false;
        };
        while let (Some(own), Some(other)) = (own.get(start), other.get(start)) {
            if own.get() != other.get() {
                return false;
            }
            start += 1;
        }
        true
    }

    /// All of a sample but its stack. Its time is in the clock's ticks.
    #[inline(always)]
    pub(crate) fn sample(&self, cpu: usize) -> Option<Sample> {
        let mut fields = Fields(self.0);
        let head = fields.next::<1>()?[0].get();
        let mut sample = Sample {
            time: Some(fields.wide()?.get()),
            cpu: cpu as u32,
            event: (head >> EVENT_SHIFT & 7) as u32,
            lateness: (head >> LATENESS_SHIFT) as u32,
            state: if head & MASKED != 0 { change::MASKED } else { 0 },
            ..Sample::default()
        };
        match head >> ACTIVITY_SHIFT & 3 {
            IDLE => sample.state |= change::IDLE,
            context => sample.context = context as u8,
        }
        if head & HAS_TASK != 0 {
            let [serial, id] = fields.next()?;
            (sample.serial, sample.task) = (serial.get() as u32, id.get() as u64);
            sample.process = sample.task;
            if head & HAS_PROCESS != 0 {
                let high = fields.next::<{ Wide::WORDS - 1 }>()?;
                sample.task |= high.first().map_or(0, |high| (high.get() as u64) << 32);
                sample.process = fields.wide()?.get();
            }
        }
        Some(sample)
    }

    /// Both.
    #[inline(always)]
    pub(crate) fn sample_and_stack(&self, cpu: usize) -> Option<(Sample, &'a [Word])> {
        Some((self.sample(cpu)?, self.outline()?.2))
    }

    #[inline(always)]
    pub(crate) fn read_section(&self, section: &mut Section) {
        section.set(self.0.get(2..).unwrap_or(&[]).iter().map(|word| word.get() as u32));
    }
}
