//! Keeps a capture's events, 16 bytes each, until all of them and their tasks have arrived.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{CpuId, Interval, NameId};
use crate::capture::{Context, Happening, Leaving, Object, Runner, Space, Stack, TaskId, Trace};
use crate::model::collect::Who;
use crate::model::interner::Interner;

/// About 36 years. Later times are absurd, and below it no sum of a CPU's time can overflow.
const LATEST_NS: u64 = 1 << 60;
/// An event that interrupts another may be stamped a little after it and stored before it. A clock
/// that goes back by more than this has started anew.
const MAX_STEP_BACK_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub time_ns: u64,
    pub what: What,
}

/// The numbers are those of the log's interners.
#[derive(Clone, Copy)]
pub(super) enum What {
    /// `left` is `None` if it was running already.
    Run {
        runner: u32,
        left: Option<Leaving>,
    },
    Wake {
        who: u32,
        by: Context,
    },
    Wait {
        site: u32,
    },
    Acquire {
        object: u32,
    },
    Release {
        object: u32,
    },
    Enter {
        interrupt: u32,
    },
    Exit,
    Mark {
        name: NameId,
    },
    Begin {
        opening: u32,
    },
    End {
        name: NameId,
    },
    /// This many events are lost from here to the CPU's next one. With 0, tracing had stopped.
    Lost(u32),
    /// The same, and nobody knows how many.
    Missing,
}

impl What {
    fn gap(lost: Option<u64>) -> Self {
        lost.map_or(Self::Missing, |lost| Self::Lost(lost.try_into().unwrap_or(u32::MAX)))
    }
}

/// One CPU's events in one stream.
#[derive(Default)]
pub(super) struct Lane {
    pub cpu: CpuId,
    pub events: Vec<Event>,
    /// The index of the first event of each section, and its id.
    pub sections: Vec<(usize, u32)>,
    /// The stream's [`Stream::shared_gaps`] that it has been given.
    shared_gaps: [u64; 2],
    running: Option<u32>,
    handlers: u32,
}

impl Lane {
    fn push_gap(&mut self, what: What) {
        (self.running, self.handlers) = (None, 0);
        match self.events.last() {
            Some(&Event { time_ns, .. }) => self.events.push(Event { time_ns, what }),
            None if matches!(what, What::Lost(0)) => {}
            None => self.events.push(Event { time_ns: 0, what }),
        }
    }

    #[inline]
    fn catch_up(&mut self, shared_gaps: [u64; 2]) {
        if self.shared_gaps != shared_gaps {
            let is_pause = self.shared_gaps[1] == shared_gaps[1];
            self.push_gap(if is_pause { What::Lost(0) } else { What::Missing });
            self.shared_gaps = shared_gaps;
        }
    }
}

/// Events on one clock.
#[derive(Default)]
pub(super) struct Stream {
    pub lanes: Vec<Lane>,
    /// From its first event to the last moment that they tell of.
    pub extent: Interval,
    /// The time of its first sample.
    pub origin_ns: Option<u64>,
    /// What is added to its times, so that it follows the stream before it.
    pub shift_ns: u64,
    lane_of: FxHashMap<u32, usize>,
    /// How many pauses, and how many other gaps, were of every CPU.
    shared_gaps: [u64; 2],
    has_events: bool,
    /// The latest sample in the section of the latest event.
    last_sample_ns: u64,
    last_section: u32,
    /// Nothing has come since an end record, so no event is still on its way.
    is_ended: bool,
}

impl Stream {
    fn note_gap(&mut self, lane: usize, lost: Option<u64>) {
        let lane = &mut self.lanes[lane];
        // A CPU tells of a new session with its first event in it. The first to do so speaks for
        // all, since one that stays silent has stopped too.
        let is_new_session =
            lost == Some(0) && !lane.events.is_empty() && lane.shared_gaps == self.shared_gaps;
        self.shared_gaps[0] += u64::from(is_new_session);
        lane.catch_up(self.shared_gaps);
        lane.push_gap(What::gap(lost));
    }
}

/// Where a wait began. A stack with a user part needs the task, for its mappings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::model) struct RawSite {
    pub object: u32,
    pub stack: Option<u32>,
    pub boot: usize,
    pub who: Option<u32>,
}

