//! When ticks come: random intervals, and the weight of late ones.

use super::cpu::Cpu;
use super::record::{LATE, MAX_MISSED, MISSED_SHIFT};
use crate::control::active::Mode;
use crate::{Kernel, Profiler, Storage};

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// How many microseconds to set the timer to for this CPU's next tick. Safe in any context.
    ///
    /// It is uniform from half the period to one and a half, so the next tick falls anywhere in
    /// the cycle of work that has the same period, and the mean is the period.
    #[inline]
    pub fn next_interval_us(&self) -> u32 {
        let period = self.active.interval_us();
        let cpu = self.kernel.cpu();
        let lane = self.memory.lane(cpu);
        let Some(lane) = lane.filter(|_| !self.active.mode().contains(Mode::FIXED_INTERVAL)) else {
            return period;
        };
        // Marsaglia's xorshift32, whose state is never 0.
        let mut random = match lane.cpu.random.get() as u32 {
            0 => (2 * cpu as u32 + 1).wrapping_mul(0x9E37_79B9),
            state => state,
        };
        random ^= random << 13;
        random ^= random >> 17;
        random ^= random << 5;
        lane.cpu.random.set(random as usize);
        let spread = period / 2;
        let draw = (u64::from(random) * u64::from(2 * spread + 1)) >> 32;
        (period - spread).saturating_add(draw as u32)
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
