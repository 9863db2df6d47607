//! Astral's records: a count byte, then that many 64-bit kernel addresses.
//!
//! The format has no framing, so damage shows only as addresses that cannot be the kernel's. After
//! damage, reading resumes where several records in a row agree on their addresses' upper half.

use anyhow::Result;

use super::Decoder;
use super::pending::{Pending, is_canonical};
use crate::capture::{End, Record, Sample, Segment, Sink, Space};

/// How many records with addresses must follow each other to show where records start.
const RECORDS_TO_AGREE: usize = 4;
/// How many user ticks may lie among those.
const MAX_EMPTY_RECORDS: usize = 1024;

#[derive(Default)]
pub struct AstralDecoder {
    pending: Pending,
    /// Bits 32 and up of the last good record's first address.
    upper: Option<u64>,
    addresses: Vec<u64>,
    sample: Sample,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Good,
    Bad,
    /// The bytes end before anything is wrong.
    Incomplete,
}

/// The addresses of the record at the start of `bytes`, as far as they are there.
fn addresses(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (count, rest) = bytes.split_first().map_or((0, bytes), |(&count, rest)| (count, rest));
    rest.as_chunks().0.iter().take(count.into()).map(|&word| u64::from_le_bytes(word))
}

fn record_size(bytes: &[u8]) -> usize {
    1 + 8 * usize::from(bytes.first().copied().unwrap_or(0))
}

fn check(bytes: &[u8], accept: impl Fn(u64) -> bool) -> Verdict {
    // A PC can be 0 in firmware, but no call returns there.
    let mut numbered = addresses(bytes).enumerate();
    if !numbered.all(|(depth, at)| is_canonical(at) && accept(at) && (at != 0 || depth == 0)) {
        Verdict::Bad
    } else if bytes.len() < record_size(bytes) {
        Verdict::Incomplete
    } else {
        Verdict::Good
    }
}

/// Whether records start here. At the end of the input, fewer than usual have to do.
fn starts_records(mut bytes: &[u8], mut upper: Option<u64>, at_end: bool) -> Verdict {
    let (mut full, mut empty) = (0, 0);
    let familiar = upper.is_some();
    while full < RECORDS_TO_AGREE && empty < MAX_EMPTY_RECORDS {
        let first = addresses(bytes).next();
        upper = upper.or(first.map(|address| address >> 32));
        // Once the kernel is known, its modules elsewhere in the same half do not count against it.
        let agrees = |address: u64| match upper {
            Some(upper) if familiar && full > 0 => address >> 63 == upper >> 31,
            _ => Some(address >> 32) == upper,
        };
        match check(bytes, agrees) {
            Verdict::Good if first.is_some() => full += 1,
            Verdict::Good => empty += 1,
            Verdict::Incomplete if at_end => break,
            verdict => return verdict,
        }
        bytes = &bytes[record_size(bytes)..];
    }
    if full > 0 { Verdict::Good } else { Verdict::Bad }
}

/// Whether a capture starts with Astral's records.
pub fn starts(prefix: &[u8], at_end: bool) -> bool {
    starts_records(prefix, None, at_end) == Verdict::Good && is_mostly_records(prefix)
}

/// Whether Astral's records start later in a capture: after console text, or a part of a record.
pub fn appears_in(prefix: &[u8], at_end: bool) -> bool {
    let mut starts = (0..prefix.len()).filter(|&start| prefix[start] != 0);
    let has_start = starts.any(|start| {
        let after_text = at_end && start > 0 && prefix[start - 1] == b'\n';
        let rest = &prefix[start..];
        // Small numbers in some other binary file would pass for addresses.
        addresses(rest).next().is_some_and(|address| address >= 0x100)
            && starts_records(rest, None, after_text) == Verdict::Good
    });
    has_start && is_mostly_records(prefix)
}

/// Any memory has a few words that pass for records, and each of its zeroes would be a user tick.
fn is_mostly_records(prefix: &[u8]) -> bool {
    let is_binary = |byte: &&u8| !matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~');
    let binary_bytes = |bytes: &[u8]| bytes.iter().filter(is_binary).count();
    let mut decoder = AstralDecoder::default();
    let mut explained = 0;
    decoder.pending.push(prefix);
    decoder.decode(true, &mut |record: Record<'_>| {
        if let Record::Sample(sample) = record {
            let addresses = sample.stack.segments().flat_map(|segment| segment.addresses);
            explained += addresses.map(|at| 1 + binary_bytes(&at.to_le_bytes())).sum::<usize>();
        }
    });
    4 * explained >= binary_bytes(prefix)
}

impl AstralDecoder {
    fn next_record(&self, at_end: bool) -> Verdict {
        let bytes = self.pending.unused();
        if self.pending.is_skipping() {
            // The zeroes in the upper half of an address are not user ticks.
            return match bytes[0] {
                0 => Verdict::Bad,
                _ => starts_records(bytes, self.upper, at_end),
            };
        }
        let Some(upper) = self.upper else {
            return match check(bytes, |_| true) {
                Verdict::Good => self.confirm(bytes, at_end),
                verdict => verdict,
            };
        };
        match check(bytes, |address| address >> 32 == upper) {
            Verdict::Bad => match check(bytes, |address| address >> 63 == upper >> 31) {
                Verdict::Good => self.confirm(bytes, at_end),
                verdict => verdict,
            },
            verdict => verdict,
        }
    }

    /// Unfamiliar addresses may be shifted ones, unless a record follows them.
    fn confirm(&self, bytes: &[u8], at_end: bool) -> Verdict {
        let rest = &bytes[record_size(bytes)..];
        match check(rest, |_| true) {
            _ if bytes[0] == 0 => Verdict::Good,
            Verdict::Incomplete if at_end => Verdict::Good,
            verdict => verdict,
        }
    }

    fn decode(&mut self, at_end: bool, sink: &mut dyn Sink) {
        while !self.pending.unused().is_empty() {
            match self.next_record(at_end) {
                Verdict::Good => self.yield_sample(sink),
                Verdict::Bad => self.pending.skip(sink),
                Verdict::Incomplete if at_end => self.pending.cut_short(sink),
                Verdict::Incomplete => return,
            }
        }
    }

    fn yield_sample(&mut self, sink: &mut dyn Sink) {
        self.pending.end_skip(sink);
        self.addresses.clear();
        self.addresses.extend(addresses(self.pending.unused()));
        self.pending.consume(record_size(self.pending.unused()));
        self.upper = self.addresses.first().map(|address| address >> 32).or(self.upper);
        let space = if self.addresses.is_empty() { Space::User } else { Space::Kernel };
        let full = self.addresses.len() == usize::from(u8::MAX);
        let end = if full { End::DepthLimit } else { End::Unknown };
        self.sample.stack.clear();
        self.sample.stack.push(Segment { end, ..Segment::plain(space, &self.addresses) });
        sink.record(Record::Sample(&self.sample));
    }
}

impl Decoder for AstralDecoder {
    fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.pending.push(bytes);
        self.decode(false, sink);
        Ok(())
    }

    fn pause(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.pending.pause(sink);
        Ok(())
    }

    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.decode(true, sink);
        self.pending.end_skip(sink);
        Ok(())
    }
}
