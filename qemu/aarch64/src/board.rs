//! QEMU's virt board: a PL011 UART and a GICv2.

use core::fmt;

fn read(register: usize) -> u32 {
    // SAFETY: this file passes only addresses of the board's registers.
    unsafe { (register as *const u32).read_volatile() }
}

fn write(register: usize, value: u32) {
    // SAFETY: this file passes only addresses of the board's registers.
    unsafe { (register as *mut u32).write_volatile(value) }
}

pub struct Console;

impl Console {
    pub fn write_bytes(bytes: &[u8]) {
        const DATA: usize = 0x0900_0000;
        const FLAGS: usize = 0x0900_0018;
        const TRANSMIT_FULL: u32 = 1 << 5;
        for &byte in bytes {
            while read(FLAGS) & TRANSMIT_FULL != 0 {}
            write(DATA, byte.into());
        }
    }
}

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        Self::write_bytes(text.as_bytes());
        Ok(())
    }
}

macro_rules! println {
    ($($argument:tt)*) => {{
        use core::fmt::Write;
        let _ = writeln!($crate::board::Console, $($argument)*);
    }};
}
pub(crate) use println;

/// Ends the emulation, with semihosting's SYS_EXIT.
pub fn power_off(status: usize) -> ! {
    let block = [0x20026, status];
    // SAFETY: the call only reads the block, and does not return.
    unsafe { core::arch::asm!("hlt 0xF000", in("w0") 0x18, in("x1") &block, options(noreturn)) }
}

/// The interrupt controller.
pub mod gic {
    use super::{read, write};

    pub const PMU: u32 = 23;
    pub const VIRTUAL_TIMER: u32 = 27;

    const DISTRIBUTOR_CONTROL: usize = 0x0800_0000;
    const SET_ENABLE: usize = 0x0800_0100;
    const CPU_CONTROL: usize = 0x0801_0000;
    const PRIORITY_MASK: usize = 0x0801_0004;
    const ACKNOWLEDGE: usize = 0x0801_000C;
    const END_OF_INTERRUPT: usize = 0x0801_0010;

    pub fn init() {
        write(SET_ENABLE, 1 << PMU | 1 << VIRTUAL_TIMER);
        write(PRIORITY_MASK, 0xFF);
        write(DISTRIBUTOR_CONTROL, 1);
        write(CPU_CONTROL, 1);
    }

    /// Calls `handler` with the number of the pending interrupt.
    pub fn dispatch(handler: impl FnOnce(u32)) {
        let number = read(ACKNOWLEDGE);
        handler(number);
        write(END_OF_INTERRUPT, number);
    }
}
