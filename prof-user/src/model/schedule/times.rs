//! How each task and each lock spent its time.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Actor, Hold, Interval, ObjectId, Samples, Schedule, SiteId, State, TrackId};
use crate::model::StackId;

/// The sum of some intervals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub count: u64,
    pub ns: u64,
    /// One that was cut short counts as far as it is known.
    pub longest_ns: u64,
}

impl Total {
    pub fn add(&mut self, during: Interval) {
        self.count += 1;
        self.ns = self.ns.saturating_add(during.ns());
        self.longest_ns = self.longest_ns.max(during.ns());
    }
}

#[derive(Debug)]
pub struct TaskTimes {
    pub track: TrackId,
    /// Without the interrupts that came.
    pub running_ns: u64,
    pub ready: Total,
    pub blocked: Total,
    /// The longest in sum first.
    pub sleeps: Vec<Sleeps>,
}

/// A task's blocked stretches at one site.
#[derive(Debug, Default)]
pub struct Sleeps {
    pub site: SiteId,
    pub total: Total,
    /// Who ended how many, the most frequent first.
    pub wakers: Vec<(Actor, u64)>,
    /// How long the last has lasted, if the task is still blocked when the events end.
    pub still_ns: Option<u64>,
}

#[derive(Debug)]
pub struct LockTimes {
    pub object: ObjectId,
    pub held: Total,
    /// By the chosen tasks, on the chosen CPUs. Two that wait at once count twice.
    pub waited: Total,
    /// Those who caused most waiting first.
    pub holders: Vec<Holder>,
    /// The waiting while it was free or on its way to a waiter, or its holder is unknown.
    pub unheld_ns: u64,
    /// The longest wait's place.
    pub longest_at: Option<SiteId>,
    /// Those who waited longest first.
    pub waiters: Vec<(Actor, Total)>,
}

#[derive(Debug)]
pub struct Holder {
    pub actor: Actor,
    pub held: Total,
    /// How long others waited while it held the lock.
    pub kept_waiting_ns: u64,
    /// What it ran while it held the lock.
    pub samples: Samples,
}

impl Schedule {
    /// What each actor ran for on the chosen CPUs.
    pub fn cpu_times(&self) -> FxHashMap<Actor, u64> {
        let mut times: FxHashMap<Actor, u64> = FxHashMap::default();
        for slice in self.cpus.iter().filter(|cpu| cpu.is_chosen).flat_map(|cpu| &cpu.slices) {
            let time = times.entry(slice.actor).or_default();
            *time = time.saturating_add(slice.during.ns());
        }
        times
    }

    /// Of the chosen tasks that the events tell of, those that ran longest first.
    pub fn task_times(&self) -> Vec<TaskTimes> {
        let running = self.cpu_times();
        let chosen = (0..).zip(&self.tracks).filter(|(_, it)| it.is_chosen && self.has_switches);
        let times = chosen.map(|(track, _)| {
            self.times_of(track, running.get(&Actor::Task(track)).copied().unwrap_or(0))
        });
        let mut times: Vec<TaskTimes> =
            times.filter(|it| it.running_ns > 0 || it.ready.count + it.blocked.count > 0).collect();
        times.sort_by_key(|times| Reverse(times.running_ns));
        times
    }

    fn times_of(&self, track: TrackId, running_ns: u64) -> TaskTimes {
        let (mut ready, mut blocked) = (Total::default(), Total::default());
        let mut sleeps: FxHashMap<SiteId, (Sleeps, FxHashMap<Actor, u64>)> = FxHashMap::default();
        let stretches = &self.tracks[track as usize].stretches;
        let end = self.seen.last().map(|seen| seen.end);
        for stretch in stretches.iter().filter(|it| self.cpu(it.cpu).is_chosen) {
            match stretch.state {
                State::Running { .. } => {}
                State::Ready { .. } => ready.add(stretch.during),
                State::Blocked { site, waker } => {
                    blocked.add(stretch.during);
                    let (sleeps, wakers) = sleeps.entry(site).or_default();
                    sleeps.total.add(stretch.during);
                    if let Some(waker) = waker {
                        *wakers.entry(waker).or_default() += 1;
                    } else if !stretch.is_whole && Some(stretch.during.end) == end {
                        sleeps.still_ns = Some(stretch.during.ns());
                    }
                }
            }
        }
        let sleeps = sleeps.into_iter().map(|(site, (sleeps, wakers))| {
            let mut wakers: Vec<_> = wakers.into_iter().collect();
            wakers.sort_unstable_by_key(|&(waker, count)| (Reverse(count), waker));
            Sleeps { site, wakers, ..sleeps }
        });
        let mut sleeps: Vec<Sleeps> = sleeps.collect();
        sleeps.sort_by_key(|sleeps| (Reverse(sleeps.total.ns), sleeps.site));
        TaskTimes { track, running_ns, ready, blocked, sleeps }
    }

