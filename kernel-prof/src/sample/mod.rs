//! The interrupt path. Nothing here locks, waits, allocates, panics or faults.

pub(crate) mod cpu;
pub(crate) mod histogram;
mod interval;
pub(crate) mod record;

use core::sync::atomic::Ordering::{Release, SeqCst};
use core::sync::atomic::fence;

use cpu::{LEVELS, Lane};
use record::Context;

use crate::control::active::{Mode, Source};
use crate::{Kernel, Profiler, Registers, Software, Storage, unwind};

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
        if self.active.is_armed(Source::TIMER) {
            self.enter(Source::TIMER, u8::MAX, registers, late_us);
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
                self.enter(Source::COUNTERS, self.active.counter_event(counter), registers, 0);
            });
        }
    }

    /// Never inlined, so that the first return address is the hook's place in the kernel.
    #[inline(never)]
    fn sample_caller(&self, event: Software) {
        let registers = Registers { from_caller: true, ..Registers::here() };
        self.enter(Source::software(event), u8::MAX, &registers, 0);
    }

    /// Counts and samples the events that listen to `source` and have their bit in `only`.
    #[inline(never)]
    fn enter(&self, source: Source, only: u8, registers: &Registers, late_us: u32) {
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
        let mut events = self.active.listeners(source) & only;
        let level = depth.min(LEVELS - 1);
        for (event, count) in lane.cpu.counts[level].iter().enumerate() {
            if events & 1 != 0 {
                count.add(1);
                if self.is_due(lane, source, event) {
                    match level.checked_sub(1) {
                        None => self.take(cpu, lane, event, registers, late_us),
                        Some(nesting) => lane.cpu.nested[nesting].add(1),
                    }
                }
            }
            events >>= 1;
            if events == 0 {
                break;
            }
        }
        // Release: pairs with the Acquire in `Cpu::wait_until_quiet`.
        lane.cpu.depth.atomic().store(depth, Release);
    }

    #[inline(always)]
    fn is_due(&self, lane: Lane<'_>, source: Source, event: usize) -> bool {
        !self.active.mode().contains(Mode::COUNT_ONLY)
            && (!source.is_software()
                || lane.cpu.count(event).checked_rem(self.active.period(event)) == Some(0))
    }

    #[inline(always)]
    fn take(&self, cpu: usize, lane: Lane<'_>, event: usize, registers: &Registers, late_us: u32) {
        lane.cpu.taken.add(1);
        // Release: pairs with the fence in `Cpu::tally`.
        fence(Release);
        lane.cpu.user_hits.add(usize::from(registers.user));

        let task = self.kernel.task();
        let known = self.find_task(task.id);
        let mode = self.active.mode();
        if mode.contains(Mode::FILTERED) && !self.admits(task, known) {
            return lane.cpu.filtered.add(1);
        }
        if mode.contains(Mode::HISTOGRAM) {
            return histogram::count(self.kernel.histograms(cpu), lane.cpu, registers);
        }
        let mut flags = event << record::EVENT_SHIFT;
        flags |= if task.idle { record::IDLE } else { 0 };
        flags |= if registers.masked { record::MASKED } else { 0 };
        if late_us != 0 {
            flags |= self.lateness_flags(lane.cpu, late_us);
        }
        let serial = known.map_or(0, |slot| slot.serial());
        self.store(lane, &Context { flags, time: self.kernel.now(), serial, task }, registers);
    }

    #[inline(always)]
    fn store(&self, lane: Lane<'_>, context: &Context, registers: &Registers) {
        let (state, ring) = (lane.cpu, lane.ring());
        let stalled_at = state.stalled_at.get();
        let stall = state.tail.get().wrapping_add(1);
        // Once a sample has not fitted, none is tried until the reader makes room. Otherwise
        // shallow stacks would get in where deep ones do not, and skew the profile.
        if stalled_at == stall && ring.used() != 0 {
            return state.lost.add(1);
        }
        let lost = (stalled_at != 0).then(|| state.lost.get());
        let capture = |room: &_| unwind::capture(&self.kernel, &self.good_table, registers, room);
        if ring.push(|room| context.write(lost, room, capture)) {
            state.stalled_at.set(0);
            state.stored.add(1);
            if ring.used() >= lane.words.len() / 2 {
                self.kernel.half_full();
            }
        } else {
            state.stalled_at.set(stall);
            state.lost.add(1);
        }
    }
}
