//! Copies samples from the device to an output.

use std::path::Path;

use anyhow::{Result, bail};
use kernel_prof::abi::{self, Format};
use nix::errno::Errno;

use super::device::{Device, Ready};
use super::output::Output;

const FILE_BATCH: usize = 64 << 10;
/// A third of a second at 115200 baud: the longest that we look away from everything else.
const LINE_BATCH: usize = 4 << 10;
/// More than any kernel queues. It bounds the last copy if samples come as fast as we read.
const MAX_QUEUED: usize = 64 << 20;
/// How often the last copy goes on after `EAGAIN`, which may mean contention and not emptiness.
const EMPTY_RETRIES: u32 = 4;
/// How many times, 10 ms apart, a native stream may have nothing to give before its end.
const END_RETRIES: u32 = 1000;

/// What one read brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Bytes(usize),
    Empty,
    Ended,
}

pub(super) struct Stream<'a, D> {
    device: &'a D,
    format: Format,
    pub output: Output,
    buffer: Vec<u8>,
    ended: bool,
}

impl<'a, D: Device> Stream<'a, D> {
    /// Becomes the device's one reader, before anything is changed that another reader relies on.
    pub fn open(device: &'a D, format: Format, path: &Path) -> Result<Self> {
        if format != Format::Astral {
            let chosen = device.command(abi::SET_FORMAT, format as u32);
            chosen.map_err(|errno| device.failure("choose the format of", errno))?;
        }
        if device.retry(|| device.read(&mut [])) == Err(Errno::EBUSY) {
            return Err(device.failure("read", Errno::EBUSY));
        }
        let output = Output::open(path, format != Format::Text)?;
        let buffer = vec![0; if output.is_terminal() { LINE_BATCH } else { FILE_BATCH }];
        Ok(Self { device, format, output, buffer, ended: false })
    }

    /// Whether the device marks the end of this stream.
    pub fn is_native(&self) -> bool {
        matches!(self.format, Format::Native | Format::Text)
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Waits as [`Device::wait`] does. A signal ends the wait with nothing ready.
    pub fn wait(&self, watch: Ready, timeout_ms: u16) -> Result<Ready> {
        match self.device.wait(watch, timeout_ms) {
            Err(Errno::EINTR | Errno::EAGAIN) => Ok(Ready::NOTHING),
            result => result.map_err(|errno| self.device.failure("poll", errno)),
        }
    }

    fn read(&mut self) -> Result<Progress> {
        while !self.ended {
            match self.device.read(&mut self.buffer) {
                Ok(0) => self.ended = true,
                Ok(count) => return Ok(Progress::Bytes(count)),
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => return Ok(Progress::Empty),
                Err(errno) => return Err(self.device.failure("read", errno)),
            }
        }
        Ok(Progress::Ended)
    }

    /// Copies one batch.
    pub fn copy(&mut self) -> Result<Progress> {
        let progress = self.read()?;
        if let Progress::Bytes(count) = progress {
            self.output.write(&self.buffer[..count])?;
        }
        Ok(progress)
    }

    /// Takes what is queued now. A stream without an end has to be read ahead of a slow line,
    /// or new samples would keep it from ever running empty.
    pub fn take_queued(&mut self) -> Result<Vec<u8>> {
        let mut queued = Vec::new();
        let mut retries = 0;
        while queued.len() < MAX_QUEUED {
            match self.read()? {
                Progress::Bytes(count) => queued.extend_from_slice(&self.buffer[..count]),
                Progress::Empty
                    if retries < EMPTY_RETRIES && self.wait(Ready::DEVICE, 0)?.device =>
                {
                    retries += 1;
                }
                Progress::Empty | Progress::Ended => break,
            }
        }
        Ok(queued)
    }

    /// Copies a native stream that was told to end, up to that end.
    pub fn copy_to_end(&mut self) -> Result<()> {
        let mut retries = 0;
        while retries < END_RETRIES {
            match self.copy()? {
                Progress::Bytes(_) => retries = 0,
                Progress::Ended => return Ok(()),
                Progress::Empty => {
                    retries += 1;
                    self.wait(Ready::NOTHING, 10)?;
                }
            }
        }
        bail!("read {}: the stream did not end", self.device.path().display())
    }
}
