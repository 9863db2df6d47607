//! Just enough of the GDB remote protocol to step a guest and look at it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use xtask::qemu::{Qemu, Running};

const PATIENCE: Duration = Duration::from_secs(60);

/// A guest that is halted between our commands. Dropping it ends QEMU.
pub struct Debugger {
    stream: BufReader<UnixStream>,
    _guest: Running,
}

impl Debugger {
    /// Starts the guest, halted before its first instruction.
    pub fn start(qemu: Qemu) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("gdb");
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        let guest = qemu.args(["-S", "-gdb", &format!("unix:{}", path.display())]).spawn()?;
        let deadline = Instant::now() + PATIENCE;
        let stream = loop {
            match listener.accept() {
                Ok((stream, _)) => break stream,
                Err(error) if Instant::now() > deadline => bail!("QEMU did not connect: {error}"),
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream: BufReader::new(stream), _guest: guest })
    }

    /// Runs one instruction of the CPU that last stopped, with interrupts held back.
    pub fn step(&mut self, thread: &str) -> Result<()> {
        self.request(&format!("vCont;s:{thread}")).map(drop)
    }

    /// Runs until a CPU reaches `address`, and returns that CPU's name for `step`.
    pub fn run_to(&mut self, address: u64) -> Result<String> {
        self.request(&format!("Z1,{address:x},4"))?;
        let stop = self.request("c")?;
        self.request(&format!("z1,{address:x},4"))?;
        let thread = stop.split_once("thread:").and_then(|(_, rest)| rest.split(';').next());
        Ok(thread.with_context(|| format!("the guest stopped with {stop:?}"))?.to_owned())
    }

    /// The general registers, in GDB's order for the architecture.
    pub fn registers(&mut self) -> Result<Vec<u8>> {
        Ok(bytes(&self.request("g")?))
    }

    /// At most 2,048 bytes of memory.
    pub fn memory(&mut self, address: u64, length: usize) -> Result<Vec<u8>> {
        Ok(bytes(&self.request(&format!("m{address:x},{length:x}"))?))
    }

    fn request(&mut self, command: &str) -> Result<String> {
        let checksum = command.bytes().fold(0u8, u8::wrapping_add);
        // The `+` acknowledges the last reply.
        self.stream.get_mut().write_all(format!("+${command}#{checksum:02x}").as_bytes())?;
        let mut reply = Vec::new();
        self.stream.skip_until(b'$')?;
        self.stream.read_until(b'#', &mut reply)?;
        self.stream.read_exact(&mut [0; 2]).with_context(|| format!("no reply to {command}"))?;
        reply.pop();
        let reply = String::from_utf8(reply)?;
        ensure!(!reply.starts_with(['E', 'W']), "QEMU answered {command} with {reply}");
        Ok(reply)
    }
}

/// Written plainly, since an unoptimised build would spend most of its time on iterators here.
fn bytes(hex: &str) -> Vec<u8> {
    let hex = hex.as_bytes();
    let (mut bytes, mut at) = (Vec::with_capacity(hex.len() / 2), 0);
    while at + 1 < hex.len() {
        let (high, low) = (hex[at], hex[at + 1]);
        bytes.push(((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6)));
        at += 2;
    }
    bytes
}
