//! A lock whose holder may sleep.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, fence};

use super::scheduler::{self, FOREVER};
use crate::errno::Result;
use crate::profiler::{self, Software};

pub struct Mutex {
    held: AtomicBool,
    waiters: AtomicU32,
}

impl Mutex {
    pub const fn new() -> Self {
        Self { held: AtomicBool::new(false), waiters: AtomicU32::new(0) }
    }

    /// Runs `action` with the lock held. A signal ends the wait for it.
    pub fn with<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let address = core::ptr::from_ref(self).addr();
        // Acquire: pairs with the Release below.
        let take = || (!self.held.swap(true, Acquire)).then_some(());
        if take().is_none() {
            profiler::event(Software::MutexWait);
            self.waiters.fetch_add(1, Relaxed);
            // The two fences pair: the holder sees this waiter, or the waiter sees the lock free.
            fence(SeqCst);
            let waited = scheduler::wait_until(address, FOREVER, take);
            self.waiters.fetch_sub(1, Relaxed);
            waited?;
        }
        profiler::tracer().acquire(address);
        let result = action();
        profiler::tracer().release(address);
        self.held.store(false, Release);
        fence(SeqCst);
        if self.waiters.load(Relaxed) > 0 {
            scheduler::wake_all();
        }
        result
    }
}
