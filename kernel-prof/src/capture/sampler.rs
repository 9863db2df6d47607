//! From an interrupt or a hook to a record in the ring. It reads from top to bottom.

use core::hint::{black_box, cold_path};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::fence;

use super::interval::lateness;
use super::tasks;
use crate::kernel::{Kernel, Registers};
use crate::store::record::{Draft, Flags};
use crate::store::settings::{Mode, Settings, Source};
use crate::store::{Cpu, Lane, Place, Storage, Store};
use crate::sync::{HAS_SWAP, Hook, Word};
use crate::walk::{self, Guide};

/// Whether the usual sample is worth a copy of the path, made for it alone. It is not worth a
/// microcontroller's flash.
const HAS_SHORT_CUT: bool = cfg!(target_pointer_width = "64");

/// Masks of events.
const EVERY_EVENT: u32 = u32::MAX;
const FIRST_EVENT: u32 = 1;

/// All that the interrupt can reach.
#[repr(C)]
pub(crate) struct Sampler<K, S> {
    pub(crate) kernel: K,
    pub(crate) store: Store<S>,
    /// Set by an ordinary start: see [`pressure`](super::pressure).
    pub(crate) thin_out: Hook<Policy<K, S>>,
    /// Set by that of a flight recorder: see [`overwrite`](super::overwrite).
    pub(crate) overwrite: Hook<Policy<K, S>>,
    /// Set by a start with allow-lists.
    pub(crate) admits: Hook<fn(&Self) -> bool>,
}

/// What a session does about room in a ring. It says where to try a sample next, if anywhere.
pub(crate) type Policy<K, S> = fn(&Sampler<K, S>, &Cpu, Flags, Attempt) -> Option<Place>;

/// What has become of a sample so far: one of the constants, or the length with which it was stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attempt(pub(super) usize);

impl Attempt {
    pub(super) const NO_ROOM_AT_HEAD: Self = Self(0);
    pub(super) const NO_ROOM_AT_START: Self = Self(1);
    pub(super) const UNTRIED: Self = Self(2);
    /// It is stored, and no policy need know.
    const DONE: Self = Self(usize::MAX);
}

impl<K: Kernel, S: Storage> Sampler<K, S> {
    /// The timer's entry.
    #[inline(always)]
    pub(crate) fn tick(&self, registers: &Registers, late_us: u32) {
        let listeners = self.store.settings.listeners(Source::TIMER);
        if !listeners.are_any() {
            return;
        }
        if !HAS_SHORT_CUT {
            self.enter::<false>(Source::TIMER, EVERY_EVENT, registers, late_us);
        } else if listeners.is_first_alone() && late_us == 0 {
            self.enter::<true>(Source::TIMER, FIRST_EVENT, registers, 0);
        } else {
            // The copy lets the short cut keep its own in the processor's registers.
            self.fire(Source::TIMER, EVERY_EVENT, &black_box(*registers), late_us);
        }
    }

