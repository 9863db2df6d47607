//! Waits for objects, and who holds each lock.

use std::collections::VecDeque;

use super::Replay;
use crate::model::schedule::{Actor, CpuId, Hold, Interval, LockWait, ObjectId, SiteId};

/// How many holders of one lock are remembered after another has taken it.
const MAX_DISPLACED: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub site: SiteId,
    pub since: u64,
    pub cpu: CpuId,
    pub priority: Option<u8>,
    /// A wake-up ended it before the task slept.
    pub woken_at: Option<u64>,
    /// The waiter has since done something that a spinning one would not.
    pub has_moved_on: bool,
}

/// The waits that an actor has reported, and has neither slept in nor seen the end of.
#[derive(Clone, Copy, Default)]
pub(super) struct Waits {
    latest: Option<Wait>,
    /// On its way to sleep a task may spin for another lock, such as its run queue's.
    outer: Option<Wait>,
}

impl Waits {
    pub fn take(&mut self) -> Option<Wait> {
        std::mem::take(self).latest
    }

    pub fn wake(&mut self, now: u64) {
        if let Some(wait) = &mut self.latest {
            wait.woken_at.get_or_insert(now);
        }
    }
}

#[derive(Default)]
pub(super) struct LockState {
    held: Option<Held>,
    /// It has been taken or released since the last gap.
    is_known: bool,
    /// The first wait for it, while it is not known who holds it.
    waited_since: Option<u64>,
    /// Those who held it when another took it. Their releases are not the new holder's.
    displaced: VecDeque<(Actor, CpuId)>,
    is_listed: bool,
    habits: Habits,
}

#[derive(Clone, Copy)]
struct Held {
    by: (Actor, CpuId),
    cpu: CpuId,
    since: u64,
    depth: u64,
}

/// What has been done with an object, in the whole capture.
#[derive(Clone, Copy, Default)]
struct Habits {
    is_taken_or_released: bool,
    is_released_by_holder: bool,
    is_released_by_another: bool,
    is_awaited_by_holder: bool,
}

impl Habits {
    /// A semaphore that one side gives and the other takes is a signal: nobody holds it.
    fn are_a_locks(self) -> bool {
        let is_signal =
            self.is_awaited_by_holder && self.is_released_by_another && !self.is_released_by_holder;
        self.is_taken_or_released && !is_signal
    }
}

