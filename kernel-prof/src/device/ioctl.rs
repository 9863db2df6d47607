//! The ioctls.

use bytemuck::{Pod, bytes_of, try_pod_read_unaligned};

use super::handle::format_from;
use super::{Device, Handle, Node};
use crate::abi::{self, Capabilities, Counts, KIND_RAW, NAMED_EVENTS, Options, Status};
use crate::error::Error;
use crate::kernel::{Event, Kernel};
use crate::store::Storage;
use crate::store::settings::Run;

/// The ARMv8 code for executed instructions, standing in for "some raw event".
const PROBE_RAW_CODE: u32 = 0x08;

fn reply<T: Pod>(buffer: &mut [u8], value: &T) -> Result<(), Error> {
    buffer.get_mut(..size_of::<T>()).ok_or(Error::Invalid)?.copy_from_slice(bytes_of(value));
    Ok(())
}

impl<K: Kernel, S: Storage> Device<K, S> {
    /// Carries out one of the requests in [`abi`]. On success, `ioctl` returns 0.
    ///
    /// `value` is the argument as it was passed. `buffer` holds [`abi::argument_size`] bytes,
    /// which the kernel copies in from that address before, and out to it after a success.
    ///
    /// # Errors
    /// [`Error::UnknownRequest`] (on `/dev/perf`, [`Error::Invalid`]), or the request's own.
    pub fn ioctl(
        &self,
        handle: &Handle,
        request: u32,
        value: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        match (request, handle.node) {
            // `isatty` sends the same number as START.
            (abi::START | abi::STOP, _) if !handle.is_writable => Err(Error::UnknownRequest),
            (abi::START, Node::Perf) => self.start_as_liteos(value as u32),
            (abi::START, _) => self.start_session(handle, value as u32),
            (abi::STOP, Node::Perf) => self.stop_as_liteos(),
            (_, Node::Perf) => Err(Error::Invalid),
            (abi::STOP, _) => self.stop(),
            (abi::DRAIN, _) => self.drain_all(),
            (abi::FINISH, _) => self.finish_stream(handle),
            (abi::HITS, _) => {
                let stats = self.stats()?;
                reply(buffer, &[stats.user_hits as usize, stats.kernel_hits as usize])
            }
            (abi::SET_FORMAT, _) => {
                handle.set_format(format_from(value).ok_or(Error::Invalid)?);
                Ok(())
            }
            (abi::SET_OPTIONS, _) => {
                let options = u32::try_from(value).ok().and_then(Options::from_bits);
                let options = options.filter(|&options| self.options().contains(options));
                handle.set_options(options.ok_or(Error::Unsupported)?);
                Ok(())
            }
            (abi::CAPABILITIES, _) => reply(buffer, &self.capabilities()),
            (abi::COUNTS, _) => {
                let asked = buffer.get(..size_of::<Counts>()).ok_or(Error::Invalid)?;
                let asked: Counts = try_pod_read_unaligned(asked).map_err(|_| Error::Invalid)?;
                reply(buffer, &self.counts(asked.cpu)?)
            }
            (abi::STATUS, _) => reply(buffer, &self.status()?),
            _ => Err(Error::UnknownRequest),
        }
    }

    fn options(&self) -> Options {
        let mut options = Options::all();
        options.set(Options::HISTOGRAM, !self.kernel().histograms(0).is_empty());
        options.set(Options::TRACE, self.kernel().trace().is_some());
        options.set(Options::FOLLOW_CHILDREN, self.store().allow_lists().capacity() != 0);
        options
    }

    fn capabilities(&self) -> Capabilities {
        let mut events = [0; 4];
        let named = NAMED_EVENTS.iter().map(|named| (named.kind, named.id, named.id));
        for (kind, id, bit) in named.chain([(KIND_RAW, PROBE_RAW_CODE, 0)]) {
            let exists = Event::from_id(kind, id).is_some_and(|event| self.supports(event));
            events[kind as usize & 3] |= u32::from(exists) << bit;
        }
        Capabilities {
            events,
            counters: self.kernel().counters().map_or(0, |unit| unit.capacity() as u32),
            min_period_us: *self.kernel().periods().start(),
            max_period_us: *self.kernel().periods().end(),
            cpus: self.store().memory.cpus() as u32,
            max_ids: self.store().allow_lists().capacity() as u32,
            options: self.options().bits(),
            ..Capabilities::default()
        }
    }

    fn counts(&self, cpu: u32) -> Result<Counts, Error> {
        self.store().memory.lane(cpu as usize).ok_or(Error::Invalid)?;
        let summary = self.summary()?;
        Ok(Counts {
            cpu,
            event_count: summary.section.events().len() as u32,
            counts: core::array::from_fn(|event| summary.count(cpu as usize, event).unwrap_or(0)),
        })
    }

    fn status(&self) -> Result<Status, Error> {
        let (run, stats) = (self.store().settings.run(), self.stats()?);
        Ok(Status {
            running: (run != Run::Stopped).into(),
            background: (run == Run::Background).into(),
            elapsed_ns: self.summary()?.elapsed_ns(),
            taken: stats.taken,
            delivered: stats.delivered,
            buffered: stats.buffered,
            lost: stats.lost,
            filtered: stats.filtered,
            drained: stats.drained,
            ..Status::default()
        })
    }
}
