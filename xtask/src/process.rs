//! Running other programs, with errors that name the command.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use anyhow::{Context, Result, ensure};

/// Ways to run a command that treat a failing status as an error.
pub trait Run {
    /// Runs it with our stdout and stderr.
    fn run(&mut self) -> Result<()>;
    /// Runs it and returns its stdout. Its stderr is shown only on failure.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot run `{}`", line(self)))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{}` failed ({}):\n{stderr}", line(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The command as one would type it.
pub fn line(command: &Command) -> String {
    let words = iter::once(command.get_program()).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}

/// Looks for a program on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|directory| directory.join(program)).find(|file| file.is_file())
}

/// A child that is killed and reaped when this is dropped, or when xtask itself is killed.
pub struct Reaped(pub Child);

impl Reaped {
    /// Starts the command. The calling thread must outlive the child.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use nix::sys::{prctl, signal::Signal};
            use std::os::unix::process::CommandExt;
            // SAFETY: the closure makes one system call and does not allocate.
            unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
        }
        command.spawn().map(Self).with_context(|| format!("cannot run `{}`", line(command)))
    }

    /// The child's status, or `None` if it still runs at the deadline.
    pub fn wait_until(&mut self, deadline: Instant) -> Result<Option<ExitStatus>> {
        loop {
            let status = self.0.try_wait()?;
            if status.is_some() || Instant::now() >= deadline {
                return Ok(status);
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Reaped {
    fn drop(&mut self) {
        use nix::sys::signal::{Signal, kill};
        // Asked first, so that it can restore the terminal. Errors mean that it is already gone.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill(nix::unistd::Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM);
            let _ = self.wait_until(Instant::now() + Duration::from_secs(2));
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
}
