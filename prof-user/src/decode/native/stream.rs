//! Following the run of frames: noticing a gap, waiting for a key frame, and counting the cost.

use anyhow::Result;
use kernel_prof::abi::MAX_EVENTS;
use kernel_prof::format::{
    TRACED_VERSION, VERSION, header_flag, kind, sample, section_flag, trace,
};

use super::causes::{CUT_SHORT, GARBLED, JOINED_LATE, SAVED_AS_TEXT};
use super::clock::Clock;
use super::fields::{Bytes, Fields};
use super::records::{self, Boot, Key};
use super::samples::Epoch;
use super::stand_ins::StandIns;
use super::trace::Events;
use crate::capture::{Damage, Loss, Period, Record, Section, Sink, Totals, TraceGap};
use crate::failure::Failure;

const MISSING: &str = "whole frames are missing";
const MALFORMED: &str = "a frame breaks the format";
/// Converted captures may have more events than the device runs at once.
const MAX_SECTION_EVENTS: usize = 64 * MAX_EVENTS;

#[derive(Default)]
pub(super) struct Stream {
    key: Key,
    boot: Boot,
    clock: Clock,
    last_frame: Option<u64>,
    /// The latest stream has had its end record.
    has_ended: bool,
    /// `None` from a gap until the next key frame.
    epoch: Option<Epoch>,
    events: Events,
    /// A section whose events are still being read.
    section: Option<Section>,
    event_count: usize,
    /// The session number and the id of the latest section.
    section_key: [u64; 2],
    stand_ins: StandIns,
    /// Bytes that may have been a frame. Only the next frame's number can tell.
    suspicion: Option<(u64, &'static str)>,
    /// Damage whose cost the next key frame or the end will tell.
    gap: Option<(u64, &'static str)>,
    reported_repairs: Vec<&'static str>,
    /// The samples of this stream that have been read or reported missing, and those lost.
    delivered: u64,
    lost: u64,
    task_bytes: u64,
}

/// A frame's number, and whether a stream starts with it.
pub(super) fn opening(content: &[u8]) -> (u64, bool) {
    let mut bytes = Bytes(content);
    let number = bytes.number().unwrap_or(0);
    (number, header(bytes.0).is_some_and(|key| key.numbers[1] & header_flag::STREAM_START != 0))
}

/// The header, if these records are a key frame's.
fn header(records: &[u8]) -> Option<Fields<'_>> {
    Bytes(records.strip_prefix(&[kind::HEADER])?).fields()
}

impl Stream {
    pub(super) fn has_begun(&self) -> bool {
        self.last_frame.is_some()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.has_ended
    }

    /// For a frame's remains without its start. A reader who attaches late sees such on any line.
    pub(super) fn suspect_remains(&mut self, offset: u64, cause: &'static str) {
        match self.has_begun() {
            true => self.suspect(offset, cause),
            false => _ = self.suspicion.get_or_insert((0, JOINED_LATE)),
        }
    }

    pub(super) fn forget_suspicion(&mut self) {
        self.suspicion = None;
    }

    pub(super) fn suspect(&mut self, offset: u64, cause: &'static str) {
        let (_, known) = self.suspicion.get_or_insert((offset, cause));
        // The vaguest cause gives way to any that a later frame shows.
        let is_vague = *known == GARBLED && cause != SAVED_AS_TEXT || *known == JOINED_LATE;
        if is_vague && cause != CUT_SHORT {
            *known = cause;
        }
    }

    /// Once for each cause, since a line that does it does it to every frame.
    pub(super) fn report_repair(&mut self, offset: u64, cause: &'static str, sink: &mut dyn Sink) {
        if !self.reported_repairs.contains(&cause) {
            self.reported_repairs.push(cause);
            let cause = format!("{cause} (repaired)");
            sink.record(Record::Damage(&Damage { offset, cause, samples: Some(0) }));
        }
    }

    pub(super) fn finish(&mut self, sink: &mut dyn Sink) {
        self.stand_ins.cut(sink);
        self.gap = self.gap.or(self.suspicion.take());
        self.report_gap(None, sink);
        self.clock.end_stream(false, sink);
    }

    fn report_gap(&mut self, samples: Option<u64>, sink: &mut dyn Sink) {
        if let Some((offset, cause)) = self.gap.take() {
            sink.record(Record::Damage(&Damage { offset, cause: cause.to_owned(), samples }));
            if self.key.is_traced {
                self.clock.miss_events(None);
                sink.record(Record::TraceGap(TraceGap { cpu: None, lost: None }));
            }
        }
    }

