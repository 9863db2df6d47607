//! The serial ports, and the kernel's messages on the first of them.

use core::fmt::{self, Write};

use spin::mutex::SpinMutex;
use uart_16550::backend::PioBackend;
use uart_16550::{Config, Uart16550};

pub type Uart = Uart16550<PioBackend>;

pub static UARTS: [SpinMutex<Uart>; 2] = [SpinMutex::new(uart(0x3f8)), SpinMutex::new(uart(0x2f8))];

macro_rules! println {
    ($($argument:tt)*) => {
        $crate::console::print(format_args!("{}\n", format_args!($($argument)*)))
    };
}

const fn uart(port: u16) -> Uart {
    // SAFETY: a PC has its serial ports here. A second handle is made only by a panic.
    match unsafe { Uart16550::new_port(port) } {
        Ok(uart) => uart,
        Err(_) => unreachable!(),
    }
}

pub fn init() {
    for uart in &UARTS {
        // Without the FIFO, whose reset would drop what was typed during the boot.
        let config = Config { fifo_trigger_level: None, ..Config::DEFAULT };
        uart.lock().init(config).expect("both serial ports exist");
    }
}

pub fn print(message: fmt::Arguments) {
    let _ = Lines(&mut UARTS[0].lock()).write_fmt(message);
}

/// Prints without the lock, which the panicking code may hold.
pub fn print_last_words(message: fmt::Arguments) {
    let _ = Lines(&mut uart(0x3f8)).write_fmt(message);
}

struct Lines<'a>(&'a mut Uart);

impl Write for Lines<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        send_translated(self.0, text.as_bytes());
        Ok(())
    }
}

/// Sends bytes, with CR LF for every LF.
pub fn send_translated(uart: &mut Uart, bytes: &[u8]) {
    for byte in bytes.chunks(1) {
        uart.send_bytes_exact(if byte == b"\n" { b"\r\n" } else { byte });
    }
}
