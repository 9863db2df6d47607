//! Building blocks for state that the interrupt shares, and the lock for state that it does not.

use core::hint::spin_loop;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::Error;

/// An atomic with read-modify-write operations, for use outside the interrupt path.
#[cfg(target_has_atomic = "ptr")]
pub(crate) use core::sync::atomic::AtomicU32 as SharedU32;
#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use portable_atomic::AtomicU32 as SharedU32;

/// A word with one writer at a time, so that it needs no read-modify-write instruction.
///
/// Its accesses are Relaxed: whatever hands it from one context to another orders them.
#[repr(transparent)]
pub struct Word(AtomicUsize);

impl Word {
    pub(crate) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn add(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline(always)]
    pub(crate) fn atomic(&self) -> &AtomicUsize {
        &self.0
    }
}

/// How many words hold a `u64`.
pub(crate) const WIDE: usize = size_of::<u64>() / size_of::<usize>();

/// A `u64` for targets that may have no 64-bit atomics. It can tear while it is being written.
pub(crate) type Wide = [Word; WIDE];

#[inline(always)]
pub(crate) fn get_wide(words: &Wide) -> u64 {
    let high = words.get(1).map_or(0, Word::get);
    (high as u64) << 32 | words[0].get() as u64
}

#[inline(always)]
pub(crate) fn set_wide(words: &Wide, mut value: u64) {
    for word in words {
        word.set(value as usize);
        value >>= 32;
    }
}

pub(crate) type Guard<'a, T> = SpinMutexGuard<'a, T>;

/// Takes a lock, or gives up: its holder may be a task that this one has preempted.
pub(crate) fn lock<T>(mutex: &SpinMutex<T>, cpus: usize) -> Result<Guard<'_, T>, Error> {
    // On one CPU the holder cannot run while we spin.
    let tries = if cpus > 1 { 1 << 16 } else { 1 };
    for _ in 0..tries {
        if let Some(guard) = mutex.try_lock() {
            return Ok(guard);
        }
        spin_loop();
    }
    Err(Error::Contended)
}