impl Replay<'_> {
    fn waits(&mut self, cpu: CpuId) -> &mut Waits {
        let state = &mut self.cpus[usize::from(cpu)];
        match (state.handlers.last_mut(), state.running) {
            (Some(handler), _) => &mut handler.waits,
            (None, Some(Actor::Task(track))) => &mut self.tasks[track as usize].waits,
            (None, _) => &mut state.waits,
        }
    }

    fn lock(&mut self, object: ObjectId) -> &mut LockState {
        let lock = &mut self.locks[object as usize];
        if !std::mem::replace(&mut lock.is_listed, true) {
            self.known_locks.push(object);
        }
        lock
    }

    fn object_of(&self, wait: Wait) -> Option<ObjectId> {
        self.schedule.sites[wait.site as usize].object
    }

    pub(super) fn move_on(&mut self, cpu: CpuId) {
        let Waits { latest, outer } = self.waits(cpu);
        latest.iter_mut().chain(outer).for_each(|wait| wait.has_moved_on = true);
    }

    pub(super) fn wait(&mut self, cpu: CpuId, site: SiteId) {
        let (now, waiter, mut priority) = (self.now, self.individual(cpu), None);
        if let (Actor::Task(track), _) = waiter {
            self.note_wait(track);
            priority = self.task(track).priority;
        }
        let wait = Wait { site, since: now, cpu, priority, woken_at: None, has_moved_on: false };
        let (object, last) = (self.object_of(wait), self.waits(cpu).latest);
        // Of two waits for one object, the first has ended, and nothing says when.
        let outer = last.filter(|&last| self.object_of(last) != object);
        *self.waits(cpu) = Waits { latest: Some(wait), outer };
        if let Some(object) = object {
            let lock = self.lock(object);
            lock.habits.is_awaited_by_holder |= lock.held.is_some_and(|held| held.by == waiter);
            lock.waited_since.get_or_insert(now);
        }
    }

    pub(super) fn write_wait(&mut self, wait: Wait, waiter: Actor, end: u64, has_end: bool) {
        let (Some(object), Wait { site, since, cpu, priority, .. }) = (self.object_of(wait), wait)
        else {
            return;
        };
        let during = self.clip_interval(Interval { start: since, end });
        let object = &mut self.schedule.objects[object as usize];
        if let Some((during, is_all)) = during.filter(|_| object.id != 0) {
            let is_whole = is_all && has_end;
            object.waits.push(LockWait { during, waiter, site, priority, cpu, is_whole });
        }
    }

    fn write_spin(&mut self, wait: Wait, waiter: Actor, end: u64, has_end: bool) {
        self.write_wait(wait, waiter, end, has_end);
        let during = self.clip_interval(Interval { start: wait.since, end });
        if let (Actor::Task(track), Some((during, _)), Some(lock)) =
            (waiter, during, self.object_of(wait))
        {
            self.schedule.tracks[track as usize].spins.push((during, lock));
        }
    }

    fn write_hold(&mut self, object: ObjectId, held: Held, has_ends: bool) {
        if let Some((during, is_all)) = self.clip(held.since) {
            let hold =
                Hold { during, holder: held.by.0, cpu: held.cpu, is_whole: is_all && has_ends };
            self.schedule.objects[object as usize].holds.push(hold);
        }
    }

    pub(super) fn acquire(&mut self, cpu: CpuId, object: ObjectId) {
        let (now, taker, Waits { latest, outer }) =
            (self.now, self.individual(cpu), *self.waits(cpu));
        if let Some(wait) = latest.filter(|&wait| self.object_of(wait) == Some(object)) {
            // What is left may give a sleep its object, but was no spin.
            let latest = outer.map(|outer| Wait { has_moved_on: true, ..outer });
            *self.waits(cpu) = Waits { latest, outer: None };
            if !wait.has_moved_on {
                self.write_spin(wait, taker.0, wait.woken_at.unwrap_or(now), true);
            }
        }
        let lock = self.lock(object);
        (lock.is_known, lock.habits.is_taken_or_released) = (true, true);
        if let Some(held) = lock.held.as_mut().filter(|held| held.by == taker) {
            held.depth += 1;
            return;
        }
        lock.displaced.retain(|&displaced| displaced != taker);
        if let Some(last) = lock.held.replace(Held { by: taker, cpu, since: now, depth: 1 }) {
            lock.displaced.push_front(last.by);
            lock.displaced.truncate(MAX_DISPLACED);
            self.write_hold(object, last, true);
        }
    }

    pub(super) fn release(&mut self, cpu: CpuId, object: ObjectId) {
        let giver = self.individual(cpu);
        let lock = self.lock(object);
        let was_known = std::mem::replace(&mut lock.is_known, true);
        lock.habits.is_taken_or_released = true;
        if let Some(index) = lock.displaced.iter().position(|&displaced| displaced == giver) {
            lock.displaced.remove(index);
            lock.habits.is_released_by_holder = true;
            return;
        }
        match &mut lock.held {
            Some(held) if held.by == giver && held.depth > 1 => held.depth -= 1,
            &mut Some(held) => {
                lock.held = None;
                lock.habits.is_released_by_holder |= held.by == giver;
                lock.habits.is_released_by_another |= held.by != giver;
                self.write_hold(object, held, true);
            }
            // It was taken before the events began, and has been held since somebody waited.
            None => {
                let since = lock.waited_since.filter(|_| !was_known);
                if let (Some(since), Actor::Task(_)) = (since, giver.0) {
                    self.write_hold(object, Held { by: giver, cpu, since, depth: 1 }, false);
                }
            }
        }
    }

    /// Ends the waits that are known to last until now.
    pub(super) fn cut_waits(&mut self) {
        let mut spinners = Vec::new();
        let mut tracks = self.known_tasks.clone();
        for &cpu in &self.active {
            let state = &mut self.cpus[usize::from(cpu)];
            spinners.push((state.running.unwrap_or(Actor::Unknown), state.waits.take()));
            let handlers = state.handlers.iter_mut();
            spinners.extend(handlers.map(|it| (Actor::Interrupt(it.interrupt), it.waits.take())));
            if let Some(Actor::Task(track)) = state.running {
                tracks.push(track);
            }
        }
        for track in tracks {
            spinners.push((Actor::Task(track), self.task(track).waits.take()));
            if let Some(wait) = self.task(track).asleep.take() {
                self.write_wait(wait, Actor::Task(track), self.now, false);
            }
        }
        for (waiter, wait) in spinners {
            let Some(wait) = wait.filter(|it| !it.has_moved_on && it.woken_at.is_none()) else {
                continue;
            };
            // It may have given up in silence, unless the lock has never been free since.
            let held = self.object_of(wait).and_then(|object| self.locks[object as usize].held);
            if held.is_some_and(|held| held.since <= wait.since) {
                self.write_spin(wait, waiter, self.now, false);
            }
        }
    }

    pub(super) fn cut_locks(&mut self) {
        for object in std::mem::take(&mut self.known_locks) {
            let LockState { held, habits, .. } = std::mem::take(&mut self.locks[object as usize]);
            self.locks[object as usize].habits = habits;
            if let Some(held) = held {
                self.write_hold(object, held, false);
            }
        }
    }

    /// Leaves holds and waits only to the objects that have turned out to be locks.
    pub(super) fn settle_locks(&mut self) {
        for (object, lock) in self.schedule.objects.iter_mut().zip(&self.locks) {
            if !lock.habits.are_a_locks() {
                (object.holds, object.waits) = Default::default();
            }
            object.waits.sort_by_key(|wait| wait.during.start);
        }
    }
}