    pub(super) fn frame(&mut self, offset: u64, content: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let mut bytes = Bytes(content);
        bytes.number();
        let version = header(bytes.0).map_or(VERSION, |key| key.numbers[0]);
        if !(VERSION..=TRACED_VERSION).contains(&version) {
            let message = format!(
                "the capture is in format version {version}, and this prof reads up to {TRACED_VERSION}"
            );
            return Err(Failure::new(message).help("install a newer prof").into());
        }
        let (number, starts) = opening(content);
        self.has_ended = false;
        self.follow(offset, number, starts, sink);
        if self.records(offset, &mut bytes, sink).is_none() {
            self.lose_footing(offset, MALFORMED);
        }
        self.flush_section(sink);
        Ok(())
    }

    fn lose_footing(&mut self, offset: u64, cause: &'static str) {
        self.epoch = None;
        self.gap.get_or_insert((offset, cause));
    }

    /// Compares a frame's number with the last one's.
    fn follow(&mut self, offset: u64, number: u64, starts: bool, sink: &mut dyn Sink) {
        let last = self.last_frame.replace(number);
        let is_next = last.is_some_and(|last| number as u32 == (last as u32).wrapping_add(1));
        let has_rebooted = !is_next && last.is_some_and(|last| starts || number <= last);
        if starts || !is_next {
            self.stand_ins.cut(sink);
        }
        let suspicion = self.suspicion.take().filter(|_| !is_next);
        if let Some((offset, cause)) = suspicion {
            self.lose_footing(offset, cause);
        }
        if starts || has_rebooted {
            self.report_gap(None, sink);
            self.clock.end_stream(false, sink);
            (self.delivered, self.lost) = (0, 0);
            if last.is_some() {
                sink.record(Record::Restart);
            }
        }
        if !is_next && !starts {
            self.lose_footing(offset, if last.is_some() { MISSING } else { JOINED_LATE });
        }
        if has_rebooted {
            self.clock = Clock::default();
        }
        self.boot.0 = self.boot.0.wrapping_add(has_rebooted.into());
    }

    /// Sets our counts to the encoder's, and reports what a gap has hidden.
    fn catch_up(&mut self, offset: u64, delivered: u64, lost: u64, sink: &mut dyn Sink) {
        let mask = self.key.word_mask();
        // A count that went backwards belongs to a later stream, whose start was in the gap.
        let step =
            |to: u64, from: u64| Some(to.wrapping_sub(from) & mask).filter(|&n| n <= mask / 2);
        let missing = step(delivered, self.delivered);
        if missing != Some(0) {
            self.gap.get_or_insert((offset, MISSING));
        }
        self.report_gap(missing, sink);
        self.clock.miss(None, missing.unwrap_or(0));
        if let Some(samples @ 1..) = step(lost, self.lost) {
            self.clock.miss(None, samples);
            sink.record(Record::Loss(Loss { cpu: None, samples, ..Loss::default() }));
        }
        (self.delivered, self.lost) = (delivered, lost);
    }

    /// Counts ticks that the kernel has no sample of.
    fn miss(&mut self, cpu: Option<u32>, ticks: u64) {
        self.lost = self.lost.wrapping_add(ticks);
        self.clock.miss(cpu, ticks);
    }

    fn flush_section(&mut self, sink: &mut dyn Sink) {
        if let Some(mut section) = self.section.take() {
            if section.events.iter().all(|event| matches!(event.period, Period::Events(_))) {
                section.randomised = None;
            }
            self.clock.enter_section(&section, &self.key);
            self.event_count = section.events.len();
            // A stream from a profiler that never started has a section with no events.
            if !section.events.is_empty() {
                sink.record(Record::Section(&section));
            }
        }
    }

    fn records(&mut self, offset: u64, bytes: &mut Bytes<'_>, sink: &mut dyn Sink) -> Option<()> {
        while let Some(first) = bytes.byte() {
            if first != kind::EVENT {
                self.flush_section(sink);
            }
            if first & (sample::TAG | trace::TAG) == trace::TAG && self.key.is_traced {
                let Self { events, key, epoch, clock, .. } = self;
                sink.record(Record::Trace(events.read(
                    first,
                    bytes,
                    key,
                    epoch.as_mut()?,
                    clock,
                )?));
                continue;
            }
            if first & sample::TAG == 0 {
                self.record(offset, first, &bytes.fields()?, sink)?;
                continue;
            }
            // Task records come first in a frame, so they are still read after a gap.
            let sample =
                self.epoch.as_mut()?.read(first, bytes, &self.key, self.boot, &mut self.clock)?;
            if sample.event >= self.event_count {
                return None;
            }
            sink.record(Record::Sample(sample));
            self.stand_ins.sample(sample, sink);
            self.delivered = self.delivered.wrapping_add(1);
        }
        Some(())
    }

