//! Finding things in a schedule, and naming them.

use super::{
    Actor, Cpu, CpuId, Interval, Object, ObjectId, Schedule, SiteId, Span, State, Stretch, Track,
    TrackId, Wakeup, duration,
};
use crate::model::{TaskId, marker, task_id};

impl Interval {
    pub fn ns(self) -> u64 {
        self.end - self.start
    }

    /// The time that is in both, if there is any.
    pub fn within(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }

    /// Those of `items` that share time with it. They must be in order and not overlap.
    pub fn among<T>(self, items: &[T], during: impl Fn(&T) -> Self) -> &[T] {
        let rest = &items[items.partition_point(|item| during(item).end <= self.start)..];
        &rest[..rest.partition_point(|item| during(item).start < self.end)]
    }
}

impl Span {
    /// Also if it is still open, and already too late.
    pub fn has_missed(&self) -> bool {
        self.deadline_ns.is_some_and(|deadline| self.during.ns() > deadline)
    }
}

impl Cpu {
    /// The index of the slice that holds a moment.
    pub fn slice_at(&self, time_ns: u64) -> Option<usize> {
        let index = self.slices.partition_point(|slice| slice.during.end <= time_ns);
        (self.slices.get(index)?.during.start <= time_ns).then_some(index)
    }
}

impl Schedule {
    pub fn cpu(&self, id: CpuId) -> &Cpu {
        &self.cpus[usize::from(id)]
    }

    pub fn track(&self, id: TrackId) -> &Track {
        &self.tracks[id as usize]
    }

    pub fn object(&self, id: ObjectId) -> &Object {
        &self.objects[id as usize]
    }

    /// Whether the filters admit what an actor does on a CPU.
    pub fn is_chosen(&self, actor: Actor, cpu: CpuId) -> bool {
        self.cpu(cpu).is_chosen
            && match actor {
                Actor::Task(track) | Actor::Idle(track) => self.track(track).is_chosen,
                _ => self.chooses_all,
            }
    }

    /// What is waited for there.
    pub fn name_of_site(&self, site: SiteId) -> &str {
        self.sites[site as usize].object.map_or("[unknown]", |object| &self.object(object).name)
    }

    /// A moment as `--time` counts it. Events may come a little before the first sample.
    pub fn seconds_at(&self, time_ns: u64) -> f64 {
        (i128::from(time_ns) - i128::from(self.origin_ns)) as f64 / 1e9
    }

    /// The same in words. `--time` would count a negative one from the end.
    pub fn moment(&self, time_ns: u64) -> String {
        match self.origin_ns.checked_sub(time_ns) {
            Some(early @ 1..) => format!("{} before the first sample", duration(early)),
            _ => {
                // Rounded down, so that a range which starts there holds the moment.
                let us = (time_ns - self.origin_ns) / 1000;
                format!("at {}.{:06} s", us / 1_000_000, us % 1_000_000)
            }
        }
    }

    /// Whether the filters have left any of it.
    pub fn has_chosen(&self) -> bool {
        let has_task = self.chooses_all || self.tracks.iter().any(|track| track.is_chosen);
        self.extent.ns() != 0 && has_task && self.cpus.iter().any(|cpu| cpu.is_chosen)
    }

    /// The track of a task of the profile, such as a sample's.
    pub fn track_of(&self, task: TaskId) -> TrackId {
        self.track_of[task]
    }

    pub fn name_of(&self, actor: Actor) -> String {
        match actor {
            Actor::Task(track) => {
                let task = &self.profile.tasks[track as usize];
                match task.tid.filter(|_| task.name.is_empty()) {
                    Some(id) => format!("[task {}]", task_id(id)),
                    None => task.label(),
                }
            }
            Actor::Idle(_) => marker::IDLE.to_owned(),
            Actor::Interrupt(id) => self.interrupts[id as usize].name.clone(),
            Actor::Scheduler => "[scheduler]".to_owned(),
            Actor::Unknown => "[unknown task]".to_owned(),
        }
    }

    /// The running stretch that a wake-up led to, unless the events end before it.
    pub fn run_after(&self, wakeup: &Wakeup) -> Option<&Stretch> {
        let stretches = &self.tracks[wakeup.task as usize].stretches;
        let next = stretches.partition_point(|it| it.during.start < wakeup.time_ns);
        let mut rest = stretches[next..].iter();
        let ready = rest.by_ref().take(3).find(|it| matches!(it.state, State::Ready { .. }))?;
        rest.next().filter(|_| ready.is_whole)
    }

    /// The time in which no CPU's events are missing.
    pub fn seen_ns(&self) -> u64 {
        self.seen.iter().map(|seen| seen.ns()).sum()
    }
}
