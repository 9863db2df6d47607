//! `prof dump`, with perfdump's command line.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::capture::{SymbolArgs, hints};
use crate::binary::symbols::Library;
use crate::capture::{Damage, Record, Sink};
use crate::decode::perfrecord::body::Body;
use crate::decode::perfrecord::file::{Item, MAGIC, Parser};
use crate::decode::{self, Format, Hints};
use crate::model::{Summary, damage_notices};
use crate::output::{Content, Output};
use crate::render::dump::names::{Named, Names};
use crate::render::dump::perfdump::{self, DELTA_WARNING, Table};
use crate::render::dump::records::Dumper;
use crate::terminal::{self, Notice, printable};

const EXAMPLES: &str = "\
A perfrecord file comes out exactly as perfdump prints it.

Examples:
  prof dump run.prof | less
  prof dump ram.bin --elf firmware.elf
  prof dump -f csv -d -o counters.csv perfrecord.dat";

/// Show a capture record by record
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// The capture, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How records are shown
    #[arg(short, long, default_value = "dump")]
    format: Style,
    /// In a perfrecord file's CSV, show how much each counter grew
    #[arg(short, long)]
    delta: bool,
    /// The capture's format, if its content leaves a doubt
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Style {
    /// Every record, as text
    Dump,
    /// A row for each sample
    Csv,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let inputs: Vec<_> = self.symbols.paths().chain([self.file.as_path()]).collect();
        let mut output = Output::create(self.output.as_deref(), Content::Text, &inputs)?;
        let dumped = self.dump(&mut output);
        dumped.with_context(|| format!("cannot dump {}", decode::display_name(&self.file)))?;
        output.finish()
    }

    fn has_symbols(&self) -> bool {
        !self.symbols.elf.is_empty() || self.symbols.root.is_some()
    }

    fn dump(&self, output: &mut Output) -> Result<()> {
        let file = decode::open(&self.file)?;
        let mut start = Vec::new();
        (&file).take(MAGIC.len() as u64).read_to_end(&mut start)?;
        // Half of the magic is enough, so that a damaged or short one is named as such.
        let matching = start.iter().zip(MAGIC).filter(|(found, due)| found == due).count();
        match self.input_format {
            Some(Format::Perfrecord) => self.dump_perfrecord(start, file, output),
            None if !start.is_empty() && 2 * matching >= start.len() => {
                self.dump_perfrecord(start, file, output)
            }
            _ => self.dump_records(start, file, output),
        }
    }

    fn dump_perfrecord(&self, mut chunk: Vec<u8>, file: File, output: &mut Output) -> Result<()> {
        if self.has_symbols() {
            terminal::warning("a perfrecord file comes out as perfdump prints it, without names");
        }
        if self.delta && self.format == Style::Dump {
            writeln!(output, "{DELTA_WARNING}")?;
        }
        let (mut table, mut intact, mut damaged) = (Table::default(), 0u64, 0u64);
        let mut warn = |Damage { offset, cause, .. }| {
            terminal::warning(format_args!("at byte {offset}: {cause}"));
            damaged += 1;
        };
        let mut visit = |item: Item<'_>| {
            match (item, self.format) {
                (Item::Damage(damage), _) => warn(damage),
                (Item::Counters { counters, .. }, Style::Csv) => {
                    table = Table::begin(counters, self.delta, output)?
                }
                (Item::Record { raw, body }, Style::Dump) => {
                    perfdump::write_record(&body, raw.misc, output)?;
                    intact += 1;
                }
                (Item::Record { raw, body: Body::Sample(sample) }, Style::Csv) => {
                    match table.misfit(&sample) {
                        Some(cause) => warn(Damage { offset: raw.offset, cause, samples: Some(1) }),
                        None => {
                            table.write_row(&sample, output)?;
                            intact += 1;
                        }
                    }
                }
                _ => {}
            }
            Ok(())
        };
        let mut parser = Parser::default();
        while !chunk.is_empty() {
            parser.feed(&chunk, &mut visit)?;
            chunk.clear();
            (&file).take(1 << 16).read_to_end(&mut chunk)?;
        }
        parser.finish(&mut visit)?;
        ensure!(intact > 0 || damaged == 0, "no record is intact");
        Ok(())
    }

    fn dump_records(&self, start: Vec<u8>, file: File, output: &mut Output) -> Result<()> {
        if self.delta {
            terminal::warning("-d has no effect: only perfrecord files hold counter values");
        }
        let mut library = self.symbols.library()?;
        let hints = hints(&library, self.input_format);
        if self.has_symbols() && self.file.is_file() {
            refuse_another_build(&self.file, hints, &mut library)?;
        }
        let mut names = self.has_symbols().then(|| Names::new(library));
        if self.format == Style::Csv {
            let more = if names.is_some() { ",functions" } else { "" };
            writeln!(output, "{}{more}", Dumper::CSV_HEADING)?;
        }
        let (mut dumper, mut summary) = (Dumper::default(), Summary::default());
        let mut written = Ok(());
        let read = decode::decode(start, file, hints, &mut |record: Record<'_>| {
            summary.record(record);
            if written.is_ok() {
                written = self.write(record, &mut dumper, names.as_mut(), output);
            }
        });
        written?;
        damage_notices(&summary).iter().for_each(Notice::print);
        read.map(drop)
    }

    fn write(
        &self,
        record: Record<'_>,
        dumper: &mut Dumper,
        names: Option<&mut Names>,
        output: &mut Output,
    ) -> Result<()> {
        let Some(names) = names else {
            return Ok(match self.format {
                Style::Dump => dumper.write_text(record, output),
                Style::Csv => dumper.write_csv(record, output),
            }?);
        };
        names.follow(record)?;
        let named =
            if let Record::Sample(sample) = record { names.of(sample)? } else { Vec::new() };
        if self.format == Style::Dump {
            dumper.write_text(record, output)?;
            for Named { address, function, place } in named {
                let line = format!(
                    "    {address:#x} {} {}",
                    function.as_deref().unwrap_or("?"),
                    place.unwrap_or_default()
                );
                writeln!(output, "{}", printable(line.trim_end()))?;
            }
            return Ok(());
        }
        let mut row = Vec::new();
        dumper.write_csv(record, &mut row)?;
        if let Some(row) = row.strip_suffix(b"\n") {
            let functions: Vec<_> =
                named.iter().map(|it| it.function.as_deref().unwrap_or("?")).collect();
            output.write_all(row)?;
            writeln!(output, ",\"{}\"", printable(&functions.join(";")).replace('"', "\"\""))?;
        }
        Ok(())
    }
}

/// A stream may tell its code's checksum only after many samples, which would get wrong names.
fn refuse_another_build(path: &Path, hints: Hints, library: &mut Library) -> Result<()> {
    let (mut first, mut has_ended) = (None, false);
    // A failure is reported by the second reading, after all that is intact.
    let _ = decode::read(path, hints, &mut |record: Record<'_>| match record {
        Record::Header(header) if !has_ended => first = Some(header.clone()),
        Record::Restart => has_ended |= first.is_some(),
        _ => {}
    });
    first.map_or(Ok(()), |header| library.kernel(&header, &[]).map(drop))
}
