//! Each task's way between running, ready and blocked.

use super::Replay;
use super::locks::{Wait, Waits};
use crate::capture::{Context, Leaving};
use crate::model::schedule::{Actor, CpuId, InterruptId, State, Stretch, TrackId, Wakeup};

#[derive(Default)]
pub(super) struct TaskState {
    /// `None` while its state is unknown.
    open: Option<Open>,
    pub priority: Option<u8>,
    pub waits: Waits,
    /// The wait in which it went to sleep, until it runs again.
    pub asleep: Option<Wait>,
    /// A wake-up that came while it was still running.
    early: Option<EarlyWake>,
    /// It ran again and no wake-up had come. One may yet, from a CPU whose clock is ahead.
    is_owed_a_wake: bool,
    is_listed: bool,
}

#[derive(Clone, Copy)]
struct Open {
    state: State,
    since: u64,
    cpu: CpuId,
    /// The state began at `since`, and not at some time before.
    has_start: bool,
}

#[derive(Clone, Copy)]
struct EarlyWake {
    wakeup: Wakeup,
    /// It may not be meant for the sleep that follows. If that sleep has a wake-up of its own, it
    /// was not; if the task runs again without one, it was.
    is_doubtful: bool,
}

impl Replay<'_> {
    pub(super) fn task(&mut self, track: TrackId) -> &mut TaskState {
        &mut self.tasks[track as usize]
    }

    fn track_of(&mut self, who: u32) -> TrackId {
        let role = self.cast.roles[who as usize];
        let owner = self.id_owners.entry(role.id).or_insert(role.track);
        if role.is_announced {
            *owner = role.track;
        }
        *owner
    }

    fn open(&mut self, track: TrackId, state: State, cpu: CpuId, has_start: bool) {
        let is_running = matches!(state, State::Running { .. });
        if is_running || self.blind_cpus == 0 {
            self.task(track).open = Some(Open { state, since: self.now, cpu, has_start });
        }
        if !is_running && !std::mem::replace(&mut self.task(track).is_listed, true) {
            self.known_tasks.push(track);
        }
    }

    fn write(&mut self, track: TrackId, open: Open, has_end: bool) {
        let Open { state, since, cpu, has_start } = open;
        let Some((during, is_all)) = self.clip(since) else { return };
        let is_whole = has_start && has_end && is_all;
        if is_whole || during.ns() > 0 {
            let stretch = Stretch { during, state, cpu, is_whole };
            self.schedule.tracks[track as usize].stretches.push(stretch);
        }
    }

    fn close(&mut self, track: TrackId, has_end: bool) {
        if let Some(open) = self.task(track).open.take() {
            self.write(track, open, has_end);
        }
    }

    fn note_wakeup(&mut self, wakeup: Wakeup) {
        if (self.window.start..self.window.end).contains(&wakeup.time_ns) {
            self.schedule.wakeups.push(wakeup);
        }
    }

    /// A switch, or without `left` the word on who is running already.
    pub(super) fn run(&mut self, cpu: CpuId, runner: u32, left: Option<Leaving>) {
        let (who, is_idle, priority) = self.cast.runners[runner as usize];
        let track = self.track_of(who);
        let next = if is_idle { Actor::Idle(track) } else { Actor::Task(track) };
        let stays = self.cpu(cpu).running == Some(next)
            && !matches!(left, Some(Leaving::Blocked | Leaving::Exited));
        if stays {
            if !is_idle && priority.is_some_and(|it| Some(it) != self.task(track).priority) {
                self.close(track, true);
                self.start_running(track, cpu, priority, true);
            }
            return;
        }
        match (self.cpu(cpu).running, left) {
            (Some(Actor::Task(last)), Some(left)) => {
                self.end_slice(cpu);
                self.switch_out(last, cpu, left);
            }
            _ => self.forget_running(cpu),
        }
        self.cpu(cpu).waits = Waits::default();
        if !is_idle {
            self.switch_in(track, cpu, left.is_some());
            self.start_running(track, cpu, priority, left.is_some());
        }
        self.cpu(cpu).running = Some(next);
    }

    fn start_running(&mut self, track: TrackId, cpu: CpuId, priority: Option<u8>, is_new: bool) {
        self.task(track).priority = priority;
        let lowest = &mut self.schedule.tracks[track as usize].priority;
        *lowest = lowest.iter().copied().chain(priority).min();
        self.open(track, State::Running { priority }, cpu, is_new);
    }

    fn switch_out(&mut self, track: TrackId, cpu: CpuId, left: Leaving) {
        self.close(track, true);
        let early = self.task(track).early.take();
        let sure = early.filter(|early| !early.is_doubtful);
        let state = match left {
            Leaving::Exited => {
                self.task(track).waits = Waits::default();
                return;
            }
            Leaving::Blocked => {
                // A switching interrupt may report the wait on the task's behalf.
                let handlers = self.cpu(cpu).handlers.last_mut();
                let reported = handlers.and_then(|handler| handler.waits.take());
                let own = self.task(track).waits.take();
                let priority = self.task(track).priority;
                let wait = reported.map(|wait| Wait { priority, ..wait }).or(own);
                self.task(track).asleep = wait;
                // The wait was reported after the wake-up, as `note_wait` would have seen.
                let is_sure = sure
                    .is_some_and(|it| reported.is_none_or(|wait| wait.since <= it.wakeup.time_ns));
                if is_sure {
                    State::Ready { was_woken: true }
                } else {
                    self.task(track).early = early.filter(|_| self.blind_cpus == 0);
                    State::Blocked { site: wait.map_or(0, |wait| wait.site), waker: None }
                }
            }
            Leaving::Yielded => State::Ready { was_woken: early.is_some() },
            _ => State::Ready { was_woken: false },
        };
        if let (Some(early), State::Ready { was_woken: true }, 0) = (early, state, self.blind_cpus)
        {
            self.note_wakeup(early.wakeup);
        }
        self.open(track, state, cpu, true);
    }

    fn switch_in(&mut self, track: TrackId, cpu: CpuId, is_switch: bool) {
        let early = self.task(track).early.take();
        self.task(track).is_owed_a_wake = false;
        match self.task(track).open {
            // The other CPU's switch is stamped a little later.
            Some(Open { state: State::Running { .. }, cpu: other, .. }) => {
                self.forget_running(other);
            }
            // It has been running for who knows how long.
            Some(_) if !is_switch => {
                (self.task(track).open, self.task(track).asleep) = (None, None)
            }
            Some(mut open) => {
                if let Some(early) = early {
                    self.note_wakeup(early.wakeup);
                    open.state = State::Ready { was_woken: true };
                }
                match open.state {
                    State::Ready { .. } => open.cpu = cpu,
                    _ => self.task(track).is_owed_a_wake = true,
                }
                self.write(track, open, true);
            }
            None => {}
        }
        if let Some(wait) = self.task(track).asleep.take() {
            self.write_wait(wait, Actor::Task(track), self.now, true);
        }
    }

    /// From now on it is not known which task the CPU runs.
    pub(super) fn forget_running(&mut self, cpu: CpuId) {
        self.end_slice(cpu);
        if let Some(Actor::Task(track)) = self.cpu(cpu).running.take() {
            self.close(track, false);
            (self.task(track).early, self.task(track).waits) = Default::default();
        }
    }

    pub(super) fn wake(&mut self, cpu: CpuId, who: u32, by: Context) {
        let task = self.track_of(who);
        let unnumbered = (self.schedule.interrupts.len() - 1) as InterruptId;
        let waker = match (self.actor(cpu), by) {
            (_, Context::Switch) => Actor::Scheduler,
            (handler @ Actor::Interrupt(_), _) => handler,
            (_, Context::Interrupt) => Actor::Interrupt(unnumbered),
            (actor, _) => actor,
        };
        let wakeup = Wakeup { time_ns: self.now, task, waker, cpu };
        let last_cpu = match self.tasks[task as usize].open {
            Some(Open { state: State::Running { .. }, cpu: own, .. }) => {
                let state = self.task(task);
                let is_doubtful = std::mem::take(&mut state.is_owed_a_wake) && own != cpu;
                state.early.take_if(|early| early.is_doubtful);
                state.early.get_or_insert(EarlyWake { wakeup, is_doubtful });
                return state.waits.wake(wakeup.time_ns);
            }
            Some(Open { state: State::Ready { .. }, .. }) => return,
            Some(open @ Open { state: State::Blocked { site, .. }, .. }) => {
                let state = State::Blocked { site, waker: Some(waker) };
                self.write(task, Open { state, ..open }, true);
                open.cpu
            }
            None if self.blind_cpus > 0 || self.cast.idle_tracks.contains(&task) => return,
            None => cpu,
        };
        self.task(task).early = None;
        self.note_wakeup(wakeup);
        self.open(task, State::Ready { was_woken: true }, last_cpu, true);
    }

    /// A running task has reported a wait, so a wake-up before it may have been for another.
    pub(super) fn note_wait(&mut self, track: TrackId) {
        if let Some(early) = &mut self.task(track).early {
            early.is_doubtful = true;
        }
    }

    pub(super) fn cut_tasks(&mut self) {
        for track in std::mem::take(&mut self.known_tasks) {
            let task = self.task(track);
            task.is_listed = false;
            if !matches!(task.open, Some(Open { state: State::Running { .. }, .. })) {
                task.early = None;
                self.close(track, false);
            }
        }
    }
}
