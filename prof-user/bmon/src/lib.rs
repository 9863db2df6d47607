//! bprof's run-time: `gcc -pg prog.c libbmon.a` gives a program that writes `bmon.out` at exit.
//!
//! The start file of `-pg` calls [`__monstartup`] before `main` and [`_mcleanup`] at exit. Every
//! other entry of glibc's gmon is defined here too, or a static link would pull in both.
#![cfg(target_os = "linux")]
// A release build adds no standard library to the program that it joins.
#![cfg_attr(panic = "abort", no_std)]

mod counters;
mod file;
mod machine;
mod timer;

use core::ffi::{CStr, c_int, c_void};

/// Starts counting ticks at the run-time addresses from `low` up to `high`.
///
/// # Safety
/// No other thread may be in this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __monstartup(low: usize, high: usize) {
    if counters::histogram().is_some() {
        return;
    }
    if !counters::allocate(low..high) {
        return complain(c"bmon: no memory for the counters");
    }
    if !timer::start(on_tick) {
        complain(c"bmon: cannot start the timer");
    }
}

/// The historical name of [`__monstartup`].
///
/// # Safety
/// As there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn monstartup(low: usize, high: usize) {
    // SAFETY: the contract is the same.
    unsafe { __monstartup(low, high) }
}

/// Pauses counting with 0, and resumes it with any other value.
#[unsafe(no_mangle)]
pub extern "C" fn moncontrol(mode: c_int) {
    counters::set_paused(mode == 0);
}

/// Stops counting and writes `bmon.out`.
#[unsafe(no_mangle)]
pub extern "C" fn _mcleanup() {
    timer::stop();
    if let Some(histogram) = counters::histogram()
        && let Err(message) = file::write(&histogram)
    {
        complain(message);
    }
}

extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the handler is installed with SA_SIGINFO, so the kernel passes a `ucontext_t`.
    counters::hit(machine::program_counter(unsafe { &*context.cast() }));
    timer::follow_threads();
}

/// Prints the message and what `errno` says.
fn complain(message: &CStr) {
    // SAFETY: a C string.
    unsafe { libc::perror(message.as_ptr()) }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::abort() }
}

// The prebuilt `core` names this in its unwind tables. Nothing here unwinds, so it is never called.
#[cfg(panic = "abort")]
core::arch::global_asm!(
    ".pushsection .text.rust_eh_personality,\"ax\"",
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: ret",
    ".popsection",
);

#[link(name = "c")]
unsafe extern "C" {}
