//! Where a stretch of time went: exactly by the switches, and into the code by the samples.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{
    Actor, CpuId, Interval, ObjectId, Schedule, SiteId, Slice, Span, State, Stretch, TrackId,
};
use crate::capture::Context;
use crate::model::{FunctionId, FunctionKind, Line, Profile, StackId};

/// How many tasks, each waiting for the next, are followed.
pub(super) const MAX_CHAIN: usize = 8;

/// One part of a delay.
#[derive(Clone, Debug)]
pub struct Cause {
    pub actor: Actor,
    /// It slept there, and no other task's work ended the sleep. Otherwise it ran.
    pub blocked_at: Option<SiteId>,
    pub ns: u64,
    /// What the same took in a usual instance, if there is one to compare with.
    pub usual_ns: Option<u64>,
    pub samples: Samples,
}

/// Stacks and how often each was sampled, the most frequent first.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<(StackId, u64)>);

/// The code that some samples point at.
#[derive(Clone, Debug)]
pub struct Blame<'a> {
    /// The function, at its most sampled line, and then its callers. Never empty.
    pub lines: Vec<&'a Line>,
    /// How many of the samples have that function on their stack.
    pub samples: u64,
}

impl Samples {
    pub(super) fn new(counts: FxHashMap<StackId, u64>) -> Self {
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by_key(|&(stack, count)| (Reverse(count), stack));
        Self(counts)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// The innermost function that most of the samples lie in or beneath. If they have none in
    /// common, it is the one that ran most.
    pub fn blame<'a>(&self, profile: &'a Profile) -> Option<Blame<'a>> {
        let is_code = |line: &&Line| profile.functions[line.function].kind != FunctionKind::Marker;
        let mut totals: FxHashMap<FunctionId, (u64, StackId)> = FxHashMap::default();
        for &(stack, count) in &self.0 {
            for line in profile.lines(stack) {
                let (total, counted) = totals.entry(line.function).or_insert((0, StackId::MAX));
                if std::mem::replace(counted, stack) != stack {
                    *total += count;
                }
            }
        }
        let (all, total) = (self.count(), |line: &Line| totals[&line.function].0);
        let common = self.0.iter().filter_map(|&(stack, _)| {
            profile.lines(stack).filter(is_code).find(|line| 2 * total(line) > all)
        });
        let function = match common.min_by_key(|line| total(line)) {
            Some(line) => line.function,
            None => self.by_leaf(profile).first()?.lines[0].function,
        };
        Some(self.within(profile, function))
    }

    /// Each function that was running, the most sampled first.
    pub fn by_leaf<'a>(&self, profile: &'a Profile) -> Vec<Blame<'a>> {
        let mut leaves: FxHashMap<FunctionId, Self> = FxHashMap::default();
        for &(stack, count) in &self.0 {
            leaves.entry(profile.leaf(stack).lines[0].function).or_default().0.push((stack, count));
        }
        let blame = |(leaf, samples): (FunctionId, Self)| samples.within(profile, leaf);
        let mut blames: Vec<Blame<'a>> = leaves.into_iter().map(blame).collect();
        blames.sort_by_key(|blame| (Reverse(blame.samples), blame.lines[0].function));
        blames
    }

    /// `function` must be on one of the stacks.
    fn within<'a>(&self, profile: &'a Profile, function: FunctionId) -> Blame<'a> {
        let from = |stack| profile.lines(stack).skip_while(move |line| line.function != function);
        let mut lines: FxHashMap<&Line, (u64, Reverse<usize>)> = FxHashMap::default();
        for (index, &(stack, count)) in self.0.iter().enumerate() {
            if let Some(line) = from(stack).next() {
                lines.entry(line).or_insert((0, Reverse(index))).0 += count;
            }
        }
        let (_, Reverse(index)) = lines.values().copied().max().unwrap_or_default();
        let samples = lines.values().map(|(count, _)| count).sum();
        Blame { lines: from(self.0[index].0).collect(), samples }
    }
}

impl Cause {
    /// How much longer than usual it took.
    pub fn excess_ns(&self) -> u64 {
        self.ns.saturating_sub(self.usual_ns.unwrap_or(0))
    }
}