    fn record(
        &mut self,
        offset: u64,
        record_kind: u8,
        fields: &Fields<'_>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        if matches!(record_kind, kind::TASK | kind::ARGUMENTS | kind::MAPPING) {
            // With its kind, and a length of at least one byte.
            self.task_bytes += fields.bytes.len() as u64 + 2;
        }
        match record_kind {
            kind::HEADER => {
                let was_traced =
                    std::mem::replace(&mut self.key, Key::new(fields, self.boot)).is_traced;
                if was_traced && !self.key.is_traced {
                    // Or the task that ran last would seem to run on, for as long as samples come.
                    sink.record(Record::TraceGap(TraceGap { cpu: None, lost: Some(0) }));
                }
                (self.epoch, self.events) = (Some(Epoch::new(&self.key)?), Events::default());
                sink.record(Record::Header(&self.key.header));
                self.catch_up(offset, self.key.delivered, self.key.lost, sink);
            }
            kind::SECTION => {
                let [session, id, flags, ..] = fields.numbers;
                if std::mem::replace(&mut self.section_key, [session, id]) != [session, id] {
                    self.stand_ins.cut(sink);
                }
                let is_fixed = flags & u64::from(section_flag::FIXED_INTERVAL) != 0;
                let randomised = (!self.key.has(header_flag::NO_TIMER))
                    .then_some(self.key.has(header_flag::RANDOMIZED) && !is_fixed);
                self.section = Some(Section { id: id as u32, events: Vec::new(), randomised });
            }
            kind::EVENT => {
                let events = &mut self.section.as_mut()?.events;
                (events.len() < MAX_SECTION_EVENTS).then(|| events.push(records::event(fields)))?;
            }
            kind::TASK => sink.record(Record::Task(&self.boot.task(fields))),
            kind::ARGUMENTS => sink.record(Record::Arguments {
                serial: self.boot.id(fields.numbers[0]),
                arguments: &records::arguments(fields),
            }),
            kind::MAPPING => sink.record(Record::Mapping(&self.boot.mapping(fields))),
            kind::LOSS => {
                let loss = self.boot.loss(fields, &self.key);
                self.miss(loss.cpu, loss.samples);
                sink.record(Record::Loss(loss));
            }
            kind::SKIPPED => {
                let [ticks, cpu, trailing, ..] = fields.numbers;
                let cpu = self.key.cpu(cpu);
                self.stand_ins.skipped(cpu, ticks.try_into().ok()?, trailing != 0, sink);
                self.miss(cpu, ticks);
            }
            kind::CONTEXT => self.epoch.as_mut()?.set_context(records::context(fields)),
            kind::SUBJECT => self.events.define(fields, self.boot)?,
            kind::TRACE_CPU => self.events.turn_to_cpu(fields)?,
            kind::TRACE_GAP => {
                let gap = records::trace_gap(fields);
                self.clock.miss_events(gap.cpu);
                sink.record(Record::TraceGap(gap));
            }
            kind::BIN => {
                self.epoch.as_ref().filter(|_| self.event_count != 0)?;
                let bin = records::bin(fields);
                self.delivered = self.delivered.wrapping_add(bin.count);
                sink.record(Record::Bin(bin));
            }
            kind::END => {
                let [taken, delivered, lost, filtered, ..] = fields.numbers;
                self.stand_ins.cut(sink);
                self.catch_up(offset, delivered, lost, sink);
                let task_bytes = std::mem::take(&mut self.task_bytes);
                let totals = Totals { taken, delivered, lost, filtered, drained: 0, task_bytes };
                self.clock.end_stream(filtered > 0, sink);
                sink.record(Record::End(totals));
                self.has_ended = true;
                (self.epoch, self.delivered, self.lost) = (None, 0, 0);
            }
            _ => sink.record(Record::Unknown { kind: record_kind.into(), bytes: fields.bytes }),
        }
        Some(())
    }
}
