//! What each CPU runs: its slices, its handlers and its gaps.

use super::Replay;
use super::locks::Waits;
use crate::model::schedule::{Actor, CpuId, Gap, Handler, InterruptId, Slice};

/// No machine nests its handlers deeper.
const MAX_NESTING: usize = 64;

#[derive(Default)]
pub(super) struct CpuState {
    /// When its slice began. `None` before its first event, and in a gap.
    since: Option<u64>,
    /// A task or an idle one.
    pub running: Option<Actor>,
    /// Those of whatever runs that is neither a task nor a handler.
    pub waits: Waits,
    /// The innermost is last.
    pub handlers: Vec<Entered>,
    /// When its gap began, and what is lost in it.
    gap: Option<(u64, Option<u64>)>,
}

pub(super) struct Entered {
    pub interrupt: InterruptId,
    since: u64,
    pub waits: Waits,
}

impl Replay<'_> {
    pub(super) fn cpu(&mut self, cpu: CpuId) -> &mut CpuState {
        &mut self.cpus[usize::from(cpu)]
    }

    /// Whose the CPU's events are.
    pub(super) fn actor(&self, cpu: CpuId) -> Actor {
        let state = &self.cpus[usize::from(cpu)];
        let handler = state.handlers.last().map(|it| Actor::Interrupt(it.interrupt));
        handler.or(state.running).unwrap_or(Actor::Unknown)
    }

    /// The same, told apart from its like on other CPUs. Only a task is one wherever it runs.
    pub(super) fn individual(&self, cpu: CpuId) -> (Actor, CpuId) {
        let actor = self.actor(cpu);
        (actor, if matches!(actor, Actor::Task(_)) { 0 } else { cpu })
    }

    /// To be called before the CPU's actor changes.
    pub(super) fn end_slice(&mut self, cpu: CpuId) {
        let (now, actor) = (self.now, self.actor(cpu));
        let Some(since) = self.cpu(cpu).since.as_mut().map(|it| std::mem::replace(it, now)) else {
            return;
        };
        let Some((during, _)) = self.clip(since).filter(|(during, _)| during.ns() > 0) else {
            return;
        };
        let slices = &mut self.schedule.cpus[usize::from(cpu)].slices;
        match slices.last_mut() {
            Some(last) if last.actor == actor && last.during.end == during.start => {
                last.during.end = during.end;
            }
            _ => slices.push(Slice { during, actor }),
        }
    }

    pub(super) fn enter(&mut self, cpu: CpuId, interrupt: InterruptId) {
        self.end_slice(cpu);
        if self.cpu(cpu).handlers.len() == MAX_NESTING {
            self.stuck = Some(self.cpu(cpu).handlers[MAX_NESTING / 2].interrupt);
            self.cpu(cpu).handlers.clear();
        }
        let entered = Entered { interrupt, since: self.now, waits: Waits::default() };
        self.cpu(cpu).handlers.push(entered);
    }

    pub(super) fn exit(&mut self, cpu: CpuId) {
        if self.cpu(cpu).handlers.is_empty() {
            // The events began inside this handler, so the time so far was not the task's.
            self.cpu(cpu).since = Some(self.now);
        } else {
            self.end_slice(cpu);
            self.leave_handler(cpu, true);
        }
    }

    fn leave_handler(&mut self, cpu: CpuId, has_ended: bool) {
        let Some(Entered { interrupt, since, .. }) = self.cpu(cpu).handlers.pop() else { return };
        if let Some((during, is_all)) = self.clip(since) {
            let handler = Handler { during, interrupt, is_whole: is_all && has_ended };
            self.schedule.cpus[usize::from(cpu)].handlers.push(handler);
        }
    }

    /// Notes that the CPU has an event.
    #[inline]
    pub(super) fn see(&mut self, cpu: CpuId) {
        if self.cpu(cpu).since.is_none() {
            self.cpu(cpu).since = Some(self.now);
            self.end_gap(cpu);
        }
    }

    pub(super) fn begin_gap(&mut self, cpu: CpuId, lost: Option<u64>, is_last: bool) {
        if let Some((_, so_far)) = &mut self.cpu(cpu).gap {
            *so_far = match (*so_far, lost) {
                (Some(0), None) | (None, Some(0) | None) => None,
                _ => Some(so_far.unwrap_or(0) + lost.unwrap_or(0)),
            };
            return;
        }
        self.lose_sight();
        self.forget_cpu(cpu);
        // A CPU whose tracing has stopped for good hides nothing.
        if !(is_last && lost == Some(0)) {
            self.cpu(cpu).gap = Some((self.now, lost));
            self.blind_cpus += 1;
        }
    }

    pub(super) fn end_gap(&mut self, cpu: CpuId) {
        let Some((since, lost)) = self.cpu(cpu).gap.take() else { return };
        self.blind_cpus -= 1;
        self.seen_since = self.now;
        let during = self.clip(since).map(|(during, _)| during);
        let during = during.filter(|during| during.ns() > 0 || lost.is_some_and(|lost| lost > 0));
        self.schedule.gaps.extend(during.map(|during| Gap { during, cpu, lost }));
    }

    /// Ends what the CPU is running, as far as it is known.
    pub(super) fn forget_cpu(&mut self, cpu: CpuId) {
        self.forget_running(cpu);
        while !self.cpu(cpu).handlers.is_empty() {
            self.leave_handler(cpu, false);
        }
        self.cpu(cpu).since = None;
    }
}