/// Adds up the causes of any number of intervals.
pub(super) struct Inquiry<'a> {
    schedule: &'a Schedule,
    parts: FxHashMap<(Actor, Option<SiteId>), Part>,
}

#[derive(Default)]
struct Part {
    ns: u64,
    samples: FxHashMap<StackId, u64>,
}

impl<'a> Inquiry<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        Self { schedule, parts: FxHashMap::default() }
    }

    fn add(&mut self, actor: Actor, blocked_at: Option<SiteId>, ns: u64) {
        let part = self.parts.entry((actor, blocked_at)).or_default();
        part.ns = part.ns.saturating_add(ns);
    }

    /// Adds what ran on a CPU, as far as `counts` accepts it, and gives that time.
    pub fn on_cpu(&mut self, cpu: CpuId, during: Interval, counts: impl Fn(&Slice) -> bool) -> u64 {
        let (schedule, mut sum) = (self.schedule, 0);
        let slices = during.among(&schedule.cpus[usize::from(cpu)].slices, |it| it.during);
        for slice in slices.iter().filter(|slice| counts(slice)) {
            let ns = slice.during.within(during).map_or(0, Interval::ns);
            self.add(slice.actor, None, ns);
            sum += ns;
        }
        for (actor, stack) in schedule.samples_in(cpu, during) {
            if let Some(part) = self.parts.get_mut(&(actor, None)) {
                *part.samples.entry(stack).or_default() += 1;
            }
        }
        sum
    }

    /// Adds what a task did, what ran while it was ready, and what those did for whom it waited.
    fn follow(&mut self, track: TrackId, during: Interval, depth: usize) {
        let schedule = self.schedule;
        for stretch in during.among(&schedule.tracks[track as usize].stretches, |it| it.during) {
            let Some(part) = stretch.during.within(during) else { continue };
            let State::Blocked { site, waker } = stretch.state else {
                self.follow_spins(track, stretch, part, depth);
                continue;
            };
            let sleep = |inquiry: &mut Self, part: Interval| {
                inquiry.add(Actor::Task(track), Some(site), part.ns());
            };
            match (schedule.sites[site as usize].object, waker) {
                (Some(object), _) if schedule.object(object).id == 0 => sleep(self, part),
                (Some(lock), _) if !schedule.object(lock).holds.is_empty() => {
                    self.follow_holders(lock, track, part, depth, sleep);
                }
                (_, Some(Actor::Task(waker))) if waker != track && depth < MAX_CHAIN => {
                    self.follow(waker, part, depth + 1);
                }
                _ => sleep(self, part),
            }
        }
    }

    /// Adds a part of a running or a ready stretch. Time spent spinning is the holder's.
    fn follow_spins(&mut self, track: TrackId, stretch: &Stretch, during: Interval, depth: usize) {
        let on_cpu = |inquiry: &mut Self, part| _ = inquiry.on_cpu(stretch.cpu, part, |_| true);
        let mut start = during.start;
        if matches!(stretch.state, State::Running { .. }) {
            for &(spin, lock) in during.among(&self.schedule.track(track).spins, |it| it.0) {
                let Some(part) = spin.within(during) else { continue };
                on_cpu(self, Interval { start, end: part.start });
                self.follow_holders(lock, track, part, depth, on_cpu);
                start = part.end;
            }
        }
        on_cpu(self, Interval { start, ..during });
    }

    /// Leaves to `otherwise` the times in which no other is known to hold the lock.
    fn follow_holders(
        &mut self,
        lock: ObjectId,
        waiter: TrackId,
        during: Interval,
        depth: usize,
        otherwise: impl Fn(&mut Self, Interval),
    ) {
        let mut start = during.start;
        let holds = during.among(&self.schedule.object(lock).holds, |it| it.during).iter();
        for hold in holds.filter(|hold| hold.holder != Actor::Task(waiter) && depth < MAX_CHAIN) {
            let Some(part) = hold.during.within(during) else { continue };
            otherwise(self, Interval { start, end: part.start });
            match hold.holder {
                Actor::Task(holder) => self.follow(holder, part, depth + 1),
                _ => _ = self.on_cpu(hold.cpu, part, |_| true),
            }
            start = part.end;
        }
        otherwise(self, Interval { start, ..during });
    }

    /// The greatest first.
    pub fn causes(self) -> Vec<Cause> {
        let cause = |((actor, blocked_at), Part { ns, samples })| Cause {
            actor,
            blocked_at,
            ns,
            usual_ns: None,
            samples: Samples::new(samples),
        };
        let mut causes: Vec<Cause> =
            self.parts.into_iter().map(cause).filter(|cause| cause.ns > 0).collect();
        causes.sort_by_key(|cause| (Reverse(cause.ns), cause.actor, cause.blocked_at));
        causes
    }
}

