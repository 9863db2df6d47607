//! Trace events. These calls cannot fail, and do nothing with a pointer that is null or misaligned.

use core::ffi::{c_char, c_int, c_void};
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use kernel_prof::{Context, Error, Leaving, Name, RawMemory, Trace, Tracer};

use crate::argument::{place, reference, status};
use crate::kernel::{CKernel, kernel_prof_task};
use crate::registers::kernel_prof_registers;
use crate::sampling::{Instance, profiler};

const WORD: usize = size_of::<usize>();

// KERNEL_PROF_TRACE_SIZE in macros.h has the same figures.
const _: () = {
    let mut events = 64;
    while let Some(words) = Trace::words(3, events) {
        assert!(
            size_of::<Trace>() + words * WORD <= (3 * (7 * events + 16) + 32) * WORD + 8 * events
        );
        events *= 2;
    }
};

/// Gives the profiler room for trace events, once, so that a session can have
/// KERNEL_PROF_OPTION_TRACE. `memory` is aligned to 8 bytes, need not be zeroed, and is the
/// profiler's for good: see KERNEL_PROF_TRACE_SIZE. -ENOSPC if it is too small for 64 events a CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_init(
    prof: *mut Instance,
    memory: *mut c_void,
    size: usize,
) -> c_int {
    // SAFETY: the crate's contract. The words follow the `Trace`, lie inside the memory, and are
    // zeroed before it gets them.
    status(|| unsafe {
        let (kernel, trace) = (profiler(prof)?.kernel(), place(memory.cast::<Trace>())?);
        if !kernel.trace.load(Relaxed).is_null() {
            return Err(Error::Busy);
        }
        let (cpus, room) =
            (kernel.described.cpus.max(1), size.saturating_sub(size_of::<Trace>()) / WORD);
        let (mut events, mut count) = (32, 0);
        while let Some(words) = Trace::words(cpus, 2 * events).filter(|&words| words <= room) {
            (events, count) = (2 * events, words);
        }
        let first = memory.cast::<Trace>().wrapping_add(1).cast::<AtomicUsize>();
        first.write_bytes(0, count);
        let made = Trace::new(slice::from_raw_parts(first, count), cpus, events);
        // Release: pairs with the address dependency of a call on another CPU.
        kernel.trace.store(trace.write(made.ok_or(Error::NoRoom)?), Release);
        Ok(())
    })
}

type CTracer = Tracer<'static, CKernel, RawMemory<'static>>;

#[inline(always)]
unsafe fn with_tracer(prof: *mut Instance, report: impl FnOnce(CTracer)) {
    // SAFETY: the caller's promise.
    if let Ok(profiler) = unsafe { profiler(prof) } {
        report(profiler.tracer());
    }
}

#[inline(always)]
unsafe fn name(text: *const c_char) -> Option<Name> {
    // SAFETY: the header asks that a name last for good.
    (!text.is_null()).then(|| unsafe { Name::from_c(text) })
}

/// This CPU turns to `next`. `left` is the KERNEL_PROF_LEFT_* that says why the task before stops.
/// `priority` is from 0 to 255, the most urgent; or -1 if there are none.
///
/// Like every kernel_prof_trace_ event, this is of the running task or interrupt, is safe in any
/// context, never waits, and is kept even if it interrupts another. Names must last for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_switch(
    prof: *mut Instance,
    next: *const kernel_prof_task,
    priority: c_int,
    left: u32,
) {
    let left = match left & 3 {
        0 => Leaving::Preempted,
        1 => Leaving::Blocked,
        2 => Leaving::Yielded,
        _ => Leaving::Exited,
    };
    // SAFETY: the crate's contract.
    unsafe {
        with_tracer(prof, |tracer| {
            if tracer.is_on()
                && let Ok(next) = reference(next)
            {
                tracer.switch(next.into(), priority.try_into().ok(), left);
            }
        });
    }
}

/// The task with this id becomes ready. `by` is KERNEL_PROF_CONTEXT_INTERRUPT if an interrupt is
/// the cause, and 0 if the running task is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_wake(prof: *mut Instance, id: u64, by: u32) {
    let by = match by & 3 {
        0 => Context::Task,
        1 => Context::Interrupt,
        _ => Context::Switch,
    };
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.wake(id, by)) }
}

/// The running task begins to wait for an object, or for time to pass if that is null. It sleeps if
/// a switch follows, and otherwise spins until it acquires the object, which is never read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_wait(prof: *mut Instance, object: *const c_void) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.wait(object.addr())) }
}

/// The same with the caller's stack, which costs about as much time and stack as a tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_wait_here(prof: *mut Instance, object: *const c_void) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.wait_here(object.addr())) }
}

/// The same with the stack under `registers`, for a scheduler that runs on a stack of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_wait_at(
    prof: *mut Instance,
    object: *const c_void,
    registers: *const kernel_prof_registers,
) {
    // SAFETY: the crate's contract.
    unsafe {
        with_tracer(prof, |tracer| match reference(registers).map(|it| (it, it.as_they_are())) {
            Ok((_, Some(registers))) => tracer.wait_at(object.addr(), registers),
            Ok((registers, None)) => tracer.wait_at(object.addr(), &registers.plain()),
            Err(_) => {}
        });
    }
}

/// The running task has taken a lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_acquire(prof: *mut Instance, lock: *const c_void) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.acquire(lock.addr())) }
}

/// It lets go of one. Call this while it still holds the lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_release(prof: *mut Instance, lock: *const c_void) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.release(lock.addr())) }
}

/// The handler of this interrupt begins. On Cortex-M, give the exception's number, as IPSR has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_enter(prof: *mut Instance, interrupt: u32) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| tracer.enter(interrupt)) }
}

/// The innermost handler ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_exit(prof: *mut Instance) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, Tracer::exit) }
}

/// Marks a moment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_mark(prof: *mut Instance, text: *const c_char) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| _ = name(text).map(|name| tracer.mark(name))) }
}

/// A span begins, which should end within `deadline_us` microseconds, unless that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_begin(
    prof: *mut Instance,
    span: *const c_char,
    deadline_us: u32,
) {
    let deadline = Some(deadline_us).filter(|&us| us != 0);
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| _ = name(span).map(|name| tracer.begin(name, deadline))) }
}

/// The span of this name ends. It may have begun in another task, or in an interrupt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_end(prof: *mut Instance, span: *const c_char) {
    // SAFETY: the crate's contract.
    unsafe { with_tracer(prof, |tracer| _ = name(span).map(|name| tracer.end(name))) }
}

/// Names an object, at any time after kernel_prof_trace_init. A null `text` forgets its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_name_object(
    prof: *mut Instance,
    object: *const c_void,
    text: *const c_char,
) {
    // SAFETY: the crate's contract.
    match unsafe { (profiler(prof), name(text)) } {
        (Ok(profiler), Some(name)) => profiler.tracer().name_object(object.addr(), name),
        (Ok(profiler), None) => profiler.tracer().forget_object(object.addr()),
        (Err(_), _) => {}
    }
}

/// Names an interrupt, at any time after kernel_prof_trace_init.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_trace_name_interrupt(
    prof: *mut Instance,
    interrupt: u32,
    text: *const c_char,
) {
    // SAFETY: the crate's contract.
    if let (Ok(profiler), Some(name)) = unsafe { (profiler(prof), name(text)) } {
        profiler.tracer().name_interrupt(interrupt, name);
    }
}
