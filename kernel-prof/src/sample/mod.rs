//! The interrupt path. Nothing here locks, waits, allocates, panics or faults.

pub(crate) mod cpu;
pub(crate) mod histogram;
mod interval;
pub(crate) mod record;

use core::hint::cold_path;
use core::sync::atomic::Ordering::{Release, SeqCst};
use core::sync::atomic::fence;

use cpu::{Cpu, LEVELS, Lane};
use record::{Context, write_loss};

use crate::control::active::{Mode, Source};
use crate::sync::{WIDE, Word};
use crate::{Kernel, Profiler, Registers, Software, Storage, Task, unwind};

/// Sampling. These calls are wait-free and safe in any context, an NMI included, as long as the
/// caller stays on its CPU: make them with preemption off. One that interrupts another on the same
/// CPU still counts its event, and counts its sample as lost.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Takes a timed sample of the code that `registers` were saved from.
    #[inline(always)]
    pub fn tick(&self, registers: &Registers) {
        self.tick_late(registers, 0);
    }

    /// The same, from a timer that knows that it fired `late_us` microseconds after it was due.
    /// The sample then also stands for the ticks that were missed.
    #[inline(always)]
    pub fn tick_late(&self, registers: &Registers, late_us: u32) {
        // A test of its own lets the compiler put off saving registers until after it.
        const IS_LARGE: bool = cfg!(target_pointer_width = "64");
        if IS_LARGE && !self.active.is_armed(Source::TIMER) {
            return;
        }
        match self.active.armed(Source::TIMER) {
            0 if !IS_LARGE => {}
            // The usual session is worth a copy of the path, where there is room for one.
            1 if IS_LARGE => self.enter(Source::TIMER, 0, registers, late_us),
            events => self.fire(Source::TIMER, events, &{ *registers }, late_us),
        }
    }

    /// Reports one software event, and samples the caller's stack if one is due. Unless the
    /// session has this event, it costs a load and a branch.
    #[inline(always)]
    pub fn event(&self, event: Software) {
        if self.active.is_armed(Source::software(event)) {
            self.sample_caller(event);
        }
    }

    /// Handles the counter unit's interrupt: one sample for each counter that overflowed.
    pub fn overflow(&self, registers: &Registers) {
        if let Some(unit) = self.kernel.counters() {
            unit.service(&mut |counter| {
                self.fire(Source::COUNTERS, self.active.counter_event(counter), registers, 0);
            });
        }
    }

    /// Never inlined, so that the first return address is the hook's place in the kernel.
    #[inline(never)]
    fn sample_caller(&self, event: Software) {
        let registers = Registers { from_caller: true, ..Registers::here() };
        let source = Source::software(event);
        self.fire(source, self.active.armed(source), &registers, 0);
    }

    /// Counts and samples each event that has its bit in `events`.
    /// A microcontroller usually has one caller, and saves much stack by inlining it.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn fire(&self, source: Source, mut events: u8, registers: &Registers, late_us: u32) {
        while events != 0 {
            self.enter(source, events.trailing_zeros() as usize, registers, late_us);
            events &= events - 1;
        }
    }

    #[inline(always)]
    fn enter(&self, source: Source, event: usize, registers: &Registers, late_us: u32) {
        let cpu = self.kernel.cpu();
        let Some(lane) = self.memory.lane(cpu) else {
            return self.active.count_stray();
        };
        // Whatever interrupts us between the load and the store puts the depth back as it was.
        let depth = lane.cpu.depth.get();
        lane.cpu.depth.set(depth.wrapping_add(1));
        // SeqCst: pairs with the fence in `Active::disarm`. Either we see that the session has
        // stopped, or `stop` sees our depth and waits for us.
        fence(SeqCst);
        if self.active.listeners(source) >> (event & 7) & 1 == 0 {
            cold_path();
        } else if let Some(nesting) = depth.checked_sub(1) {
            cold_path();
            let nesting = nesting.min(LEVELS - 2);
            lane.cpu.nested[nesting].add(self.count(lane.cpu, nesting + 1, source, event).into());
        } else if self.count(lane.cpu, 0, source, event) {
            self.take(lane, event, registers, late_us);
        }
        // Release: pairs with the Acquire in `Cpu::wait_until_quiet`.
        lane.cpu.depth.atomic().store(depth, Release);
    }

    /// Counts an event at this level of nesting, and says whether a sample is due.
    #[inline(always)]
    fn count(&self, state: &Cpu, level: usize, source: Source, event: usize) -> bool {
        if let Some(count) = state.counts.get(level).and_then(|counts| counts.get(event)) {
            count.add(1);
        }
        !self.active.mode().contains(Mode::COUNT_ONLY)
            && (!source.is_software()
                || state.count(event).checked_rem(self.active.period(event)) == Some(0))
    }

    #[inline(always)]
    fn take(&self, lane: Lane<'_>, event: usize, registers: &Registers, late_us: u32) {
        let state = lane.cpu;
        state.taken.add(1);
        // Release: pairs with the fence in `Cpu::tally`.
        fence(Release);
        state.user_hits.add(usize::from(registers.user));

        let is_plain = !self.active.mode().intersects(Mode::FILTERED.union(Mode::HISTOGRAM));
        if !(is_plain && state.stalled_at.get() == 0 || self.screen(registers.pc, registers.user)) {
            return;
        }
        let mut flags = event << record::EVENT_SHIFT;
        flags |= if registers.masked { record::MASKED } else { 0 };
        if late_us != 0 {
            flags |= self.lateness_flags(state, late_us);
        }
        match lane.ring().push(
            #[inline(always)]
            |room| self.write(state, room, flags, registers),
        ) {
            Some(used) => {
                state.stored.add(1);
                if used >= lane.words.len() / 2 {
                    self.kernel.half_full();
                }
            }
            None => state.stall(),
        }
    }

    /// Writes a sample, and gives its length if it fits.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn write(
        &self,
        state: &Cpu,
        room: &[Word],
        mut flags: usize,
        registers: &Registers,
    ) -> Option<usize> {
        // Firmware without tasks saves five words a sample. Elsewhere the test would cost more.
        let has_task = WIDE == 1 || self.kernel.task().with_idle(false) != Task::new(0);
        let (header, stack) = room.split_at_checked(record::header_length(has_task))?;
        let length =
            header.len() + unwind::capture(&self.kernel, &self.good_table, registers, stack)?;
        let task = self.kernel.task();
        flags |= if task.idle { record::IDLE } else { 0 };
        let serial = self.serial_of(task.id, &state.task_slot);
        Context { flags, time: self.kernel.now(), serial, task }.write(header, length)
    }

    /// Deals with a sample that is filtered out, goes to a histogram or follows a loss, and says
    /// whether it is still to be stored.
    #[cold]
    fn screen(&self, pc: usize, is_user: bool) -> bool {
        let (cpu, task) = (self.kernel.cpu(), self.kernel.task());
        let Some(lane) = self.memory.lane(cpu) else { return false };
        let (mode, state, ring) = (self.active.mode(), lane.cpu, lane.ring());
        if mode.contains(Mode::FILTERED) && !self.admits(task, self.find_task(task.id)) {
            state.filtered.add(1);
            return false;
        }
        if mode.contains(Mode::HISTOGRAM) {
            histogram::count(self.kernel.histograms(cpu), state, pc, is_user);
            return false;
        }
        if state.stalled_at.get() != 0 {
            // Once a sample has not fitted, none is tried until the reader makes room. Otherwise
            // shallow stacks would get in where deep ones do not, and skew the profile.
            let has_room = state.stalled_at.get() != state.tail.get() + 1 || ring.used() == 0;
            if !has_room || ring.push(|room| write_loss(state.lost.get(), room)).is_none() {
                state.stall();
                return false;
            }
            state.stalled_at.set(0);
        }
        true
    }
}
