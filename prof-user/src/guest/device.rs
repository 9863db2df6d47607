//! The profiler's device node, behind a trait that tests can stand in for.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use bytemuck::{Pod, bytes_of_mut};
use clap::Args;
use kernel_prof::abi;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;

use crate::failure::Failure;

/// How often a call is repeated while another CPU holds the device, a millisecond apart.
const CONTENTION_RETRIES: u32 = 2000;

/// What [`Device::wait`] waits for, or has found ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ready {
    pub device: bool,
    pub stdin: bool,
}

impl Ready {
    pub const NOTHING: Self = Self { device: false, stdin: false };
    pub const DEVICE: Self = Self { device: true, stdin: false };
}

/// An open, non-blocking handle. Each required method is one system call.
pub(super) trait Device {
    fn path(&self) -> &Path;
    fn read(&self, buffer: &mut [u8]) -> nix::Result<usize>;
    fn write(&self, bytes: &[u8]) -> nix::Result<usize>;
    /// Passes `argument` by pointer, or `value` if that is empty.
    fn ioctl(&self, request: u32, value: u32, argument: &mut [u8]) -> nix::Result<()>;
    fn wait(&self, watch: Ready, timeout_ms: u16) -> nix::Result<Ready>;

    /// Repeats a control call that was interrupted or met contention.
    fn retry<T>(&self, mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
        for _ in 0..CONTENTION_RETRIES {
            match call() {
                Err(Errno::EAGAIN | Errno::EINTR) => _ = self.wait(Ready::NOTHING, 1),
                result => return result,
            }
        }
        call()
    }

    fn command(&self, request: u32, value: u32) -> nix::Result<()> {
        self.retry(|| self.ioctl(request, value, &mut []))
    }

    fn query<T: Pod>(&self, request: u32, mut argument: T) -> nix::Result<T> {
        self.retry(|| self.ioctl(request, 0, bytes_of_mut(&mut argument)))?;
        Ok(argument)
    }

    fn capabilities(&self) -> Result<abi::Capabilities> {
        self.query(abi::CAPABILITIES, abi::Capabilities::default())
            .map_err(|errno| self.failure("query", errno))
    }

    fn status(&self) -> Result<abi::Status> {
        self.query(abi::STATUS, abi::Status::default())
            .map_err(|errno| self.failure("query", errno))
    }

    /// Names the call that failed and, where there is one, the way out.
    fn failure(&self, action: &str, errno: Errno) -> anyhow::Error {
        let call = format!("{action} {}: {}", self.path().display(), errno.desc());
        let failure = Failure::new(&call);
        anyhow!(match (action, errno) {
            ("read", Errno::EBUSY) => Failure::new(format!("{call} (another program is reading)")),
            ("start" | "configure" | "set options on", Errno::EBUSY) => busy(),
            ("start", Errno::ENOSPC) => failure.help("unread samples fill the buffers; read them"),
            (_, Errno::ENOTTY) => failure.help("this device lacks that control of kernel-prof's"),
            _ => failure,
        })
    }
}

pub(super) fn busy() -> Failure {
    Failure::new("the profiler is busy: a session is already running").help("`prof stop` ends it")
}

#[derive(Debug, Args)]
pub(crate) struct DevicePath {
    /// The profiler's device node
    #[arg(long = "device", id = "device", value_name = "PATH", default_value = "/dev/prof")]
    path: PathBuf,
}

impl DevicePath {
    pub(super) fn open(&self, access: Access) -> Result<Node> {
        Node::open(&self.path, access)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Control,
}

/// The real device.
pub(super) struct Node {
    path: PathBuf,
    fd: OwnedFd,
}

impl Node {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let mode = match access {
            Access::Read => OFlag::O_RDONLY,
            Access::Control => OFlag::O_RDWR,
        };
        // The profiled command must not inherit the handle: its last close stops the session.
        let fd = open(path, mode | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty())
            .map_err(|errno| anyhow!("open {}: {}", path.display(), errno.desc()))?;
        Ok(Self { path: path.to_owned(), fd })
    }
}

impl Device for Node {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&self, buffer: &mut [u8]) -> nix::Result<usize> {
        nix::unistd::read(&self.fd, buffer)
    }

    fn write(&self, bytes: &[u8]) -> nix::Result<usize> {
        nix::unistd::write(&self.fd, bytes)
    }

    fn ioctl(&self, request: u32, value: u32, argument: &mut [u8]) -> nix::Result<()> {
        assert_eq!(argument.len(), abi::argument_size(request));
        let word = match argument {
            [] => value as usize,
            bytes => bytes.as_mut_ptr().expose_provenance(),
        };
        // SAFETY: the request takes a value, or a pointer to the size that was just checked.
        Errno::result(unsafe { libc::ioctl(self.fd.as_raw_fd(), request as _, word) }).map(drop)
    }

    fn wait(&self, watch: Ready, timeout_ms: u16) -> nix::Result<Ready> {
        let stdin = io::stdin();
        let mut fds = [self.fd.as_fd(), stdin.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let watched = usize::from(!watch.device)..1 + usize::from(watch.stdin);
        poll(&mut fds[watched], timeout_ms)?;
        // An error or a hang-up counts too: the read that follows names it.
        let [device, stdin] = fds.map(|fd| fd.any().unwrap_or(true));
        Ok(Ready { device, stdin })
    }
}
