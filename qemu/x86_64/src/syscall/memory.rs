//! System calls on the address space. Only anonymous memory can be mapped.

use linux_raw_sys::general::{MAP_ANONYMOUS, MAP_FIXED, MAP_SHARED};

use crate::errno::{EINVAL, ENODEV, Result};
use crate::memory::PAGE_SIZE;
use crate::memory::space::Protection;
use crate::task::current;

const MAX_HEAP: usize = 128 << 20;
const MAX_LENGTH: usize = 1 << 32;

pub fn set_break(end: usize) -> Result<usize> {
    let space = current().space();
    let mut space = space.lock();
    let old = space.heap.clone();
    if (old.start..old.start + MAX_HEAP).contains(&end) {
        let (old_top, new_top) =
            (old.end.next_multiple_of(PAGE_SIZE), end.next_multiple_of(PAGE_SIZE));
        let changed = match new_top.checked_sub(old_top) {
            Some(growth) => space.map(old_top, growth, Protection::DATA),
            None => space.unmap(new_top, old_top - new_top),
        };
        space.heap.end = changed.map_or(old.end, |()| end);
    }
    Ok(space.heap.end)
}

pub fn map(address: usize, length: usize, protection: usize, flags: u32) -> Result<usize> {
    if flags & (MAP_ANONYMOUS | MAP_SHARED) != MAP_ANONYMOUS {
        return Err(ENODEV);
    }
    if flags & MAP_FIXED == 0 {
        return current().space().lock().map_anywhere(length, Protection(protection));
    }
    unmap(address, length)?;
    current().space().lock().map(address, length, Protection(protection)).map(|()| address)
}

pub fn unmap(address: usize, length: usize) -> Result<usize> {
    if address == 0 || !address.is_multiple_of(PAGE_SIZE) || length > MAX_LENGTH {
        return Err(EINVAL);
    }
    current().space().lock().unmap(address, length).map(|()| 0)
}

pub fn protect(address: usize, length: usize, protection: usize) -> Result<usize> {
    current().space().lock().protect(address, length, Protection(protection)).map(|()| 0)
}
