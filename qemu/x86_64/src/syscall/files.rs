//! System calls on descriptors.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable, try_cast_slice_mut};
use linux_raw_sys::general::{
    F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_GETFL, F_SETFD, F_SETFL, O_CLOEXEC, O_NONBLOCK, POLLERR,
    POLLHUP, POLLNVAL,
};

use crate::arch::clock;
use crate::errno::{EINVAL, Result};
use crate::fs::file::File;
use crate::fs::pipe;
use crate::memory::user;
use crate::task::current;
use crate::task::scheduler::{self, FOREVER};

const MAX_LIST: usize = 1024;

pub fn get(descriptor: usize) -> Result<Arc<File>> {
    Ok(current().process.lock().files.get(descriptor as u32 as usize)?.file.clone())
}

pub fn install(file: Arc<File>, lowest: usize, flags: u32) -> Result<usize> {
    current().process.lock().files.insert(file, lowest, flags & O_CLOEXEC != 0)
}

pub fn read(descriptor: usize, address: usize, length: usize) -> Result<usize> {
    get(descriptor)?.read(user::bytes_mut(address, length)?)
}

pub fn write(descriptor: usize, address: usize, length: usize) -> Result<usize> {
    get(descriptor)?.write(user::bytes(address, length)?)
}

pub fn write_gathered(descriptor: usize, list: usize, count: usize) -> Result<usize> {
    let mut total = 0;
    for index in 0..count.min(MAX_LIST) {
        let [address, length]: [usize; 2] = user::read(list + index * 16)?;
        match write(descriptor, address, length) {
            Ok(written) if written == length => total += written,
            Ok(written) => return Ok(total + written),
            Err(error) => return if total == 0 { Err(error) } else { Ok(total) },
        }
    }
    Ok(total)
}

pub fn close(descriptor: usize) -> Result<usize> {
    let closed = current().process.lock().files.take(descriptor);
    closed.map(|_| 0)
}

pub fn pipe(address: usize, flags: u32) -> Result<usize> {
    user::bytes_mut(address, size_of::<[u32; 2]>())?;
    let [reader, writer] = pipe::new(flags & O_NONBLOCK);
    user::write(address, &[install(reader, 0, flags)? as u32, install(writer, 0, flags)? as u32])
}

pub fn duplicate(old: usize, new: usize, flags: u32) -> Result<usize> {
    let file = get(old)?;
    if old == new {
        return Ok(new);
    }
    let _ = close(new);
    install(file, new, flags)
}

pub fn control(descriptor: usize, command: u32, argument: usize) -> Result<usize> {
    let file = get(descriptor)?;
    match command {
        F_DUPFD => install(file, argument, 0),
        F_DUPFD_CLOEXEC => install(file, argument, O_CLOEXEC),
        F_GETFD => Ok(current().process.lock().files.get(descriptor)?.close_on_exec.into()),
        F_SETFD => {
            current().process.lock().files.get(descriptor)?.close_on_exec = argument & 1 != 0;
            Ok(0)
        }
        F_GETFL => Ok(file.flags.load(Relaxed) as usize),
        F_SETFL => {
            let kept = file.flags.load(Relaxed) & !O_NONBLOCK;
            file.flags.store(kept | argument as u32 & O_NONBLOCK, Relaxed);
            Ok(0)
        }
        _ => Err(EINVAL),
    }
}

/// Linux's `struct pollfd`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Watch {
    descriptor: i32,
    wanted: u16,
    seen: u16,
}

pub fn poll(address: usize, count: usize, timeout_ns: Option<u64>) -> Result<usize> {
    let deadline = timeout_ns.map_or(FOREVER, |timeout| clock::now_ns().saturating_add(timeout));
    let bytes = user::bytes_mut(address, count.min(MAX_LIST) * size_of::<Watch>())?;
    let watches = if count == 0 {
        &mut []
    } else {
        try_cast_slice_mut::<_, Watch>(bytes).map_err(|_| EINVAL)?
    };
    loop {
        let files = watches.iter().filter_map(|watch| get(watch.descriptor as usize).ok());
        let next_look = files.map(|file| file.next_look_ns()).fold(deadline, u64::min);
        let look = || {
            Some(watches.iter_mut().map(look_at).filter(|&seen| seen).count()).filter(|&n| n > 0)
        };
        match scheduler::wait_until(scheduler::awaited::FILE, next_look, look)? {
            None if next_look < deadline => {}
            ready => return Ok(ready.unwrap_or(0)),
        }
    }
}

fn look_at(watch: &mut Watch) -> bool {
    let wanted = u32::from(watch.wanted);
    watch.seen = match get(watch.descriptor as usize) {
        Ok(file) => (file.object.poll() & (wanted | POLLERR | POLLHUP)) as u16,
        Err(_) if watch.descriptor < 0 => 0,
        Err(_) => POLLNVAL as u16,
    };
    watch.seen != 0
}
