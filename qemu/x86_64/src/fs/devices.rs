//! What is in `/dev`.

use alloc::boxed::Box;

use super::file::Object;
use super::{Driver, tty};
use crate::arch::qemu;
use crate::errno::{ENOSPC, Result};
use crate::profiler::{self, Node};

pub const ALL: &[(&str, Driver)] = &[
    ("/dev/console", |_| tty::open(0)),
    ("/dev/ttyS0", |_| tty::open(0)),
    ("/dev/ttyS1", |_| tty::open(1)),
    ("/dev/prof", |is_writable| Box::new(profiler::open(Node::Prof, is_writable))),
    ("/dev/perf", |is_writable| Box::new(profiler::open(Node::Perf, is_writable))),
    ("/dev/null", |_| Box::new(Simple::Null)),
    ("/dev/zero", |_| Box::new(Simple::Zero)),
    ("/dev/full", |_| Box::new(Simple::Full)),
    ("/dev/host", |_| Box::new(Simple::Host)),
];

enum Simple {
    Null,
    Zero,
    Full,
    /// Writes to a file of the host's.
    Host,
}

impl Object for Simple {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        if matches!(self, Self::Null | Self::Host) {
            return Ok(0);
        }
        buffer.fill(0);
        Ok(buffer.len())
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        match self {
            Self::Null | Self::Zero => {}
            Self::Full => return Err(ENOSPC),
            Self::Host => qemu::send_to_host(bytes),
        }
        Ok(bytes.len())
    }
}
