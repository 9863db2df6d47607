//! Reading without a device: the native stream, pushed into any sink.

use super::native::Progress;
use super::native::text::write_line;
use crate::{Error, Kernel, Profiler, Storage};

/// Reading without a device. A kernel uses either these or a [`Device`](crate::Device)'s reads.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Gives `write` the native stream's next bytes, and says whether there were any.
    ///
    /// While a session runs this sends at most one frame, of about a kilobyte, and only once
    /// enough samples have gathered to be worth one, so an idle loop can call it all the time.
    /// After [`stop`](Self::stop) or [`finish`](Self::finish) it sends all that is left.
    ///
    /// # Errors
    /// Only [`Error::Contended`], as when this has preempted another pump.
    pub fn pump(&self, mut write: impl FnMut(&[u8])) -> Result<bool, Error> {
        let mut reader = self.lock(&self.reader)?;
        let mut has_written = false;
        loop {
            let progress = self.write_native(&mut reader, &mut write);
            reader.cursor.deliver();
            has_written |= progress != Progress::Waiting;
            // After a finish and then a stop, there are two streams to end.
            let has_another = reader.cursor.owes_end && !self.active.run().fills_rings();
            if progress != Progress::Ending && !has_another {
                return Ok(has_written);
            }
        }
    }

    /// The same as printable lines of at most 79 columns, for a console that also carries the
    /// log. `print` adds the line end. `prof` reads the saved log as it is.
    ///
    /// # Errors
    /// As for [`pump`](Self::pump).
    pub fn pump_text(&self, mut print: impl FnMut(&str)) -> Result<bool, Error> {
        self.pump(|bytes| write_line(bytes, &mut print))
    }

    /// Makes the native stream end after the samples that are queued now, with its totals. The
    /// session goes on, and a new stream follows.
    ///
    /// # Errors
    /// Only [`Error::Contended`].
    pub fn finish(&self) -> Result<(), Error> {
        let mut reader = self.lock(&self.reader)?;
        self.bound(&mut reader.cursor);
        Ok(())
    }

    /// For a panic handler: stops the session whatever calls were under way, so that one
    /// [`pump`](Self::pump) then sends everything. The timer and the counters are left running,
    /// since stopping them could wait for a CPU that has halted.
    ///
    /// # Safety
    /// No control or reading call that is under way, on any CPU, may ever continue.
    pub unsafe fn stop_for_panic(&self) {
        // SAFETY: the holders of these locks, if any, never run again.
        unsafe {
            self.control.force_unlock();
            self.reader.force_unlock();
        }
        if let Some(mut reader) = self.reader.try_lock() {
            reader.stream.demand_key_frame();
        }
        if let Some(mut control) = self.control.try_lock().filter(|_| self.is_running()) {
            self.end_session(&mut control);
        }
    }
}
