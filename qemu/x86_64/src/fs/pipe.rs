//! Pipes.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;

use linux_raw_sys::general::{O_RDONLY, O_WRONLY, POLLERR, POLLHUP, POLLIN, POLLOUT, SIGPIPE};
use spin::mutex::SpinMutex;

use super::file::{File, Object};
use crate::errno::{EAGAIN, EPIPE, Result};
use crate::task::{self, scheduler, signal};

const CAPACITY: usize = 64 << 10;

#[derive(Default)]
struct Pipe {
    bytes: VecDeque<u8>,
    half_closed: bool,
}

struct End {
    pipe: Arc<SpinMutex<Pipe>>,
    is_reader: bool,
}

/// The reading end, then the writing end.
pub fn new(flags: u32) -> [Arc<File>; 2] {
    let pipe = Arc::<SpinMutex<Pipe>>::default();
    [O_RDONLY, O_WRONLY].map(|access| {
        let end = End { pipe: pipe.clone(), is_reader: access == O_RDONLY };
        File::new(Box::new(end), None, flags | access)
    })
}

impl Object for End {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        let mut pipe = self.pipe.lock();
        if pipe.bytes.is_empty() && !pipe.half_closed && !buffer.is_empty() {
            return Err(EAGAIN);
        }
        let (oldest, _) = pipe.bytes.as_slices();
        let count = buffer.len().min(oldest.len());
        buffer[..count].copy_from_slice(&oldest[..count]);
        pipe.bytes.drain(..count);
        scheduler::wake_all();
        Ok(count)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let mut pipe = self.pipe.lock();
        if pipe.half_closed {
            signal::send(task::current(), SIGPIPE);
            return Err(EPIPE);
        }
        let count = bytes.len().min(CAPACITY - pipe.bytes.len());
        if count == 0 && !bytes.is_empty() {
            return Err(EAGAIN);
        }
        pipe.bytes.extend(&bytes[..count]);
        scheduler::wake_all();
        Ok(count)
    }

    fn poll(&self) -> u32 {
        let pipe = self.pipe.lock();
        let (is_ready, ready, closed) = match self.is_reader {
            true => (!pipe.bytes.is_empty(), POLLIN, POLLHUP),
            false => (pipe.bytes.len() < CAPACITY, POLLOUT, POLLERR),
        };
        (if is_ready { ready } else { 0 }) | if pipe.half_closed { closed } else { 0 }
    }

    fn close(&self) {
        self.pipe.lock().half_closed = true;
        scheduler::wake_all();
    }
}
