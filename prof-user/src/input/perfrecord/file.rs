//! The frame of a perfrecord file: a magic, the counters' attributes, then Linux's perf records.

use anyhow::{Result, bail, ensure};

use super::body::{Body, Fields};
use crate::record::Damage;

pub const MAGIC: &[u8; 10] = b"BADCHEESE\0";
const HEAD_SIZE: usize = MAGIC.len() + size_of::<u16>();
const RECORD_HEAD_SIZE: usize = 8;
/// The sizes that `perf_event_attr` has had or soon will. The file does not say which it uses.
const ATTR_SIZES: [usize; 14] = [128, 64, 72, 80, 96, 104, 112, 120, 136, 144, 152, 160, 168, 176];
const LARGEST_ATTR: usize = 176;
/// How many bytes of records settle the size: at least four of the longest.
const LOOKAHEAD: usize = 256 << 10;
/// The kinds of record that Linux writes.
const KERNEL_KINDS: std::ops::RangeInclusive<u32> = 1..=32;
const FREQUENCY_FLAG: u64 = 1 << 10;

/// What we use of a `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    pub kind: u32,
    pub config: u64,
    /// Samples a second if `is_frequency`, else events a sample.
    pub period: u64,
    pub is_frequency: bool,
    pub sample_type: u64,
    pub read_format: u64,
}

impl Counter {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, _size) = (fields.u32()?, fields.u32()?);
        let [config, period, sample_type, read_format, flags] = fields.u64s()?;
        let is_frequency = flags & FREQUENCY_FLAG != 0;
        Some(Self { kind, config, period, is_frequency, sample_type, read_format })
    }
}

pub enum Item<'a> {
    /// Comes first, once. The first counter governs how samples are laid out.
    Counters(&'a [Counter]),
    Record {
        offset: u64,
        misc: u16,
        body: Body<'a>,
    },
    Damage(Damage),
}

/// Splits bytes that come in pieces of any size into items.
#[derive(Debug, Default)]
pub struct Parser {
    pending: Vec<u8>,
    /// Of the first pending byte.
    offset: u64,
    layout: Option<Counter>,
    /// Records have no marks, so after a broken length the next one cannot be found.
    lost_footing: bool,
}

/// The kind, the misc field and the whole size.
fn record_head(bytes: &[u8]) -> Option<(u32, u16, usize)> {
    let mut fields = Fields(bytes);
    let (kind, rest) = (fields.u32()?, fields.u32()?);
    Some((kind, rest as u16, (rest >> 16) as usize))
}

/// How well `bytes` read as records: how many of them Linux could have written, whether they end
/// exactly at the end, and how many there are.
fn fit(mut bytes: &[u8]) -> (usize, bool, usize) {
    let (mut known, mut all) = (0, 0);
    while let Some((kind, _, size @ RECORD_HEAD_SIZE..)) = record_head(bytes) {
        known += usize::from(KERNEL_KINDS.contains(&kind));
        let Some(rest) = bytes.get(size..) else { break };
        all += 1;
        bytes = rest;
    }
    (known, bytes.is_empty(), all)
}

impl Parser {
    pub fn feed(
        &mut self,
        bytes: &[u8],
        visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        if !self.lost_footing {
            self.pending.extend_from_slice(bytes);
        }
        if self.layout.is_none() {
            match self.counter_count()? {
                Some(count) if self.pending.len() >= count * LARGEST_ATTR + LOOKAHEAD => {
                    self.read_counters(count, visit)?;
                }
                _ => return Ok(()),
            }
        }
        self.read_records(visit)
    }

    pub fn finish(&mut self, visit: &mut dyn FnMut(Item<'_>) -> Result<()>) -> Result<()> {
        if self.layout.is_none() {
            let Some(count) = self.counter_count()? else {
                bail!("at byte {}: the file ends inside its header", self.pending.len());
            };
            self.read_counters(count, visit)?;
            self.read_records(visit)?;
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        visit(damage(self.offset, "the file ends inside a record".into()))
    }

    fn counter_count(&self) -> Result<Option<usize>> {
        if let Some(offset) = self.pending.iter().zip(MAGIC).position(|(found, due)| found != due) {
            bail!("at byte {offset}: bad magic; a perfrecord file starts with BADCHEESE");
        }
        let Some(&[low, high]) = self.pending.get(MAGIC.len()..HEAD_SIZE) else { return Ok(None) };
        let count = u16::from_le_bytes([low, high]);
        ensure!(count > 0, "at byte {}: the header names no counters", MAGIC.len());
        Ok(Some(count.into()))
    }

    fn read_counters(
        &mut self,
        count: usize,
        visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        // A fixed window, so that the result does not depend on how the input was split.
        let window =
            &self.pending[HEAD_SIZE..self.pending.len().min(count * LARGEST_ATTR + LOOKAHEAD)];
        // Reversed, because the last of equals wins and the first size is the commonest.
        let sizes = ATTR_SIZES.into_iter().rev();
        let fits = sizes.filter_map(|size| Some((size, fit(window.get(count * size..)?))));
        let best = fits.max_by_key(|&(_, fit)| fit);
        let nothing_fits = (0, false, 0);
        let Some((size, _)) =
            best.filter(|&(size, fit)| fit != nothing_fits || size == ATTR_SIZES[0])
        else {
            bail!("at byte {}: the file ends inside its header", self.pending.len());
        };
        let attrs = window[..count * size].chunks_exact(size);
        let counters: Vec<Counter> = attrs.filter_map(Counter::parse).collect();
        self.layout = counters.first().copied();
        self.consume(HEAD_SIZE + count * size);
        visit(Item::Counters(&counters))
    }

    fn read_records(&mut self, visit: &mut dyn FnMut(Item<'_>) -> Result<()>) -> Result<()> {
        let layout = self.layout.unwrap_or_default();
        let mut start = 0;
        while let Some((kind, misc, size)) = record_head(&self.pending[start..]) {
            let offset = self.offset + start as u64;
            if size < RECORD_HEAD_SIZE {
                self.lost_footing = true;
                start = self.pending.len();
                let cause = format!(
                    "a record's size is {size}, less than its own header; the rest is lost"
                );
                visit(damage(offset, cause))?;
                break;
            }
            let Some(bytes) = self.pending.get(start + RECORD_HEAD_SIZE..start + size) else {
                break;
            };
            visit(match Body::parse(kind, bytes, &layout) {
                _ if bytes.is_empty() => {
                    damage(offset, format!("a record of type {kind} has an empty body"))
                }
                Some(body) => Item::Record { offset, misc, body },
                None => {
                    damage(offset, format!("a record of type {kind} is too short for its fields"))
                }
            })?;
            start += size;
        }
        self.consume(start);
        Ok(())
    }

    fn consume(&mut self, count: usize) {
        self.pending.drain(..count);
        self.offset += count as u64;
    }
}

fn damage(offset: u64, cause: String) -> Item<'static> {
    Item::Damage(Damage { offset, cause, samples: None })
}
