//! Instruction counts, which the TSC gives under icount. Each line printed is `NAME VALUE`.

use std::io;

use kernel_prof::abi::{self, Format};

use crate::device::Device;
use crate::shared;
use crate::system::{cycles, in_kernel};

pub const PERIOD_US: u32 = 100;
/// Both are well inside the depth limit.
pub const DEPTHS: [usize; 2] = [16, 48];
/// The 200M instructions come in pieces, so that a ring is never half full.
pub const ROUNDS: usize = 10;
const MICROSECONDS_PER_ROUND: usize = 20_000;

/// The cycles that one round takes, with `depth` addresses on the stack and then `chain_end`.
pub fn timed_round(depth: usize, chain_end: usize) -> u64 {
    let start = cycles();
    // SAFETY: it keeps the calling convention.
    unsafe { at_depth(depth - 1, MICROSECONDS_PER_ROUND * 10, chain_end) };
    cycles() - start
}

pub fn timed_rounds(depth: usize, chain_end: usize) -> u64 {
    (0..ROUNDS).map(|_| timed_round(depth, chain_end)).sum()
}

/// In assembly, so that the chain is exactly as long as asked.
#[unsafe(naked)]
unsafe extern "C" fn at_depth(callers: usize, hundreds_of_instructions: usize, chain_end: usize) {
    std::arch::naked_asm!(
        "push rbp",
        "mov rbp, rdx",
        "call 2f",
        "pop rbp",
        "ret",
        "2: test rdi, rdi",
        "jz 3f",
        "push rbp",
        "mov rbp, rsp",
        "push 0",
        "push 0",
        "dec rdi",
        "call 2b",
        "leave",
        "ret",
        "3: .rept 98",
        "nop",
        ".endr",
        "dec rsi",
        "jnz 3b",
        "ret",
    )
}

pub fn bare_timer() {
    let quiet = timed_rounds(1, 0);
    in_kernel(shared::RUN_BARE_TIMER, PERIOD_US as usize);
    let busy = timed_rounds(1, 0);
    in_kernel(shared::RUN_BARE_TIMER, 0);
    println!("bare {}", (busy - quiet) as f64 / (busy as f64 / f64::from(PERIOD_US * 1000)));
}

pub fn sampling() -> io::Result<()> {
    println!("hook {}", in_kernel(shared::TIME_STOPPED_HOOK, 0));
    println!("tick {}", in_kernel(shared::TIME_STOPPED_TICK, 0));
    let device = Device::open(Format::Native)?;
    device.configure(PERIOD_US)?;
    let mut buffer = vec![1; 1 << 16];
    for depth in DEPTHS {
        let quiet = timed_rounds(depth, 0);
        device.command(abi::START, 0)?;
        // The first frames carry the header, which a long stream pays for once.
        timed_round(depth, 0);
        while device.read(&mut buffer)?.is_some() {}

        let (mut busy, mut taken, mut reading, mut delivered) = (0, 0, 0, 0);
        for _ in 0..ROUNDS {
            let before = device.status()?;
            busy += timed_round(depth, 0);
            taken += device.status()?.taken - before.taken;
            let start = cycles();
            while device.read(&mut buffer)?.is_some() {}
            reading += cycles() - start;
            delivered += device.status()?.delivered - before.delivered;
        }
        device.command(abi::STOP, 0)?;
        while device.read(&mut buffer)?.is_some_and(|bytes| !bytes.is_empty()) {}
        assert_eq!(device.status()?.lost, 0);
        println!("sample-{depth} {}", (busy - quiet) as f64 / taken as f64);
        println!("read-{depth} {}", reading as f64 / delivered as f64);
    }
    Ok(())
}
