//! The flight recorder, and what it leaves after a reset.

use core::ffi::{c_char, c_int, c_void};
use core::mem::MaybeUninit;

use kernel_prof::format::Form;
use kernel_prof::{Error, Remains};

use crate::argument::{array, count, status};
use crate::sampling::{CProfiler, Instance, kernel_prof_config, start_with};

/// Starts a flight recorder: a session whose newest samples overwrite the oldest. What was unread
/// is discarded. Until it stops the pump sends nothing, and a finish or a drain gives -EBUSY.
/// -EINVAL also for a session that only counts, fills a histogram or is traced; and -EAGAIN while a
/// pump or a read is under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_start_overwriting(
    prof: *mut Instance,
    config: *const kernel_prof_config,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { start_with(prof, config, CProfiler::start_overwriting) })
}

/// After a reset, and before kernel_prof_init: gives `write` what a profiler left in `memory`,
/// which start-up must have left alone. 1 if there was something, and 0 if not, as after power-on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_send_remains(
    memory: *const c_void,
    size: usize,
    write: Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, length: usize)>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract.
    count(|| unsafe {
        let write = write.ok_or(Error::Fault)?;
        send(memory, size, Form::BINARY, &mut |bytes| write(context, bytes.as_ptr(), bytes.len()))
    }) as c_int
}

/// The same as printable lines, like those of kernel_prof_pump_text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_send_remains_text(
    memory: *const c_void,
    size: usize,
    print: Option<unsafe extern "C" fn(context: *mut c_void, line: *const c_char)>,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract. The text form's lines end in a NUL.
    count(|| unsafe {
        let print = print.ok_or(Error::Fault)?;
        send(memory, size, Form::TEXT, &mut |line| print(context, line.as_ptr().cast()))
    }) as c_int
}

unsafe fn send(
    memory: *const c_void,
    size: usize,
    form: Form,
    out: &mut dyn FnMut(&[u8]),
) -> Result<usize, Error> {
    // SAFETY: the caller's promise.
    let remains = unsafe { Remains::find(array(memory.cast::<MaybeUninit<u8>>(), size)?) };
    Ok(remains.inspect(|remains| remains.send_as(form, out)).is_some().into())
}
