//! The records of one CPU's ring, as far as they can be trusted.

use kernel_prof::abi::MAX_EVENTS;
use kernel_prof::format::memory::record::*;
use kernel_prof::format::memory::{HASH_SEED, mix};
use kernel_prof::format::sample::Sample;
use kernel_prof::format::{MAX_SEGMENTS, MAX_STACK_WORDS, Marker, change};

use super::block::Found;
use super::space::Space;

#[derive(Clone)]
pub(super) struct Section {
    pub number: u32,
    pub id: u32,
    pub flags: u32,
    /// The kind, the id and the period of each.
    pub events: Vec<[u32; 3]>,
}

impl Section {
    /// The section that these words begin with, and how many of them it takes.
    pub fn parse(words: &[u32]) -> Option<(Self, usize)> {
        let (&[number, id, flags, _fields, count], rest) = words.split_first_chunk()?;
        let count = Some(count as usize).filter(|count| (1..=MAX_EVENTS).contains(count))?;
        let events = rest.as_chunks().0.get(..count)?.to_vec();
        Some((Self { number, id, flags, events }, 5 + 3 * count))
    }
}

pub(super) enum Item {
    /// With its stack, as it was stored.
    Sample(Sample, Vec<u64>),
    /// Ticks without a sample. Neighbours stand for the `skipped` among them.
    Gap {
        ticks: u64,
        skipped: u64,
        is_shared: bool,
    },
    Section(Section),
}

#[derive(Default)]
pub(super) struct Ring {
    pub items: Vec<Item>,
    /// The ticks after the last record that have no sample.
    pub trailing: u64,
    pub is_randomised: bool,
    /// How many samples are missing, if some are.
    pub missing: Option<u64>,
}

struct Reader<'a> {
    space: &'a Space<'a>,
    word: usize,
    cpu: u32,
    /// Where the ring's first word is.
    first: u64,
    /// The running total of lost ticks, as far as it has been told.
    lost: u64,
    /// The newest sample has no seal as yet, and is left out.
    awaits_seal: bool,
    ring: Ring,
}

/// `None` if the CPU's state is missing or makes no sense. In a ring that `is_sealed` every sample
/// vouches for itself, so those after a damaged one are found again.
pub(super) fn read(space: &Space<'_>, found: &Found, cpu: u32, is_sealed: bool) -> Option<Ring> {
    let (state, word, places) = (found.state(cpu), found.word, found.block.places);
    let field =
        |place: u8| space.number(state.start.wrapping_add(u64::from(place) * word as u64), word);
    let (head, tail) = (field(places.head)?, field(places.tail)?);
    let length = u64::from(found.block.ring_words).checked_sub(field(places.rule_words)?)?;
    if head > length || tail > length {
        return None;
    }
    let (lost, ring) = (field(places.reported_lost)?, Ring::default());
    let mut reader = Reader { space, word, cpu, first: state.end, lost, awaits_seal: false, ring };
    let runs = if tail <= head { [tail..head, 0..0] } else { [tail..length, 0..head] };
    let is_whole = match is_sealed {
        true => reader.read_sealed(runs),
        false => reader.read_chain(runs, tail > head).is_some(),
    };
    reader.ring.trailing = reader.newly_lost(field(places.lost)?);
    reader.ring.is_randomised = field(places.random)? != 0;

    // A target that stopped between a record and its count has one more or one fewer.
    let counted = reader.difference(field(places.stored)?, field(places.consumed)?);
    let samples = reader.ring.items.iter().filter(|item| matches!(item, Item::Sample(..))).count();
    let missing = counted.saturating_sub(samples as i64);
    if missing < -1 || counted > length as i64 {
        return None;
    }
    let slack = 1 + i64::from(reader.awaits_seal);
    reader.ring.missing = (missing > slack || !is_whole).then_some(missing.max(0) as u64);
    Some(reader.ring)
}

type Runs = [std::ops::Range<u64>; 2];

