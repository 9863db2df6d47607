//! An aarch64 kernel that profiles one load in every way that its counters allow.
#![no_std]
#![no_main]

mod board;
mod boot;
mod profiler;
mod sessions;
mod workload;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aarch64_cpu::registers::{DAIF, ELR_EL1, Readable, Writeable};
use board::{gic, println};
use kernel_prof::Registers;

/// Makes the handler act as one that is not given the saved registers.
static IGNORES_TRAP_FRAME: AtomicBool = AtomicBool::new(false);

extern "C" fn main() -> ! {
    println!("aarch64 kernel is up");
    gic::init();
    DAIF.set(0);
    sessions::run_all().expect("the device refused a call");
    board::power_off(0)
}

extern "C" fn interrupt(frame: &boot::TrapFrame) {
    // Relaxed: there is one CPU.
    let registers = if IGNORES_TRAP_FRAME.load(Relaxed) {
        profiler::PROF.registers_behind(&Registers::here(), ELR_EL1.get() as usize)
    } else {
        profiler::saved_registers(frame)
    };
    gic::dispatch(|number| match number {
        gic::VIRTUAL_TIMER => profiler::timer_interrupt(&registers),
        gic::PMU => profiler::counter_interrupt(&registers),
        _ => {}
    });
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    board::power_off(1)
}
