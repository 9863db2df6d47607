//! Reading without a device.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use kernel_prof::Error;
use kernel_prof::format::Form;

use crate::argument::{count, status};
use crate::sampling::{Instance, profiler};

/// Gives `write` the native stream's next bytes. 1 if there were any, 0 if not, and -EAGAIN if
/// this has preempted another reader.
///
/// While a session runs this sends at most a kilobyte, and only once samples have gathered, so an
/// idle loop can call it all the time. After a stop or a finish it sends all that is left.
/// `write` may block, and may make any call but another pump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_pump(
    prof: *mut Instance,
    write: Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, length: usize)>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract.
    count(|| unsafe {
        let write = write.ok_or(Error::Fault)?;
        Ok(profiler(prof)?.pump(|bytes| write(context, bytes.as_ptr(), bytes.len()))?.into())
    }) as c_int
}

/// The same as printable lines, for a console that also carries the log. Each ends in a NUL, and
/// `print` adds the line end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_pump_text(
    prof: *mut Instance,
    print: Option<unsafe extern "C" fn(context: *mut c_void, line: *const c_char)>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract. The text form's lines end in a NUL.
    count(|| unsafe {
        let print = print.ok_or(Error::Fault)?;
        let print = &mut |line: &[u8]| print(context, line.as_ptr().cast());
        Ok(profiler(prof)?.pump_as(Form::TEXT, print)?.into())
    }) as c_int
}

/// Bounds each pump: it then sends one frame, which takes no further record once it has `bytes`,
/// also after a stop. Call it until it gives 0. Less than 100 wastes the line, and 0 lifts the bound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_set_pump_budget(prof: *mut Instance, bytes: usize) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }.map(|it| it.kernel().pump_budget.store(bytes, Relaxed)))
}

/// Ends the native stream after the samples that are queued now. The session goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_finish(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.finish())
}

/// For a panic handler: stops the session, so pump until it gives 0 to send everything. No call
/// that is under way, on any CPU, may ever continue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_stop_for_panic(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract, and this function's.
    status(|| unsafe { profiler(prof).map(|profiler| profiler.stop_for_panic()) })
}
