//! Trace events. The calls that a kernel makes are in `trace.h`, where they are compiled in line.

use core::ffi::{c_char, c_int, c_void};
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use kernel_prof::{Error, Name, Registers, Trace};

use crate::argument::{place, status};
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

/// The body of the kernel_prof_trace_ events. Do not call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_record(
    prof: &Instance,
    label: u32,
    subject: usize,
    extra: usize,
) {
    // SAFETY: the header's functions make the label, and ask that a name last for good.
    unsafe { prof.profiler.tracer().record_for_c(label, subject, extra) }
}

/// The same for an event about a task. Do not call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_record_task(prof: &Instance, label: u32, id: u64) {
    // SAFETY: the header's functions make the label.
    unsafe { prof.profiler.tracer().record_task_for_c(label, id) }
}

/// The same for a wait with a stack, which is the caller's if `registers` is null. Do not call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_record_wait(
    prof: &Instance,
    object: *const c_void,
    registers: Option<&kernel_prof_registers>,
) {
    let tracer = prof.profiler.tracer();
    match registers.map(|registers| (registers, registers.as_they_are())) {
        Some((_, Some(registers))) => tracer.wait_at(object.addr(), registers),
        Some((registers, None)) => tracer.wait_at(object.addr(), &registers.plain()),
        None => tracer.wait_at(object.addr(), &Registers::of_caller()),
    }
}

#[inline(always)]
unsafe fn name(text: *const c_char) -> Option<Name> {
    // SAFETY: the header asks that a name last for good.
    (!text.is_null()).then(|| unsafe { Name::from_c(text) })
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
    number: u32,
    text: *const c_char,
) {
    // SAFETY: the crate's contract.
    if let (Ok(profiler), Some(name)) = unsafe { (profiler(prof), name(text)) } {
        profiler.tracer().name_interrupt(number, name);
    }
}
