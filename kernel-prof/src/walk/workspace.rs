//! Where a walk by table keeps its state: in words that its CPU has set aside.
//!
//! ```text
//! the walk under way | the table, as it was parsed | a cache of its rules
//! ```
//!
//! That keeps the first off the interrupt's stack, and the others from one walk to the next.

use core::hint::cold_path;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::Acquire;

use super::Walker;
use super::table::Map;
use crate::kernel::Kernel;
use crate::sync::{Atomic, Word};

/// What a walk by table goes by.
pub(crate) struct Guide<'a> {
    /// The address of the table that has passed its check.
    pub(crate) good_table: &'a Word,
    /// Grows, with Release, after each check.
    pub(crate) epoch: &'a Word,
    /// Any number of words. With too few, walks use the stack and no cache.
    pub(crate) workspace: &'a [Word],
    /// The epoch that those words are from. Until a walk has used them, either they are zeroes or
    /// this is not the present one.
    pub(crate) workspace_epoch: &'a Word,
}

#[repr(C)]
pub(super) struct Workspace<'a, K> {
    pub(super) walker: MaybeUninit<Walker<'a, K>>,
    /// What the kernel gave as its table when the map was made.
    table: *const [u8],
    pub(super) map: MaybeUninit<Option<Map<'a>>>,
}

/// How many words come before the cache.
const STATE_WORDS: usize = size_of::<Workspace<'_, ()>>() / size_of::<Word>();
const LEAST_CACHE: usize = 16;
const MOST_CACHE: usize = 1024;

/// How many words a workspace should have, if it can have `most`.
#[inline(always)]
pub(crate) fn workspace_words(most: usize) -> usize {
    match cache_words(most) {
        0 => 0,
        cache => STATE_WORDS + cache,
    }
}

#[inline(always)]
fn cache_words(words: usize) -> usize {
    match words.checked_sub(STATE_WORDS) {
        Some(rest @ LEAST_CACHE..) => {
            rest.min(MOST_CACHE).checked_ilog2().map_or(0, |log| 1 << log)
        }
        _ => 0,
    }
}

impl<'a> Guide<'a> {
    /// `table` if it has passed its check, and else no bytes.
    #[inline(always)]
    pub(super) fn if_good(&self, table: &'a [u8]) -> &'a [u8] {
        if table.as_ptr().addr() == self.good_table.get() { table } else { &[] }
    }

    /// The workspace, with its map of `table`.
    ///
    /// # Safety
    /// Nothing else may use the words meanwhile, nor write them between two walks.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the words are atomics, and the caller's alone")]
    pub(super) unsafe fn open<K: Kernel>(
        &self,
        table: &'a [u8],
    ) -> Option<&'a mut Workspace<'a, K>> {
        const { assert!(size_of::<Workspace<'_, K>>() == STATE_WORDS * size_of::<Word>()) };
        const { assert!(align_of::<Workspace<'_, K>>() == align_of::<Word>()) };
        if self.workspace.len() < STATE_WORDS + LEAST_CACHE {
            return None;
        }
        // For the map, which finds its cache by address.
        self.workspace.as_ptr().expose_provenance();
        // SAFETY: the words are enough, can be written through a shared reference, and are ours.
        let workspace: &mut Workspace<'_, K> =
            unsafe { &mut *self.workspace.as_ptr().cast_mut().cast() };
        if self.workspace_epoch.get() != self.epoch.get() || !ptr::eq(workspace.table, table) {
            cold_path();
            // Acquire: pairs with the Release after a check, whose verdict we then see.
            self.workspace_epoch.set(self.epoch.load(Acquire));
            workspace.table = table;
            let cache =
                self.workspace.get(STATE_WORDS..)?.get(..cache_words(self.workspace.len()))?;
            Map::make(&mut workspace.map, self.if_good(table), cache);
        }
        Some(workspace)
    }
}
