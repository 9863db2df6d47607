//! A table that any CPU may change without waiting, and that an NMI may search.
//!
//! Each slot is a sequence lock. A writer that loses the race for a slot takes another, and a
//! reader that meets a writer comes back later. An entry that has ended stays until its slot is
//! needed, so that a reader can still tell of it.
//!
//! Entries are made of atomics, and are written and read where they lie: a copy would not fit on
//! the stack of a small task.

use core::mem::offset_of;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::format::memory::slot::{ENDED, KEY, LIVE, VALUE, WRITING};
use crate::sync::{Atomic, Word32};

/// A slot's state: these bits, under a count that every change raises. With none, it is free.
const PHASE: u32 = LIVE | ENDED | WRITING;

const _: () =
    assert!(offset_of!(Slot<usize>, key) == KEY && offset_of!(Slot<usize>, value) == VALUE);

/// A slot's state at one moment. While the slot still has it, the entry has not changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version(u32);

impl Version {
    #[inline(always)]
    pub(crate) fn has_ended(self) -> bool {
        self.0 & ENDED != 0
    }

    #[inline(always)]
    const fn then(self, phase: u32) -> u32 {
        (self.0 | PHASE).wrapping_add(1) | phase
    }
}

/// Holds a `T` under a key.
#[derive(Default)]
#[repr(C)]
pub struct Slot<T, A = Word32> {
    state: A,
    /// The state in which the reader last sent this slot. Relaxed: it guards no other memory.
    sent: A,
    key: [A; 2],
    value: T,
}

impl<T, A: Atomic<u32>> Slot<T, A> {
    /// What `look` finds in the entry, if that is live under this key from before the look until
    /// after it. It must look only at what no [`update`](Self::update) changes.
    #[inline(always)]
    pub(crate) fn get<R>(&self, key: u64, look: impl FnOnce(&T) -> R) -> Option<R> {
        let version = self.version();
        if version.0 & LIVE == 0 || !self.has_key(key) {
            return None;
        }
        let found = look(&self.value);
        if self.is_still(version) { Some(found) } else { None }
    }

    /// The same, whatever the key.
    #[inline(always)]
    pub(crate) fn look_live<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
        let version = self.version();
        let found = (version.0 & LIVE != 0).then(|| look(&self.value))?;
        self.is_still(version).then_some(found)
    }

    /// What `look` finds in a live or ended entry, unless a writer is at work on it.
    #[inline(always)]
    pub(crate) fn read<R>(&self, look: impl FnOnce(u64, &T) -> R) -> Option<(Version, R)> {
        let version = self.version();
        if !matches!(version.0 & PHASE, LIVE | ENDED) {
            return None;
        }
        let found = look(self.key(), &self.value);
        self.is_still(version).then_some((version, found))
    }

    #[inline(always)]
    fn version(&self) -> Version {
        // Acquire: pairs with the Release in `publish`.
        Version(self.state.load(Acquire))
    }

    #[inline(always)]
    fn key(&self) -> u64 {
        u64::from(self.key[1].load(Relaxed)) << 32 | u64::from(self.key[0].load(Relaxed))
    }

    #[inline(always)]
    fn has_key(&self, key: u64) -> bool {
        self.key[0].load(Relaxed) == key as u32 && self.key[1].load(Relaxed) == (key >> 32) as u32
    }

    #[inline(always)]
    fn is_still(&self, version: Version) -> bool {
        // Acquire: pairs with the fence in `claim`. If we read a newer word, we see a newer state.
        A::fence(Acquire);
        self.state.load(Relaxed) == version.0
    }

    /// Lets the caller alone write the slot, unless it has left `version`.
    fn claim(&self, version: Version, phase_meanwhile: u32) -> bool {
        // Acquire: pairs with the Release in `publish`. Our words land after the last writer's.
        let is_ours = self.state.replace(version.0, version.then(phase_meanwhile), Acquire);
        // Release: pairs with the fence in `is_still`.
        A::fence(Release);
        is_ours
    }

    #[inline]
    fn publish(&self, phase: u32) {
        // Release: pairs with the Acquires in `version` and `claim`.
        self.state.store(Version(self.state.load(Relaxed)).then(phase), Release);
    }

    /// Changes a live entry, which searches find all the while.
    #[inline]
    pub(crate) fn update(&self, key: u64, change: impl FnOnce(&T)) {
        if self.live_version(key).is_some_and(|version| self.claim(version, LIVE | WRITING)) {
            change(&self.value);
            self.publish(LIVE);
        }
    }

    /// Ends the entry if it is live under this key, and gives what `look` last found in it.
    #[inline(always)]
    pub(crate) fn end<R>(&self, key: u64, look: impl FnOnce(&T) -> R) -> Option<R> {
        let version = self.live_version(key)?;
        let found = look(&self.value);
        let has_ended = self.claim(version, ENDED);
        // SeqCst: pairs with itself. Of two tasks of a process that end at once, at least one
        // sees that both have, and frees the mappings.
        A::fence(SeqCst);
        has_ended.then_some(found)
    }

    #[inline(always)]
    fn live_version(&self, key: u64) -> Option<Version> {
        let version = self.version();
        (version.0 & PHASE == LIVE && self.has_key(key)).then_some(version)
    }

    /// Frees the slot if its entry has ended.
    pub(crate) fn forget_if_ended(&self) {
        let version = self.version();
        if version.0 & PHASE == ENDED {
            // On failure another writer has taken the slot.
            self.claim(version, 0);
        }
    }

    /// Whether it has changed since the reader last sent it.
    #[inline(always)]
    pub(crate) fn is_unsent(&self) -> bool {
        self.state.load(Relaxed) != self.sent.load(Relaxed)
    }

    /// The same as [`read`](Self::read), for the reader, who then sends what it found.
    #[inline(always)]
    pub(crate) fn send<R>(&self, look: impl FnOnce(u64, &T) -> R) -> Option<(Version, R)> {
        self.read(look).inspect(|(version, _)| self.sent.store(version.0, Relaxed))
    }

    #[inline(always)]
    pub(crate) fn mark_unsent(&self, even_if_ended: bool) {
        if even_if_ended || self.state.load(Relaxed) & LIVE != 0 {
            self.sent.store(0, Relaxed);
        }
    }
}

