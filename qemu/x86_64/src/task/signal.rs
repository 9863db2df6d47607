//! Signals: sending, masking, and running handlers. There is no job control.

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::{
    SA_NODEFER, SA_RESETHAND, SA_RESTART, SIGCHLD, SIGCONT, SIGKILL, SIGSEGV, SIGURG, SIGWINCH,
};

use super::{Task, current, process, scheduler};
use crate::arch::context::FloatState;
use crate::arch::trap::TrapFrame;
use crate::errno::{EFAULT, EINVAL, Result};
use crate::memory::space::USER_END;
use crate::memory::user;

pub const LAST: u32 = 64;
const DEFAULT_HANDLER: usize = 0;
const IGNORE: usize = 1;
const RED_ZONE: usize = 128;
const SYSCALL_INSTRUCTION_SIZE: usize = 2;

/// Linux's `struct sigaction`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Action {
    handler: usize,
    flags: usize,
    restorer: usize,
    mask: u64,
}

impl Action {
    const DEFAULT: Self = Self { handler: DEFAULT_HANDLER, flags: 0, restorer: 0, mask: 0 };

    fn has(&self, flag: u32) -> bool {
        self.flags & flag as usize != 0
    }
}

pub struct Signals {
    pending: u64,
    pub blocked: u64,
    /// What `sigsuspend` replaced, and the handler's return will bring back.
    pub blocked_before_suspend: Option<u64>,
    actions: [Action; LAST as usize],
}

/// What lies on the user's stack while a handler runs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Saved {
    float: FloatState,
    frame: TrapFrame,
    /// A `siginfo_t` with only the number filled in.
    info: [u32; 34],
    blocked: u64,
}

fn bit(signal: u32) -> u64 {
    1 << (signal - 1)
}

impl Signals {
    pub const DEFAULT: Self = Self {
        pending: 0,
        blocked: 0,
        blocked_before_suspend: None,
        actions: [Action::DEFAULT; LAST as usize],
    };

    pub fn for_child(&self) -> Self {
        Self { pending: 0, ..*self }
    }

    pub fn forget_handlers(&mut self) {
        for action in self.actions.iter_mut().filter(|action| action.handler != IGNORE) {
            *action = Action::DEFAULT;
        }
    }

    /// Returns the old action.
    pub fn set_action(&mut self, signal: u32, new: Option<Action>) -> Result<Action> {
        let action = self.actions.get_mut((signal as usize).wrapping_sub(1)).ok_or(EINVAL)?;
        if new.is_some_and(|new| signal == SIGKILL || new.handler >= USER_END) {
            return Err(EINVAL);
        }
        Ok(core::mem::replace(action, new.unwrap_or(*action)))
    }

    /// The first signal that would do something now. Drops the ignored ones before it.
    pub fn next(&mut self) -> Option<u32> {
        while let deliverable @ 1.. = self.pending & (!self.blocked | bit(SIGKILL)) {
            let signal = deliverable.trailing_zeros() + 1;
            match self.actions[signal as usize - 1].handler {
                DEFAULT_HANDLER if matches!(signal, SIGCHLD | SIGCONT | SIGURG | SIGWINCH) => {}
                IGNORE => {}
                _ => return Some(signal),
            }
            self.pending &= !bit(signal);
        }
        None
    }
}

pub fn send(task: &Task, signal: u32) {
    task.signals.lock().pending |= bit(signal);
    scheduler::wake_all();
}

/// Acts on a pending signal on the way to user mode, restarting `interrupted_call` if so asked.
pub fn deliver(frame: &mut TrapFrame, interrupted_call: Option<usize>) {
    let mut signals = current().signals.lock();
    let Some(signal) = signals.next() else { return };
    let action = signals.actions[signal as usize - 1];
    let blocked = signals.blocked_before_suspend.take().unwrap_or(signals.blocked);
    signals.pending &= !bit(signal);
    signals.blocked |= action.mask | if action.has(SA_NODEFER) { 0 } else { bit(signal) };
    if action.has(SA_RESETHAND) {
        signals.actions[signal as usize - 1] = Action::DEFAULT;
    }
    drop(signals);

    if action.handler == DEFAULT_HANDLER {
        process::exit_by_signal(signal);
    }
    if let Some(number) = interrupted_call.filter(|_| action.has(SA_RESTART)) {
        (frame.rax, frame.rip) = (number, frame.rip - SYSCALL_INSTRUCTION_SIZE);
    }
    if call_handler(frame, signal, &action, blocked).is_err() {
        process::exit_by_signal(SIGSEGV);
    }
}

fn call_handler(frame: &mut TrapFrame, signal: u32, action: &Action, blocked: u64) -> Result<()> {
    let mut saved = Saved { float: FloatState::read(), frame: *frame, info: [0; 34], blocked };
    saved.info[0] = signal;
    let address = frame.rsp.wrapping_sub(RED_ZONE + size_of::<Saved>()) & !15;
    let rsp = address.wrapping_sub(size_of::<usize>());
    user::write(address, &saved)?;
    user::write(rsp, &action.restorer)?;
    let info = address + core::mem::offset_of!(Saved, info);
    *frame = TrapFrame { rdi: signal as usize, rsi: info, ..TrapFrame::user(action.handler, rsp) };
    Ok(())
}

/// `rt_sigreturn`. Returns the restored rax.
pub fn return_from_handler(frame: &mut TrapFrame) -> Result<usize> {
    const ARITHMETIC_AND_DIRECTION_FLAGS: usize = 0xcd5;
    let mut saved: Saved = user::read(frame.rsp)?;
    if saved.frame.rip >= USER_END {
        return Err(EFAULT);
    }
    saved.float.restore();
    current().signals.lock().blocked = saved.blocked;
    // The user could have written anything there, so what carries privilege is not taken from it.
    let TrapFrame { outer, cs, ss, rflags, .. } = TrapFrame::user(0, 0);
    let rflags = rflags | saved.frame.rflags & ARITHMETIC_AND_DIRECTION_FLAGS;
    *frame = TrapFrame { outer, cs, ss, rflags, ..saved.frame };
    Ok(frame.rax)
}
