//! Open files, and a process's table of them. All waiting for input and output happens here.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use linux_raw_sys::general::{O_ACCMODE, O_NONBLOCK, O_RDONLY, O_WRONLY, POLLOUT};
pub use linux_raw_sys::general::{POLLERR, POLLIN};

use super::{Kind, Node};
use crate::arch::clock;
use crate::errno::{EAGAIN, EBADF, EMFILE, ENOTTY, ESPIPE, Result};
use crate::task::mutex::Mutex;
use crate::task::scheduler::{self, FOREVER};

const MAX_DESCRIPTORS: usize = 256;
const POLLING_INTERVAL_NS: u64 = 10 * clock::TICK_NS;

/// What is behind an open file. Nothing here waits: it gives `EAGAIN` instead.
pub trait Object: Send + Sync {
    fn read(&self, buffer: &mut [u8]) -> Result<usize>;

    fn write(&self, bytes: &[u8]) -> Result<usize>;

    /// The poll events that hold now.
    fn poll(&self) -> u32 {
        POLLIN | POLLOUT
    }

    /// Called when the last descriptor for it is closed.
    fn close(&self) {}

    fn ioctl(&self, _request: u32, _argument: usize) -> Result<usize> {
        Err(ENOTTY)
    }

    fn seek(&self, _offset: isize, _whence: u32) -> Result<usize> {
        Err(ESPIPE)
    }
}

pub struct File {
    pub object: Box<dyn Object>,
    /// A pipe has none.
    pub node: Option<Arc<Node>>,
    /// Accessed with relaxed ordering: a value on its own.
    pub flags: AtomicU32,
    /// Keeps a write in one piece while it waits.
    writing: Mutex,
}

impl File {
    pub fn new(object: Box<dyn Object>, node: Option<Arc<Node>>, flags: u32) -> Arc<Self> {
        Arc::new(Self { object, node, flags: AtomicU32::new(flags), writing: Mutex::new() })
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        if self.flags.load(Relaxed) & O_ACCMODE == O_WRONLY {
            return Err(EBADF);
        }
        self.when_ready(|| self.object.read(buffer))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        if self.flags.load(Relaxed) & O_ACCMODE == O_RDONLY {
            return Err(EBADF);
        }
        self.writing.with(|| {
            let mut written = 0;
            loop {
                match self.when_ready(|| self.object.write(&bytes[written..])) {
                    Ok(count @ 1..) if written + count < bytes.len() => written += count,
                    Ok(count) => return Ok(written + count),
                    Err(_) if written > 0 => return Ok(written),
                    Err(error) => return Err(error),
                }
            }
        })
    }

    /// When a sleeper must look at this file again, since devices wake nobody.
    pub fn next_look_ns(&self) -> u64 {
        if self.node.as_ref().is_some_and(|node| matches!(node.kind, Kind::Device(_))) {
            clock::now_ns() + POLLING_INTERVAL_NS
        } else {
            FOREVER
        }
    }

    fn when_ready(&self, mut attempt: impl FnMut() -> Result<usize>) -> Result<usize> {
        if self.flags.load(Relaxed) & O_NONBLOCK != 0 {
            return attempt();
        }
        loop {
            let outcome = || Some(attempt()).filter(|result| *result != Err(EAGAIN));
            if let Some(result) =
                scheduler::wait_until(scheduler::awaited::FILE, self.next_look_ns(), outcome)?
            {
                return result;
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.object.close();
    }
}

#[derive(Clone)]
pub struct Descriptor {
    pub file: Arc<File>,
    pub close_on_exec: bool,
}

#[derive(Clone, Default)]
pub struct Descriptors(Vec<Option<Descriptor>>);

impl Descriptors {
    pub fn get(&mut self, number: usize) -> Result<&mut Descriptor> {
        self.0.get_mut(number).and_then(Option::as_mut).ok_or(EBADF)
    }

    /// Uses the first free number from `lowest` on.
    pub fn insert(&mut self, file: Arc<File>, lowest: usize, close_on_exec: bool) -> Result<usize> {
        let number =
            (lowest..MAX_DESCRIPTORS).find(|&number| self.get(number).is_err()).ok_or(EMFILE)?;
        self.0.resize(self.0.len().max(number + 1), None);
        self.0[number] = Some(Descriptor { file, close_on_exec });
        Ok(number)
    }

    pub fn take(&mut self, number: usize) -> Result<Descriptor> {
        self.0.get_mut(number).and_then(Option::take).ok_or(EBADF)
    }

    pub fn take_close_on_exec(&mut self) -> Vec<Descriptor> {
        self.0.iter_mut().filter_map(|slot| slot.take_if(|d| d.close_on_exec)).collect()
    }
}
