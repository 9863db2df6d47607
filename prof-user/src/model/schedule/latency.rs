//! How long things took: from a wake-up to running, a handler, a span.

use std::cmp::Reverse;

use super::{Cause, CpuId, InterruptId, Interval, NameId, Schedule, Span, State, TrackId};
use crate::model::schedule::Actor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// From its wake-up to running. If that came early, from when it was switched out.
    Wakeups(TrackId),
    Interrupt(InterruptId),
    Span(NameId),
}

#[derive(Debug)]
pub struct Latency {
    pub subject: Subject,
    /// Of the whole instances, the shortest first.
    pub lengths_ns: Vec<u64>,
    /// How many more were cut short by a gap or by the end.
    pub cut: u64,
    /// The longest, also if it was cut short.
    pub longest: Instance,
    /// If any instance has one.
    pub deadlines: Option<Deadlines>,
    /// The median of the whole spans that were in time.
    usual: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub during: Interval,
    pub cpu: CpuId,
    /// Otherwise it took at least this long.
    pub is_whole: bool,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct Deadlines {
    pub met: u64,
    /// With those that were cut short when they were too late already.
    pub missed: u64,
    /// The one that missed its deadline by most.
    pub latest: Option<Instance>,
}

/// The instances from `from_ns` up to the next bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub from_ns: u64,
    pub below_ns: u64,
    pub count: u64,
}

impl Instance {
    pub fn deadline_ns(&self) -> Option<u64> {
        self.span?.deadline_ns
    }

    fn overdue_ns(&self) -> u64 {
        self.deadline_ns().map_or(0, |deadline| self.during.ns().saturating_sub(deadline))
    }
}

impl Latency {
    /// The shortest length that this share of the whole instances does not exceed.
    pub fn percentile_ns(&self, percent: usize) -> Option<u64> {
        let rank = (self.lengths_ns.len() * percent).div_ceil(100);
        self.lengths_ns.get(rank.saturating_sub(1)).copied()
    }

    /// The instance to explain: the latest, if any missed its deadline, and else the longest.
    pub fn worst(&self) -> Instance {
        self.deadlines.and_then(|deadlines| deadlines.latest).unwrap_or(self.longest)
    }

    pub fn missed(&self) -> u64 {
        self.deadlines.map_or(0, |deadlines| deadlines.missed)
    }

    /// Of the whole instances, in steps of 1, 2, 5, 10, from the shortest to the longest.
    pub fn histogram(&self) -> Vec<Bucket> {
        let bounds = (0..19).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
        let (mut rest, mut from_ns, mut buckets) = (self.lengths_ns.as_slice(), 0, Vec::new());
        for below_ns in bounds {
            let count = rest.partition_point(|&length| length < below_ns);
            if count > 0 || !buckets.is_empty() && !rest.is_empty() {
                buckets.push(Bucket { from_ns, below_ns, count: count as u64 });
            }
            (rest, from_ns) = (&rest[count..], below_ns);
        }
        buckets
    }
}

/// Gathers one subject's instances.
#[derive(Default)]
struct Series {
    lengths_ns: Vec<u64>,
    cut: u64,
    longest: Option<Instance>,
    deadlines: Option<Deadlines>,
}

impl Series {
    fn add(&mut self, instance: Instance) {
        match instance.is_whole {
            true => self.lengths_ns.push(instance.during.ns()),
            false => self.cut += 1,
        }
        if self.longest.is_none_or(|longest| longest.during.ns() < instance.during.ns()) {
            self.longest = Some(instance);
        }
        if instance.deadline_ns().is_some() {
            let all = self.deadlines.get_or_insert(Deadlines { met: 0, missed: 0, latest: None });
            let overdue = instance.overdue_ns();
            all.met += u64::from(overdue == 0 && instance.is_whole);
            all.missed += u64::from(overdue > 0);
            if overdue > all.latest.map_or(0, |latest| latest.overdue_ns()) {
                all.latest = Some(instance);
            }
        }
    }

    fn finish(self, subject: Subject, usual: Option<Span>) -> Option<Latency> {
        let Self { mut lengths_ns, cut, longest, deadlines } = self;
        lengths_ns.sort_unstable();
        Some(Latency { subject, lengths_ns, cut, longest: longest?, deadlines, usual })
    }
}

