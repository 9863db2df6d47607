//! A kernel whose work is split 60/30/10. The 30 are done with interrupts off.
#![no_std]
#![no_main]

mod machine;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel_prof::x86_64_sampler;
use kernel_prof_ports::pc;
use machine::println;
use x86_64::VirtAddr;
use x86_64::instructions::interrupts;
use x86_64::structures::idt::InterruptDescriptorTable;

kernel_prof_ports::pc_profiler!(pub static PROFILER, fn nmi_entry);

static IDT: spin::Once<InterruptDescriptorTable> = spin::Once::new();
// Relaxed: there is one CPU.
static TICKS: AtomicU32 = AtomicU32::new(0);

// The kernel's own tick. Stable Rust has no `extern "x86-interrupt"`.
x86_64_sampler!(fn timer_entry => |_| {
    TICKS.fetch_add(1, Relaxed);
    machine::end_of_interrupt();
});

extern "C" fn kernel_main() -> ! {
    let mut idt = InterruptDescriptorTable::new();
    // SAFETY: this is an interrupt's entry point.
    unsafe {
        idt[machine::TIMER_VECTOR].set_handler_addr(VirtAddr::from_ptr(timer_entry as *const ()))
    };
    // SAFETY: the entry suits an NMI, and the kernel uses no vector registers.
    unsafe {
        idt.non_maskable_interrupt.set_handler_addr(VirtAddr::from_ptr(nmi_entry as *const ()))
    };
    IDT.call_once(|| idt).load();
    machine::set_up_pic();
    interrupts::enable();

    let offset = machine::PHYSICAL_MEMORY_OFFSET;
    // SAFETY: the IDT is loaded, the stack stays mapped, and nothing else programs the PIT.
    unsafe { pc::start(&PROFILER, pc::stack(offset), offset) }.unwrap();
    for _ in 0..2000 {
        round();
        _ = PROFILER.pump_text(println);
    }
    PROFILER.stop().unwrap();
    _ = PROFILER.pump_text(println);
    assert!(TICKS.load(Relaxed) > 4000, "the kernel's own tick has stopped");
    machine::power_off()
}

/// About 12 ms, at 64 ns an instruction.
#[inline(never)]
fn round() {
    work_60();
    interrupts::without_interrupts(work_30);
    work_10();
    // Keeps the last call from becoming a jump.
    core::hint::spin_loop();
}

#[inline(always)]
fn spin(percent: u32) {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe { core::arch::asm!("2: dec {0:e}", "jnz 2b", inout(reg) percent * 960 => _) }
}

#[inline(never)]
fn work_60() {
    spin(60);
}

#[inline(never)]
fn work_30() {
    spin(30);
}

#[inline(never)]
fn work_10() {
    spin(10);
}
