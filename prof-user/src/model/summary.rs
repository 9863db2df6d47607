//! What a capture holds, counted in constant memory. `info`, `recv` and every heading use it.

use std::collections::{BTreeMap, BTreeSet};

use super::pace::{Drift, Pace};
use super::sight::is_timed;
use super::spans::Spans;
use super::{Origin, TimeRange};
use crate::capture::{
    Damage, End, Event, Header, Period, Record, Sample, Segment, Sink, Space, Totals,
};
use crate::terminal::Notice;

/// How many damaged stretches of each capture are kept to be shown. All are counted.
const KEPT_DAMAGE: usize = 8;

/// A sink that counts records.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Set by whoever read the capture.
    pub origin: Origin,
    /// The latest.
    pub header: Header,
    /// One for each event of each section, in the order of their appearance.
    pub events: Vec<EventSummary>,
    /// Sample records but for stand-ins, and the hits in histogram bins.
    pub samples: u64,
    pub user: u64,
    pub idle: u64,
    pub masked: u64,
    pub late: u64,
    /// Ticks that never came, which the weights of later samples stand for.
    pub missed: u64,
    /// Samples whose stack reached the depth limit.
    pub truncated: u64,
    /// Samples with a walk that broke off, by the first reason.
    pub broken: BTreeMap<End, u64>,
    /// Dropped by the kernel.
    pub lost: u64,
    /// Those of the lost that a neighbour stands in for.
    pub estimated: u64,
    /// Samples that damage cost, with one for each stretch whose cost is unknown.
    pub damaged: u64,
    pub damaged_stretches: u64,
    /// The first few of each capture.
    pub damage: Vec<Damage>,
    /// What the readers noticed, each once for a capture.
    pub remarks: Vec<Notice>,
    /// The sum over the streams that were read to their end.
    pub totals: Option<Totals>,
    pub cpus: BTreeSet<u32>,
    pub bins: u64,
    pub saturated_bins: u64,
    pub task_records: u64,
    pub mapping_records: u64,
    pub unknown_records: u64,
    pub console_bytes: u64,
    /// Switches, waits and the like, and how many more of them the kernel dropped.
    pub trace_events: u64,
    pub lost_events: u64,
    before: Before,
    spans: Spans,
    pace: Pace,
    /// Some sample has named a task. A kernel that has none says 0.
    has_tasks: bool,
    /// Samples have come since the last end record.
    is_unended: bool,
    /// An earlier stream of this capture had no end record.
    was_unended: bool,
    section: u32,
    /// For each event of the current section, its index in `events`.
    current: Vec<usize>,
    /// The last index in `events` of each section and event name.
    known: BTreeMap<(u32, String), usize>,
    /// What loss records and stand-ins have reported since the last end of a stream.
    lost_in_stream: u64,
    last_cpu: Option<u32>,
}

/// The counts at the start of the latest capture.
#[derive(Clone, Copy, Debug, Default)]
struct Before {
    samples: u64,
    damaged_stretches: u64,
    kept_damage: usize,
    remarks: usize,
}

#[derive(Clone, Debug)]
pub struct EventSummary {
    pub section: u32,
    pub event: Event,
    pub randomised: Option<bool>,
    pub samples: u64,
}

impl Summary {
    /// What follows comes from another capture, with a clock and sections of its own.
    pub fn next_capture(&mut self) {
        self.next_stream();
        let Self { samples, damaged_stretches, .. } = *self;
        let (kept_damage, remarks) = (self.damage.len(), self.remarks.len());
        self.before = Before { samples, damaged_stretches, kept_damage, remarks };
        self.was_unended = false;
        self.section = 0;
        self.current.clear();
        self.known.clear();
    }

    fn next_stream(&mut self) {
        self.spans.next_stream();
        self.pace.interrupt();
        self.was_unended |= std::mem::take(&mut self.is_unended);
        self.lost_in_stream = 0;
    }

    /// The id of the current section.
    pub(super) fn section(&self) -> u32 {
        self.section
    }

    /// The samples of the latest capture alone.
    pub fn latest_samples(&self) -> u64 {
        self.samples - self.before.samples
    }

    /// The first few damaged stretches of the latest capture, and how many it has in all.
    pub(super) fn latest_damage(&self) -> (&[Damage], u64) {
        let count = self.damaged_stretches - self.before.damaged_stretches;
        (&self.damage[self.before.kept_damage..], count)
    }

