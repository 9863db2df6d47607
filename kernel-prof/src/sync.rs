//! Building blocks for state that the interrupt shares, and the lock for state that it does not.

use core::hint::spin_loop;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
#[cfg(target_has_atomic = "ptr")]
pub(crate) use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

// Loads and stores are the processor's own there too. The rest masks interrupts for a moment.
#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use portable_atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::error::Error;

/// Whether the processor has read-modify-write instructions.
pub(crate) const HAS_SWAP: bool = cfg!(target_has_atomic = "ptr");

/// What the lock-free protocols are made of. Tests put loom's atomics in, and so check the code
/// that ships.
pub trait Atomic<T> {
    fn load(&self, ordering: Ordering) -> T;
    fn store(&self, value: T, ordering: Ordering);
    fn swap(&self, value: T, ordering: Ordering) -> T;
    /// Whether it held `old`. A failure is Relaxed.
    fn replace(&self, old: T, new: T, ordering: Ordering) -> bool;
    fn fence(ordering: Ordering);
}

macro_rules! word {
    ($(#[$doc:meta])* $name:ident($atomic:ident, $integer:ty)) => {
        $(#[$doc])*
        ///
        /// Its own methods are Relaxed: whatever hands it from one context to another orders them.
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name(core::sync::atomic::$atomic);

        impl $name {
            pub const fn new(value: $integer) -> Self {
                Self(core::sync::atomic::$atomic::new(value))
            }

            /// For all but loads and stores. A build for size would not put those of
            /// `portable_atomic` in line.
            #[inline(always)]
            fn changeable(&self) -> &$atomic {
                // SAFETY: it is a valid atomic, and this type has the same layout and accesses.
                unsafe { $atomic::from_ptr(self.0.as_ptr()) }
            }

            #[inline(always)]
            pub(crate) fn get(&self) -> $integer {
                self.0.load(Relaxed)
            }

            #[inline(always)]
            pub(crate) fn set(&self, value: $integer) {
                self.0.store(value, Relaxed);
            }

            /// Adds one to a word that has any number of writers, and gives the sum.
            #[inline(always)]
            pub(crate) fn increment(&self, ordering: Ordering) -> $integer {
                self.changeable().fetch_add(1, ordering).wrapping_add(1)
            }
        }

        impl Atomic<$integer> for $name {
            #[inline(always)]
            fn load(&self, ordering: Ordering) -> $integer {
                self.0.load(ordering)
            }

            #[inline(always)]
            fn store(&self, value: $integer, ordering: Ordering) {
                self.0.store(value, ordering);
            }

            #[inline(always)]
            fn swap(&self, value: $integer, ordering: Ordering) -> $integer {
                self.changeable().swap(value, ordering)
            }

            #[inline(always)]
            fn replace(&self, old: $integer, new: $integer, ordering: Ordering) -> bool {
                self.changeable().compare_exchange(old, new, ordering, Relaxed).is_ok()
            }

            #[inline(always)]
            fn fence(ordering: Ordering) {
                core::sync::atomic::fence(ordering);
            }
        }
    };
}

word! {
    /// A shared integer of a pointer's size.
    Word(AtomicUsize, usize)
}

impl Word {
    /// Adds to a word that has one writer at a time. Counters wrap.
    #[inline(always)]
    pub(crate) fn add(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount));
    }
}

word! {
    /// A shared integer of 32 bits.
    Word32(AtomicU32, u32)
}

/// A shared `u64`, for targets that may have no 64-bit atomics. It can tear while it is written.
#[derive(Default)]
#[repr(transparent)]
pub struct Wide([Word; Wide::WORDS]);

impl Wide {
    pub(crate) const WORDS: usize = size_of::<u64>() / size_of::<usize>();

    #[inline(always)]
    pub(crate) fn of(words: &[Word; Self::WORDS]) -> &Self {
        // SAFETY: it is a transparent wrapper.
        unsafe { &*core::ptr::from_ref(words).cast() }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        let high = self.0.get(1).map_or(0, Word::get);
        (high as u64) << 32 | self.0[0].get() as u64
    }

    #[inline(always)]
    pub(crate) fn set(&self, value: u64) {
        self.0[0].set(value as usize);
        if let Some(high) = self.0.get(1) {
            high.set((value >> 32) as usize);
        }
    }
}

/// A function `F` that one context leaves for another to call. Its code is linked only if the
/// call that leaves it is, so an embedder does not pay for a feature that it never uses.
pub(crate) struct Hook<F>(AtomicPtr<()>, PhantomData<F>);

impl<F: Copy> Hook<F> {
    pub(crate) const fn new() -> Self {
        const { assert!(size_of::<F>() == size_of::<*mut ()>()) };
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn set(&self, function: F) {
        // SAFETY: `F` is a function pointer, which has this size.
        let address = unsafe { core::mem::transmute_copy(&function) };
        // Release: pairs with the Acquires below. The function sees what was written for it.
        self.0.store(address, Release);
    }

    /// Gives the function that was left, if there is one.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<F> {
        // Acquire: pairs with the Release in `set`.
        Self::function(self.0.load(Acquire))
    }

    /// The same, and empties the hook.
    #[inline(always)]
    pub(crate) fn take(&self) -> Option<F> {
        self.get()?;
        // Acquire: pairs with the Release in `set`.
        Self::function(self.0.swap(null_mut(), Acquire))
    }

    /// Relaxed: it hands nothing over.
    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.0.store(null_mut(), Relaxed);
    }

    #[inline(always)]
    fn function(address: *mut ()) -> Option<F> {
        // SAFETY: only `set` stores anything but null, and it stores an `F`.
        (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}

pub(crate) type Lock<T> = SpinMutex<T>;
pub(crate) type Guard<'a, T> = SpinMutexGuard<'a, T>;

/// Takes a lock, or gives up: its holder may be a task that this one has preempted.
#[inline]
pub(crate) fn lock<T>(mutex: &Lock<T>, cpus: usize) -> Result<Guard<'_, T>, Error> {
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

/// Loom's atomics, in place of the real ones.
#[cfg(test)]
pub(crate) mod model {
    use super::*;

    /// If `WEAK`, it ignores orderings and fences. Each model must then fail, which shows that it can.
    #[derive(Default)]
    pub(crate) struct Modelled<const WEAK: bool>(loom::sync::atomic::AtomicUsize);

    impl<const WEAK: bool> Modelled<WEAK> {
        fn ordering(asked: Ordering) -> Ordering {
            if WEAK { Relaxed } else { asked }
        }
    }

    macro_rules! modelled {
        ($($integer:ty),*) => {$(
            impl<const WEAK: bool> Atomic<$integer> for Modelled<WEAK> {
                fn load(&self, ordering: Ordering) -> $integer {
                    self.0.load(Self::ordering(ordering)) as $integer
                }

                fn store(&self, value: $integer, ordering: Ordering) {
                    self.0.store(value as usize, Self::ordering(ordering));
                }

                fn swap(&self, value: $integer, ordering: Ordering) -> $integer {
                    self.0.swap(value as usize, Self::ordering(ordering)) as $integer
                }

                fn replace(&self, old: $integer, new: $integer, ordering: Ordering) -> bool {
                    let (old, new) = (old as usize, new as usize);
                    self.0.compare_exchange(old, new, Self::ordering(ordering), Relaxed).is_ok()
                }

                fn fence(ordering: Ordering) {
                    if !WEAK {
                        loom::sync::atomic::fence(ordering);
                    }
                }
            }
        )*};
    }

    modelled!(u32, usize);
}
