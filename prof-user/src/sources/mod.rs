//! Live sources of a capture: a serial port, a pty, QEMU's sockets, a pipe or a growing file.

pub mod gdb;
#[cfg(unix)]
pub mod qemu;

mod followed;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use followed::Followed;
use system::Stream;

use crate::files;

#[derive(Debug, Args)]
pub struct SourceArgs {
    /// A serial port, a pty, a Unix socket, tcp:HOST:PORT, a growing file, or - for stdin
    #[arg(value_name = "SOURCE")]
    pub source: PathBuf,
    /// The serial port's speed [default: as it is set]
    #[arg(long, value_name = "RATE", value_parser = clap::value_parser!(u32).range(1..))]
    baud: Option<u32>,
}

/// What [`Source::read`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    Bytes(usize),
    /// Nothing came in time, or a signal came first.
    Nothing,
    /// A file was emptied or made anew, and is read from its start again.
    Replaced,
    /// The other end has hung up.
    Closed,
}

pub struct Source {
    name: String,
    kind: Kind,
}

enum Kind {
    File(Followed),
    Stream(Stream),
}

impl SourceArgs {
    /// The HOST:PORT of a source that is a GDB server.
    pub fn gdb_server(&self) -> Option<&str> {
        self.source.to_str()?.strip_prefix("gdb:")
    }

    pub fn open(&self) -> Result<Source> {
        let name = self.source.display().to_string();
        let kind = self.connect().with_context(|| format!("cannot open {name}"))?;
        let is_serial = matches!(&kind, Kind::Stream(stream) if stream.is_serial());
        ensure!(
            is_serial || self.baud.is_none(),
            "--baud is for serial ports, and {name} is not one"
        );
        Ok(Source { name, kind })
    }

    fn connect(&self) -> Result<Kind> {
        ensure!(self.gdb_server().is_none(), "only prof recv reads from a GDB server");
        let path = &self.source;
        let address = path.to_str().and_then(|text| text.strip_prefix("tcp:"));
        Ok(Kind::Stream(match address {
            Some(address) => Stream::of_socket(TcpStream::connect(address)?),
            None if path == "-" => Stream::of_file(files::standard_input()?),
            None if files::names_regular_file(path) => {
                return Ok(Kind::File(Followed::open(path)?));
            }
            None => Stream::open(path, self.baud)?,
        }))
    }
}

impl Source {
    /// Reads what has arrived, after waiting at most `timeout` for something to.
    pub fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<Received> {
        let received = match &mut self.kind {
            Kind::File(file) => file.read(buffer, timeout),
            Kind::Stream(stream) => stream.read(buffer, timeout),
        };
        received.with_context(|| format!("cannot read {}", self.name))
    }
}