#[derive(Default)]
pub(in crate::model) struct Log {
    pub whos: Interner<Who>,
    pub sites: Interner<RawSite>,
    pub stacks: Interner<Stack>,
    pub(super) streams: Vec<Stream>,
    pub(super) cpus: Interner<u32>,
    /// A task, whether it is idle, and its priority.
    pub(super) runners: Interner<(u32, bool, Option<u8>)>,
    /// An id and a name, as are the interrupts.
    pub(super) objects: Interner<(u64, NameId)>,
    pub(super) interrupts: Interner<(u64, NameId)>,
    /// A span's name and deadline.
    pub(super) openings: Interner<(NameId, Option<u64>)>,
    pub(super) names: FxHashMap<String, NameId>,
    /// The tasks that begin spans of each name.
    pub(super) beginners: FxHashSet<(NameId, u32)>,
    pub(super) has_switches: bool,
    open: Stream,
    /// Where the closed streams end, on the shifted clock.
    end_ns: Option<u64>,
}

impl Log {
    pub fn has_events(&self) -> bool {
        self.open.has_events || !self.streams.is_empty()
    }

    fn name(&mut self, name: &str) -> NameId {
        self.names.get(name).copied().unwrap_or_else(|| {
            let next = self.names.len() as NameId;
            self.names.insert(name.to_owned(), next);
            next
        })
    }

    fn object(&mut self, Object { id, name }: Object<'_>) -> u32 {
        let name = self.name(name);
        self.objects.number(&(id, name))
    }

    fn who(&mut self, boot: usize, TaskId { tid, serial }: TaskId) -> u32 {
        self.whos.number(&Who { boot, serial, tid: Some(tid), pid: None })
    }

    /// `None` for more CPUs than any machine has.
    fn lane(&mut self, cpu: u32) -> Option<usize> {
        if let Some(&known) = self.open.lane_of.get(&cpu) {
            return Some(known);
        }
        let id = CpuId::try_from(self.cpus.number(&cpu)).ok()?;
        self.open.lanes.push(Lane { cpu: id, ..Lane::default() });
        self.open.lane_of.insert(cpu, self.open.lanes.len() - 1);
        Some(self.open.lanes.len() - 1)
    }

    /// Whether this event cannot be on the clock of those before it.
    pub fn turns_back(&self, trace: &Trace<'_>) -> bool {
        let lane = self.open.lane_of.get(&trace.cpu).map(|&lane| &self.open.lanes[lane]);
        let last = lane.and_then(|lane| lane.events.last());
        last.is_some_and(|last| last.time_ns.saturating_sub(trace.time_ns) > MAX_STEP_BACK_NS)
    }

    pub fn event(&mut self, Trace { time_ns, cpu, what }: Trace<'_>, boot: usize, section: u32) {
        let Some(index) = self.lane(cpu) else { return };
        if time_ns > LATEST_NS {
            return self.open.lanes[index].push_gap(What::Missing);
        }
        self.open.lanes[index].catch_up(self.open.shared_gaps);
        let what = self.intern(what, index, boot);
        let (stream, first) = (&mut self.open, Interval { start: time_ns, end: time_ns });
        let lane = &mut stream.lanes[index];
        if lane.sections.last().is_none_or(|&(_, id)| id != section) {
            lane.sections.push((lane.events.len(), section));
        }
        let time_ns = lane.events.last().map_or(time_ns, |last| time_ns.max(last.time_ns));
        lane.events.push(Event { time_ns, what });
        let Interval { start, end } = if stream.has_events { stream.extent } else { first };
        stream.extent = Interval { start: start.min(time_ns), end: end.max(time_ns) };
        (stream.has_events, stream.is_ended, stream.last_section) = (true, false, section);
    }

