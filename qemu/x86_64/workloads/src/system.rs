//! The system calls that `std` does not offer.

use std::ffi::CString;
use std::io;
use std::time::Duration;

use crate::shared::SYSTEM_CALL;

pub fn checked(result: impl Into<i64>) -> io::Result<usize> {
    usize::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

/// Runs one of the kernel's workloads. In line, because the C library keeps no frame pointer.
#[inline(always)]
pub fn in_kernel(operation: usize, amount: usize) -> usize {
    let result;
    // SAFETY: the call touches no user memory.
    unsafe {
        std::arch::asm!(
            "syscall",
            inout("rax") SYSTEM_CALL as usize => result, in("rdi") operation, in("rsi") amount,
            out("rcx") _, out("r11") _,
        );
    }
    result
}

/// A forked process.
pub struct Child(pub libc::pid_t);

impl Child {
    /// Runs `body` in a new process, which then exits.
    pub fn fork(body: impl FnOnce() -> io::Result<()>) -> io::Result<Self> {
        // SAFETY: this program has one thread.
        match checked(unsafe { libc::fork() })? {
            0 => {
                let status = body().inspect_err(|error| eprintln!("work: {error}")).is_err();
                std::process::exit(status.into())
            }
            id => Ok(Self(id as libc::pid_t)),
        }
    }

    /// Runs `round` over and over in a new process, which has no stdout.
    pub fn looping(mut round: impl FnMut() -> io::Result<()>) -> io::Result<Self> {
        Self::fork(|| {
            close_stdout();
            loop {
                round()?;
            }
        })
    }

    /// Fails unless it exits with 0.
    pub fn join(self) -> io::Result<()> {
        self.expect_status(0)
    }

    /// Fails if it had already ended.
    pub fn kill(self) -> io::Result<()> {
        // SAFETY: plain numbers.
        checked(unsafe { libc::kill(self.0, libc::SIGKILL) })?;
        self.expect_status(libc::SIGKILL)
    }

    fn expect_status(self, expected: i32) -> io::Result<()> {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        checked(unsafe { libc::waitpid(self.0, &mut status, 0) })?;
        if status != expected {
            return Err(io::Error::other(format!("child {} ended with {status:#x}", self.0)));
        }
        Ok(())
    }
}

/// Tells a `prof` at the other end of the pipe to finish.
pub fn close_stdout() {
    // SAFETY: `std` treats a closed stdout as a sink.
    unsafe { libc::close(1) };
}

pub fn cpu_count() -> io::Result<usize> {
    let mut mask = 0u64;
    // SAFETY: the size is the mask's.
    checked(unsafe { libc::syscall(libc::SYS_sched_getaffinity, 0, 8, &mut mask) })?;
    Ok(mask.count_ones() as usize)
}

pub fn pin_to(cpu: usize) -> io::Result<()> {
    // SAFETY: the size is the mask's.
    checked(unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, 8, &(1u64 << cpu)) }).map(drop)
}

pub fn rename(name: &str) -> io::Result<()> {
    let name = CString::new(name)?;
    // SAFETY: `name` outlives the call.
    checked(unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) }).map(drop)
}

pub fn sleep_us(microseconds: u64) {
    std::thread::sleep(Duration::from_micros(microseconds));
}

pub fn cycles() -> u64 {
    // SAFETY: every x86_64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
