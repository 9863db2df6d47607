//! kernel-prof for kernels written in C. `include/kernel_prof.h` is generated from this crate.
//!
//! There is no `static` here: all state is in the memory that `kernel_prof_init` is given.
//!
//! # Safety
//! Every function checks its pointers for null and alignment. Beyond that, a pointer must be what
//! the header says it is, and valid for the length of the call.
#![no_std]
#![allow(non_camel_case_types, reason = "these are the C names")]

mod argument;
mod device;
mod entry;
mod flight;
mod kernel;
/// cbindgen:ignore
mod memory;
mod pump;
mod registers;
mod sampling;
mod session;
mod tasks;
mod trace;

/// Nothing refers to this, and a test checks that no archive holds it.
#[panic_handler]
#[inline(never)]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
