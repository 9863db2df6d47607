//! `/dev/prof`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use bytemuck::{Zeroable, bytes_of};
use kernel_prof::abi::{self, ConfigAttr64, Format, Status};

use crate::system::{self, checked};

/// A handle that never blocks.
pub struct Device(pub File);

impl Device {
    pub fn open(format: Format) -> io::Result<Self> {
        let mut options = File::options();
        let device =
            Self(options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/prof")?);
        device.command(abi::SET_FORMAT, format as usize)?;
        Ok(device)
    }

    /// An ioctl. The kernel checks `value` if it is a pointer.
    pub fn command(&self, request: u32, value: usize) -> io::Result<()> {
        // SAFETY: callers pass a number, memory that is theirs to overwrite, or an invalid address.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request.into(), value) }).map(drop)
    }

    pub fn status(&self) -> io::Result<Status> {
        let mut status = Status::default();
        self.command(abi::STATUS, (&raw mut status).expose_provenance())?;
        Ok(status)
    }

    pub fn configure(&self, period_us: u32) -> io::Result<()> {
        let mut config = ConfigAttr64::zeroed();
        (config.kind, config.event_count, config.need_sample) = (abi::KIND_TIMED, 1, 1);
        config.events = [abi::EventAttr { id: 0, period: period_us }; abi::MAX_EVENTS];
        (&self.0).write_all(bytes_of(&config))
    }

    /// What is ready: `None` if nothing is, and no bytes at the end of a stream.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> io::Result<Option<&'a [u8]>> {
        match (&self.0).read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            result => Ok(Some(&buffer[..result?])),
        }
    }

    /// Sleeps until this many more samples have been taken, however slow the host is.
    pub fn await_samples(&self, samples: usize) -> io::Result<()> {
        let goal = self.status()?.taken + samples as u64;
        while self.status()?.taken < goal {
            system::sleep_us(10_000);
        }
        Ok(())
    }
}
