//! A device that follows a script, and keeps a log of what it was asked.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::path::Path;

use bytemuck::{bytes_of, from_bytes_mut, try_pod_read_unaligned};
use kernel_prof::abi::{self, Capabilities, ConfigAttr64, Counts, Options, Status};
use nix::errno::Errno;

use crate::guest::device::{Device, Ready};

#[derive(Default)]
pub struct Fake {
    /// The result of each read. After the last comes `EAGAIN`, or the end of a native stream.
    pub reads: RefCell<VecDeque<nix::Result<Vec<u8>>>>,
    /// Stdin turns readable at the poll of this number.
    pub stdin_at_poll: u32,
    pub hits: [usize; 2],
    pub capabilities: Capabilities,
    pub status: Status,
    pub other_reader: bool,
    /// Each is the result of the next such request.
    pub refusals: RefCell<Vec<(u32, Errno)>>,
    pub requests: RefCell<Vec<(u32, u32)>>,
    pub config: Cell<Option<ConfigAttr64>>,
    pub polls: Cell<u32>,
}

impl Fake {
    pub fn with_reads(reads: impl IntoIterator<Item = nix::Result<Vec<u8>>>) -> Self {
        let mut capabilities = Capabilities::default();
        (capabilities.events, capabilities.counters) = ([0b111, 1, 0b11110, 1], 1);
        (capabilities.min_period_us, capabilities.max_period_us) = (50, 50_000);
        (capabilities.cpus, capabilities.max_ids) = (4, 32);
        capabilities.options = (Options::all() - Options::HISTOGRAM).bits();
        Self { reads: RefCell::new(reads.into_iter().collect()), capabilities, ..Self::default() }
    }

    pub fn empty() -> Self {
        Self::with_reads([])
    }

    /// The requests so far, without those that only ask for our own additions.
    pub fn requests(&self) -> Vec<u32> {
        let all = self.requests.borrow();
        let asks = [abi::CAPABILITIES, abi::STATUS, abi::COUNTS];
        all.iter().map(|&(request, _)| request).filter(|request| !asks.contains(request)).collect()
    }

    pub fn value_of(&self, wanted: u32) -> Option<u32> {
        self.requests
            .borrow()
            .iter()
            .find(|(request, _)| *request == wanted)
            .map(|&(_, value)| value)
    }

    fn has_ended(&self) -> bool {
        matches!(self.value_of(abi::SET_FORMAT), Some(1 | 2))
            && (self.value_of(abi::STOP).is_some() || self.value_of(abi::FINISH).is_some())
    }
}

impl Device for Fake {
    fn path(&self) -> &Path {
        Path::new("/dev/prof")
    }

    fn read(&self, buffer: &mut [u8]) -> nix::Result<usize> {
        if self.other_reader {
            return Err(Errno::EBUSY);
        }
        if buffer.is_empty() {
            return Ok(0);
        }
        let mut reads = self.reads.borrow_mut();
        let idle = if self.has_ended() { Ok(Vec::new()) } else { Err(Errno::EAGAIN) };
        let mut bytes = reads.pop_front().unwrap_or(idle)?;
        if bytes.len() > buffer.len() {
            reads.push_front(Ok(bytes.split_off(buffer.len())));
        }
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn write(&self, bytes: &[u8]) -> nix::Result<usize> {
        self.config.set(Some(try_pod_read_unaligned(bytes).or(Err(Errno::EINVAL))?));
        Ok(bytes.len())
    }

    fn ioctl(&self, request: u32, value: u32, argument: &mut [u8]) -> nix::Result<()> {
        let mut refusals = self.refusals.borrow_mut();
        if let Some(index) = refusals.iter().position(|&(refused, _)| refused == request) {
            return Err(refusals.remove(index).1);
        }
        self.requests.borrow_mut().push((request, value));
        match request {
            abi::HITS => argument.copy_from_slice(bytes_of(&self.hits)),
            abi::CAPABILITIES => argument.copy_from_slice(bytes_of(&self.capabilities)),
            abi::STATUS => argument.copy_from_slice(bytes_of(&self.status)),
            abi::COUNTS => {
                let counts = from_bytes_mut::<Counts>(argument);
                if counts.cpu < 2 {
                    counts.counts[..2].copy_from_slice(&[10 + u64::from(counts.cpu), 7]);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn wait(&self, watch: Ready, timeout_ms: u16) -> nix::Result<Ready> {
        let poll = self.polls.replace(self.polls.get() + 1);
        let ready = Ready {
            device: watch.device && !self.reads.borrow().is_empty(),
            stdin: watch.stdin && poll >= self.stdin_at_poll,
        };
        if ready == Ready::NOTHING && timeout_ms > 0 {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(ready)
    }
}
