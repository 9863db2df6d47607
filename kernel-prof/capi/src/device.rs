//! `/dev/prof` and `/dev/perf`.

use core::ffi::{c_int, c_void};

use kernel_prof::{Error, Handle, Node, abi};

use crate::argument::{array, array_mut, count, place, reference, status};
use crate::sampling::{CDevice, Instance, PROFILER_AT, profiler};

/// What the kernel keeps for each open file. A kernel with no such state opens one for everybody.
#[repr(C)]
pub struct kernel_prof_file {
    pub opaque: [u32; 8],
}

const _: () = assert!(
    size_of::<Handle>() <= size_of::<kernel_prof_file>()
        && align_of::<Handle>() == align_of::<kernel_prof_file>()
);

unsafe fn device(prof: *const Instance) -> Result<&'static CDevice, Error> {
    // SAFETY: the caller's promise. If it was asked for, the profiler is the start of a device.
    unsafe {
        let is_device = profiler(prof)?.kernel().described.device;
        if is_device {
            reference(prof.byte_add(PROFILER_AT).cast())
        } else {
            Err(Error::Unsupported)
        }
    }
}

unsafe fn handle<'a>(file: *const kernel_prof_file) -> Result<&'a Handle, Error> {
    // SAFETY: the caller's promise that `kernel_prof_open` filled it in.
    unsafe { reference(file.cast()) }
}

/// Opens a KERNEL_PROF_NODE_*. -EINVAL unless the profiler was made with `device` set.
///
/// The device shows kernel addresses and the stacks of every program, so let only those open it
/// who may debug the kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_open(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
    node: u32,
    writable: bool,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let node = [Node::Prof, Node::Perf].into_iter().find(|&known| known as u32 == node);
        place(file.cast())?.write(device(prof)?.open(node.ok_or(Error::Invalid)?, writable));
        Ok(())
    })
}

/// Closes a file. On -EAGAIN, call it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_close(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { device(prof)?.close(handle(file)?) })
}

/// Reads into kernel memory, and gives the count: 0 at the end of a native stream. It never
/// blocks; for a blocking read, sleep a little on -EAGAIN and try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_read(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
    buffer: *mut c_void,
    length: usize,
) -> isize {
    unsafe extern "C" fn copy(
        buffer: *mut c_void,
        offset: usize,
        bytes: *const u8,
        length: usize,
    ) -> bool {
        // SAFETY: the pieces of a read lie within the length of its buffer.
        unsafe { buffer.cast::<u8>().add(offset).copy_from_nonoverlapping(bytes, length) };
        true
    }
    // SAFETY: the crate's contract.
    unsafe {
        match array_mut(buffer.cast::<core::mem::MaybeUninit<u8>>(), length) {
            Ok(_) => kernel_prof_read_with(prof, file, length, Some(copy), buffer),
            Err(error) => count(|| Err(error)),
        }
    }
}

/// Reads into user memory. `copy` stores each piece at its offset, and says whether it could; if
/// not, nothing is lost.
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn kernel_prof_read_with(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
    length: usize,
    copy: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            offset: usize,
            bytes: *const u8,
            length: usize,
        ) -> bool,
    >,
    context: *mut c_void,
) -> isize {
    // SAFETY: the crate's contract.
    count(|| unsafe {
        let copy = copy.ok_or(Error::Fault)?;
        let copy = |offset, bytes: &[u8]| copy(context, offset, bytes.as_ptr(), bytes.len());
        device(prof)?.read_with(handle(file)?, length.min(isize::MAX as usize), copy)
    })
}

/// Takes a configuration or a command from kernel memory, and gives what `write` is to return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_write(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
    bytes: *const c_void,
    length: usize,
) -> isize {
    // SAFETY: the crate's contract.
    count(|| unsafe { device(prof)?.write(handle(file)?, array(bytes.cast(), length)?) })
}

/// How many bytes an ioctl exchanges through its pointer: at most KERNEL_PROF_MAX_ARGUMENT_SIZE.
#[unsafe(no_mangle)]
pub extern "C" fn kernel_prof_argument_size(request: u32) -> usize {
    abi::argument_size(request)
}

/// Carries out an ioctl. `value` is its argument as it was passed. The kernel copies
/// kernel_prof_argument_size bytes from that address into `buffer` before, and back after a success.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_ioctl(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
    request: u32,
    value: usize,
    buffer: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let buffer = array_mut(buffer.cast(), abi::argument_size(request))?;
        device(prof)?.ioctl(handle(file)?, request, value, buffer)
    })
}

/// 1 if a read would succeed, and 0 if not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_poll(
    prof: *mut Instance,
    file: *mut kernel_prof_file,
) -> c_int {
    // SAFETY: the crate's contract.
    count(|| unsafe { device(prof)?.poll(handle(file)?).map(usize::from) }) as c_int
}
