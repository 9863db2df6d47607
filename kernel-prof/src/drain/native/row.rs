//! The reader's inner loop: the samples that follow one another in a ring.

use super::Writer;
use crate::format::{Frame, anchor, have_one_path};
use crate::kernel::Kernel;
use crate::store::Storage;
use crate::sync::Word;

impl<K: Kernel, S: Storage> Writer<'_, K, S> {
    /// Writes them until the frame has `size` bytes or the epoch ends. Says whether there was one.
    #[inline(never)]
    pub(super) fn write_row(&mut self, frame: &mut Frame<'_>, size: usize) -> bool {
        let cache = self.queue.store.memory.tables().paths;
        let Some(mut row) = self.queue.row(self.stream.epoch_left) else { return false };
        // The last stack that was written, and its path's hash. It stays in the ring until the next
        // has been compared with it, which is quicker than hashing that one.
        let (mut last, mut path): (Option<&[Word]>, u64) = (None, 0);
        loop {
            let end = row.position;
            if frame.size() >= size {
                row.left = 0;
            }
            let next = &mut row.next();
            let mut is_repeated = false;
            if let Some(last) = last {
                if let Some(next) = next {
                    is_repeated = !cache.is_empty() && have_one_path(last, next.stack);
                }
                self.queue.pop_until(row.cpu, end);
                self.stream.epoch_left -= 1;
                self.stream.until_described = self.stream.until_described.saturating_sub(1);
            }
            let Some(queued) = next else { return last.is_some() };
            // Asked here so that a kernel with no clock carries no code for one.
            let time = queued.sample.time.filter(|_| self.kernel.clock_hz() != 0);
            queued.sample.time = time.map(|time| time >> (self.stream.time_shift & 31));
            let (encoder, known) = (&mut self.stream.encoder, is_repeated.then_some(path));
            path = encoder.write_on(frame, &queued.sample, queued.stack, known, cache, anchor() as u64);
            last = Some(queued.stack);
        }
    }
}
