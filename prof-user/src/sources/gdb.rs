//! As much of GDB's remote protocol as reads a target's memory.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(10);
/// How often a packet is sent, or asked for, again.
const RETRIES: usize = 5;
/// The packets that are not the answer, such as console output, before we give up.
const MAX_STRAYS: usize = 1000;
const MAX_PACKET_BYTES: u64 = 1 << 20;
/// The bytes of memory in one request: for a server that names no limit, and at most.
const READ_BYTES: [usize; 2] = [128, 16 << 10];
const INTERRUPT: u8 = 3;

/// A connection to a target that has halted.
pub struct Debugger {
    stream: BufReader<TcpStream>,
    read_bytes: usize,
}

impl Debugger {
    pub fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        let mut debugger = Self { stream: BufReader::new(stream), read_bytes: READ_BYTES[0] };
        debugger.write(b"+")?;
        let features = debugger.request("qSupported", |reply| !is_stop(reply))?;
        let size = features.split(|&byte| byte == b';').find_map(|feature| {
            usize::from_str_radix(str::from_utf8(feature.strip_prefix(b"PacketSize=")?).ok()?, 16)
                .ok()
        });
        if let Some(size) = size {
            // Two digits for a byte, and whole words, which some buses need.
            debugger.read_bytes = (size.saturating_sub(4) / 8 * 4).clamp(4, READ_BYTES[1]);
        }
        // Most servers halt the target when a client comes.
        if !is_stop(&debugger.request("?", |_| true)?) {
            debugger.write(&[INTERRUPT])?;
            debugger.answer(None, is_stop).context("the target does not halt")?;
        }
        Ok(debugger)
    }

    /// Some of the `length` bytes at `address`; none if the target cannot read there.
    pub fn read(&mut self, address: u64, length: u64) -> Result<Vec<u8>> {
        let asked = length.min(self.read_bytes as u64) as usize;
        let bytes = self.read_once(address, asked)?;
        if !bytes.is_empty() || asked <= READ_BYTES[0] {
            return Ok(bytes);
        }
        // A server may take less than it said, and memory may end within the range.
        self.read_once(address, READ_BYTES[0])
    }

    fn read_once(&mut self, address: u64, length: usize) -> Result<Vec<u8>> {
        let reply = self.request(&format!("m{address:x},{length:x}"), |reply| !is_stop(reply))?;
        if matches!(reply[..], [b'E', _, _] | [b'E', b'.', ..]) {
            return Ok(Vec::new());
        }
        // Bytes that are not available come as `xx`.
        let bytes = reply.chunks_exact(2).map_while(hex_byte).take(length);
        Ok(bytes.collect())
    }

    /// Lets the target run, and hangs up. A detach would not do: OpenOCD leaves it halted then.
    pub fn resume(mut self) -> Result<()> {
        for _ in 0..RETRIES {
            self.send("c")?;
            if self.byte()? != b'-' {
                return Ok(());
            }
        }
        bail!("the server refuses to let the target go on")
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.get_mut().write_all(bytes)?)
    }

    fn send(&mut self, command: &str) -> Result<()> {
        self.write(format!("${command}#{:02x}", checksum(command.as_bytes())).as_bytes())
    }

    fn byte(&mut self) -> Result<u8> {
        let mut byte = [0];
        match self.stream.read_exact(&mut byte).map_err(|error| error.kind()) {
            Ok(()) => Ok(byte[0]),
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                bail!(Failure::new("the server does not answer").help(
                    "check that this is a GDB server's port, and that no debugger is attached"
                ))
            }
            Err(_) => bail!("the server hung up"),
        }
    }

    fn request(&mut self, command: &str, is_answer: fn(&[u8]) -> bool) -> Result<Vec<u8>> {
        self.send(command)?;
        self.answer(Some(command), is_answer)
    }

    /// The first packet that is an answer. `command` is sent again if the server asks for that.
    fn answer(&mut self, command: Option<&str>, is_answer: fn(&[u8]) -> bool) -> Result<Vec<u8>> {
        let mut failures = 0;
        for _ in 0..MAX_STRAYS {
            match (self.byte()?, command) {
                (b'-', Some(command)) => {
                    failures += 1;
                    self.send(command)?;
                }
                (b'$', _) => match self.packet()? {
                    Some(reply) => {
                        self.write(b"+")?;
                        if !is_console_output(&reply) && is_answer(&reply) {
                            return Ok(reply);
                        }
                    }
                    None => {
                        failures += 1;
                        self.write(b"-")?;
                    }
                },
                // A notification, which is not acknowledged.
                (b'%', _) => _ = self.packet()?,
                _ => {}
            }
            ensure!(failures <= RETRIES, "the packets keep arriving damaged");
        }
        bail!(Failure::new("this is no GDB server").help("for a serial line, use tcp:HOST:PORT"))
    }

    /// The rest of a packet, decoded; `None` if it is damaged.
    fn packet(&mut self) -> Result<Option<Vec<u8>>> {
        let mut raw = Vec::new();
        (&mut self.stream).take(MAX_PACKET_BYTES).read_until(b'#', &mut raw)?;
        let sum = hex_byte(&[self.byte()?, self.byte()?]);
        Ok(raw.strip_suffix(b"#").filter(|raw| sum == Some(checksum(raw))).and_then(expand))
    }
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().copied().fold(0, u8::wrapping_add)
}

fn hex_byte(digits: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_stop(reply: &[u8]) -> bool {
    matches!(reply, [b'S' | b'T', high, low, ..] if hex_byte(&[*high, *low]).is_some())
}

fn is_console_output(reply: &[u8]) -> bool {
    reply.starts_with(b"O") && reply != b"OK"
}

/// Undoes escapes and run-length encoding.
fn expand(raw: &[u8]) -> Option<Vec<u8>> {
    let (mut raw, mut bytes) = (raw.iter().copied(), Vec::new());
    while let Some(byte) = raw.next() {
        match byte {
            b'}' => bytes.push(raw.next()? ^ 0x20),
            b'*' => {
                let (last, repeats) = (*bytes.last()?, raw.next()?.checked_sub(29)?);
                bytes.extend(std::iter::repeat_n(last, repeats.into()));
            }
            _ => bytes.push(byte),
        }
    }
    Some(bytes)
}
