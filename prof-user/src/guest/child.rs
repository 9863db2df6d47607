//! The command under measurement: forked first, so that its pid can be in the configuration, and
//! held back until the session runs.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{self, c_char};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use crate::{signals, terminal};

/// As in a shell.
const NOT_FOUND: u8 = 127;
const NOT_EXECUTABLE: u8 = 126;

/// A process that has not yet executed its command. Dropping it ends it.
pub(super) struct Held {
    child: Child,
    name: OsString,
    gate: PipeWriter,
    exec_error: PipeReader,
}

pub(super) struct Child {
    pid: Pid,
    status: Option<u8>,
}

impl Held {
    pub fn fork(command: &[OsString]) -> Result<Self> {
        let name = command.first().context("no command to run")?.clone();
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        let (gate_reader, gate) = io::pipe().context("cannot make a pipe")?;
        let (exec_error, error_writer) = io::pipe().context("cannot make a pipe")?;
        // SAFETY: the child only closes, reads, writes and executes; it neither allocates nor locks.
        match unsafe { fork() }.context("cannot fork")? {
            ForkResult::Parent { child: pid } => {
                Ok(Self { child: Child { pid, status: None }, name, gate, exec_error })
            }
            ForkResult::Child => {
                // Without this copy of the gate, the death of `prof` reads as its end.
                drop(gate);
                execute_when_released(&argv, gate_reader, error_writer)
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.pid.as_raw().cast_unsigned()
    }

    /// Runs the command. If it cannot be started, says why and gives the status to exit with.
    pub fn release(mut self) -> Result<Child, u8> {
        let mut errno = [0; size_of::<i32>()];
        // A child that was killed meanwhile fails both calls, and its status then tells of it.
        if self.gate.write_all(&[1]).is_err() || self.exec_error.read_exact(&mut errno).is_err() {
            let status = self.child.status.replace(0);
            return Ok(Child { pid: self.child.pid, status });
        }
        let (cause, status) = match Errno::from_raw(i32::from_ne_bytes(errno)) {
            Errno::ENOENT => ("command not found", NOT_FOUND),
            errno => (errno.desc(), NOT_EXECUTABLE),
        };
        terminal::error(format_args!("cannot run {}: {cause}", self.name.display()));
        Err(status)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.child.status.is_none() {
            // Either fails only if the child has already gone.
            let _ = self.gate.write_all(&[0]);
            let _ = waitpid(self.child.pid, None);
        }
    }
}

fn execute_when_released(argv: &[*const c_char], mut gate: PipeReader, mut error: PipeWriter) -> ! {
    let mut go = [0];
    if gate.read_exact(&mut go).is_ok() && go == [1] {
        // SAFETY: `argv` is a null-terminated list of C strings that outlive the call. SIGPIPE
        // gets its default action back, since Rust ignores it and the command would inherit that.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::execvp(argv[0], argv.as_ptr());
        }
        let _ = error.write_all(&Errno::last_raw().to_ne_bytes());
    }
    // SAFETY: ends the process without running the parent's exit handlers a second time.
    unsafe { libc::_exit(NOT_FOUND.into()) }
}

impl Child {
    fn reap(&mut self, flags: Option<WaitPidFlag>) -> Result<Option<u8>> {
        if self.status.is_none() {
            self.status = match waitpid(self.pid, flags) {
                Ok(WaitStatus::Exited(_, code)) => Some(code as u8),
                Ok(WaitStatus::Signaled(_, signal, _)) => Some(signals::exit_status(signal)),
                Ok(_) | Err(Errno::EINTR) => None,
                Err(errno) => return Err(errno).context("cannot wait for the command"),
            };
        }
        Ok(self.status)
    }

    pub fn has_exited(&mut self) -> Result<bool> {
        Ok(self.reap(Some(WaitPidFlag::WNOHANG))?.is_some())
    }

    /// Waits until the command ends or we are asked to finish.
    pub fn wait_or_signal(&mut self) -> Result<()> {
        while signals::received().is_none() && self.reap(None)?.is_none() {}
        Ok(())
    }

    /// The status to exit with. A signal that we got is passed on; a second one ends the wait.
    pub fn finish(mut self) -> Result<u8> {
        self.wait_or_signal()?;
        let signal = signals::received().unwrap_or(Signal::SIGTERM);
        if !self.has_exited()? {
            // It fails only if the command has ended since.
            let _ = kill(self.pid, signal);
        }
        while !signals::repeated() && self.reap(None)?.is_none() {}
        Ok(self.status.unwrap_or(signals::exit_status(signal)))
    }
}