/// A new entry, which its one writer fills in and then publishes.
#[must_use]
pub(crate) struct Claim<'a, T, A = Word32>(&'a Slot<T, A>);

impl<T, A: Atomic<u32>> Claim<'_, T, A> {
    #[inline(always)]
    pub(crate) fn publish(self) {
        self.0.publish(LIVE);
    }

    pub(crate) fn abandon(self) {
        self.0.publish(0);
    }
}

impl<T, A> Deref for Claim<'_, T, A> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

/// Slots, searched from the place that a key hashes to.
pub(crate) struct Table<'a, T, A = Word32> {
    pub(crate) slots: &'a [Slot<T, A>],
    pub(crate) index: &'a Index<A>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Index<A = Word32> {
    /// No entry is this far from its place, or farther. Relaxed: the kernel's own synchronisation
    /// orders a task's creation before its running.
    reach: A,
    /// Entries that found no slot, or lost theirs before they were sent. Racy, so a lower bound.
    pub(crate) dropped: A,
}

impl<'a, T, A: Atomic<u32>> Table<'a, T, A> {
    /// The index of the slot at this distance from the key's place.
    #[inline(always)]
    fn place(&self, key: u64, distance: usize) -> usize {
        let hash = (key as u32).wrapping_mul(0x9E37_79B9) >> 16;
        let at = ((hash as usize * self.slots.len()) >> 16) + distance;
        at.checked_sub(self.slots.len()).unwrap_or(at)
    }

    /// The slots that may have this key.
    #[inline(always)]
    pub(crate) fn near(self, key: u64) -> impl Iterator<Item = &'a Slot<T, A>> {
        let reach = self.index.reach.load(Relaxed) as usize;
        (0..reach).map_while(move |distance| self.slots.get(self.place(key, distance)))
    }

    /// The first slot that seems to be live under this key.
    #[inline(always)]
    pub(crate) fn find(self, key: u64) -> Option<&'a Slot<T, A>> {
        Some(self.find_with_index(key)?.1)
    }

    #[inline(always)]
    pub(crate) fn find_with_index(self, key: u64) -> Option<(usize, &'a Slot<T, A>)> {
        let mut index = self.place(key, 0);
        for _ in 0..self.index.reach.load(Relaxed) {
            let slot = self.slots.get(index)?;
            if slot.has_key(key) && slot.state.load(Relaxed) & LIVE != 0 {
                return Some((index, slot));
            }
            index = if index + 1 < self.slots.len() { index + 1 } else { 0 };
        }
        None
    }

    /// Takes a slot that nobody needs or, failing that, one whose entry has ended unsent.
    #[inline(always)]
    pub(crate) fn claim(&self, key: u64) -> Option<Claim<'a, T, A>> {
        let (count, Index { reach, dropped }) = (self.slots.len(), self.index);
        let mut is_dropping = false;
        let mut distance = 0;
        loop {
            if distance == count {
                if core::mem::replace(&mut is_dropping, true) {
                    return None;
                }
                dropped.store(dropped.load(Relaxed).wrapping_add(1), Relaxed);
                distance = 0;
            }
            let slot = self.slots.get(self.place(key, distance))?;
            distance += 1;
            let state = slot.state.load(Relaxed);
            let is_unsent = state & PHASE == ENDED && state != slot.sent.load(Relaxed);
            let is_needed = state & (LIVE | WRITING) != 0 || is_unsent && !is_dropping;
            if !is_needed && slot.claim(Version(state), WRITING) {
                let mut known = reach.load(Relaxed);
                while known < distance as u32 && !reach.replace(known, distance as u32, Relaxed) {
                    known = reach.load(Relaxed);
                }
                slot.key[0].store(key as u32, Relaxed);
                slot.key[1].store((key >> 32) as u32, Relaxed);
                return Some(Claim(slot));
            }
        }
    }
}

#[cfg(test)]
mod tests;
