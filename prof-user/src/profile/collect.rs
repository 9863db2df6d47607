//! Gathers records as they stream by. Memory follows the distinct stacks, not the samples.
//!
//! Nothing is named here, because a sample's task and mappings may arrive after it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Detail, Moment, Summary, TimeRange};
use crate::record::{Bin, Header, Mapping, Record, Sample, Segment, Sink, Stack, Task};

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub stack: u32,
    pub who: u32,
    /// An index into the summary's events.
    pub event: u32,
    pub cpu: Option<u32>,
    pub idle: bool,
    pub masked: bool,
    pub late: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    /// In the order of first appearance.
    pub index: u32,
    pub samples: u64,
    pub ticks: u64,
}

/// No real capture comes near this many ticks in one entry, and the sum of all cannot overflow.
const MAX_TICKS: u64 = 1 << 40;

pub struct Collector {
    pub summary: Summary,
    pub(super) detail: Detail,
    pub(super) time: Option<TimeRange>,
    /// Never empty.
    pub(super) boots: Vec<Boot>,
    pub(super) stacks: FxHashMap<Stack, u32>,
    pub(super) tasks: FxHashMap<Who, u32>,
    pub(super) counts: FxHashMap<Key, Count>,
    /// Its entries are `Count::index`es.
    pub(super) timeline: Vec<Moment>,
    first_time: Option<u64>,
    last_task: Option<(Who, u32)>,
    bin_sample: Sample,
}

impl Collector {
    pub fn new(detail: Detail, time: Option<TimeRange>) -> Self {
        Self {
            summary: Summary::default(),
            detail,
            time,
            boots: vec![Boot::default()],
            stacks: FxHashMap::default(),
            tasks: FxHashMap::default(),
            counts: FxHashMap::default(),
            timeline: Vec::new(),
            first_time: None,
            last_task: None,
            bin_sample: Sample::default(),
        }
    }

    /// What follows is another capture, to be added to those before it.
    pub fn next_capture(&mut self) {
        self.summary.next_capture();
        self.boots.push(Boot::default());
        self.first_time = None;
    }

    pub fn has_samples(&self) -> bool {
        !self.counts.is_empty()
    }

    /// Forgets the samples, and keeps what is known about the kernel and its tasks.
    pub fn forget_samples(&mut self) {
        self.stacks.clear();
        self.tasks.clear();
        self.counts.clear();
        self.timeline.clear();
        self.last_task = None;
    }

    fn boot(&mut self) -> &mut Boot {
        let last = self.boots.len() - 1;
        &mut self.boots[last]
    }

    fn header(&mut self, header: &Header) {
        let known = &self.boot().header;
        let same_kernel = (&known.anchor, &known.code, &known.build_id)
            == (&header.anchor, &header.code, &header.build_id);
        // A reader that attaches mid-stream meets its first header after some samples.
        if !same_kernel && *known != Header::default() {
            self.boots.push(Boot::default());
        }
        self.boot().header.clone_from(header);
    }

    fn is_in_time_range(&mut self, time: Option<u64>) -> bool {
        self.time.is_none_or(|range| range.admits(time, &mut self.first_time))
    }

    fn add(&mut self, sample: &Sample, samples: u64, ticks: u64) {
        if !self.is_in_time_range(sample.time_ns) || ticks == 0 {
            return;
        }
        let stack = self.intern_stack(&sample.stack);
        let Sample { serial, tid, pid, cpu, idle, masked, late, .. } = *sample;
        let who = self.intern_task(Who { boot: self.boots.len() - 1, serial, tid, pid });
        let event = self.summary.event_index(sample.event) as u32;
        let fresh = Count { index: self.counts.len() as u32, samples: 0, ticks: 0 };
        let key = Key { stack, who, event, cpu, idle, masked, late };
        let count = self.counts.entry(key).or_insert(fresh);
        count.samples = count.samples.saturating_add(samples).min(MAX_TICKS);
        count.ticks = count.ticks.saturating_add(ticks).min(MAX_TICKS);
        if let (Detail::Timeline, Some(time_ns)) = (self.detail, sample.time_ns) {
            self.timeline.push(Moment { time_ns, entry: count.index, ticks: sample.weight });
        }
    }

    fn intern_stack(&mut self, stack: &Stack) -> u32 {
        let (mut stack, mut mode) = (stack, Stack::default());
        if self.detail == Detail::Tasks {
            mode.push(Segment::plain(stack.space(), &[]));
            stack = &mode;
        }
        self.stacks.get(stack).copied().unwrap_or_else(|| {
            let next = self.stacks.len() as u32;
            self.stacks.insert(stack.clone(), next);
            next
        })
    }

    fn intern_task(&mut self, who: Who) -> u32 {
        match self.last_task {
            Some((last, index)) if last == who => index,
            _ => {
                let next = self.tasks.len() as u32;
                let index = *self.tasks.entry(who).or_insert(next);
                self.last_task = Some((who, index));
                index
            }
        }
    }

    fn bin(&mut self, bin: Bin) {
        let mut sample = std::mem::take(&mut self.bin_sample);
        sample.cpu = bin.cpu;
        sample.stack.clear();
        sample.stack.push(Segment::plain(bin.space, &[bin.address]));
        self.add(&sample, bin.count, bin.count);
        self.bin_sample = sample;
    }
}

impl Sink for Collector {
    fn record(&mut self, record: Record<'_>) {
        self.summary.record(record);
        match record {
            Record::Sample(sample) => self.add(sample, 1, sample.weight.max(1).into()),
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
