//! A table that any CPU may change without waiting, and that an NMI may search.
//!
//! Each slot is a sequence lock. A writer that loses the race for a slot takes another, and a
//! reader that meets a writer comes back later. An entry that has ended stays until its slot is
//! needed, so that a reader can still tell of it.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, fence};

use bytemuck::{Pod, must_cast_mut, must_cast_ref};

use crate::sync::{SharedU32, Wide, Word, get_wide, set_wide};

// A slot's state: these bits, under a version that every change raises. With none, it is free.
const LIVE: u32 = 1;
const ENDED: u32 = 2;
const WRITING: u32 = 4;
const PHASE: u32 = 7;

const fn next_state(state: u32, phase: u32) -> u32 {
    (state | PHASE).wrapping_add(1) | phase
}

/// Holds a `T` of `N` 32-bit words under a key.
pub struct Slot<T, const N: usize> {
    state: SharedU32,
    /// The state in which the reader last sent this slot. Relaxed: it guards no other memory.
    sent: AtomicU32,
    key: Wide,
    value: [AtomicU32; N],
    holds: PhantomData<fn() -> T>,
}

/// A consistent copy of a slot.
pub(crate) struct Entry<T> {
    state: u32,
    pub(crate) key: u64,
    pub(crate) value: T,
}

impl<T> Entry<T> {
    pub(crate) fn has_ended(&self) -> bool {
        self.state & ENDED != 0
    }
}

impl<T: Pod, const N: usize> Slot<T, N> {
    #[inline(always)]
    pub(crate) fn is_live_as(&self, key: u64) -> bool {
        // Acquire: pairs with the Release in `write`.
        self.state.load(Acquire) & LIVE != 0 && get_wide(&self.key) == key
    }

    /// One word of a live value, for the interrupt path. It must be one that no update changes.
    #[inline(always)]
    pub(crate) fn word(&self, byte_offset: usize) -> u32 {
        self.value.get(byte_offset / 4).map_or(0, |word| word.load(Relaxed))
    }

    /// `None` if the slot is free, or is being written.
    pub(crate) fn read(&self) -> Option<Entry<T>> {
        // Acquire: pairs with the Release in `write`.
        let state = self.state.load(Acquire);
        if !matches!(state & PHASE, LIVE | ENDED) {
            return None;
        }
        let mut entry = Entry { state, key: get_wide(&self.key), value: T::zeroed() };
        let words: &mut [u32; N] = must_cast_mut(&mut entry.value);
        for (place, word) in words.iter_mut().zip(&self.value) {
            *place = word.load(Relaxed);
        }
        // Acquire: pairs with the fence in `write`. If we read a newer word, we see a newer state.
        fence(Acquire);
        (self.state.load(Relaxed) == state).then_some(entry)
    }

    /// Stores a live entry, unless the slot has left `state`.
    fn write(&self, state: u32, phase_meanwhile: u32, key: u64, value: &T) -> bool {
        let writing = next_state(state, phase_meanwhile);
        // Acquire: pairs with the Release below, so that our words land after the last writer's.
        if self.state.compare_exchange(state, writing, Acquire, Relaxed).is_err() {
            return false;
        }
        // Release: pairs with the fence in `read`.
        fence(Release);
        set_wide(&self.key, key);
        let words: &[u32; N] = must_cast_ref(value);
        for (&value, word) in words.iter().zip(&self.value) {
            word.store(value, Relaxed);
        }
        // Release: pairs with the Acquires in `read` and `is_live_as`.
        self.state.store(next_state(writing, LIVE), Release);
        true
    }

    /// Writes back an entry that was read from this slot. Searches find it all the while.
    pub(crate) fn update(&self, entry: &Entry<T>) -> bool {
        self.write(entry.state, LIVE | WRITING, entry.key, &entry.value)
    }

    pub(crate) fn end(&self, entry: &Entry<T>) {
        self.change_phase(entry.state, LIVE, ENDED);
        // SeqCst: pairs with itself. Of two tasks of a process that end at once, at least one
        // sees that both have, and frees the mappings.
        fence(SeqCst);
    }

    /// Frees the slot if its entry has ended.
    pub(crate) fn forget_if_ended(&self) {
        self.change_phase(self.state.load(Relaxed), ENDED, 0);
    }

    fn change_phase(&self, state: u32, from: u32, to: u32) {
        if state & PHASE == from {
            // Relaxed: the value does not change. On failure another writer has taken the slot.
            let _ = self.state.compare_exchange(state, next_state(state, to), Relaxed, Relaxed);
        }
    }

    pub(crate) fn read_if_unsent(&self) -> Option<Entry<T>> {
        if self.state.load(Relaxed) == self.sent.load(Relaxed) {
            return None;
        }
        self.read().inspect(|entry| self.sent.store(entry.state, Relaxed))
    }

    pub(crate) fn mark_unsent(&self, even_if_ended: bool) {
        if even_if_ended || self.state.load(Relaxed) & LIVE != 0 {
            self.sent.store(0, Relaxed);
        }
    }
}

/// Slots, searched from the place that a key hashes to.
pub(crate) struct Table<'a, T, const N: usize> {
    pub(crate) slots: &'a [Slot<T, N>],
    pub(crate) index: &'a Index,
}

pub(crate) struct Index {
    /// No entry is this far from its place, or farther.
    reach: SharedU32,
    /// Entries that found no slot, or lost theirs before they were sent. Racy, so a lower bound.
    pub(crate) dropped: Word,
}

impl Index {
    pub(crate) const fn new() -> Self {
        Self { reach: SharedU32::new(0), dropped: Word::new() }
    }
}

impl<'a, T: Pod, const N: usize> Table<'a, T, N> {
    /// The first `count` slots from the key's place on.
    #[inline(always)]
    fn probe(
        &self,
        key: u64,
        count: usize,
    ) -> impl Iterator<Item = &'a Slot<T, N>> + use<'a, T, N> {
        let slots = self.slots;
        let hash = (key as u32).wrapping_mul(0x9E37_79B9) >> 16;
        let place = (hash as usize * slots.len()) >> 16;
        (place..place + count.min(slots.len()))
            .filter_map(|at| slots.get(at.checked_sub(slots.len()).unwrap_or(at)))
    }

    /// The live slots with this key.
    #[inline(always)]
    pub(crate) fn find(&self, key: u64) -> impl Iterator<Item = &'a Slot<T, N>> + use<'a, T, N> {
        // Relaxed: the kernel's own synchronisation orders a task's creation before its running.
        let reach = self.index.reach.load(Relaxed) as usize;
        self.probe(key, reach).filter(move |slot| slot.is_live_as(key))
    }

    /// Takes a slot that nobody needs or, failing that, one whose entry has ended unsent.
    pub(crate) fn insert(&self, key: u64, value: &T) {
        for spares_unsent in [true, false] {
            for (distance, slot) in self.probe(key, usize::MAX).enumerate() {
                let state = slot.state.load(Relaxed);
                let is_unsent = state & PHASE == ENDED && state != slot.sent.load(Relaxed);
                if state & (LIVE | WRITING) != 0 || is_unsent && spares_unsent {
                    continue;
                }
                self.index.reach.fetch_max(distance as u32 + 1, Relaxed);
                if slot.write(state, WRITING, key, value) {
                    return self.index.dropped.add(usize::from(is_unsent));
                }
            }
        }
        self.index.dropped.add(1);
    }
}
