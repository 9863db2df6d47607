//! The stack, the PIC, the serial port and the power switch.

use x86_64::instructions::port::Port;

pub const TIMER_VECTOR: u8 = 32;
pub const PHYSICAL_MEMORY_OFFSET: usize = 0;

#[repr(align(16))]
struct Stack(#[allow(dead_code, reason = "the processor uses it")] [u8; 64 << 10]);

static mut STACK: Stack = Stack([0; _]);

core::arch::global_asm!(
    include_str!("boot.s"),
    stack = sym STACK,
    stack_size = const size_of::<Stack>(),
    main = sym crate::kernel_main,
    options(att_syntax),
);

fn write(port: u16, value: u8) {
    // SAFETY: this file passes only the ports of devices that cannot write to memory.
    unsafe { Port::new(port).write(value) };
}

/// Moves the first PIC's vectors past the exceptions, and masks all but the timer.
pub fn set_up_pic() {
    write(0x20, 0x11);
    [TIMER_VECTOR, 4, 1, !1].into_iter().for_each(|word| write(0x21, word));
}

pub fn end_of_interrupt() {
    write(0x20, 0x20);
}

/// QEMU's port is never full.
pub fn println(line: &str) {
    line.bytes().chain([b'\n']).for_each(|byte| write(0x3F8, byte));
}

pub fn power_off() -> ! {
    loop {
        // SAFETY: this is ACPI's sleep request on QEMU's PC.
        unsafe { Port::new(0x604).write(0x2000u16) };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    println("panic");
    loop {
        // QEMU's `isa-debug-exit`.
        write(0xF4, 1);
    }
}
