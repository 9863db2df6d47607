//! Serial ports as terminals: line-end translation, echo, and a speed that is really kept.

use alloc::boxed::Box;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::{
    B4000000, CBAUD, CREAD, CS8, ECHO, ICANON, ICRNL, ONLCR, OPOST, POLLIN, POLLOUT,
};
use linux_raw_sys::ioctl::{
    TCFLSH, TCGETS, TCGETS2, TCSBRK, TCSETS, TCSETS2, TCSETSF, TCSETSF2, TCSETSW, TCSETSW2,
    TIOCGWINSZ,
};
use spin::mutex::SpinMutex;

use super::file::Object;
use crate::arch::clock;
use crate::console::{self, UARTS};
use crate::errno::{EAGAIN, ENOTTY, Result};
use crate::memory::user;
use crate::task::scheduler;

/// How many bytes may be written ahead of the line.
const TRANSMIT_BUFFER: u64 = 4096;
/// A start bit, eight data bits and a stop bit.
const BITS_PER_BYTE: u64 = 10;
/// Indexed by the low four bits of `CBAUD`, plus 15 if `CBAUDEX` is set.
const SPEEDS: [u64; 23] = [
    0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19_200, 38_400, 57_600,
    115_200, 230_400, 460_800, 500_000, 576_000, 921_600,
];

/// Linux's `struct termios`, with which `struct termios2` also begins.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Termios {
    input: u32,
    output: u32,
    control: u32,
    local: u32,
    characters: [u8; 20],
}

struct Line {
    settings: Termios,
    /// When the last byte written will have left.
    idle_at_ns: u64,
}

static LINES: [SpinMutex<Line>; 2] = [const {
    let control = B4000000 | CS8 | CREAD;
    let settings = Termios {
        input: ICRNL,
        output: OPOST | ONLCR,
        control,
        local: ICANON | ECHO,
        characters: [0; 20],
    };
    SpinMutex::new(Line { settings, idle_at_ns: 0 })
}; 2];

impl Line {
    /// QEMU's UART has no speed, so the driver keeps to one itself. Zero at the highest speeds.
    fn ns_per_byte(&self) -> u64 {
        let code = (self.settings.control & CBAUD) as usize;
        let speed = SPEEDS.get(if code < 16 { code } else { code % 16 + 15 });
        speed
            .filter(|&&speed| speed > 0)
            .map_or(0, |&speed| (BITS_PER_BYTE * 1_000_000_000).div_ceil(speed))
    }

    fn room(&self) -> usize {
        let backlog_ns = self.idle_at_ns.saturating_sub(clock::now_ns());
        TRANSMIT_BUFFER.saturating_sub(backlog_ns.checked_div(self.ns_per_byte()).unwrap_or(0))
            as usize
    }
}

struct Terminal(usize);

pub fn open(port: usize) -> Box<dyn Object> {
    Box::new(Terminal(port))
}

impl Terminal {
    fn wait_until_sent(&self) -> Result<usize> {
        let idle_at_ns = LINES[self.0].lock().idle_at_ns;
        scheduler::wait_until(scheduler::awaited::FILE, idle_at_ns, || None::<()>).map(|_| 0)
    }
}

impl Object for Terminal {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        let Some(byte) = buffer.first_mut() else { return Ok(0) };
        let settings = LINES[self.0].lock().settings;
        let mut uart = UARTS[self.0].lock();
        *byte = match uart.try_receive_byte().map_err(|_| EAGAIN)? {
            b'\r' if settings.input & ICRNL != 0 => b'\n',
            b'\x04' if settings.local & ICANON != 0 => return Ok(0),
            byte => byte,
        };
        if settings.local & ECHO != 0 {
            console::send_translated(&mut uart, &[*byte]);
        }
        Ok(1)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let mut line = LINES[self.0].lock();
        let part = &bytes[..bytes.len().min(line.room())];
        if part.is_empty() && !bytes.is_empty() {
            return Err(EAGAIN);
        }
        line.idle_at_ns =
            line.idle_at_ns.max(clock::now_ns()) + part.len() as u64 * line.ns_per_byte();
        let mut uart = UARTS[self.0].lock();
        if line.settings.output & (OPOST | ONLCR) == OPOST | ONLCR {
            console::send_translated(&mut uart, part);
        } else {
            uart.send_bytes_exact(part);
        }
        Ok(part.len())
    }

    fn poll(&self) -> u32 {
        let writable = if LINES[self.0].lock().room() > 0 { POLLOUT } else { 0 };
        writable | UARTS[self.0].lock().ready_to_receive().map_or(0, |()| POLLIN)
    }

    fn ioctl(&self, request: u32, argument: usize) -> Result<usize> {
        let settings = LINES[self.0].lock().settings;
        match request {
            TCGETS | TCGETS2 => user::write(argument, &settings),
            TCSETS | TCSETSW | TCSETSF | TCSETS2 | TCSETSW2 | TCSETSF2 => {
                if !matches!(request, TCSETS | TCSETS2) {
                    self.wait_until_sent()?;
                }
                LINES[self.0].lock().settings = user::read(argument)?;
                Ok(0)
            }
            TCSBRK => self.wait_until_sent(),
            TCFLSH => Ok(0),
            TIOCGWINSZ => user::write(argument, &[24u16, 80, 0, 0]),
            _ => Err(ENOTTY),
        }
    }
}
