//! Memory that the kernel vouches for, and reading a stack through it.

use core::hint::cold_path;
use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::with_exposed_provenance;

use crate::{Kernel, Space};

/// A range of addresses that can be read without a fault, and where to read it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub(crate) start: usize,
    pub(crate) length: usize,
    /// What to add to an address in order to read it.
    shift: usize,
}

impl Window {
    const EMPTY: Self = Self { start: 0, length: 0, shift: 0 };

    /// Memory that is read where it is.
    ///
    /// # Safety
    /// Until the profiler's call that asked for it returns, reading any byte of `range` must
    /// neither fault nor have a side effect.
    #[must_use]
    #[inline]
    pub const unsafe fn new(range: Range<usize>) -> Self {
        Self { start: range.start, length: range.end.saturating_sub(range.start), shift: 0 }
    }

    /// Memory that is read elsewhere: a user page through the kernel's map of physical memory,
    /// say. The window is empty unless both starts have the same alignment within a word.
    ///
    /// # Safety
    /// As for [`new`](Self::new), for as many bytes at `mapped_at` as `range` holds.
    #[must_use]
    #[inline]
    pub unsafe fn mapped(range: Range<usize>, mapped_at: *const u8) -> Self {
        let shift = mapped_at.expose_provenance().wrapping_sub(range.start);
        if !shift.is_multiple_of(size_of::<usize>()) {
            cold_path();
            return Self::EMPTY;
        }
        Self { start: range.start, length: range.len(), shift }
    }

    #[inline(always)]
    pub(crate) fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    #[inline(always)]
    pub(crate) fn holds(&self, address: usize, size: usize) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.length && size <= self.length - offset
    }

    /// The `length` bytes at `start`, if the window holds them.
    pub(crate) fn part(self, start: usize, length: usize) -> Option<Self> {
        self.holds(start, length).then_some(Self { start, length, ..self })
    }

    #[inline(always)]
    pub(crate) fn halfword(self, address: usize) -> Option<u16> {
        // SAFETY: the address is aligned, and the window holds it.
        (address.is_multiple_of(2) && self.holds(address, 2))
            .then(|| unsafe { read(address.wrapping_add(self.shift)) })
    }

    pub(crate) fn bytes(self) -> impl Iterator<Item = u8> {
        let first = self.start.wrapping_add(self.shift);
        // SAFETY: the offset is below the length, and the constructor's caller vouched for those.
        (0..self.length).map(move |offset| unsafe { read(first.wrapping_add(offset)) })
    }

    /// # Safety
    /// The window must hold the `size` bytes at `address`, which must be a multiple of `size`.
    #[inline(always)]
    pub(crate) unsafe fn word(&self, address: usize, size: usize) -> usize {
        let address = address.wrapping_add(self.shift);
        // SAFETY: the caller checked the bounds and the alignment, which the shift keeps.
        unsafe { if size == 4 { read::<u32>(address) as usize } else { read::<usize>(address) } }
    }
}

/// Volatile, because the memory belongs to code that the compiler knows nothing of.
#[inline(always)]
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller vouches for the address.
    unsafe { with_exposed_provenance::<T>(address).read_volatile() }
}

/// The words of a window, for a loop that reads many: one comparison shows that a word is inside.
pub(crate) struct Words<K> {
    window: Window,
    /// At how many addresses a whole word begins.
    starts: usize,
    kernel: PhantomData<K>,
}

impl<K: Kernel> Words<K> {
    #[inline(always)]
    pub(crate) fn of(stack: &Stack<'_, K>) -> Self {
        let starts = stack.window.length.saturating_sub(K::ARCH.word_size() - 1);
        Self { window: stack.window, starts, kernel: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn get(&self, address: usize) -> Option<usize> {
        let size = K::ARCH.word_size();
        // SAFETY: the address is aligned, and the window holds a word there.
        (address.is_multiple_of(size) && address.wrapping_sub(self.window.start) < self.starts)
            .then(|| unsafe { self.window.word(address, size) })
    }
}

/// Reads words from one space, and asks the kernel for a window only on leaving the last one.
pub(crate) struct Stack<'a, K> {
    pub(crate) kernel: &'a K,
    pub(crate) space: Space,
    pub(crate) window: Window,
}

impl<'a, K: Kernel> Stack<'a, K> {
    #[inline(always)]
    pub(crate) fn new(kernel: &'a K, space: Space) -> Self {
        Self { kernel, space, window: Window::EMPTY }
    }

    #[inline(always)]
    pub(crate) fn word(&mut self, address: usize) -> Option<usize> {
        let size = K::ARCH.word_size();
        if !address.is_multiple_of(size) {
            return None;
        }
        if !self.window.holds(address, size) {
            let window = self.kernel.window(address, self.space);
            self.window = window.filter(|window| window.holds(address, size))?;
        }
        // SAFETY: the address is aligned, and the window holds it: both were just checked.
        Some(unsafe { self.window.word(address, size) })
    }

    /// The word at `sp` and the one above it.
    #[inline(always)]
    pub(crate) fn top_words(&mut self, sp: usize) -> [Option<usize>; 2] {
        let size = K::ARCH.word_size();
        let Some(first) = self.word(sp) else { return [None; 2] };
        let above = sp.wrapping_add(size);
        if self.window.holds(sp, 2 * size) {
            // SAFETY: `word` found `sp` aligned, and the window holds the word above it too.
            return [Some(first), Some(unsafe { self.window.word(above, size) })];
        }
        cold_path();
        [Some(first), Self::new(self.kernel, self.space).word(above)]
    }
}
