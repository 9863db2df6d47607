//! Gathers records as they stream by. Memory follows the distinct stacks, not the samples.
//!
//! Nothing is named here, because a sample's task and mappings may arrive after it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::schedule::Log;
use super::tally::{Count, Key, Tally};
use super::{Basis, Detail, Summary, TimeRange};
use crate::capture::{
    Bin, Context, Header, Loss, Mapping, Period, Record, Sample, Segment, Sink, Stack, Task,
};

/// One run of one kernel: serials, address spaces and addresses mean nothing outside it.
#[derive(Default)]
pub(super) struct Boot {
    pub header: Header,
    pub tasks: BTreeMap<u64, Task>,
    pub arguments: FxHashMap<u64, Vec<String>>,
    /// By space, and then by start address.
    pub mappings: BTreeMap<(Option<u64>, u64), Mapping>,
}

/// A task as a sample names it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Who {
    pub boot: usize,
    pub serial: Option<u64>,
    pub tid: Option<u64>,
    pub pid: Option<u64>,
}

/// All that a sample says beside its stack, time and weight.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Circumstances {
    pub who: Who,
    /// An index into the summary's events.
    pub event: usize,
    pub cpu: Option<u32>,
    pub idle: bool,
    pub masked: bool,
    pub late: bool,
    /// By the kernel's word.
    pub context: Context,
    pub basis: Basis,
}

pub struct Collector {
    pub summary: Summary,
    pub(super) detail: Detail,
    pub(super) time: Option<TimeRange>,
    /// Never empty.
    pub(super) boots: Vec<Boot>,
    /// The first stack that was sampled on each path.
    pub(super) paths: Vec<Stack>,
    /// By fingerprint alone: comparing stacks cost a cache miss for each sample, and among a million
    /// paths the chance that two share one is below 1 in 30 million.
    path_numbers: FxHashMap<u64, u32>,
    pub(super) circumstances: Interner<Circumstances>,
    pub(super) tally: Tally,
    /// What the squares of the weights add up to beyond the weights. Most keys have none.
    pub(super) excess_squares: FxHashMap<Key, f64>,
    /// The weight that each CPU's latest sample has come to, if it has stand-ins.
    stood_for: FxHashMap<Option<u32>, f64>,
    /// Each sample's time and weight.
    pub(super) timeline: Vec<(Key, u64, u32)>,
    /// The events, if they are wanted.
    pub(super) log: Option<Log>,
    /// How much of the timeline is of streams that have been closed.
    closed_samples: usize,
    last_circumstances: Option<(Circumstances, u32)>,
    /// The time of the latest sample, and on each CPU that of the latest lost tick.
    last_time_ns: Option<u64>,
    lost_until_ns: FxHashMap<Option<u32>, u64>,
    bin_sample: Sample,
}

impl Collector {
    pub fn new(detail: Detail, time: Option<TimeRange>) -> Self {
        Self {
            summary: Summary::default(),
            detail,
            time,
            boots: vec![Boot::default()],
            paths: Vec::new(),
            path_numbers: FxHashMap::default(),
            circumstances: Interner::default(),
            tally: Tally::default(),
            excess_squares: FxHashMap::default(),
            stood_for: FxHashMap::default(),
            timeline: Vec::new(),
            log: None,
            closed_samples: 0,
            last_circumstances: None,
            last_time_ns: None,
            lost_until_ns: FxHashMap::default(),
            bin_sample: Sample::default(),
        }
    }

    /// Keeps the events too, for a [schedule](Self::schedule). It is for captures that have ended.
    #[must_use]
    pub fn with_events(self) -> Self {
        Self { log: Some(Log::default()), ..self }
    }

    /// What follows is on another clock.
    pub(super) fn close_stream(&mut self) {
        if let Some(log) = &mut self.log {
            log.close(self.timeline.iter_mut().skip(self.closed_samples).map(|(_, time, _)| time));
            self.closed_samples = self.timeline.len();
        }
    }

    fn log_event(&mut self, record: Record<'_>) {
        let Some(log) = &mut self.log else { return };
        match record {
            Record::Trace(trace) if log.turns_back(&trace) => {
                self.close_stream();
                self.log_event(record);
            }
            Record::Trace(trace) => log.event(trace, self.boots.len() - 1, self.summary.section()),
            Record::TraceGap(gap) => log.gap(gap.cpu, gap.lost),
            Record::Damage(_) => log.gap(None, None),
            Record::End(_) => log.end(),
            _ => {}
        }
    }

    /// What follows is another capture, to be added to those before it.
    pub fn next_capture(&mut self) {
        self.summary.next_capture();
        self.boots.push(Boot::default());
        self.forget_times();
    }

    fn forget_times(&mut self) {
        self.close_stream();
        self.last_time_ns = None;
        self.lost_until_ns.clear();
    }