    fn intern(&mut self, what: Happening<'_>, lane: usize, boot: usize) -> What {
        let Lane { running, handlers, .. } = self.open.lanes[lane];
        match what {
            Happening::Running(runner) => self.run(runner, None, lane, boot),
            Happening::Switch { next, left } => self.run(next, Some(left), lane, boot),
            Happening::Wake { task, by } => What::Wake { who: self.who(boot, task), by },
            Happening::Wait { object, stack } => {
                let is_user = |stack: &Stack| stack.segments().any(|it| it.space == Space::User);
                let site = RawSite {
                    object: self.object(object),
                    stack: stack.map(|stack| self.stacks.number(stack)),
                    boot,
                    who: running.filter(|_| stack.is_some_and(is_user)),
                };
                What::Wait { site: self.sites.number(&site) }
            }
            Happening::Acquire(lock) => What::Acquire { object: self.object(lock) },
            Happening::Release(lock) => What::Release { object: self.object(lock) },
            Happening::Enter(Object { id, name }) => {
                self.open.lanes[lane].handlers = handlers.saturating_add(1);
                let name = self.name(name);
                What::Enter { interrupt: self.interrupts.number(&(id, name)) }
            }
            Happening::Exit => {
                self.open.lanes[lane].handlers = handlers.saturating_sub(1);
                What::Exit
            }
            Happening::Mark(name) => What::Mark { name: self.name(name) },
            Happening::Begin { name, deadline_ns } => {
                let name = self.name(name);
                self.beginners.extend(running.filter(|_| handlers == 0).map(|who| (name, who)));
                What::Begin { opening: self.openings.number(&(name, deadline_ns)) }
            }
            Happening::End { name } => What::End { name: self.name(name) },
        }
    }

    fn run(&mut self, runner: Runner, left: Option<Leaving>, lane: usize, boot: usize) -> What {
        let who = self.who(boot, runner.task);
        self.open.lanes[lane].running = Some(who);
        self.has_switches |= left.is_some();
        What::Run { runner: self.runners.number(&(who, runner.idle, runner.priority)), left }
    }

    pub fn gap(&mut self, cpu: Option<u32>, lost: Option<u64>) {
        match cpu {
            None => self.open.shared_gaps[usize::from(lost != Some(0))] += 1,
            Some(cpu) => {
                if let Some(lane) = self.lane(cpu) {
                    self.open.note_gap(lane, lost);
                }
            }
        }
    }

    #[inline]
    pub fn sample(&mut self, time_ns: u64, section: u32) {
        let stream = &mut self.open;
        stream.origin_ns.get_or_insert(time_ns);
        if (section == stream.last_section || !stream.has_events) && time_ns <= LATEST_NS {
            stream.last_sample_ns = stream.last_sample_ns.max(time_ns);
        }
    }

    pub fn end(&mut self) {
        self.open.is_ended = true;
    }

    /// Ends the stream whose samples were taken at `times`, and moves them as its events are moved.
    pub fn close<'a>(&mut self, times: impl Iterator<Item = &'a mut u64>) {
        let mut stream = std::mem::take(&mut self.open);
        for lane in &mut stream.lanes {
            lane.catch_up(stream.shared_gaps);
            // Events are sent when there is room, so a stream that is cut short lacks its last.
            if !stream.is_ended {
                lane.push_gap(What::Missing);
            }
        }
        let has_paused =
            |lane: &Lane| lane.events.last().is_some_and(|it| matches!(it.what, What::Lost(0)));
        if stream.is_ended && !stream.lanes.iter().any(has_paused) {
            stream.extent.end = stream.extent.end.max(stream.last_sample_ns);
        }
        let mut times: Vec<&mut u64> = times.collect();
        let events = [stream.extent.start, stream.extent.end];
        let events = events.into_iter().filter(|_| stream.has_events);
        let all = || times.iter().map(|time| LATEST_NS.min(**time)).chain(events.clone());
        let Some((first, last)) = all().min().zip(all().max()) else { return };
        if stream.has_events || !self.streams.is_empty() {
            stream.shift_ns = self.end_ns.map_or(0, |end| (end + 1).saturating_sub(first));
        }
        if last + stream.shift_ns > 2 * LATEST_NS {
            return;
        }
        times.iter_mut().for_each(|time| **time = time.saturating_add(stream.shift_ns));
        self.end_ns = self.end_ns.max(Some(last + stream.shift_ns));
        if stream.has_events {
            self.streams.push(stream);
        }
    }
}
