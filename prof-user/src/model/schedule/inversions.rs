//! Finds priority inversions: a task waits for a lock whose holder is ready, and is kept off the
//! CPU by a task that is less urgent than the waiter.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::causes::{Inquiry, MAX_CHAIN};
use super::{Actor, Cause, Interval, LockWait, ObjectId, Schedule, Slice, State, Stretch, TrackId};

/// All the times that one task suffered one on one lock, with one holder.
#[derive(Debug)]
pub struct Inversion {
    pub lock: ObjectId,
    pub waiter: TrackId,
    /// It holds the lock, or one that the lock's holder waits for.
    pub holder: TrackId,
    /// Of the waits in which it happened.
    pub count: u64,
    /// The time that the less urgent tasks ran, in all of them.
    pub ns: u64,
    /// The wait in which they ran longest, and for how long.
    pub worst: (LockWait, u64),
    /// Those tasks, the longest first. Never empty.
    pub causes: Vec<Cause>,
}

struct Case<'a> {
    inquiry: Inquiry<'a>,
    /// By the wait's index.
    ns: BTreeMap<usize, u64>,
}

/// The search on one lock.
struct Search<'a> {
    schedule: &'a Schedule,
    /// By waiter and holder.
    cases: BTreeMap<(TrackId, TrackId), Case<'a>>,
}

#[derive(Clone, Copy)]
struct Victim {
    wait: usize,
    track: TrackId,
    priority: u8,
}

impl Schedule {
    /// Those of the chosen waiters, the worst first. Without priorities there are none.
    pub fn inversions(&self) -> Vec<Inversion> {
        let mut inversions = Vec::new();
        for (lock, object) in (0..).zip(&self.objects) {
            let mut search = Search { schedule: self, cases: BTreeMap::new() };
            self.most_urgent(&object.waits, |victim, during| search.lock(victim, lock, during, 0));
            for ((waiter, holder), Case { inquiry, ns }) in search.cases {
                let worst = ns.iter().max_by_key(|&(&wait, &ns)| (ns, Reverse(wait)));
                inversions.extend(worst.map(|(&wait, &worst_ns)| Inversion {
                    lock,
                    waiter,
                    holder,
                    count: ns.len() as u64,
                    ns: ns.values().sum(),
                    worst: (object.waits[wait], worst_ns),
                    causes: inquiry.causes(),
                }));
            }
        }
        inversions.sort_by_key(|inversion| Reverse(inversion.worst.1));
        inversions
    }

    /// Cuts the time in which tasks wait into pieces, each with the most urgent of them.
    fn most_urgent(&self, waits: &[LockWait], mut visit: impl FnMut(Victim, Interval)) {
        let victims = waits.iter().enumerate().filter_map(|(wait, it)| match it.waiter {
            Actor::Task(track) if self.is_chosen(it.waiter, it.cpu) => {
                Some((it.priority?, Reverse(wait), track))
            }
            _ => None,
        });
        let (mut victims, mut waiting, mut now) =
            (victims.peekable(), BinaryHeap::<(u8, Reverse<usize>, TrackId)>::new(), 0);
        loop {
            let next = victims.peek().map(|&(_, Reverse(wait), _)| waits[wait].during.start);
            let until = next.unwrap_or(u64::MAX);
            while let Some(&(priority, Reverse(wait), track)) = waiting.peek() {
                let end = waits[wait].during.end.min(until);
                if now < end {
                    visit(Victim { wait, track, priority }, Interval { start: now, end });
                    now = end;
                }
                if waits[wait].during.end > until {
                    break;
                }
                waiting.pop();
            }
            let Some(victim) = victims.next() else { return };
            waiting.push(victim);
            now = until;
        }
    }

    /// The priority with which a task ran then.
    fn priority_during(&self, track: TrackId, during: Interval) -> Option<u8> {
        during.among(&self.track(track).stretches, |it| it.during).iter().find_map(priority)
    }

    /// What a task inherits while it is ready shows only when it runs again.
    fn priority_when_ready(&self, track: TrackId, ready: &Stretch) -> Option<u8> {
        let Interval { start, end } = ready.during;
        let stretches = &self.track(track).stretches;
        let next = stretches.get(stretches.partition_point(|it| it.during.start < end));
        let last = || self.priority_during(track, Interval { start: start.checked_sub(1)?, end });
        let next = next.filter(|next| next.during.start == end).and_then(priority);
        next.or_else(last).or(self.track(track).priority)
    }
}

fn priority(stretch: &Stretch) -> Option<u8> {
    if let State::Running { priority } = stretch.state { priority } else { None }
}

impl Search<'_> {
    fn lock(&mut self, victim: Victim, lock: ObjectId, during: Interval, depth: usize) {
        let schedule = self.schedule;
        for hold in during.among(&schedule.object(lock).holds, |it| it.during) {
            let (Actor::Task(holder), Some(held)) = (hold.holder, hold.during.within(during))
            else {
                continue;
            };
            // Only one who is less urgent by nature can be kept waiting by such a task.
            let is_less_urgent =
                schedule.track(holder).priority.is_some_and(|own| own < victim.priority);
            for stretch in held.among(&schedule.track(holder).stretches, |it| it.during) {
                match (stretch.state, stretch.during.within(held)) {
                    (State::Ready { .. }, Some(part)) if is_less_urgent => {
                        self.ready(victim, holder, stretch, part);
                    }
                    (State::Blocked { site, .. }, Some(part)) if depth < MAX_CHAIN => {
                        if let Some(next) = schedule.sites[site as usize].object {
                            self.lock(victim, next, part, depth + 1);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn ready(&mut self, victim: Victim, holder: TrackId, stretch: &Stretch, during: Interval) {
        let schedule = self.schedule;
        let Some(own) = schedule.priority_when_ready(holder, stretch) else { return };
        // One below the holder runs only until the scheduler gets its turn.
        let between = own..victim.priority;
        let is_between = |slice: &Slice| {
            matches!(slice.actor, Actor::Task(track) if track != victim.track
                && schedule.priority_during(track, slice.during).is_some_and(|it| between.contains(&it)))
        };
        if !between.is_empty() {
            let new = || Case { inquiry: Inquiry::new(schedule), ns: BTreeMap::new() };
            let case = self.cases.entry((victim.track, holder)).or_insert_with(new);
            match case.inquiry.on_cpu(stretch.cpu, during, is_between) {
                0 => {}
                ns => *case.ns.entry(victim.wait).or_default() += ns,
            }
        }
    }
}
