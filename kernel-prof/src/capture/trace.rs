//! From a kernel's hook to an event in its CPU's ring.

use core::hint::cold_path;
use core::sync::atomic::Ordering::Relaxed;

use super::Sampler;
use crate::format::trace::{HAS_MORE, RUNNING, SWITCH, WAIT, rank};
use crate::kernel::{Kernel, Registers};
use crate::store::trace::{Entry, Label, OPENING, STACK_NUMBER_STEP, TraceLane};
use crate::store::{Place, Storage};
use crate::walk;

impl<K: Kernel, S: Storage> Sampler<K, S> {
    #[inline(always)]
    pub(crate) fn is_tracing(&self) -> bool {
        (K::IS_DYNAMIC || self.kernel.trace().is_some())
            && self.store.settings.traced_session.get() != 0
    }

    /// Records an event about the task with this id.
    #[inline(always)]
    pub(crate) fn trace_task(&self, label: Label, id: u64) {
        let Entry { subject, extra, .. } = self.entry_of_task(label, id);
        self.trace(label, subject, extra);
    }

    #[inline(always)]
    pub(crate) fn entry_of_task(&self, label: Label, id: u64) -> Entry {
        Entry { label, subject: id as usize, extra: self.store.tasks().moment() as usize }
    }

    /// Records an event. Its parts come singly, so that they pass in registers.
    #[inline(never)]
    pub(crate) fn trace(&self, label: Label, subject: usize, extra: usize) {
        self.trace_in_line(Entry { label, subject, extra });
    }

    #[inline(always)]
    pub(crate) fn trace_in_line(&self, entry: Entry) {
        let Some(lane) = self.trace_lane() else { return };
        if self.is_open(&lane) {
            self.push(&lane, entry);
        } else {
            self.open(entry.label, entry.subject, entry.extra);
        }
    }

    #[inline(always)]
    fn trace_lane(&self) -> Option<TraceLane<'_>> {
        self.kernel.trace()?.lane(self.kernel.cpu())
    }

    /// A loss shuts a ring, and so does a new session.
    #[inline(always)]
    fn is_open(&self, lane: &TraceLane<'_>) -> bool {
        let session = self.store.settings.traced_session.get();
        lane.cpu.lost.get().wrapping_add(session) == lane.cpu.opened_at.get()
    }

    /// Says whether the event was stored. If not, it is counted.
    #[inline(always)]
    fn push(&self, lane: &TraceLane<'_>, entry: Entry) -> bool {
        let events = lane.events();
        // A task that has been moved to another CPU would lend its event to its successor.
        while let Some(offer) = events.offer()
            && self.kernel.cpu() == lane.number
        {
            if offer.take(entry.pack(self.kernel.now())) {
                if offer.used == events.slots.len() / 2 {
                    cold_path();
                    self.kernel.half_full();
                }
                return true;
            }
        }
        lose(lane)
    }

    /// Records an event in a ring that is shut, after a note of the gap and of the running task.
    /// It stays shut until it has nearly emptied: one long stretch tells more than many scraps.
    #[cold]
    #[inline(never)]
    fn open(&self, label: Label, subject: usize, extra: usize) {
        let Some(lane) = self.trace_lane() else { return };
        if lane.events().used() > lane.events().slots.len() / 4 {
            lose(&lane);
            return;
        }
        let (lost, session) = (lane.cpu.lost.get(), self.store.settings.traced_session.get());
        let note = Entry { label: Label::new(OPENING), subject: lost, extra: session };
        if !self.push_apart(lane.number, &note) {
            return;
        }
        // Only now, or an event that interrupts this one could come before the note.
        lane.cpu.opened_at.set(lost.wrapping_add(session));
        // During a switch, the kernel's answer could be either task.
        if label.kind() != SWITCH {
            let task = self.kernel.task();
            let running = Label::new(RUNNING).with_measure(rank(task.idle, None) as usize);
            self.push_apart(lane.number, &self.entry_of_task(running, task.id));
        }
        if self.is_open(&lane) {
            self.push_apart(lane.number, &Entry { label, subject, extra });
        } else {
            lose(&lane);
        }
    }

    #[inline(never)]
    fn push_apart(&self, cpu: usize, entry: &Entry) -> bool {
        let Some(trace) = self.kernel.trace() else { return false };
        trace.lane(cpu).is_some_and(|lane| self.push(&lane, *entry))
    }

    /// Records a wait with the stack under `registers`. It goes without one if it has interrupted
    /// another's walk, or the stack finds no room.
    #[inline(never)]
    pub(crate) fn trace_wait(&self, object: usize, registers: &Registers) {
        let lane = self.trace_lane().filter(|lane| self.is_open(lane) && lane.cpu.gate.enter(true));
        let Some(lane) = lane else { return self.trace(Label::new(WAIT), object, 0) };
        lane.cpu.stack_number.add(STACK_NUMBER_STEP);
        for place in [Place::Head, Place::Start] {
            if self.store_stack(&lane, registers, place) {
                break;
            }
        }
        // Inside the gate, so that waits and stacks are in the same order. Even without its stack
        // the wait has the number, by which the reader frees the stacks of lost waits.
        let label = Label::new(WAIT).with_detail(HAS_MORE);
        let wait = Entry { label, subject: object, extra: lane.cpu.stack_number.get() };
        if self.is_open(&lane) {
            self.push_apart(lane.number, &wait)
        } else {
            lose(&lane)
        };
        lane.cpu.gate.leave();
    }

    #[inline(always)]
    fn store_stack(&self, lane: &TraceLane<'_>, registers: &Registers, place: Place) -> bool {
        let Some((start, [first, room @ ..])) = lane.stacks().room(place) else { return false };
        let guide = self.guide(lane.workspace(), &lane.cpu.workspace_epoch);
        // SAFETY: we hold the gate, and nothing but walks uses those words.
        let words = unsafe { walk::capture(&self.kernel, &guide, registers, room) };
        let Some(words) = words else { return false };
        first.set(lane.cpu.stack_number.get() | (1 + words));
        lane.stacks().commit(start + 1 + words);
        true
    }
}

/// Counts an event as lost, and gives `false`.
#[inline(always)]
fn lose(lane: &TraceLane<'_>) -> bool {
    cold_path();
    // Relaxed: the counter guards no other memory.
    lane.cpu.lost.increment(Relaxed);
    false
}