impl Schedule {
    /// What ran on a CPU, the longest first.
    pub fn ran_on(&self, cpu: CpuId, during: Interval) -> Vec<Cause> {
        let mut inquiry = Inquiry::new(self);
        inquiry.on_cpu(cpu, during, |_| true);
        inquiry.causes()
    }

    /// Where a task's time went: to itself, to what ran while it was ready, to the holders of the
    /// locks and the wakers that it waited for, and to sleep. Time of unknown state is left out.
    pub fn time_of(&self, track: TrackId, during: Interval) -> Vec<Cause> {
        let mut inquiry = Inquiry::new(self);
        inquiry.follow(track, during, 0);
        inquiry.causes()
    }

    /// Where a span's time went, as whoever ended it lived through it.
    pub fn causes_of(&self, span: &Span) -> Vec<Cause> {
        match span.ended_by.unwrap_or(span.begun_by) {
            (Actor::Task(track), _) if self.has_switches => self.time_of(track, span.during),
            (_, cpu) => self.ran_on(cpu, span.during),
        }
    }

    /// The samples that a CPU took, each with whose code it shows.
    pub fn samples_in(
        &self,
        cpu: CpuId,
        during: Interval,
    ) -> impl Iterator<Item = (Actor, StackId)> {
        let (cpu, Profile { timeline, entries, .. }) =
            (&self.cpus[usize::from(cpu)], &self.profile);
        let first = cpu.samples.partition_point(|&at| timeline[at as usize].time_ns < during.start);
        let moments = cpu.samples[first..].iter().map(|&at| &timeline[at as usize]);
        moments.take_while(move |moment| moment.time_ns < during.end).filter_map(|moment| {
            let mut index = cpu.slice_at(moment.time_ns)?;
            // The sampler's own handler shows what it interrupted.
            if Some(cpu.slices[index].actor) == self.sampler {
                index = index.checked_sub(1)?;
            }
            let entry = &entries[moment.entry as usize];
            let has_task = self.profile.tasks[entry.task].tid.is_some();
            let actor = match cpu.slices[index].actor {
                // On a coarse clock a switch can have the time of the sample before it.
                Actor::Task(_) if entry.idle => return None,
                Actor::Task(_) if entry.context == Context::Task && has_task => {
                    Actor::Task(self.track_of(entry.task))
                }
                actor => actor,
            };
            Some((actor, entry.stack))
        })
    }

    /// The handler that takes the samples, if it reports its entry: most samples of tasks fall in it.
    pub(super) fn find_sampler(&self) -> Option<Actor> {
        let (mut counts, mut all) = (vec![0; self.interrupts.len()], 0);
        for cpu in &self.cpus {
            let moments = cpu.samples.iter().map(|&at| &self.profile.timeline[at as usize]);
            let of_tasks = moments
                .filter(|it| self.profile.entries[it.entry as usize].context == Context::Task);
            for index in of_tasks.filter_map(|moment| cpu.slice_at(moment.time_ns)) {
                all += 1;
                if let Actor::Interrupt(id) = cpu.slices[index].actor {
                    counts[id as usize] += 1;
                }
            }
        }
        // A handler that hogs the CPU has most samples too, but many in each of its runs.
        let id = counts.iter().position(|&count| 2 * count > all)?;
        let handlers = self.cpus.iter().flat_map(|cpu| &cpu.handlers);
        let runs = handlers.filter(|handler| handler.interrupt as usize == id).count();
        (counts[id] <= runs && 10 * counts[id] >= 9 * all).then_some(Actor::Interrupt(id as u32))
    }
}
