//! When ticks come: random intervals, and the weight of late ones.

use super::cpu::Cpu;
use super::record::{LATE, MAX_MISSED, MISSED_SHIFT};
use crate::{Kernel, Profiler, Storage};

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// How many microseconds to set the timer to for this CPU's next tick. Safe in any context.
    ///
    /// It is uniform from half the period to one and a half, so the next tick falls anywhere in
    /// the cycle of work that has the same period, and the mean is the period.
    #[inline]
    pub fn next_interval_us(&self) -> u32 {
        let (shortest, choices) = self.active.intervals();
        let Some(lane) = self.memory.lane(self.kernel.cpu()) else {
            return self.active.interval_us();
        };
        // A linear congruential generator (the constants of Numerical Recipes), whose high bits
        // are the good ones.
        let random = lane.cpu.random.get() as u32;
        let random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        lane.cpu.random.set(random as usize);
        shortest.wrapping_add(((u64::from(random) * u64::from(choices)) >> 32) as u32)
    }

    /// The record flags of a late tick. Fractions of a period carry over, so that in the long run
    /// the weights add up to the time that passed.
    #[inline(always)]
    pub(super) fn lateness_flags(&self, cpu: &Cpu, late_us: u32) -> usize {
        let period = self.active.interval_us();
        let owed = (cpu.lateness.get() as u32).saturating_add(late_us);
        let missed = owed.checked_div(period).unwrap_or(0).min(MAX_MISSED);
        cpu.lateness.set((owed - missed * period) as usize);
        (missed as usize) << MISSED_SHIFT | if late_us > period / 8 { LATE } else { 0 }
    }
}
