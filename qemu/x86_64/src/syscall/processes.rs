//! System calls on processes and their signals.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::{
    ARCH_SET_FS, CLONE_CHILD_SETTID, CLONE_THREAD, CLONE_VFORK, CLONE_VM, RLIMIT_STACK, SIG_BLOCK,
    SIG_SETMASK, SIG_UNBLOCK, WNOHANG,
};

use crate::arch::trap::TrapFrame;
use crate::arch::{clock, context, qemu};
use crate::errno::{EINVAL, ENOSYS, ESRCH, Result};
use crate::memory::space::STACK;
use crate::memory::user;
use crate::task::scheduler::{self, FOREVER};
use crate::task::{self, Task, current, process, signal};

pub fn clone(
    frame: &TrapFrame,
    flags: u32,
    stack: usize,
    child_id_address: usize,
) -> Result<usize> {
    if flags & CLONE_THREAD != 0 || flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM {
        println!("kernel: threads are not implemented");
        return Err(ENOSYS);
    }
    let frame = TrapFrame { rsp: if stack == 0 { frame.rsp } else { stack }, ..*frame };
    let tell_its_id = |child: &Task| {
        if flags & CLONE_CHILD_SETTID != 0 {
            // Linux ignores a bad address too.
            let _ = child.space().lock().fill(child_id_address, &child.id.to_ne_bytes());
        }
    };
    process::fork(frame, flags & CLONE_VM != 0, tell_its_id).map(|id| id as usize)
}

pub fn wait(id: i32, status_address: usize, options: u32) -> Result<usize> {
    let wanted = (id > 0).then_some(id as u32);
    let Some((id, status)) = process::wait(wanted, options & WNOHANG == 0)? else { return Ok(0) };
    user::write_optional(status_address, &status).map(|_| id as usize)
}

pub fn parent() -> Result<usize> {
    Ok(current().parent.load(Relaxed) as usize)
}

pub fn set_segment_base(which: usize, address: usize) -> Result<usize> {
    if which != ARCH_SET_FS as usize {
        return Err(EINVAL);
    }
    context::set_thread_pointer(address);
    Ok(0)
}

/// `prctl`.
pub fn control(option: usize, argument: usize) -> Result<usize> {
    const PR_SET_NAME: usize = 15;
    const PR_GET_NAME: usize = 16;
    match option {
        PR_SET_NAME => user::string(argument).map(process::rename).map(|()| 0),
        PR_GET_NAME => {
            let name = padded::<16>(&current().process.lock().name);
            user::write(argument, &name)
        }
        _ => Err(EINVAL),
    }
}

/// A C string in a field of fixed size.
fn padded<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    let (mut field, length) = ([0; SIZE], text.len().min(SIZE - 1));
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field
}

fn all_cpus() -> usize {
    static COUNT: spin::once::Once<usize> = spin::once::Once::new();
    (1 << COUNT.call_once(qemu::cpu_count)) - 1
}

pub fn set_affinity(id: usize, address: usize) -> Result<usize> {
    let cpus = user::read::<usize>(address)? & all_cpus();
    if cpus == 0 || (id != 0 && id != current().id as usize) {
        return Err(EINVAL);
    }
    current().affinity.store(cpus, Relaxed);
    scheduler::yield_now();
    Ok(0)
}

pub fn affinity(length: usize, address: usize) -> Result<usize> {
    if length < size_of::<usize>() {
        return Err(EINVAL);
    }
    user::write(address, &(current().affinity.load(Relaxed) & all_cpus()))
        .map(|_| size_of::<usize>())
}

pub fn limit(resource: u32, address: usize) -> Result<usize> {
    user::write_optional(
        address,
        &[if resource == RLIMIT_STACK { STACK.len() } else { usize::MAX }; 2],
    )
}

pub fn system_name(address: usize) -> Result<usize> {
    user::write(
        address,
        &["Linux", "guest", "6.1.0", "kernel-prof", "x86_64", ""].map(padded::<65>),
    )
}

/// Good for seeding a hash table, and for nothing secret.
pub fn random(address: usize, length: usize) -> Result<usize> {
    user::bytes_mut(address, length)?
        .fill_with(|| (clock::cycles().wrapping_mul(0x9e37_79b9) >> 24) as u8);
    Ok(length)
}

pub fn kill(id: u32, number: u32) -> Result<usize> {
    let task = task::find(id).ok_or(ESRCH)?;
    match number {
        0 => {}
        1..=signal::LAST => signal::send(&task, number),
        _ => return Err(EINVAL),
    }
    Ok(0)
}

pub fn signal_action(number: u32, new: usize, old: usize) -> Result<usize> {
    let new = user::read_optional(new)?;
    let replaced = current().signals.lock().set_action(number, new)?;
    user::write_optional(old, &replaced)
}

pub fn signal_mask(how: u32, new: usize, old: usize) -> Result<usize> {
    let before = current().signals.lock().blocked;
    let after = match (user::read_optional::<u64>(new)?, how) {
        (None, _) => before,
        (Some(set), SIG_BLOCK) => before | set,
        (Some(set), SIG_UNBLOCK) => before & !set,
        (Some(set), SIG_SETMASK) => set,
        _ => return Err(EINVAL),
    };
    current().signals.lock().blocked = after;
    user::write_optional(old, &before)
}

/// Waits for a signal, with another mask meanwhile if one is given.
pub fn suspend(mask: usize) -> Result<usize> {
    if let Some(mask) = user::read_optional(mask)? {
        let mut signals = current().signals.lock();
        signals.blocked_before_suspend = Some(core::mem::replace(&mut signals.blocked, mask));
    }
    scheduler::wait_until(scheduler::awaited::SIGNAL, FOREVER, || None::<()>).map(|_| 0)
}