    /// Any source's entry.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    pub(crate) fn fire(&self, source: Source, among: u32, registers: &Registers, late_us: u32) {
        self.enter::<false>(source, among, registers, late_us);
    }

    /// Counts each event that listens to `source` and has its bit in `among`, and takes the
    /// samples that are due. The short cut is for a single event.
    #[inline(always)]
    fn enter<const IS_SHORT_CUT: bool>(
        &self,
        source: Source,
        among: u32,
        registers: &Registers,
        late_us: u32,
    ) {
        let settings = &self.store.settings;
        let Some(Lane { cpu, .. }) = self.store.memory.lane(self.kernel.cpu()) else {
            cold_path();
            return settings.strays.add(usize::from(!settings.mode().contains(Mode::COUNT_ONLY)));
        };
        let holds_gate = cpu.gate.enter(source.is_hook());
        let mut events = settings.listeners(source).events() & among;
        while events != 0 {
            let event = events.trailing_zeros() as usize;
            events &= events - 1;
            let is_due = self.count(cpu, source, event);
            if is_due && holds_gate {
                let lateness = if late_us == 0 { 0 } else { lateness(settings, cpu, late_us) };
                self.take::<IS_SHORT_CUT>(cpu, registers, Flags::new(registers, event, lateness));
            } else if is_due {
                cold_path();
                tally(&cpu.nested, source);
            }
            if IS_SHORT_CUT {
                break;
            }
        }
        if holds_gate {
            cpu.gate.leave();
        }
    }

    /// Counts an event, and says whether a sample is due.
    #[inline(always)]
    fn count(&self, cpu: &Cpu, source: Source, event: usize) -> bool {
        let settings = &self.store.settings;
        let Some(count) = cpu.counts.get(event).map(|count| tally(count, source)) else {
            return false;
        };
        (!source.is_hook() || count.checked_rem(settings.period(event)) == Some(0))
            && !settings.mode().contains(Mode::COUNT_ONLY)
    }

    /// Takes one sample on a CPU, which is stored, binned, filtered or lost.
    #[inline(always)]
    fn take<const IS_SHORT_CUT: bool>(&self, cpu: &Cpu, registers: &Registers, flags: Flags) {
        cpu.taken.add(1);
        // Release: pairs with the fence in the account's `tally`.
        fence(Release);
        cpu.user_hits.add(usize::from(registers.user));

        let is_plain = (self.store.settings.mode().bits() | cpu.gap.is_open.get()) == 0;
        if !IS_SHORT_CUT {
            self.store_sample(cpu, registers, flags, is_plain);
        } else if let Some(attempt) = self.write_chain(cpu, registers, flags, is_plain) {
            if attempt != Attempt::DONE {
                self.consult(cpu, flags, attempt);
            }
        } else {
            self.store_sample(cpu, &black_box(*registers), flags, is_plain);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    fn store_sample(&self, cpu: &Cpu, registers: &Registers, flags: Flags, is_plain: bool) {
        let mut attempt = Attempt::UNTRIED;
        if is_plain {
            attempt = self.write(cpu, registers, flags, Place::Head);
        }
        if attempt != Attempt::DONE {
            self.persist(cpu, registers, flags, attempt);
        }
    }

    /// Writes a sample into the ring. If it does not fit, the answer is that for the head, so that
    /// the place need not be kept through the walk.
    #[inline(never)]
    fn write(&self, cpu: &Cpu, registers: &Registers, flags: Flags, place: Place) -> Attempt {
        let (lane, no_room) = (self.store.memory.lane_of(cpu), Attempt::NO_ROOM_AT_HEAD);
        let Some((start, room)) = lane.ring().room(place) else { return no_room };
        let Some(draft) = self.begin_record(cpu, room, flags) else { return no_room };
        let guide = self.guide(lane.workspace(), &cpu.workspace_epoch);
        // SAFETY: we hold the gate, and the ring ends before the workspace.
        let words = unsafe { walk::capture(&self.kernel, &guide, registers, draft.stack) };
        let Some(words) = words else { return no_room };
        self.commit(cpu, start, draft.finish(words), self.store.settings.mode().is_empty())
    }

    /// The same for a plain sample of one chain of frames, if the ring has room for the deepest.
    /// `None` leaves the sample to the general path.
    #[inline(always)]
    fn write_chain(
        &self,
        cpu: &Cpu,
        registers: &Registers,
        flags: Flags,
        is_plain: bool,
    ) -> Option<Attempt> {
        let most = walk::single_chain(&self.kernel, registers).filter(|_| is_plain)?;
        let (start, room) = self.store.memory.lane_of(cpu).ring().room(Place::Head)?;
        let room = room.get(..Draft::MAX_HEADER + most)?;
        let draft = self.begin_record(cpu, room, flags)?;
        let words = walk::capture_chain(&self.kernel, registers, draft.stack.get(..most)?)?;
        Some(self.commit(cpu, start, draft.finish(words), true))
    }

    #[inline(always)]
    fn commit(&self, cpu: &Cpu, start: usize, length: usize, is_ordinary: bool) -> Attempt {
        let ring = self.store.memory.lane_of(cpu).ring();
        ring.commit(start + length);
        cpu.stored.add(1);
        if is_ordinary && ring.is_roomy() { Attempt::DONE } else { Attempt(length) }
    }

    /// Writes the time and the task.
    #[inline(always)]
    fn begin_record<'a>(&self, cpu: &Cpu, room: &'a [Word], flags: Flags) -> Option<Draft<'a>> {
        let draft = Draft::begin(room, flags, self.kernel.now())?;
        draft.with_task(
            &self.kernel.task(),
            #[inline(always)]
            |id| self.store.tasks().serial_of(id, &cpu.task_slot),
        )
    }

    #[inline(always)]
    pub(super) fn guide<'a>(
        &'a self,
        workspace: &'a [Word],
        workspace_epoch: &'a Word,
    ) -> Guide<'a> {
        let Settings { good_table, table_epoch, .. } = &self.store.settings;
        Guide { good_table, epoch: table_epoch, workspace, workspace_epoch }
    }

    /// Follows the session's policy, for a sample that the plain way has not settled.
    #[inline(always)]
    fn persist(&self, cpu: &Cpu, registers: &Registers, flags: Flags, mut attempt: Attempt) {
        cold_path();
        if attempt == Attempt::UNTRIED && !self.screen(cpu, registers) {
            return;
        }
        while attempt != Attempt::DONE
            && let Some(place) = self.consult(cpu, flags, attempt)
        {
            attempt = self.write(cpu, registers, flags, place);
            if attempt == Attempt::NO_ROOM_AT_HEAD && place == Place::Start {
                attempt = Attempt::NO_ROOM_AT_START;
            }
        }
    }

    /// Deals with a sample that is filtered out or goes to a histogram, and says whether it is
    /// still to be stored.
    #[cold]
    #[inline(never)]
    fn screen(&self, cpu: &Cpu, registers: &Registers) -> bool {
        let mode = self.store.settings.mode();
        if mode.contains(Mode::FILTERED) && !self.admits.get().is_some_and(|admits| admits(self)) {
            cpu.filtered.add(1);
        } else if mode.contains(Mode::HISTOGRAM) {
            let histograms =
                if registers.user { &[] } else { self.kernel.histograms(self.kernel.cpu()) };
            match histograms.iter().find_map(|histogram| histogram.count(registers.pc)) {
                Some(true) => cpu.binned.add(1),
                Some(false) => cpu.lost.add(1),
                None => cpu.filtered.add(1),
            }
        } else {
            return true;
        }
        false
    }

    /// Links the allow-lists.
    #[inline(always)]
    pub(crate) fn expect_filters(&self) {
        self.admits.set(|sampler| tasks::is_sampled(&sampler.store, &sampler.kernel.task()));
    }

    #[cold]
    #[inline(never)]
    fn consult(&self, cpu: &Cpu, flags: Flags, attempt: Attempt) -> Option<Place> {
        let is_overwriting = self.store.settings.mode().contains(Mode::OVERWRITING);
        let policy = if is_overwriting { &self.overwrite } else { &self.thin_out };
        policy.get()?(self, cpu, flags, attempt)
    }
}

/// Adds one to a counter that calls on one CPU share whoever holds the gate, and gives the sum.
#[inline(always)]
fn tally(counter: &Word, source: Source) -> usize {
    if HAS_SWAP || source.is_hook() {
        // Relaxed: the counter guards no other memory.
        return counter.increment(Relaxed);
    }
    // No task can come between a handler's load and its store.
    counter.add(1);
    counter.get()
}