impl Reader<'_> {
    fn word(&self, index: u64) -> Option<u64> {
        self.space.number(self.first.wrapping_add(index * self.word as u64), self.word)
    }

    /// The record at `start`, if it ends by `end`.
    fn record(&self, start: u64, end: u64) -> Option<Vec<u64>> {
        let length = self.word(start)? & LENGTH_MASK as u64;
        let fits = length != 0 && start + length <= end;
        fits.then(|| (start..start + length).map(|index| self.word(index)).collect())?
    }

    /// Of two counters, which wrap.
    fn difference(&self, later: u64, earlier: u64) -> i64 {
        let unused = 64 - 8 * self.word as u32;
        (later.wrapping_sub(earlier) << unused).cast_signed() >> unused
    }

    fn newly_lost(&mut self, total: u64) -> u64 {
        let ticks = self.difference(total, self.lost).max(0) as u64;
        self.lost = self.lost.wrapping_add(ticks);
        ticks
    }

    /// Follows the records from the tail, and gives up at the first that is not sound.
    fn read_chain(&mut self, runs: Runs, wraps: bool) -> Option<()> {
        for (run, may_end_early) in runs.into_iter().zip([wraps, false]) {
            let mut at = run.start;
            while at < run.end && !(may_end_early && self.word(at)? == 0) {
                let words = self.record(at, run.end)?;
                at += words.len() as u64;
                self.take(&words)?;
            }
        }
        Some(())
    }

    fn take(&mut self, words: &[u64]) -> Option<()> {
        let (kind, payload) = (words[0] as usize & KIND_MASK, words[0] >> PAYLOAD_SHIFT);
        if kind & HAS_KIND == 0 {
            let (sample, stack) = self.sample(words)?;
            self.ring.items.push(Item::Sample(sample, stack.to_vec()));
            return Some(());
        }
        let section = match (kind, words.len()) {
            (SEAL, 1) => return Some(()),
            (GAP | SHARED_GAP, 2) => None,
            (SECTION, 2..) => {
                let body = words[2..].iter().map(|&word| u32::try_from(word).ok());
                let (section, used) = Section::parse(&body.collect::<Option<Vec<_>>>()?)?;
                Some((used + 2 == words.len()).then_some(section)?)
            }
            _ => return None,
        };
        let ticks = self.newly_lost(words[1]);
        let (skipped, is_shared) = (payload.min(ticks).min(0xFFFF), kind == SHARED_GAP);
        self.ring.items.push(Item::Gap { ticks, skipped, is_shared });
        self.ring.items.extend(section.map(Item::Section));
        Some(())
    }

    /// Takes each sample that its seal follows, and says whether nothing else lay between them.
    fn read_sealed(&mut self, runs: Runs) -> bool {
        let (mut is_whole, after_wrap) = (true, runs[1].clone().next());
        let last_end = if after_wrap.is_some() { runs[1].end } else { runs[0].end };
        for (run, next_run) in runs.into_iter().zip([after_wrap, None]) {
            let mut at = run.start;
            while at < run.end {
                let words = self.record(at, run.end).unwrap_or_default();
                let end = at + words.len() as u64;
                let seal = if end < run.end { Some(end) } else { next_run };
                let seal = seal.and_then(|index| self.word(index));
                match self.sample(&words) {
                    Some((sample, stack)) if seal == Some(self.seal(&words)) => {
                        self.ring.items.push(Item::Sample(sample, stack.to_vec()));
                        at = end;
                    }
                    Some(_) if end == last_end && seal.is_none() => {
                        (at, self.awaits_seal) = (end, true)
                    }
                    _ => {
                        let kind = words.first().map(|&first| first as usize & KIND_MASK);
                        is_whole &= kind == Some(SEAL) || self.word(at) == Some(0);
                        at += 1;
                    }
                }
            }
        }
        is_whole
    }

    fn seal(&self, sample: &[u64]) -> u64 {
        let halves = sample
            .iter()
            .flat_map(|&word| [word as u32, (word >> 32) as u32].into_iter().take(self.word / 4));
        let seal = u64::from(halves.fold(HASH_SEED, mix)) << PAYLOAD_SHIFT | SEAL as u64 | 1;
        seal & u64::MAX >> (64 - 8 * self.word)
    }

    /// A sample and its stack, if these words are one.
    fn sample<'w>(&self, mut words: &'w [u64]) -> Option<(Sample, &'w [u64])> {
        let head = u32::try_from(*words.split_off_first()?).ok()? as usize;
        let mut next = |count: usize| {
            let parts = words.split_off(..count)?;
            Some(parts.iter().rev().fold(0, |high: u64, &low| high << 32 | low))
        };
        let wide = 8 / self.word;
        let mut sample = Sample {
            time: Some(next(wide)?),
            cpu: self.cpu,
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
            (sample.serial, sample.task) = (next(1)?.try_into().ok()?, next(1)?);
            sample.process = sample.task;
            if head & HAS_PROCESS != 0 {
                sample.task |= next(wide - 1)? << 32;
                sample.process = next(wide)?;
            }
        }
        let has_stray_flag = head & HAS_KIND != 0 || head & (HAS_TASK | HAS_PROCESS) == HAS_PROCESS;
        (!has_stray_flag && is_stack(words)).then_some((sample, words))
    }
}

/// Whether the trailers divide these words into segments, with none left over.
fn is_stack(mut words: &[u64]) -> bool {
    if words.len() > MAX_STACK_WORDS {
        return false;
    }
    for _ in 0..MAX_SEGMENTS {
        let Some((&trailer, rest)) = words.split_last() else { return false };
        let (marker, length) = (Marker(trailer as u8), trailer >> 8);
        let has_stray_hint = marker.has(Marker::STARTS_AT_RETURN) && marker.hint_count() != 0;
        if has_stray_hint || length <= marker.hint_count() as u64 || length > rest.len() as u64 {
            return false;
        }
        words = &rest[..rest.len() - length as usize];
        if words.is_empty() {
            return true;
        }
    }
    false
}