    /// Of the locks that the chosen held or waited for, those most waited for first.
    pub fn lock_times(&self) -> Vec<LockTimes> {
        let is_used = |&(_, lock): &(ObjectId, &super::Object)| {
            lock.waits.iter().any(|wait| self.is_chosen(wait.waiter, wait.cpu))
                || lock.holds.iter().any(|hold| self.is_chosen(hold.holder, hold.cpu))
        };
        let locks = (0..).zip(&self.objects).filter(is_used);
        let mut times: Vec<LockTimes> = locks.map(|(id, _)| self.times_of_lock(id)).collect();
        times.sort_by_key(|times| Reverse((times.waited.ns, times.held.ns)));
        times
    }

    fn times_of_lock(&self, object: ObjectId) -> LockTimes {
        let lock = self.object(object);
        let waits = || lock.waits.iter().filter(|wait| self.is_chosen(wait.waiter, wait.cpu));
        let (mut held, mut waited) = (Total::default(), Total::default());
        let mut waiters: FxHashMap<Actor, Total> = FxHashMap::default();
        for wait in waits() {
            waited.add(wait.during);
            waiters.entry(wait.waiter).or_default().add(wait.during);
        }
        let mut waiting = Waiting::new(waits().map(|wait| wait.during));
        let mut holders: FxHashMap<Actor, (Total, u64, FxHashMap<StackId, u64>)> =
            FxHashMap::default();
        let mut unheld_ns = waited.ns;
        for hold in &lock.holds {
            let (total, kept_waiting_ns, samples) = holders.entry(hold.holder).or_default();
            held.add(hold.during);
            total.add(hold.during);
            waiting.until(hold.during.start);
            let ns = waiting.until(hold.during.end);
            *kept_waiting_ns = kept_waiting_ns.saturating_add(ns);
            unheld_ns = unheld_ns.saturating_sub(ns);
            self.count_samples(hold, samples);
        }
        let holders = holders.into_iter().map(|(actor, (held, kept_waiting_ns, samples))| Holder {
            actor,
            held,
            kept_waiting_ns,
            samples: Samples::new(samples),
        });
        let (mut holders, mut waiters): (Vec<_>, Vec<_>) =
            (holders.collect(), waiters.into_iter().collect());
        holders.sort_by_key(|it| (Reverse((it.kept_waiting_ns, it.held.ns)), it.actor));
        waiters.sort_by_key(|&(actor, total)| (Reverse(total.ns), actor));
        let longest_at = waits().max_by_key(|wait| wait.during.ns()).map(|wait| wait.site);
        LockTimes { object, longest_at, held, waited, holders, unheld_ns, waiters }
    }

    fn count_samples(&self, hold: &Hold, counts: &mut FxHashMap<StackId, u64>) {
        let mut count_on = |cpu, during| {
            let own = self.samples_in(cpu, during).filter(|&(actor, _)| actor == hold.holder);
            own.for_each(|(_, stack)| *counts.entry(stack).or_default() += 1);
        };
        match hold.holder {
            // It may have moved to another CPU.
            Actor::Task(track) if self.cpus.len() > 1 => {
                let stretches = hold.during.among(&self.track(track).stretches, |it| it.during);
                for run in stretches.iter().filter(|it| matches!(it.state, State::Running { .. })) {
                    count_on(run.cpu, run.during.within(hold.during).unwrap_or_default());
                }
            }
            _ => count_on(hold.cpu, hold.during),
        }
    }
}

/// Walks through time, and adds up the waiting of all who wait at each moment.
struct Waiting {
    /// Each latest first, so that the next is popped.
    starts: Vec<u64>,
    ends: Vec<u64>,
    now: u64,
}

impl Waiting {
    fn new(waits: impl Iterator<Item = Interval>) -> Self {
        let (mut starts, mut ends): (Vec<_>, Vec<_>) = waits.map(|it| (it.start, it.end)).unzip();
        starts.sort_unstable_by_key(|&time| Reverse(time));
        ends.sort_unstable_by_key(|&time| Reverse(time));
        Self { starts, ends, now: 0 }
    }

    /// The waiting since the last call.
    fn until(&mut self, time: u64) -> u64 {
        let waiters = (self.ends.len() - self.starts.len()) as u128;
        let mut ns = waiters * u128::from(time - std::mem::replace(&mut self.now, time));
        while let Some(start) = self.starts.pop_if(|start| *start <= time) {
            ns += u128::from(time - start);
        }
        while let Some(end) = self.ends.pop_if(|end| *end <= time) {
            ns -= u128::from(time - end);
        }
        ns.try_into().unwrap_or(u64::MAX)
    }
}
