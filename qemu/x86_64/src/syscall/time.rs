//! System calls on time. Every clock counts from power-on.

use linux_raw_sys::general::TIMER_ABSTIME;

use crate::arch::clock;
use crate::errno::{EFAULT, Result};
use crate::memory::user;
use crate::task::scheduler;

const SECOND: u64 = 1_000_000_000;

/// Reads a `struct timespec`, unless the pointer is null.
pub fn read_duration(address: usize) -> Result<Option<u64>> {
    let time: Option<[u64; 2]> = user::read_optional(address)?;
    Ok(time.map(|[seconds, ns]| seconds.saturating_mul(SECOND).saturating_add(ns)))
}

/// Writes the seconds, and the rest in units of `unit_ns`.
pub fn write(address: usize, unit_ns: u64) -> Result<usize> {
    let now = clock::now_ns();
    user::write(address, &[now / SECOND, now % SECOND / unit_ns])
}

pub fn seconds(address: usize) -> Result<usize> {
    let seconds = (clock::now_ns() / SECOND) as usize;
    user::write_optional(address, &seconds).map(|_| seconds)
}

pub fn sleep(flags: u32, duration: usize, remaining: usize) -> Result<usize> {
    let origin = if flags & TIMER_ABSTIME == 0 { clock::now_ns() } else { 0 };
    let deadline = origin.saturating_add(read_duration(duration)?.ok_or(EFAULT)?);
    scheduler::wait_until(scheduler::awaited::TIME, deadline, || None::<()>).map(|_| 0).or_else(
        |interrupted| {
            let left = deadline.saturating_sub(clock::now_ns());
            user::write_optional(remaining, &[left / SECOND, left % SECOND]).and(Err(interrupted))
        },
    )
}
