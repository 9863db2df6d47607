//! Takes a sample at every instruction of a program that sets the trap flag, and of its system
//! calls, for the test of exact stacks. No part of the profiler's integration.

use core::hint::black_box;

use kernel_prof::{Config, Registers, x86_64_entry};
use x86_64::instructions::interrupts;
use x86_64::registers::rflags::RFlags;

use crate::arch::clock;
use crate::console::UARTS;
use crate::profiler::{self, PROF};

x86_64_entry!(pub fn debug_entry => |frame| {
    profiler::sample(frame, 0);
    send();
    // While it is stepped, nothing may take the CPU from the program.
    let mut flags = RFlags::from_bits_retain(frame.rflags);
    flags.set(RFlags::INTERRUPT_FLAG, !flags.contains(RFlags::TRAP_FLAG));
    frame.rflags = flags.bits();
});

fn send() {
    _ = PROF.pump(|bytes| UARTS[1].lock().send_bytes_exact(bytes));
}

pub fn run_shapes(seed: u32) -> usize {
    extern "C" fn allocate(value: u32) -> u32 {
        *black_box(alloc::boxed::Box::new(value))
    }
    oracle::run(seed, allocate) as usize
}

/// Ends the capture, and then prints what a walk costs for each further frame.
pub fn finish() {
    PROF.stop().expect("nobody else uses the profiler");
    send();
    PROF.start(&Config::timed(1000)).expect("the rings are empty");
    let [shallow, deep] = interrupts::without_interrupts(|| [8, 40].map(descend::<0>));
    println!("frame {}", (deep - shallow).div_ceil(32));
}

/// Times a sample under this many frames. The functions are small, so rows are dense among them.
#[inline(never)]
fn descend<const N: usize>(depth: usize) -> u64 {
    const NEXT: [fn(usize) -> u64; 4] = [descend::<1>, descend::<2>, descend::<3>, descend::<0>];
    if depth == 0 {
        return time_sample();
    }
    let kept = black_box([depth; N]);
    let cycles = NEXT[N](depth - 1);
    black_box((kept, depth));
    cycles
}

#[inline(never)]
fn time_sample() -> u64 {
    let start = clock::cycles();
    PROF.tick(&Registers::here());
    clock::cycles() - start
}
