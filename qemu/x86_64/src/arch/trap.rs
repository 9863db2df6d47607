//! Interrupts, exceptions and system calls, and the chain of frames that they leave.

use core::mem::offset_of;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
use core::{iter, ptr};

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::{SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use x86_64::instructions::interrupts;
use x86_64::registers::control::Cr2;

use super::cpu::{self, Cpu, OwnStack};
use super::{apic, boot, sample_timer};
use crate::profiler::{self, Software};
use crate::task::{self, scheduler, signal};
use crate::{measure, options, stepping, syscall};

const DIVIDE_ERROR: u8 = 0;
const DEBUG: u8 = 1;
const NMI: u8 = 2;
const INVALID_OPCODE: u8 = 6;
const DOUBLE_FAULT: u8 = 8;
const PAGE_FAULT: u8 = 14;
pub const TICK: u8 = 32;
/// The sampling timer, when it is not an NMI.
pub const SAMPLE: u8 = 33;
pub const RESTART_SAMPLE_TIMER: u8 = 34;
pub const SPURIOUS: u8 = 47;
pub const VECTORS: usize = 48;
const SYSTEM_CALL: u8 = 64;

const VECTOR_STUB_SIZE: usize = 16;
const SYSTEM_CALL_STUB_SIZE: usize = 64;

// The states of trap.s that are not a depth.
const LINKED: u32 = 1;
const IN_REGISTERS: u32 = 2;
const SP_SAVED: u32 = 3;

core::arch::global_asm!(
    include_str!("trap.s"),
    cpus = sym cpu::CPUS,
    dispatch = sym dispatch,
    max_cpus = const cpu::MAX_CPUS,
    cpu_size = const size_of::<Cpu>(),
    first_tss = const cpu::FIRST_TSS,
    user_sp = const offset_of!(Cpu, user_sp),
    stack_top = const offset_of!(Cpu, stack_top),
    trap = const offset_of!(Cpu, trap),
    rbp = const offset_of!(TrapFrame, rbp),
    user_data = const cpu::USER_DATA,
    user_code = const cpu::USER_CODE,
    vectors = const VECTORS,
    system_call = const SYSTEM_CALL,
    vector_stub_size = const VECTOR_STUB_SIZE,
    system_call_stub_size = const SYSTEM_CALL_STUB_SIZE,
    linked = const LINKED,
    in_registers = const IN_REGISTERS,
    sp_saved = const SP_SAVED,
);

// `this_cpu_into_rax` scales the selector by 8.
const _: () = assert!(size_of::<Cpu>() == 128);

unsafe extern "C" {
    safe static trap_code_start: u8;
    safe static trap_code_end: u8;
    safe static trap_states_start: [u32; 2];
    safe static trap_states_end: [u32; 2];
    safe static vector_entry: u8;
    pub safe static trap_return: u8;
}

/// The registers of an interrupted context.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TrapFrame {
    /// The address of the next frame of the chain, or 0.
    pub outer: usize,
    pub r15_to_r11: [usize; 5],
    pub r10: usize,
    pub r9: usize,
    pub r8: usize,
    pub rbp: usize,
    pub rdi: usize,
    pub rsi: usize,
    pub rdx: usize,
    pub rcx: usize,
    pub rbx: usize,
    pub rax: usize,
    pub vector: usize,
    pub rip: usize,
    pub cs: usize,
    pub rflags: usize,
    pub rsp: usize,
    pub ss: usize,
}

impl TrapFrame {
    /// A user-mode context with interrupts enabled.
    pub fn user(rip: usize, rsp: usize) -> Self {
        Self { rip, rsp, cs: cpu::USER_CODE, ss: cpu::USER_DATA, rflags: 0x202, ..Self::zeroed() }
    }

    pub fn is_user(&self) -> bool {
        self.cs == cpu::USER_CODE
    }
}

/// The entry point of a vector, and the stack that it needs.
pub fn handler(vector: u8) -> (usize, Option<OwnStack>) {
    let stub = (&raw const vector_entry).addr() + usize::from(vector) * VECTOR_STUB_SIZE;
    match vector {
        NMI if options::value("bare").is_some() => {
            (measure::bare_entry as *const () as usize, Some(OwnStack::Nmi))
        }
        NMI => (profiler::timer_entry as *const () as usize, Some(OwnStack::Nmi)),
        SAMPLE => (profiler::timer_entry as *const () as usize, None),
        DEBUG if options::value("step").is_some() => {
            (stepping::debug_entry as *const () as usize, Some(OwnStack::Debug))
        }
        DOUBLE_FAULT => (stub, Some(OwnStack::DoubleFault)),
        _ => (stub, None),
    }
}