    pub fn has_samples(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Forgets the samples, and keeps what is known about the kernel and its tasks.
    pub fn forget_samples(&mut self) {
        (self.paths, self.path_numbers, self.circumstances, self.tally) = Default::default();
        self.excess_squares.clear();
        self.timeline.clear();
        self.last_circumstances = None;
    }

    fn boot(&mut self) -> &mut Boot {
        let last = self.boots.len() - 1;
        &mut self.boots[last]
    }

    fn header(&mut self, header: &Header) {
        let known = &self.boot().header;
        // Each boot's serials and spaces have a range of their own, so one build's boots can share.
        let same_kernel = Header { boot: known.boot, ..header.clone() }.continues(known);
        // A reader that attaches mid-stream meets its first header after some samples.
        let is_first = *known == Header::default();
        if !is_first && !header.continues(known) {
            self.close_stream();
        }
        if !same_kernel && !is_first {
            self.boots.push(Boot::default());
        }
        self.boot().header.clone_from(header);
    }

    #[inline]
    fn sample(&mut self, sample: &Sample) {
        self.summary.sample(sample);
        self.last_time_ns = sample.time_ns;
        if let (Some(log), Some(time_ns)) = (&mut self.log, sample.time_ns) {
            log.sample(time_ns, self.summary.section());
        }
        if !self.stood_for.is_empty() && !sample.stands_in {
            self.stood_for.remove(&sample.cpu);
        }
        if !self.is_in_time(sample.time_ns) {
            return;
        }
        let (ticks, is_copy) = (u64::from(sample.weight.max(1)), sample.stands_in);
        let basis = if is_copy { Basis::Estimated } else { Basis::Sampled };
        let key = self.add(sample, basis, Count { samples: u64::from(!is_copy), ticks });
        if is_copy {
            // A stand-in is no new draw: it adds to the weight of the sample before it.
            let weight = self.stood_for.entry(sample.cpu).or_insert(1.0);
            let before = std::mem::replace(weight, *weight + ticks as f64);
            *self.excess_squares.entry(key).or_default() +=
                weight.powi(2) - before.powi(2) - ticks as f64;
        } else if ticks > 1 {
            *self.excess_squares.entry(key).or_default() += ticks as f64 * (ticks - 1) as f64;
        }
    }

    fn is_in_time(&self, time_ns: Option<u64>) -> bool {
        self.time.is_none_or(|range| self.summary.is_within(range, time_ns))
    }

    #[inline]
    fn add(&mut self, sample: &Sample, basis: Basis, count: Count) -> Key {
        let (leaf, fingerprint) = sample.stack.leaf_and_fingerprint();
        let path = *self.path_numbers.entry(fingerprint).or_insert_with(|| {
            self.paths.push(sample.stack.clone());
            (self.paths.len() - 1) as u32
        });
        let key = Key { path, leaf, circumstances: self.circumstances_of(sample, basis) };
        self.tally.add(key, count);
        if let (Detail::Timeline, Some(time_ns)) = (self.detail, sample.time_ns) {
            self.timeline.push((key, time_ns, count.ticks.try_into().unwrap_or(u32::MAX)));
        }
        key
    }

    /// A loss has no time of its own. Its ticks are taken to follow the latest sample.
    fn loss(&mut self, Loss { cpu, samples, tid, serial, idle }: Loss) {
        // Nor does it name its event, and ticks of different events do not add up.
        let Some(period) = self.summary.only_event().map(|event| event.period) else { return };
        let period_ns = match period {
            Period::Nanoseconds(period) if !self.summary.header.raw_times => period,
            _ => 0,
        };
        let until = self.lost_until_ns.entry(cpu).or_default();
        let mut time_ns = self.last_time_ns.map(|last| last.max(*until).saturating_add(period_ns));
        let span_ns = samples.saturating_sub(1).saturating_mul(period_ns);
        *until = time_ns.unwrap_or(0).saturating_add(span_ns);
        let mut ticks = samples;
        if let Some(range) = self.time {
            let Some(first) = time_ns.and_then(|time| self.summary.since_origin(time)) else {
                return;
            };
            let before = |bound: u64| match bound.saturating_sub(first) {
                0 => 0,
                _ if period_ns == 0 => samples,
                distance => distance.div_ceil(period_ns).min(samples),
            };
            ticks = before(range.end) - before(range.start);
            time_ns = time_ns.map(|time| time.saturating_add(range.start.saturating_sub(first)));
        }
        if ticks > 0 {
            let sample = Sample { time_ns, cpu, tid, serial, idle, ..Sample::default() };
            self.add(&sample, Basis::Lost, Count { samples: 0, ticks });
        }
    }

    fn circumstances_of(&mut self, sample: &Sample, basis: Basis) -> u32 {
        let Sample { serial, tid, pid, cpu, idle, masked, late, context, .. } = *sample;
        let who = Who { boot: self.boots.len() - 1, serial, tid, pid };
        let event = self.summary.event_index(sample.event);
        let now = Circumstances { who, event, cpu, idle, masked, late, context, basis };
        match self.last_circumstances {
            Some((last, number)) if last == now => number,
            _ => self.last_circumstances.insert((now, self.circumstances.number(&now))).1,
        }
    }

    fn bin(&mut self, bin: Bin) {
        if bin.count == 0 || !self.is_in_time(None) {
            return;
        }
        let mut sample = std::mem::take(&mut self.bin_sample);
        sample.cpu = bin.cpu;
        sample.stack.clear();
        sample.stack.push(Segment::plain(bin.space, &[bin.address]));
        self.add(&sample, Basis::Sampled, Count { samples: bin.count, ticks: bin.count });
        self.bin_sample = sample;
    }
}

impl Sink for Collector {
    fn record(&mut self, record: Record<'_>) {
        if let Record::Sample(sample) = record {
            return self.sample(sample);
        }
        let lost_before = self.summary.lost;
        self.summary.record(record);
        self.log_event(record);
        match record {
            Record::Restart => self.forget_times(),
            Record::Loss(loss) => self.loss(loss),
            // The end's account may hold more than the stream has told.
            Record::End(_) => {
                self.loss(Loss { samples: self.summary.lost - lost_before, ..Loss::default() });
            }
            Record::Bin(bin) => self.bin(bin),
            Record::Header(header) => self.header(header),
            Record::Task(task) => _ = self.boot().tasks.insert(task.serial, task.clone()),
            Record::Arguments { serial, arguments } => {
                self.boot().arguments.insert(serial, arguments.to_owned());
            }
            Record::Mapping(mapping) => {
                self.boot().mappings.insert((mapping.space, mapping.range.start), mapping.clone());
            }
            _ => {}
        }
    }
}
