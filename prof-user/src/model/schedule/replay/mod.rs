//! Plays the CPUs' events in the order of their times, and writes the intervals that they imply.

mod cpus;
mod locks;
mod spans;
mod tasks;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::log::{Event, Lane, Stream, What};
use super::{CpuId, InterruptId, Interval, Mark, NameId, ObjectId, Schedule, SiteId, TrackId};
use crate::terminal::Notice;

/// What the log's numbers stand for in the schedule.
pub(super) struct Cast {
    pub roles: Vec<Role>,
    /// An index into `roles`, whether it is idle, and its priority.
    pub runners: Vec<(u32, bool, Option<u8>)>,
    pub object_of: Vec<ObjectId>,
    pub interrupt_of: Vec<InterruptId>,
    pub site_of: Vec<SiteId>,
    /// A span's name and deadline.
    pub openings: Vec<(NameId, Option<u64>)>,
    /// The tasks that begin spans of each name.
    pub beginners: FxHashSet<(NameId, TrackId)>,
    pub idle_tracks: FxHashSet<TrackId>,
    pub knows_tasks: bool,
}

/// A task as an event names it.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub track: TrackId,
    /// Shared by the tasks that had the same id.
    pub id: u32,
    /// Otherwise the event has only the id, and means whoever has it at the time.
    pub is_announced: bool,
}

pub(super) struct Replay<'a> {
    schedule: &'a mut Schedule,
    cast: &'a Cast,
    /// What `--time` leaves of the stream.
    window: Interval,
    now: u64,
    /// How many CPUs are in a gap. While any is, nothing begins that another CPU could end.
    blind_cpus: usize,
    seen_since: u64,
    /// Those of the stream.
    active: Vec<CpuId>,
    cpus: Vec<cpus::CpuState>,
    tasks: Vec<tasks::TaskState>,
    /// By [`Role::id`].
    id_owners: FxHashMap<u32, TrackId>,
    /// The tasks that may be ready or blocked, and the locks of which something is known.
    known_tasks: Vec<TrackId>,
    known_locks: Vec<ObjectId>,
    locks: Vec<locks::LockState>,
    spans: spans::OpenSpans,
    /// A handler that was entered again and again, and never left.
    stuck: Option<InterruptId>,
}

impl<'a> Replay<'a> {
    pub fn new(schedule: &'a mut Schedule, cast: &'a Cast) -> Self {
        let (window, now, blind_cpus, seen_since, active, id_owners) = Default::default();
        let (known_tasks, known_locks, spans, stuck) = Default::default();
        Self {
            cpus: schedule.cpus.iter().map(|_| Default::default()).collect(),
            tasks: schedule.tracks.iter().map(|_| Default::default()).collect(),
            locks: schedule.objects.iter().map(|_| Default::default()).collect(),
            schedule,
            cast,
            window,
            now,
            blind_cpus,
            seen_since,
            active,
            id_owners,
            known_tasks,
            known_locks,
            spans,
            stuck,
        }
    }

    /// Gives the part of the stream that lies in the window.
    pub fn stream(
        &mut self,
        stream: &Stream,
        window: Interval,
        section: Option<u64>,
    ) -> Option<Interval> {
        let lanes: Vec<_> = stream.lanes.iter().map(|lane| in_section(lane, section)).collect();
        let Interval { mut start, mut end } = stream.extent;
        if section.is_some() {
            let events = lanes.iter().flat_map(|lane| lane.iter());
            let events = events.filter(|it| !matches!(it.what, What::Lost(_) | What::Missing));
            let times = events.map(|event| event.time_ns);
            (start, end) = times.clone().min().zip(times.max())?;
        }
        let (start, end) = (start + stream.shift_ns, end + stream.shift_ns);
        (self.window, self.now, self.seen_since) = (window, start, start);
        self.active = stream.lanes.iter().map(|lane| lane.cpu).collect();
        let first_span = self.schedule.spans.len();

        let mut rests: Vec<&[Event]> = lanes.iter().map(|lane| &**lane).collect();
        let turn = |lane: usize, rest: &[Event]| Some(Reverse((rest.first()?.time_ns, lane)));
        let mut turns: BinaryHeap<_> =
            rests.iter().enumerate().filter_map(|(lane, rest)| turn(lane, rest)).collect();
        while let Some(Reverse((_, lane))) = turns.pop() {
            let until = turns.peek().map_or(u64::MAX, |&Reverse((time, _))| time);
            let (cpu, rest) = (stream.lanes[lane].cpu, &mut rests[lane]);
            while let Some((event, after)) = rest.split_first().filter(|it| it.0.time_ns <= until) {
                self.now = (event.time_ns + stream.shift_ns).clamp(start, end);
                self.event(cpu, event.what, after.is_empty());
                *rest = after;
            }
            turns.extend(turn(lane, rest));
        }

        self.now = end;
        self.lose_sight();
        for cpu in std::mem::take(&mut self.active) {
            self.end_gap(cpu);
            self.forget_cpu(cpu);
        }
        self.id_owners.clear();
        self.clip_spans(first_span);
        self.clip(start).map(|(extent, _)| extent)
    }