    pub fn latest_remarks(&self) -> &[Notice] {
        &self.remarks[self.before.remarks..]
    }

    /// Whether a stream of the latest capture stops without an end record.
    pub(super) fn lacks_an_end(&self) -> bool {
        self.is_unended || self.was_unended
    }

    /// The index in `events` of the current section's event with this index.
    #[inline]
    pub fn event_index(&mut self, event: usize) -> usize {
        match self.current.get(event) {
            Some(&index) => index,
            None if event == 0 => {
                self.current = vec![self.declare(&Event::clock(), None)];
                self.current[0]
            }
            None => {
                let unnamed =
                    Event { name: format!("event-{event}"), code: None, ..Event::clock() };
                self.declare(&unnamed, None)
            }
        }
    }

    fn declare(&mut self, event: &Event, randomised: Option<bool>) -> usize {
        let (section, next) = (self.section, self.events.len());
        let index = self.known.entry((section, event.name.clone())).or_insert(next);
        let randomised = randomised.filter(|_| is_timed(event));
        let is_same =
            |known: &EventSummary| known.event == *event && known.randomised == randomised;
        if !self.events.get(*index).is_some_and(is_same) {
            *index = next;
            let event = event.clone();
            self.events.push(EventSummary { section, event, randomised, samples: 0 });
        }
        *index
    }

    /// The current section's event, unless it has several.
    pub(super) fn only_event(&mut self) -> Option<&Event> {
        let index = self.event_index(0);
        (self.current.len() == 1).then(|| &self.events[index].event)
    }

    /// Whether the samples say if the CPU was idle, or had interrupts masked.
    pub fn has_flags(&self) -> bool {
        self.origin.has_flags && self.bins == 0 || self.idle > 0
    }

    /// A kernel tells idle time by its current task, so one that reports no task cannot.
    pub fn knows_idle(&self) -> bool {
        self.has_flags() && self.has_tasks && !self.is_emulated() || self.idle > 0
    }

    /// Whether `prof qemu` took the samples, from outside the kernel.
    pub fn is_emulated(&self) -> bool {
        self.events.iter().any(|it| it.event.name == Event::EMULATED)
    }

    pub fn knows_losses(&self) -> bool {
        self.origin.counts_losses || self.lost > 0
    }

    /// How the ticks of the chosen events disagree with the clock, if they do.
    pub(super) fn drift(&self, is_chosen: impl Fn(usize) -> bool) -> Option<Drift> {
        // An allow-list leaves gaps of its own.
        self.pace.drift(is_chosen).filter(|_| self.totals.is_none_or(|it| it.filtered == 0))
    }

    /// The time that the sections span, without the pauses between them.
    pub fn duration_ns(&self) -> Option<u64> {
        self.duration_of(|_| true, None)
    }

    /// The same, of the sections that have an event with a chosen index, and within `range`.
    pub(super) fn duration_of(
        &self,
        is_chosen: impl Fn(usize) -> bool,
        range: Option<TimeRange>,
    ) -> Option<u64> {
        self.spans.total(is_chosen, range).filter(|_| !self.header.raw_times)
    }

    /// How long after its stream's first sample this time is.
    pub(super) fn since_origin(&self, time: u64) -> Option<u64> {
        self.spans.since_origin(time).filter(|_| !self.header.raw_times)
    }

    /// Whether the sample that was just counted, with this time, lies within `range`.
    pub(super) fn is_within(&self, range: TimeRange, time: Option<u64>) -> bool {
        let elapsed = time.and_then(|time| self.since_origin(time));
        elapsed.is_some_and(|ns| (range.start..range.end).contains(&ns))
    }

    fn lose(&mut self, ticks: u64) {
        add(&mut self.lost, ticks);
        add(&mut self.lost_in_stream, ticks);
    }

    #[cold]
    fn stand_in(&mut self, sample: &Sample) {
        let (index, ticks) = (self.event_index(sample.event), sample.weight.max(1).into());
        if let Some(time) = sample.time_ns {
            self.spans.add(self.section, index, time);
        }
        self.lose(ticks);
        add(&mut self.estimated, ticks);
        self.pace.interrupt();
    }

