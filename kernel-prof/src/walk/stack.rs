//! Reading a stack through the kernel's windows.

use core::hint::cold_path;
use core::marker::PhantomData;

use crate::kernel::{Kernel, Space, Window};

/// Reads words from one space, and asks the kernel for a window only on leaving the last one.
#[repr(C)]
pub(super) struct Stack<'a, K> {
    pub(super) window: Window,
    /// At how many of the window's addresses a whole word begins.
    pub(super) starts: usize,
    pub(super) kernel: &'a K,
    pub(super) space: Space,
}

impl<'a, K: Kernel> Stack<'a, K> {
    #[inline(always)]
    pub(super) fn new(kernel: &'a K, space: Space) -> Self {
        Self { window: Window::EMPTY, starts: 0, kernel, space }
    }

    #[inline(always)]
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.window.start) < self.starts
    }

    /// Moves to the window around `address`, and says whether it holds a word there.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn move_to(&mut self, address: usize) -> bool {
        let Some(window) = self.kernel.window(address, self.space) else {
            (self.window.length, self.starts) = (0, 0);
            return false;
        };
        self.window = window;
        self.starts = self.window.length.saturating_sub(K::ARCH.word_size() - 1);
        self.holds(address)
    }

    /// For a loop that reads many.
    #[inline(always)]
    pub(super) fn word(&mut self, address: usize) -> Option<usize> {
        let size = K::ARCH.word_size();
        // SAFETY: the address is aligned, and the window holds a word there.
        (address.is_multiple_of(size) && (self.holds(address) || self.move_to(address)))
            .then(|| unsafe { self.window.word(address, size) })
    }

    /// The same, from one copy of the code.
    #[inline(never)]
    pub(super) fn any_word(&mut self, address: usize) -> Option<usize> {
        self.word(address)
    }

    /// The word at `sp` and the one above it.
    #[inline(always)]
    pub(super) fn top_words(&mut self, sp: usize) -> [Option<usize>; 2] {
        let size = K::ARCH.word_size();
        let Some(first) = self.word(sp) else { return [None; 2] };
        let above = sp.wrapping_add(size);
        if self.holds(above) {
            // SAFETY: `word` found `sp` aligned, and the window holds the word above it too.
            return [Some(first), Some(unsafe { self.window.word(above, size) })];
        }
        cold_path();
        [Some(first), Self::new(self.kernel, self.space).any_word(above)]
    }
}

/// A run of words in a window, for a loop in which one comparison is to show that a word is inside.
pub(super) struct Words<K> {
    window: Window,
    first: usize,
    count: usize,
    kernel: PhantomData<K>,
}

impl<K: Kernel> Words<K> {
    /// What the kernel's window around `address` holds from there up.
    #[inline(always)]
    pub(super) fn from(kernel: &K, address: usize) -> Self {
        let size = K::ARCH.word_size();
        let mut words =
            Self { window: Window::EMPTY, first: address, count: 0, kernel: PhantomData };
        if let Some(window) = kernel.window(address, Space::Kernel)
            && let Some(bytes) = window.length.checked_sub(address.wrapping_sub(window.start))
            && address.is_multiple_of(size)
        {
            (words.window, words.count) = (window, bytes / size);
        }
        words
    }

    #[inline(always)]
    pub(super) fn address_of(&self, index: usize) -> usize {
        self.first.wrapping_add(index.wrapping_mul(K::ARCH.word_size()))
    }

    /// `None` unless one of the words begins at `address`.
    #[inline(always)]
    pub(super) fn index_of(&self, address: usize) -> Option<usize> {
        // The rotation makes that of a misaligned address huge.
        let index =
            address.wrapping_sub(self.first).rotate_right(K::ARCH.word_size().trailing_zeros());
        if index < self.count { Some(index) } else { None }
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Option<usize> {
        let size = K::ARCH.word_size();
        if index < self.count {
            // SAFETY: `first` is aligned, and the window holds `count` words from there.
            Some(unsafe { self.window.word(self.first + index * size, size) })
        } else {
            None
        }
    }
}
