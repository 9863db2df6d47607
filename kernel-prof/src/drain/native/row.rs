//! The reader's inner loop: the samples that follow one another in a ring.

use super::Writer;
use crate::drain::queue::Row;
use crate::format::{Frame, Path, anchor};
use crate::kernel::Kernel;
use crate::store::Storage;
use crate::store::record::{Likeness, Record};

impl<K: Kernel, S: Storage> Writer<'_, K, S> {
    /// Writes them until the frame has `size` bytes or the epoch ends. Says whether there was one.
    ///
    /// Each stays in the ring until the next has been compared with it. That is quicker than taking
    /// the next one apart and hashing its stack.
    #[inline(never)]
    pub(super) fn write_row(&mut self, frame: &mut Frame<'_>, size: usize) -> bool {
        let Some(Row { lane, most, .. }) = self.queue.row() else { return false };
        let (ring, most) = (lane.ring(), most.min(self.stream.epoch_left));
        let (mut last, mut end, mut count) = (Record(&[]), lane.cpu.tail.get(), 0);
        while count < most
            && frame.size() < size
            && let Some((start, words)) = ring.record_at(end)
            && Record(words).is_sample()
        {
            let likeness = Record(words).likeness(last);
            if count != 0 {
                self.queue.pop_until(lane.cpu, end);
            }
            (last, end, count) = (Record(words), start + words.len(), count + 1);
            self.write_sample(frame, last, likeness);
        }
        if count != 0 {
            self.queue.pop_until(lane.cpu, end);
        }
        self.stream.epoch_left -= count;
        self.stream.until_described = self.stream.until_described.saturating_sub(count);
        count != 0
    }

    /// In line, its state would not fit a small machine's registers.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn write_sample(&mut self, frame: &mut Frame<'_>, record: Record<'_>, likeness: Likeness) {
        let Some((context, time, stack)) = record.outline() else { return };
        let (stream, cpu) = (&mut *self.stream, self.queue.cursor.cpu);
        let hash = (likeness == Likeness::Path).then_some(stream.last_path);
        let cache = self.queue.store.memory.tables().paths;
        let path = Path::with_hash(hash, cache, stack, anchor() as u64);
        let changes = (likeness == Likeness::None).then_some(move || record.sample(cpu));
        // Asked here so that a kernel with no clock carries no code for one.
        let time = || (self.kernel.clock_hz() != 0).then(|| time.get() >> (stream.time_shift & 31));
        stream.last_path = stream.encoder.write_parts(frame, context, time, changes, path);
    }
}
