//! Astral's records: a count byte, then that many 64-bit kernel addresses, innermost first.

use super::queue::{Item, Queue, segments};
use crate::format::Marker;
use crate::store::Storage;

/// Writes the next record, if there is one. Samples of user code have none.
pub(super) fn write<S: Storage>(queue: &mut Queue<'_, S>, out: &mut dyn FnMut(&[u8])) {
    let store = queue.store;
    while let Some(item) = queue.next() {
        match item {
            Item::Gap => {}
            Item::Section => queue.enter_section(),
            Item::Sample(queued) => {
                let frames = || {
                    let kernel =
                        segments(queued.stack).take_while(|part| !part.marker.has(Marker::USER));
                    kernel.flat_map(|segment| segment.frames()).take(u8::MAX.into())
                };
                let count = frames().count() as u8;
                if count != 0 {
                    out(&[count]);
                    frames().for_each(|address| out(&(address as u64).to_ne_bytes()));
                }
                queue.pop(&queued);
                if count != 0 {
                    break;
                }
                queue.hand_over(&store.account.left_out);
                // Or user-mode ticks could keep us here for ever.
                queue.bound_once();
            }
        }
    }
    queue.cursor.is_bounded = false;
}
