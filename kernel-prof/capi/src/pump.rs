//! Reading without a device.

use core::ffi::{c_char, c_int, c_void};

use kernel_prof::Error;

use crate::argument::{count, status};
use crate::sampling::{Instance, profiler};

/// Gives `write` the native stream's next bytes. 1 if there were any, 0 if not, and -EAGAIN if
/// this has preempted another reader.
///
/// While a session runs this sends at most a kilobyte, and only once samples have gathered, so an
/// idle loop can call it all the time. After a stop or a finish it sends all that is left.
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
    const COLUMNS: usize = 79;
    // SAFETY: the crate's contract. The copy leaves the buffer's last NUL alone.
    count(|| unsafe {
        let print = print.ok_or(Error::Fault)?;
        let has_printed = profiler(prof)?.pump_text(|line| {
            let mut buffer = [0; COLUMNS + 1];
            buffer[..COLUMNS].iter_mut().zip(line.bytes()).for_each(|(to, from)| *to = from);
            print(context, buffer.as_ptr().cast());
        })?;
        Ok(has_printed.into())
    }) as c_int
}

/// Ends the native stream after the samples that are queued now. The session goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_finish(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.finish())
}

/// For a panic handler: stops the session, so that one pump then sends everything. No call that
/// is under way, on any CPU, may ever continue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_stop_for_panic(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract, and this function's.
    status(|| unsafe { profiler(prof).map(|profiler| profiler.stop_for_panic()) })
}
