//! Letting samples use the kernel's unwind table.

use core::sync::atomic::Ordering::Release;

use crate::error::Error;
use crate::kernel::Kernel;
use crate::store::{Storage, Store};
use crate::walk::table::check::{came_with_image, is_good};
use crate::walk::workspace_words;

/// Reads all of the table and of the code, and lets samples use the table if it is good.
#[inline]
pub(crate) fn check_table<K: Kernel, S: Storage>(
    kernel: &K,
    store: &Store<S>,
) -> Result<(), Error> {
    let bytes = kernel.unwind_table().ok_or(Error::Unsupported)?;
    let is_good = is_good(kernel, bytes);
    // Relaxed: the word only names bytes that the kernel has already made visible, and a walk
    // checks its every read whatever they hold.
    store.settings.good_table.set(if is_good { bytes.as_ptr().addr() } else { FAILED });
    // Release: pairs with the Acquire with which a walk then renews its workspace.
    store.settings.table_epoch.increment(Release);
    if is_good { Ok(()) } else { Err(Error::Invalid) }
}

/// In place of a table's address: the last one that was checked was bad.
const FAILED: usize = usize::MAX;

/// Readies the table for a session. Only while nothing is armed.
#[inline]
pub(super) fn adopt_table<K: Kernel, S: Storage>(kernel: &K, store: &Store<S>) {
    let Some(bytes) = kernel.unwind_table() else { return };
    let (settings, address) = (&store.settings, bytes.as_ptr().addr());
    store.lanes().for_each(|(_, lane)| lane.set_aside(workspace_words(lane.words.len() / 4)));
    match settings.good_table.get() {
        good if good == address => {}
        0 if came_with_image::<K>(bytes) => settings.good_table.set(address),
        // The samples carry the result.
        _ => _ = check_table(kernel, store),
    }
    // Release: as in `check_table`.
    settings.table_epoch.increment(Release);
}
