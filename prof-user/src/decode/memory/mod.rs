//! A profiler's memory, from a raw dump, an ELF core or the next boot. docs/memory.md specifies it.
//!
//! ```text
//! space -> block -> ring, slots -> transcript -> the native stream's reader
//! ```
#![forbid(unsafe_code)]

mod block;
mod ring;
mod slots;
mod space;
mod transcript;

use std::collections::VecDeque;

use anyhow::{Result, bail};
pub use block::{Found, appears_in, find};
use kernel_prof::format::memory::hash;
use kernel_prof::format::section_flag::{HISTOGRAM, OVERWRITING};
use ring::{Item, Section};
pub use space::{Space, is_core};
use transcript::Part;

use super::Decoder;
use super::native::NativeDecoder;
use crate::capture::{CodeProbes, Damage, Header, Record, Sink};
use crate::failure::Failure;
use crate::terminal::{Notice, counted};

/// Decodes all the profilers in a raw dump or an ELF core. Each is a run.
pub fn read(file: &[u8], sink: &mut dyn Sink) -> Result<()> {
    let mut decoder = NativeDecoder::default();
    play(&Space::of_file(file)?, sink, |stream, sink| decoder.feed(stream, sink))?;
    decoder.finish(sink)
}

/// Has `decode` turn each profiler's memory, as a native stream, into records.
pub(super) fn play(
    space: &Space<'_>,
    sink: &mut dyn Sink,
    mut decode: impl FnMut(&[u8], &mut dyn Sink) -> Result<()>,
) -> Result<()> {
    let profilers = find(space)?;
    if profilers.is_empty() {
        bail!(
            Failure::new("this memory holds no profiler")
                .help("dump all of RAM, once a session has been started")
        );
    }
    for found in profilers {
        // It also bounds the work that a false block can cause.
        let (start, size) = found.live_extent();
        if size / 4 > space.size() {
            bail!(
                Failure::new("it holds too little of the profiler's memory")
                    .help(format!("dump the {size} bytes at {start:#x}"))
            );
        }
        let mut reading = Reading::new(&found);
        found.cpus().for_each(|cpu| reading.add_cpu(space, &found, cpu));
        let Reading { mut parts, is_randomised, damage, remarks, .. } = reading;
        parts.sort_by_key(|part| part.section.number);
        if !parts.is_empty() {
            let probes = probes(&found);
            let stream = transcript::write(space, &found, parts, is_randomised);
            decode(&stream, &mut |record: Record<'_>| match record {
                Record::Header(header) => {
                    sink.record(Record::Header(&Header { probes, ..header.clone() }))
                }
                _ => sink.record(record),
            })?;
        }
        damage.iter().for_each(|damage| sink.record(Record::Damage(damage)));
        remarks.iter().for_each(|remark| sink.record(Record::Remark(remark)));
    }
    Ok(())
}

fn probes(found: &Found) -> Option<CodeProbes> {
    let block = &found.block;
    let first = block::wide(block.anchor).wrapping_add_signed(block.code_offset.into());
    let first = first & u64::MAX >> (64 - 8 * found.word);
    (block.code_step != 0).then_some(CodeProbes {
        first,
        step: block.code_step,
        hash: block.code_hash,
    })
}

/// What the rings of one profiler hold.
#[derive(Default)]
struct Reading {
    /// The running or the last session, if it stores samples and its description is whole.
    latest: Option<Section>,
    parts: Vec<Part>,
    is_randomised: bool,
    damage: Vec<Damage>,
    remarks: Vec<Notice>,
}

impl Reading {
    fn new(found: &Found) -> Self {
        let words = &found.block.section;
        let is_whole = hash(*words) == found.block.section_checksum;
        let latest = Section::parse(words).filter(|_| is_whole).map(|(section, _)| section);
        let mut reading = Self { latest: latest.clone(), ..Self::default() };
        if let Some(section) = latest {
            reading.part(&section, 0);
            if section.flags & (HISTOGRAM | OVERWRITING) == 0 {
                let message = "only a flight recorder's samples have checksums, so a stray write to \
                               this memory may have changed an address or a time";
                reading.remarks.push(Notice::note(message));
            } else if section.flags & HISTOGRAM != 0 {
                let message = "the session fills a histogram, whose counters lie outside the profiler's memory";
                reading.remarks.push(Notice::warning(message, "send it through the pump"));
            }
        }
        reading
    }

    /// A CPU's records of a session.
    fn part(&mut self, section: &Section, cpu: u32) -> &mut VecDeque<Item> {
        let known = self.parts.iter().position(|part| part.section.number == section.number);
        let index = known.unwrap_or_else(|| {
            self.parts.push(Part { section: section.clone(), cpus: Vec::new() });
            self.parts.len() - 1
        });
        let cpus = &mut self.parts[index].cpus;
        cpus.resize_with(cpus.len().max(cpu as usize + 1), VecDeque::new);
        &mut cpus[cpu as usize]
    }

    fn add_cpu(&mut self, space: &Space<'_>, found: &Found, cpu: u32) {
        let is_sealed = self.latest.as_ref().is_some_and(|it| it.flags & OVERWRITING != 0);
        // The state lies before the block, so it may lie before the dump.
        let offset = Some(found.state(cpu).start).filter(|&start| start <= found.at).unwrap_or(0);
        let Some(ring) = ring::read(space, found, cpu, is_sealed) else {
            let cause =
                format!("the state of CPU {cpu}'s ring is overwritten, or is not in the dump");
            return self.damage.push(Damage { offset, cause, samples: None });
        };
        self.is_randomised |= ring.is_randomised;
        if let Some(missing) = ring.missing {
            let cause = format!("a part of CPU {cpu}'s ring is overwritten, or is not in the dump");
            self.damage.push(Damage { offset, cause, samples: Some(missing) });
        }

        // What lies before the start of a section is of an earlier one, of which nothing is left.
        // So it may be in a ring that is cut short.
        let has_start = ring.items.iter().any(|item| matches!(item, Item::Section(_)));
        let is_only = is_sealed || !has_start && (ring.missing.is_none() || self.is_first());
        let (mut section, mut strays) = (self.latest.clone().filter(|_| is_only), 0);
        let trailing = Item::Gap { ticks: ring.trailing, skipped: 0, is_shared: false };
        for item in ring.items.into_iter().chain([trailing]) {
            match (&item, &section) {
                (Item::Section(next), _) => section = Some(next.clone()),
                (Item::Sample(sample, _), Some(of)) if sample.event as usize >= of.events.len() => {
                    strays += 1
                }
                (Item::Sample(..), None) => strays += 1,
                (_, Some(of)) => self.part(of, cpu).push_back(item),
                (_, None) => {}
            }
        }
        if strays != 0 {
            let cause =
                format!("CPU {cpu}'s ring has samples of a session that is no longer described");
            self.damage.push(Damage { offset, cause, samples: Some(strays) });
        }
        if ring.trailing != 0 && !is_sealed {
            let ticks = counted(ring.trailing, "tick");
            self.remarks.push(Notice::warning(
                format!("CPU {cpu}'s ring was full, and has no sample of its last {ticks}"),
                "to keep the newest samples, start the session as a flight recorder",
            ));
        }
    }

    fn is_first(&self) -> bool {
        self.latest.as_ref().is_some_and(|section| section.number == 1)
    }
}
