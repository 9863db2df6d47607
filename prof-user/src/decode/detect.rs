//! Tells a capture's format from its first bytes.

use anyhow::{Result, bail};

use super::astral::{self, AstralDecoder};
use super::bmon::{self, BmonDecoder};
use super::liteos::{self, LiteOsDecoder};
use super::native::{self, NativeDecoder};
use super::perfrecord::{self, PerfrecordDecoder};
use super::{Decoder, Format, Hints};
use crate::capture::{Record, Sink};
use crate::failure::Failure;

/// How many bytes may pass before a format must show. Only the native stream may start later.
pub const PREFIX_SIZE: usize = 1 << 20;

/// The format of a capture that starts so, if that is clear yet.
pub fn detect(prefix: &[u8], at_end: bool, hints: Hints) -> Option<Format> {
    if hints.format.is_some() {
        hints.format
    } else if is_perf(prefix) {
        Some(Format::Perf)
    } else if prefix.starts_with(perfrecord::file::MAGIC) {
        Some(Format::Perfrecord)
    } else if other_file(prefix).is_some() {
        None
    } else if native::recognizes(prefix) {
        Some(Format::Native)
    } else if liteos::appears_in(prefix) {
        Some(Format::Liteos)
    } else if astral::starts(prefix, at_end) {
        Some(Format::Astral)
    } else if bmon::recognizes(prefix, at_end, hints.pointer_size) {
        Some(Format::Bmon)
    } else if astral::appears_in(prefix, at_end) {
        Some(Format::Astral)
    } else {
        None
    }
}

pub fn is_perf(prefix: &[u8]) -> bool {
    prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP")
}

fn decoder(format: Format, hints: Hints) -> Result<Box<dyn Decoder>> {
    Ok(match format {
        Format::Native => Box::new(NativeDecoder::default()),
        Format::Astral => Box::new(AstralDecoder::default()),
        Format::Liteos => Box::new(LiteOsDecoder::new(hints)),
        Format::Perfrecord => Box::new(PerfrecordDecoder::default()),
        Format::Bmon => Box::new(BmonDecoder::new(hints.pointer_size)),
        Format::Memory => bail!(
            Failure::new("a dump cannot be read while it is being written").help("use prof last")
        ),
        Format::Perf => bail!(
            Failure::new("a perf.data file cannot be read while it is being written")
                .help("wait for perf to finish, and use prof report")
        ),
    })
}

/// Files that people pass by mistake: what each is, and what to do.
fn other_file(prefix: &[u8]) -> Option<(&'static str, &'static str)> {
    const COMPRESSED: (&str, &str) =
        ("compressed", "unpack it first, as in: zcat FILE | prof report -");
    const KNOWN: &[(&[u8], (&str, &str))] = &[
        (b"\x7fELF", ("an ELF file", "name the capture first, and the ELF file with --elf")),
        (b"gmon\x01", ("a gmon.out file", "read it with gprof, or link the program with libbmon")),
        (b"\x1f\x8b\x08", COMPRESSED),
        (b"\x28\xb5\x2f\xfd", COMPRESSED),
        (b"\xfd7zXZ\0", COMPRESSED),
    ];
    KNOWN.iter().find(|(magic, _)| prefix.starts_with(magic)).map(|(_, advice)| *advice)
}

/// Holds bytes back until they show their format, and then decodes them.
pub struct AutoDecoder {
    hints: Hints,
    prefix: Vec<u8>,
    /// How long the prefix was when it was last examined.
    looked_at: usize,
    chosen: Option<(Format, Box<dyn Decoder>)>,
    /// The format was only assumed, and no record has borne it out.
    in_doubt: bool,
}

impl AutoDecoder {
    pub fn new(hints: Hints) -> Self {
        Self { hints, prefix: Vec::new(), looked_at: 0, chosen: None, in_doubt: false }
    }

    /// `None` until the input has shown it.
    pub fn format(&self) -> Option<Format> {
        self.chosen.as_ref().map(|(format, _)| *format).filter(|_| !self.in_doubt)
    }

    fn choose(&mut self, at_end: bool, sink: &mut dyn Sink) -> Result<()> {
        self.looked_at = self.prefix.len();
        let format = match detect(&self.prefix, at_end, self.hints) {
            Some(format) => format,
            None if !at_end && self.prefix.len() < PREFIX_SIZE => return Ok(()),
            None => {
                if let Some((what, help)) = other_file(&self.prefix) {
                    bail!(Failure::new(format!("it is {what}, not a capture")).help(help));
                }
                let magic = perfrecord::file::MAGIC;
                if let Some(start) = self.prefix.windows(magic.len()).position(|at| at == magic) {
                    bail!(
                        Failure::new(format!("{start} other bytes come before a perfrecord file"))
                            .help(format!("cut them off, as in: tail -c +{} FILE", start + 1))
                    );
                }
                // A console log may run for any length before its first tagged line.
                self.in_doubt = !self.prefix.is_empty();
                Format::Native
            }
        };
        self.chosen = Some((format, decoder(format, self.hints)?));
        let prefix = std::mem::take(&mut self.prefix);
        self.with_decoder(sink, |decoder, sink| decoder.feed(&prefix, sink))
    }

    fn with_decoder(
        &mut self,
        sink: &mut dyn Sink,
        action: impl FnOnce(&mut dyn Decoder, &mut dyn Sink) -> Result<()>,
    ) -> Result<()> {
        let Some((_, decoder)) = &mut self.chosen else { return Ok(()) };
        if !self.in_doubt {
            return action(decoder.as_mut(), sink);
        }
        action(decoder.as_mut(), &mut |record: Record<'_>| {
            self.in_doubt &= matches!(record, Record::Console(_) | Record::Damage(_));
            sink.record(record);
        })
    }
}

impl Decoder for AutoDecoder {
    fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        if self.chosen.is_some() {
            return self.with_decoder(sink, |decoder, sink| decoder.feed(bytes, sink));
        }
        self.prefix.extend_from_slice(bytes);
        // Looking only after it has grown by a part keeps the work linear.
        let is_due = self.prefix.len() >= self.looked_at + self.looked_at / 8;
        if is_due { self.choose(false, sink) } else { Ok(()) }
    }

    fn pause(&mut self, sink: &mut dyn Sink) -> Result<()> {
        if self.chosen.is_none() && self.prefix.len() != self.looked_at {
            self.choose(false, sink)?;
        }
        self.with_decoder(sink, |decoder, sink| decoder.pause(sink))
    }

    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        if self.chosen.is_none() {
            self.choose(true, sink)?;
        }
        self.with_decoder(sink, |decoder, sink| decoder.finish(sink))?;
        if self.in_doubt {
            bail!(
                Failure::new("0 samples: it holds no record of any format that prof reads").help(
                    "a dump must hold the profiler's memory, after a start. For a log, check that \
                     the kernel pumps to this line, that the baud rate is right, that a binary \
                     stream crossed the line in raw mode, and that UTF-16 has a byte-order mark. \
                     --input-format names the format if you know it"
                )
            );
        }
        Ok(())
    }
}
