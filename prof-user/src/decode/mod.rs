//! Readers: from the bytes of a capture to [`Record`](crate::capture::Record)s.

mod astral;
mod bmon;
mod detect;
mod file;
mod liteos;
pub mod memory;
pub mod native;
mod pending;
pub mod perf;
pub mod perfrecord;
pub mod runs;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
pub use detect::AutoDecoder;
pub use file::{decode, display_name, is_perf_file, open, read};

use crate::capture::Sink;

/// Decodes one format from bytes that are fed to it in pieces of any size.
///
/// Damage is a record, not an error. An error means that nothing more can be read.
pub trait Decoder {
    fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()>;

    /// A live input has gone quiet: yields console text that was waiting for more to follow.
    fn pause(&mut self, _sink: &mut dyn Sink) -> Result<()> {
        Ok(())
    }

    /// The input has ended: yields what was held back, and reports a record that was cut short.
    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// kernel-prof's own stream: binary frames, or tagged lines in a console log
    Native,
    /// Astral's /dev/prof records
    Astral,
    /// LiteOS-A's perf sections
    Liteos,
    /// A file from perf_tools' perfrecord
    Perfrecord,
    /// bprof's bmon.out
    Bmon,
    /// Linux's perf.data
    Perf,
    /// A profiler's memory, in a raw dump or an ELF core
    Memory,
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// What is known about a capture from outside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub format: Option<Format>,
    /// 4 or 8, from the first ELF file given.
    pub pointer_size: Option<usize>,
    /// Whether a file that was given lies in the upper half of a 64-bit space, if any was given.
    pub high_kernel: Option<bool>,
}
