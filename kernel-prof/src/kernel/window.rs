//! Memory that the kernel vouches for. Every read that the profiler makes goes through one.

use core::hint::cold_path;
use core::ops::Range;
use core::ptr::with_exposed_provenance;

use crate::format::Checksum;

/// A range of addresses that can be read without a fault, and where to read it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub(crate) start: usize,
    pub(crate) length: usize,
    /// What to add to an address in order to read it.
    shift: usize,
}

impl Window {
    /// Not all zeroes, for which a build for size would call `memset`.
    pub(crate) const EMPTY: Self = Self { start: usize::MAX, length: 0, shift: 0 };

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
        let mut length = range.len();
        if !shift.is_multiple_of(size_of::<usize>()) {
            cold_path();
            length = 0;
        }
        Self { start: range.start, length, shift }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    #[inline(always)]
    pub(crate) fn holds(&self, address: usize, size: usize) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.length && size <= self.length - offset
    }

    /// Where the word at `address` is to be read.
    #[inline(always)]
    pub(crate) fn place_of(&self, address: usize) -> *const u32 {
        with_exposed_provenance(address.wrapping_add(self.shift))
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

    /// The checksum of some bytes that had the checksum `before`, and then of these.
    #[inline(always)]
    pub(crate) fn checksum(&self, before: u32) -> u32 {
        let first = self.place_of(self.start).cast::<u8>();
        // SAFETY: the constructor's caller vouched for these bytes.
        unsafe { Checksum::after(before).with(first..first.wrapping_add(self.length)) }.value()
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

/// The [`Window`](crate::Window) between two symbols of the linker script.
///
/// It is unsafe for the same reason as [`Window::new`](crate::Window::new).
///
/// ```no_run
/// // SAFETY: the kernel's code is always mapped.
/// let code = unsafe { kernel_prof::linker_window!(text_start..text_end) };
/// ```
#[macro_export]
macro_rules! linker_window {
    ($start:ident..$end:ident) => {{
        unsafe extern "C" {
            static $start: u8;
            static $end: u8;
        }
        $crate::Window::new(&raw const $start as usize..&raw const $end as usize)
    }};
}
