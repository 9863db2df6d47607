//! The running process's memory, as system calls see it.
//!
//! A range is checked in the page table and then used in place. It stays mapped for the rest of the
//! call, since the process has no other thread that could unmap it.

use alloc::string::String;
use alloc::vec::Vec;
use core::{ptr, slice};

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::PAGE_SIZE;
use crate::errno::{E2BIG, EINVAL, ENAMETOOLONG, Result};
use crate::task;

const MAX_STRING: usize = 128 << 10;
const MAX_STRINGS: usize = 4096;

pub fn bytes<'a>(address: usize, length: usize) -> Result<&'a [u8]> {
    checked(address, length, false).map(|bytes| &*bytes)
}

pub fn bytes_mut<'a>(address: usize, length: usize) -> Result<&'a mut [u8]> {
    checked(address, length, true)
}

fn checked<'a>(address: usize, length: usize, write: bool) -> Result<&'a mut [u8]> {
    if length == 0 {
        return Ok(&mut []);
    }
    task::current().space().lock().check(address, length, write)?;
    // SAFETY: just checked; see the module's description for how long that holds.
    Ok(unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), length) })
}

pub fn read<T: Pod>(address: usize) -> Result<T> {
    bytes(address, size_of::<T>()).map(pod_read_unaligned)
}

/// Reads an argument that may be a null pointer.
pub fn read_optional<T: Pod>(address: usize) -> Result<Option<T>> {
    (address != 0).then(|| read(address)).transpose()
}

/// Returns 0, as the system calls that end with it do.
pub fn write<T: Pod>(address: usize, value: &T) -> Result<usize> {
    bytes_mut(address, size_of_val(value))?.copy_from_slice(bytes_of(value));
    Ok(0)
}

/// Writes a result that the caller may have declined with a null pointer.
pub fn write_optional<T: Pod>(address: usize, value: &T) -> Result<usize> {
    if address == 0 { Ok(0) } else { write(address, value) }
}

pub fn string(mut address: usize) -> Result<String> {
    let mut text = Vec::new();
    while text.len() < MAX_STRING {
        let page = bytes(address, PAGE_SIZE - address % PAGE_SIZE)?;
        let end = page.iter().position(|&byte| byte == 0);
        text.extend_from_slice(&page[..end.unwrap_or(page.len())]);
        if end.is_some() {
            return String::from_utf8(text).map_err(|_| EINVAL);
        }
        address += page.len();
    }
    Err(ENAMETOOLONG)
}

/// The strings of an `argv` or `envp`.
pub fn strings(list: usize) -> Result<Vec<String>> {
    let mut strings = Vec::new();
    while let Some(address @ 1..) = read_optional(list + strings.len() * size_of::<usize>())? {
        if strings.len() == MAX_STRINGS {
            return Err(E2BIG);
        }
        strings.push(string(address)?);
    }
    Ok(strings)
}
