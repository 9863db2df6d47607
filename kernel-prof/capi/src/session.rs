//! The control calls that a small firmware can do without.

use core::ffi::c_int;

use kernel_prof::Error;

use crate::argument::{place, status};
use crate::sampling::{Instance, profiler};

/// Starts timed sampling that gives way to any other session, and returns after each drain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_start_background(
    prof: *mut Instance,
    period_us: u32,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.start_background(period_us))
}

/// Checks the unwind table, as a start does until it has passed. -EINVAL if there is none, or if it
/// was never filled in, is damaged, or was made from another build.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_check_unwind_table(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.check_unwind_table())
}

/// Discards what has not been read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_drain(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.drain())
}

/// Where every sample has gone. `taken` is the sum of the others.
#[repr(C)]
pub struct kernel_prof_stats {
    pub taken: u64,
    pub delivered: u64,
    pub buffered: u64,
    pub lost: u64,
    pub filtered: u64,
    pub drained: u64,
}

/// Accounts for every sample.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_get_stats(
    prof: *mut Instance,
    stats: *mut kernel_prof_stats,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let kernel_prof::Stats { taken, delivered, buffered, lost, filtered, drained, .. } =
            profiler(prof)?.stats()?;
        place(stats)?.write(kernel_prof_stats {
            taken,
            delivered,
            buffered,
            lost,
            filtered,
            drained,
        });
        Ok(())
    })
}

/// How often one of the running or the last session's sources has occurred on one CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_get_count(
    prof: *mut Instance,
    cpu: usize,
    source: usize,
    count: *mut u64,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let (summary, count) = (profiler(prof)?.summary()?, place(count)?);
        count.write(summary.count(cpu, source).ok_or(Error::Invalid)?);
        Ok(())
    })
}
