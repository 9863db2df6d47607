//! Checking C's pointers, and turning results into its numbers.

use core::ffi::{c_char, c_int};
use core::slice;

use kernel_prof::Error;

/// The pointer, if it could be valid.
#[inline(always)]
fn check<T>(pointer: *const T) -> Result<*const T, Error> {
    if pointer.is_null() || !pointer.is_aligned() { Err(Error::Fault) } else { Ok(pointer) }
}

#[inline(always)]
pub unsafe fn reference<'a, T>(pointer: *const T) -> Result<&'a T, Error> {
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    check(pointer).map(|pointer| unsafe { &*pointer })
}

/// A place for a result, which need not be initialised.
#[inline(always)]
pub unsafe fn place<'a, T>(pointer: *mut T) -> Result<&'a mut core::mem::MaybeUninit<T>, Error> {
    // SAFETY: as in `reference`.
    check(pointer).map(|pointer| unsafe { &mut *pointer.cast_mut().cast() })
}

fn check_array<T>(first: *const T, count: usize) -> Result<*const T, Error> {
    match count {
        0 => Ok(core::ptr::dangling()),
        _ if count > isize::MAX as usize / size_of::<T>() => Err(Error::Invalid),
        _ => check(first),
    }
}

/// An empty array may be null.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T], Error> {
    // SAFETY: as in `reference`, and the size was checked.
    check_array(first, count).map(|first| unsafe { slice::from_raw_parts(first, count) })
}

pub unsafe fn array_mut<'a, T>(first: *mut T, count: usize) -> Result<&'a mut [T], Error> {
    // SAFETY: as in `array`.
    check_array(first, count)
        .map(|first| unsafe { slice::from_raw_parts_mut(first.cast_mut(), count) })
}

/// The bytes before the NUL.
pub unsafe fn string<'a>(text: *const c_char) -> Result<&'a [u8], Error> {
    let (text, mut length) = (check(text)?.cast::<u8>(), 0);
    // SAFETY: the caller vouches for a NUL. Volatile keeps this from becoming a call to `strlen`.
    unsafe {
        while text.add(length).read_volatile() != 0 {
            length += 1;
        }
        Ok(slice::from_raw_parts(text, length))
    }
}

/// A count, or minus the errno.
#[inline(always)]
pub fn count(call: impl FnOnce() -> Result<usize, Error>) -> isize {
    call().map_or_else(|error| -error.errno() as isize, usize::cast_signed)
}

/// Zero, or minus the errno.
#[inline(always)]
pub fn status(call: impl FnOnce() -> Result<(), Error>) -> c_int {
    count(|| call().map(|()| 0)) as c_int
}