impl Schedule {
    /// Of what the filters choose: tasks, then interrupts, then spans, and of each the worst first.
    pub fn latencies(&self) -> Vec<Latency> {
        let mut all = Vec::new();
        for mut kind in [self.of_wakeups(), self.of_interrupts(), self.of_spans()] {
            kind.sort_by_key(|it| Reverse((it.missed() > 0, it.longest.during.ns())));
            all.append(&mut kind);
        }
        all
    }

    fn of_wakeups(&self) -> Vec<Latency> {
        let tracks = (0..).zip(&self.tracks).filter(|(_, track)| track.is_chosen);
        let latencies = tracks.filter_map(|(id, track)| {
            let mut series = Series::default();
            for &super::Stretch { during, state, cpu, is_whole } in &track.stretches {
                if state == (State::Ready { was_woken: true }) && self.cpu(cpu).is_chosen {
                    series.add(Instance { during, cpu, is_whole, span: None });
                }
            }
            series.finish(Subject::Wakeups(id), None)
        });
        latencies.collect()
    }

    fn of_interrupts(&self) -> Vec<Latency> {
        let mut all: Vec<Series> = self.interrupts.iter().map(|_| Series::default()).collect();
        for (cpu, handlers) in (0..=CpuId::MAX).zip(self.cpus.iter().map(|cpu| &cpu.handlers)) {
            for &super::Handler { during, interrupt, is_whole } in handlers {
                if self.is_chosen(Actor::Interrupt(interrupt), cpu) {
                    all[interrupt as usize].add(Instance { during, cpu, is_whole, span: None });
                }
            }
        }
        (0..).zip(all).filter_map(|(id, it)| it.finish(Subject::Interrupt(id), None)).collect()
    }

    fn of_spans(&self) -> Vec<Latency> {
        let mut all: Vec<(Series, Vec<&Span>)> =
            self.names.iter().map(|_| Default::default()).collect();
        for span in &self.spans {
            let mut ends = [span.begun_by].into_iter().chain(span.ended_by);
            if ends.any(|(actor, cpu)| self.is_chosen(actor, cpu)) {
                let ((series, in_time), is_whole) =
                    (&mut all[span.name as usize], span.ended_by.is_some());
                let (_, cpu) = span.ended_by.unwrap_or(span.begun_by);
                series.add(Instance { during: span.during, cpu, is_whole, span: Some(*span) });
                in_time.extend((is_whole && !span.has_missed()).then_some(span));
            }
        }
        let latencies = (0..).zip(all).filter_map(|(name, (series, mut in_time))| {
            let middle = in_time.len().checked_sub(1).map(|last| last / 2);
            let usual = middle
                .map(|middle| **in_time.select_nth_unstable_by_key(middle, |it| it.during.ns()).1);
            series.finish(Subject::Span(name), usual)
        });
        latencies.collect()
    }

    /// Where the time of the [worst](Latency::worst) instance went. A span's work is not what made
    /// it late, so its causes are in the order of their excess over a usual instance.
    pub fn causes_of_worst(&self, latency: &Latency) -> Vec<Cause> {
        let Instance { during, cpu, span, .. } = latency.worst();
        let Some(span) = span else { return self.ran_on(cpu, during) };
        let mut causes = self.causes_of(&span);
        if let Some(usual) = latency.usual.filter(|usual| usual.during.ns() < during.ns()) {
            // Whichever task does the span's work, its own time is compared with its own.
            let key = |span: &Span, cause: &Cause| {
                let (own, _) = span.ended_by.unwrap_or(span.begun_by);
                (Some(cause.actor).filter(|&actor| actor != own), cause.blocked_at)
            };
            let usual_ns: rustc_hash::FxHashMap<_, _> =
                self.causes_of(&usual).iter().map(|it| (key(&usual, it), it.ns)).collect();
            for cause in &mut causes {
                cause.usual_ns = Some(usual_ns.get(&key(&span, cause)).copied().unwrap_or(0));
            }
            causes.sort_by_key(|cause| Reverse(cause.excess_ns()));
        }
        causes
    }

    pub fn name_of_subject(&self, subject: Subject) -> String {
        match subject {
            Subject::Wakeups(track) => self.name_of(Actor::Task(track)),
            Subject::Interrupt(id) => self.name_of(Actor::Interrupt(id)),
            Subject::Span(name) => self.names[name as usize].clone(),
        }
    }
}
