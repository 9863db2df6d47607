//! Telling of the ticks that have no sample, each of them once.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::account::{Totals, totals};
use super::queue::{Cursor, Queue};
use crate::format::records::Loss;
use crate::format::{Frame, loss_cause, loss_flag};
use crate::kernel::Kernel;
use crate::store::record::Missing;
use crate::store::{Cpu, Loser, Storage};
use crate::sync::Atomic;

/// Who is told of losses: a frame, or nobody where the format has no word for them. It is a type,
/// so that a kernel which only ever discards links no encoder.
pub(super) trait Listener {
    fn skipped(&mut self, _cpu: u64, _count: u64, _is_trailing: bool) {}
    fn loss(&mut self, _loss: &Loss) {}
}

pub(super) struct Nobody;

impl Listener for Nobody {}

impl Listener for Frame<'_> {
    #[inline(always)]
    fn skipped(&mut self, cpu: u64, count: u64, is_trailing: bool) {
        self.skipped(cpu, count, is_trailing);
    }

    #[inline(always)]
    fn loss(&mut self, loss: &Loss) {
        self.loss(loss);
    }
}

/// Reports a gap that lies in a ring, as far as the end of an earlier stream has not.
#[inline(always)]
pub(super) fn report_gap(
    cursor: &mut Cursor,
    listener: &mut impl Listener,
    number: usize,
    cpu: &Cpu,
    missing: Missing,
    is_shared: bool,
) {
    if missing.lost.wrapping_sub(cpu.reported_lost.get()) as isize > 0 {
        Reporter { cursor, listener, number }.no_room(cpu, missing, is_shared);
    }
}

/// Reports every loss that no reader has heard of, and marks the filtered samples as accounted for.
#[inline(always)]
pub(super) fn settle<K: Kernel, S: Storage>(
    kernel: &K,
    queue: &mut Queue<'_, S>,
    listener: &mut impl Listener,
) -> Totals {
    let reporter = &mut Reporter { cursor: queue.cursor, listener, number: 0 };
    let strays = queue.store.settings.strays.get();
    let reported = core::mem::replace(&mut reporter.cursor.reported_strays, strays);
    reporter.lost(loss_cause::UNKNOWN_CPU, strays.wrapping_sub(reported), None);
    let totals = totals(kernel, queue.store, strays, |number, cpu, tally| {
        reporter.number = number;
        reporter.no_room(cpu, tally.missing, false);
        let nested = tally.nested.wrapping_sub(cpu.reported_nested.get());
        cpu.reported_nested.set(tally.nested);
        reporter.lost(loss_cause::NESTED, nested, None);
    });
    queue.cursor.settled.filtered = totals.filtered;
    totals
}

struct Reporter<'a, L> {
    cursor: &'a mut Cursor,
    listener: &'a mut L,
    /// The CPU's number.
    number: usize,
}

impl<L: Listener> Reporter<'_, L> {
    /// Reports what a CPU has skipped and lost for want of room, up to its total in `missing`.
    #[inline(never)]
    fn no_room(&mut self, cpu: &Cpu, missing: Missing, is_shared: bool) {
        let count = missing.lost.wrapping_sub(cpu.reported_lost.get());
        cpu.reported_lost.set(missing.lost);
        let skipped = missing.skipped.min(count);
        self.cursor.settled.lost = self.cursor.settled.lost.wrapping_add(skipped);
        if skipped != 0 {
            self.listener.skipped(self.number as u64, skipped as u64, !is_shared);
        }
        let mut left = count - skipped;
        for loser in &cpu.losers {
            // Acquire: pairs with the sampler's Release. Who sees the count sees whose it is.
            let count = loser.lost.load(Acquire).wrapping_sub(loser.reported.get()).min(left);
            self.lost(loss_cause::NO_ROOM, count, Some(loser));
            // Release: pairs with the sampler's Acquire, which may then reuse the entry.
            loser.reported.store(loser.reported.get().wrapping_add(count), Release);
            left -= count;
        }
        self.lost(loss_cause::NO_ROOM, left, None);
    }

    fn lost(&mut self, cause: u8, count: usize, loser: Option<&Loser>) {
        self.cursor.settled.lost = self.cursor.settled.lost.wrapping_add(count);
        if count == 0 {
            return;
        }
        let (flags, task, serial) = match loser.map(|loser| (loser.id.get(), loser.serial.get())) {
            Some((id, Loser::IDLE)) => (loss_flag::HAS_TASK | loss_flag::IDLE, id, 0),
            Some((id, serial)) => (loss_flag::HAS_TASK, id, serial as u64),
            None => (0, 0, 0),
        };
        let (cpu, count) = (self.number as u64, count as u64);
        self.listener.loss(&Loss { cpu, cause: cause.into(), count, flags, task, serial });
    }
}
