//! Where every sample has gone. Any context may ask, whoever is reading.

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use crate::kernel::Kernel;
use crate::store::gate::Wait;
use crate::store::record::Missing;
use crate::store::{Cpu, Storage, Store};
use crate::sync::Atomic;

/// Where every sample since boot has gone. `taken` is counted on its own, on entry, and equals
/// the sum of the next five. On a 32-bit target the counts wrap at 2<sup>32</sup>.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Samples that were due.
    pub taken: u64,
    /// Given to a reader.
    pub delivered: u64,
    /// Waiting for a reader.
    pub buffered: u64,
    /// Skipped or dropped for want of room, or because they interrupted another sample.
    pub lost: u64,
    /// Left out by an allow-list, a histogram's range, or a format that cannot show them.
    pub filtered: u64,
    /// Discarded unread, or overwritten by a flight recorder.
    pub drained: u64,
    /// Samples of user code since the last drain, whether they were stored or not.
    pub user_hits: u64,
    /// The same, of kernel code.
    pub kernel_hits: u64,
}

pub(crate) fn stats<K: Kernel, S: Storage>(kernel: &K, store: &Store<S>) -> Stats {
    // The reader's counts come first, so that they are never ahead of the samplers'.
    let account = &store.account;
    let (delivered, drained) = (account.delivered.get(), account.drained.get());
    let left_out = account.left_out.get();
    let drained =
        store.lanes().fold(drained, |sum, (_, lane)| sum.wrapping_add(lane.cpu.overwritten.get()));
    let totals = totals(kernel, store, store.settings.strays.get(), |_, _, _| {});
    let gone = delivered.wrapping_add(drained).wrapping_add(left_out);
    let [user_hits, kernel_hits] = &store.settings.hits_at_drain;
    Stats {
        taken: totals.taken as u64,
        delivered: delivered as u64,
        buffered: totals.kept.wrapping_sub(gone) as u64,
        lost: totals.lost as u64,
        filtered: totals.filtered.wrapping_add(left_out) as u64,
        drained: drained as u64,
        user_hits: totals.user_hits.wrapping_sub(user_hits.get()) as u64,
        kernel_hits: totals.kernel_hits.wrapping_sub(kernel_hits.get()) as u64,
    }
}

/// Makes the hits count from now.
pub(super) fn restart_hits<K: Kernel, S: Storage>(kernel: &K, store: &Store<S>) {
    let totals = totals(kernel, store, 0, |_, _, _| {});
    let [user_hits, kernel_hits] = &store.settings.hits_at_drain;
    user_hits.set(totals.user_hits);
    kernel_hits.set(totals.kernel_hits);
}

/// The sums of all CPUs' counters.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) taken: usize,
    /// Put in a ring or a histogram.
    pub(super) kept: usize,
    lost: usize,
    pub(super) filtered: usize,
    user_hits: usize,
    kernel_hits: usize,
}

/// Also shows `each` every CPU's number, state and counters.
#[inline(always)]
pub(super) fn totals<K: Kernel, S: Storage>(
    kernel: &K,
    store: &Store<S>,
    strays: usize,
    mut each: impl FnMut(usize, &Cpu, &Tally),
) -> Totals {
    let add = |sum: &mut usize, amount: usize| *sum = sum.wrapping_add(amount);
    let mut totals = Totals { taken: strays, lost: strays, ..Totals::default() };
    for (number, lane) in store.lanes() {
        let tally = tally(lane.cpu, || number == kernel.cpu());
        add(&mut totals.taken, tally.taken.wrapping_add(tally.nested));
        add(&mut totals.kept, tally.kept);
        add(&mut totals.lost, tally.missing.lost.wrapping_add(tally.nested));
        add(&mut totals.filtered, tally.filtered);
        add(&mut totals.user_hits, tally.user_hits);
        add(&mut totals.kernel_hits, tally.taken.wrapping_sub(tally.user_hits));
        each(number, lane.cpu, &tally);
    }
    totals
}

/// A CPU's counters at one moment.
pub(super) struct Tally {
    /// Without the nested ones.
    taken: usize,
    user_hits: usize,
    kept: usize,
    filtered: usize,
    pub(super) missing: Missing,
    pub(super) nested: usize,
}

/// Reads the counters between two samples, so that they add up.
#[inline(always)]
fn tally(cpu: &Cpu, is_own: impl Fn() -> bool + Copy) -> Tally {
    loop {
        // Acquire: pairs with the fence that opens a gate. If this sample is counted as taken,
        // the wait below sees it under way or done.
        let taken = cpu.taken.load(Acquire);
        let is_quiet = cpu.gate.wait(is_own) == Wait::Free;
        let mut tally = Tally {
            taken,
            user_hits: cpu.user_hits.get(),
            kept: cpu.stored.get().wrapping_add(cpu.binned.get()),
            filtered: cpu.filtered.get(),
            missing: Missing { lost: cpu.lost.get(), skipped: cpu.gap.skipped.get() },
            nested: cpu.nested.get(),
        };
        if !is_quiet {
            // A sample that is under way has no outcome yet, and counts once it has one.
            tally.taken = tally.kept.wrapping_add(tally.filtered).wrapping_add(tally.missing.lost);
            return tally;
        }
        // Acquire: pairs with the fence after `taken` is raised. If we read any outcome of a later
        // sample, we now see that it was taken.
        fence(Acquire);
        if cpu.taken.get() == taken {
            return tally;
        }
    }
}