pub fn system_call_entry(cpu: usize) -> usize {
    (&raw const trap_code_start).addr() + cpu * SYSTEM_CALL_STUB_SIZE
}

/// The frames under the running code, innermost first.
#[inline]
pub fn frames() -> impl Iterator<Item = &'static TrapFrame> {
    // SAFETY: a frame is in the chain only while it is whole, on the stack under the running code.
    let frame = |address: *const TrapFrame| unsafe { address.as_ref() };
    let outer = move |inner: &&TrapFrame| frame(ptr::with_exposed_provenance(inner.outer));
    iter::successors(frame(cpu::current().trap.get()), outer)
}

/// Runs `action` with another chain of frames.
pub fn with_chain<T>(innermost: *const TrapFrame, action: impl FnOnce() -> T) -> T {
    let saved = cpu::current().trap.replace(innermost);
    // The fences order this CPU's own accesses, as its NMI handler sees them.
    compiler_fence(SeqCst);
    let result = action();
    compiler_fence(SeqCst);
    cpu::current().trap.set(saved);
    result
}

/// Whether an instruction is in trap.s, where rsp and rbp may still be the user's.
#[inline]
pub fn is_in_stub(rip: usize) -> bool {
    let start = (&raw const trap_code_start).addr();
    rip.wrapping_sub(start) < (&raw const trap_code_end).addr() - start
}

/// Runs `action` with a whole chain, although a stub was interrupted with this rip, rsp, rbp and rcx.
#[cold]
pub fn with_stub_settled(registers: [u64; 4], action: impl FnOnce()) {
    let [rip, rsp, rbp, rcx] = registers.map(|register| register as usize);
    match half_built_frame(rip, rsp, rcx) {
        Some(frame) => {
            let outer = cpu::current().trap.get().expose_provenance();
            with_chain(&TrapFrame { outer, rbp, ..frame }, action);
        }
        None => action(),
    }
}

/// The context that a stub is saving or restoring, unless the chain already has it.
fn half_built_frame(rip: usize, rsp: usize, rcx: usize) -> Option<TrapFrame> {
    // SAFETY: trap.s puts its table between these symbols.
    let states = unsafe { boot::between(&raw const trap_states_start, &raw const trap_states_end) };
    let offset = (rip - (&raw const trap_code_start).addr()) as u32;
    let [_, state] = *states.iter().rfind(|[start, _]| *start <= offset)?;
    match state {
        LINKED => None,
        IN_REGISTERS => Some(TrapFrame::user(rcx, rsp)),
        SP_SAVED => Some(TrapFrame::user(rcx, cpu::current().user_sp.get())),
        depth => {
            let pushed = ptr::with_exposed_provenance::<[usize; 5]>(rsp + depth as usize);
            // SAFETY: at this instruction the processor's words are there, on a kernel stack.
            let [rip, cs, rflags, rsp, ss] = unsafe { *pushed };
            Some(TrapFrame { rip, cs, rflags, rsp, ss, ..TrapFrame::zeroed() })
        }
    }
}

extern "C" fn dispatch(frame: &mut TrapFrame) {
    let mut interrupted_call = None;
    match frame.vector as u8 {
        SYSTEM_CALL => {
            interrupts::enable();
            interrupted_call = syscall::handle(frame);
        }
        SPURIOUS => {}
        vector @ TICK.. => interrupt(vector),
        vector => exception(vector, frame),
    }
    if frame.is_user() {
        interrupts::enable();
        scheduler::preempt();
        signal::deliver(frame, interrupted_call);
    }
    interrupts::disable();
}

fn interrupt(vector: u8) {
    profiler::event(Software::Interrupt);
    profiler::tracer().enter(vector.into());
    match vector {
        TICK => scheduler::tick(),
        RESTART_SAMPLE_TIMER => sample_timer::restart(),
        _ => panic!("unexpected interrupt {vector}"),
    }
    apic::end_of_interrupt();
    profiler::tracer().exit();
}

fn exception(vector: u8, frame: &TrapFrame) {
    let address = Cr2::read_raw() as usize;
    assert!(frame.is_user(), "exception {vector} at {:#x}, cr2 = {address:#x}", frame.rip);
    interrupts::enable();
    let signal = match vector {
        PAGE_FAULT if task::current().space().lock().grow_stack(address).is_ok() => return,
        DIVIDE_ERROR => SIGFPE,
        DEBUG => SIGTRAP,
        INVALID_OPCODE => SIGILL,
        _ => SIGSEGV,
    };
    let name = task::current().process.lock().name.clone();
    println!("{name}: exception {vector} at {:#x}, cr2 = {address:#x}", frame.rip);
    drop(name);
    task::process::exit_by_signal(signal)
}
