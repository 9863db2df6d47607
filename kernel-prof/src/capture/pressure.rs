//! What a CPU does while its ring is short of room.
//!
//! The code that keeps the reader from running is the code that the user is looking for, so a ring
//! that simply filled up and then dropped samples would hide it. Instead, the fuller the ring, the
//! more ticks are skipped between two samples, and the samples on either side stand for them.
//!
//! ```text
//! ticks   | | | | | | | | | | | | | | | | | | | | | | | |
//! stored  x x x x   x     x       x         x
//! ```
//!
//! The stride grows evenly, so that the ring's reserve lasts for about [`HORIZON_US`]. What is
//! lost after that is counted by task.

use core::num::NonZero;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::Sampler;
use super::sampler::Attempt;
use crate::kernel::{Kernel, Task};
use crate::store::record::{Flags, Kind, MAX_SKIPPED};
use crate::store::{Cpu, Lane, Loser, Place, Storage};
use crate::sync::Atomic;

/// How long the reader may be held off before samples are lost outright.
const HORIZON_US: u32 = 2_500_000;
/// The reader's return does not cut this many ticks short, or on a slow line the samples would fall
/// into step with the reader, and so with the work that it waits for.
const SHORT_STRIDE: usize = 32;

impl<K: Kernel, S: Storage> Sampler<K, S> {
    /// Links this file.
    #[inline(always)]
    pub(crate) fn expect_thinning(&self) {
        self.thin_out.set(Self::meet_pressure);
    }

    fn meet_pressure(&self, cpu: &Cpu, flags: Flags, attempt: Attempt) -> Option<Place> {
        let lane = self.store.memory.lane_of(cpu);
        let (settings, pressure) = (&self.store.settings, Pressure(&lane));
        match attempt {
            // A tick that stands for missed ones is never skipped: no neighbour could stand for it.
            Attempt::UNTRIED if !flags.has_missed_ticks() && pressure.skips() => {}
            Attempt::UNTRIED if pressure.close_gap() => return Some(Place::Head),
            Attempt::NO_ROOM_AT_HEAD => return Some(Place::Start),
            Attempt::UNTRIED | Attempt::NO_ROOM_AT_START => {
                let task = self.kernel.task();
                if flags.is_for_task() && (task.id != 0 || task.idle) {
                    pressure
                        .blame(&task, self.store.tasks().search_serial(task.id, &cpu.task_slot));
                }
                pressure.stall();
            }
            _ if lane.ring().is_roomy() => {}
            Attempt(length) => {
                // One event, and no `keeps_oldest`, in a single comparison.
                if settings.has_one_event.get() > settings.keeps_oldest.get() {
                    pressure.plan(length, settings.interval_us());
                }
                self.kernel.half_full();
            }
        }
        None
    }
}

#[derive(Clone, Copy)]
struct Pressure<'a>(&'a Lane<'a>);

/// The words at the end of a ring of `capacity` in which samples thin out. It is less than half, so
/// that a reader who is woken at half has time to come.
#[inline(always)]
fn reserve(capacity: usize) -> usize {
    (capacity / 16 * 7).min(448 + capacity / 8)
}

impl Pressure<'_> {
    /// How many words of the reserve are in use, and its size.
    #[inline]
    fn depth(self) -> (usize, usize) {
        let ring = self.0.ring();
        let reserve = reserve(ring.words.len());
        ((ring.used() + reserve).saturating_sub(ring.words.len()), reserve)
    }

    /// Decides how many ticks to skip after a sample of `length` words.
    #[inline]
    fn plan(self, length: usize, period_us: u32) {
        let (cpu, (used, reserve)) = (self.0.cpu, self.depth());
        // Each sample in the reserve comes with a gap's record.
        let size = NonZero::<usize>::MIN.saturating_add(length + 1);
        let (place, places) = (used / size, (reserve / size).max(1));
        let horizon = (HORIZON_US / period_us.max(50)) as usize;
        let slope = (2 * horizon / places / places).max(1);
        let stride = place.saturating_mul(slope).min(horizon / 8);
        // From half the stride to one and a half, lest it fall into step with the work.
        let chance = (cpu.taken.get() as u32).wrapping_mul(0x9E37_79B9) >> 16;
        let to_skip = stride / 2 + ((stride * chance as usize) >> 16);
        cpu.gap.to_skip.set(to_skip);
        cpu.gap.is_open.set(to_skip);
    }

    /// Whether this tick is skipped. It is then counted.
    #[inline]
    fn skips(self) -> bool {
        let (cpu, gap) = (self.0.cpu, &self.0.cpu.gap);
        let left = gap.to_skip.get();
        let skips = left != 0 && (left <= SHORT_STRIDE || self.depth().0 != 0);
        if skips {
            gap.to_skip.add(usize::MAX);
            gap.skipped.add(1);
            cpu.lost.add(1);
        }
        skips
    }

    /// Records the ticks since the last sample, and says whether there may be room for another.
    #[inline]
    fn close_gap(self) -> bool {
        let (ring, gap) = (self.0.ring(), &self.0.cpu.gap);
        let is_stalled = gap.stalled_at.get() != 0;
        // Once a sample has not fitted, none is tried until the reader makes room. Otherwise
        // shallow stacks would get in where deep ones do not, and skew the profile.
        if gap.stalled_at.get() == ring.tail.get() + 1 && ring.used() != 0 {
            return false;
        }
        // If the reader's return cut the gap short, the next sample is no witness of it.
        let kind = if is_stalled || gap.to_skip.get() != 0 { Kind::Gap } else { Kind::SharedGap };
        if !is_stalled && gap.skipped.get() == 0 {
            gap.close();
            return true;
        }
        self.0.push_gap(kind, &[], true)
    }

    /// Counts a sample that found no room.
    #[inline]
    fn stall(self) {
        let (cpu, gap) = (self.0.cpu, &self.0.cpu.gap);
        gap.stalled_at.set(cpu.tail.get() + 1);
        gap.to_skip.set(0);
        gap.is_open.set(1);
        cpu.lost.add(1);
    }

    /// Notes the task of a sample that is about to be counted as lost, if there is an entry for it.
    #[inline]
    fn blame(self, task: &Task, serial: u32) {
        let serial = if task.idle { Loser::IDLE } else { serial as usize };
        let mut chosen = None;
        for loser in &self.0.cpu.losers {
            // Acquire: pairs with the reader's Release. It has read the entry that we may reuse.
            if loser.reported.load(Acquire) == loser.lost.get() {
                chosen = Some(loser);
            } else if loser.id.get() == task.id && loser.serial.get() == serial {
                chosen = Some(loser);
                break;
            }
        }
        if let Some(loser) = chosen {
            loser.id.set(task.id);
            loser.serial.set(serial);
            // Release: pairs with the reader's Acquire. Who sees the count sees whose it is.
            loser.lost.store(loser.lost.get().wrapping_add(1), Release);
        }
    }
}

// The longest stride is one and a half times an eighth of the horizon, at the shortest period.
const _: () = assert!((HORIZON_US / 50 / 8 * 3 / 2) as usize <= MAX_SKIPPED);