    #[inline]
    fn count(&mut self, event: usize, space: Space, cpu: Option<u32>, samples: u64) -> usize {
        let index = self.event_index(event);
        add(&mut self.events[index].samples, samples);
        add(&mut self.samples, samples);
        self.is_unended = true;
        add(&mut self.user, if space == Space::User { samples } else { 0 });
        if cpu != self.last_cpu {
            self.last_cpu = cpu;
            self.cpus.extend(cpu);
        }
        index
    }

    #[inline]
    pub(super) fn sample(&mut self, sample: &Sample) {
        if sample.stands_in {
            return self.stand_in(sample);
        }
        let index = self.count(sample.event, sample.stack.space(), sample.cpu, 1);
        self.has_tasks |= sample.tid.is_some_and(|id| id != 0);
        if let Some(time) = sample.time_ns {
            self.spans.add(self.section, index, time);
            // Without a timer of the kernel's own, as in perf.data, ticks follow tasks.
            if let Period::Nanoseconds(period) = self.events[index].event.period
                && self.header.timer.is_some()
                && !self.header.raw_times
            {
                let due_ns = period as f64 * f64::from(sample.weight.max(1));
                self.pace.sample(sample.cpu.unwrap_or(0), index, time, due_ns);
            }
        }
        self.idle += u64::from(sample.idle);
        self.masked += u64::from(sample.masked);
        self.late += u64::from(sample.late);
        add(&mut self.missed, u64::from(sample.weight.saturating_sub(1)));
        let (mut is_truncated, mut broken) = (false, None);
        for Segment { end, .. } in sample.stack.segments() {
            is_truncated |= end == End::DepthLimit;
            broken = broken.or(end.is_broken().then_some(end));
        }
        self.truncated += u64::from(is_truncated);
        if let Some(end) = broken {
            *self.broken.entry(end).or_default() += 1;
        }
    }

    fn end(&mut self, totals: Totals) {
        // A loss record may itself have been damaged on the line.
        add(&mut self.lost, totals.lost.saturating_sub(self.lost_in_stream));
        self.lost_in_stream = 0;
        self.is_unended = false;
        let sum = self.totals.get_or_insert_default();
        add(&mut sum.taken, totals.taken);
        add(&mut sum.delivered, totals.delivered);
        add(&mut sum.lost, totals.lost);
        add(&mut sum.filtered, totals.filtered);
        add(&mut sum.drained, totals.drained);
        add(&mut sum.task_bytes, totals.task_bytes);
    }
}

/// Counts come from the input, so any of them may be absurd.
fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl Sink for Summary {
    fn record(&mut self, record: Record<'_>) {
        if matches!(
            record,
            Record::Section(_) | Record::Loss(_) | Record::Damage(_) | Record::End(_)
        ) {
            self.pace.interrupt();
        }
        match record {
            Record::Restart => self.next_stream(),
            Record::Header(header) => self.header.clone_from(header),
            Record::Section(section) => {
                self.section = section.id;
                let events = section.events.iter();
                self.current =
                    events.map(|event| self.declare(event, section.randomised)).collect();
            }
            Record::Sample(sample) => self.sample(sample),
            Record::Bin(bin) => {
                self.count(0, bin.space, bin.cpu, bin.count);
                self.bins += 1;
                self.saturated_bins += u64::from(bin.saturated);
            }
            Record::Task(_) | Record::Arguments { .. } => self.task_records += 1,
            Record::Mapping(_) => self.mapping_records += 1,
            Record::Loss(loss) => self.lose(loss.samples),
            Record::Damage(damage) => {
                add(&mut self.damaged, damage.samples.unwrap_or(1));
                self.damaged_stretches += 1;
                if self.latest_damage().0.len() < KEPT_DAMAGE {
                    self.damage.push(damage.clone());
                }
            }
            Record::Remark(remark) if self.latest_remarks().contains(remark) => {}
            Record::Remark(remark) => self.remarks.push(remark.clone()),
            Record::End(totals) => self.end(totals),
            Record::Console(text) => self.console_bytes += text.len() as u64,
            Record::Trace(_) => self.trace_events += 1,
            Record::TraceGap(gap) => add(&mut self.lost_events, gap.lost.unwrap_or(0)),
            Record::Unknown { .. } => self.unknown_records += 1,
        }
    }
}