    fn event(&mut self, cpu: CpuId, what: What, is_last: bool) {
        match what {
            What::Lost(lost) => return self.begin_gap(cpu, Some(lost.into()), is_last),
            What::Missing => return self.begin_gap(cpu, None, is_last),
            _ => self.see(cpu),
        }
        self.schedule.events += u64::from(self.is_in_window());
        let cast = self.cast;
        match what {
            What::Run { runner, left } if cast.knows_tasks => self.run(cpu, runner, left),
            What::Wake { who, by } if self.schedule.has_switches => self.wake(cpu, who, by),
            What::Enter { interrupt } => self.enter(cpu, cast.interrupt_of[interrupt as usize]),
            What::Exit => self.exit(cpu),
            What::Mark { name } => {
                self.move_on(cpu);
                if self.is_in_window() {
                    let mark = Mark { time_ns: self.now, name, actor: self.actor(cpu), cpu };
                    self.schedule.marks.push(mark);
                }
            }
            _ if self.blind_cpus > 0 => {}
            What::Wait { site } => self.wait(cpu, cast.site_of[site as usize]),
            What::Acquire { object } => self.acquire(cpu, cast.object_of[object as usize]),
            What::Release { object } => self.release(cpu, cast.object_of[object as usize]),
            What::Begin { opening } => self.begin_span(cpu, cast.openings[opening as usize]),
            What::End { name } => self.end_span(cpu, name),
            What::Run { .. } | What::Wake { .. } | What::Lost(_) | What::Missing => {}
        }
    }

    /// Ends all that an event of any CPU could end, since such events may be missing from now on.
    fn lose_sight(&mut self) {
        if self.blind_cpus > 0 {
            return;
        }
        let seen = self.clip(self.seen_since).filter(|(seen, _)| seen.ns() > 0);
        self.schedule.seen.extend(seen.map(|(seen, _)| seen));
        self.seen_since = self.now;
        self.cut_waits();
        self.cut_tasks();
        self.cut_locks();
        self.cut_spans();
    }

    /// The time from `start` to now that lies in the window, and whether that is all of it.
    fn clip(&self, start: u64) -> Option<(Interval, bool)> {
        self.clip_interval(Interval { start, end: self.now })
    }

    fn clip_interval(&self, whole: Interval) -> Option<(Interval, bool)> {
        let Interval { start, end } = self.window;
        match (start..end).contains(&whole.start) && whole.end <= end {
            true => Some((whole, true)),
            false => whole.within(self.window).map(|part| (part, false)),
        }
    }

    fn is_in_window(&self) -> bool {
        (self.window.start..self.window.end).contains(&self.now)
    }

    pub fn finish(mut self) {
        self.settle_locks();
        self.schedule.gaps.sort_by_key(|gap| gap.during.start);
        self.schedule.wakeups.sort_by_key(|wakeup| wakeup.time_ns);
        if let Some(interrupt) = self.stuck {
            let name = &self.schedule.interrupts[interrupt as usize].name;
            self.schedule.notices.push(Notice::warning(
                format!("{name} is entered and never left, so the tasks' time counts as its own"),
                "report a handler's exit on every path, and before it switches to another stack",
            ));
        }
    }
}

/// A lane's events, with a pause in the place of those of other sections.
fn in_section(lane: &Lane, section: Option<u64>) -> Cow<'_, [Event]> {
    let Some(section) = section else { return Cow::Borrowed(&lane.events) };
    let ends = lane.sections.iter().skip(1).map(|&(start, _)| start).chain([lane.events.len()]);
    let mut events: Vec<Event> = Vec::new();
    for (&(start, id), end) in lane.sections.iter().zip(ends) {
        match events.last() {
            // What was lost before a lane's first event belongs to its first section.
            _ if u64::from(id) == section => {
                let start = if start == lane.sections[0].0 { 0 } else { start };
                events.extend_from_slice(&lane.events[start..end]);
            }
            Some(&last) => events.push(Event { what: What::Lost(0), ..last }),
            None => {}
        }
    }
    Cow::Owned(events)
}
