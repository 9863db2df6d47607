//! `prof recv gdb:HOST:PORT`: takes the profiler's memory out of a target.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kernel_prof::format::memory::Block;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::binary::symbols::Image;
use crate::decode::memory::{self, Found, Space};
use crate::failure::Failure;
use crate::signals;
use crate::sources::gdb::Debugger;

const PAGE: u64 = 4096;
/// No profiler is this large, and reading it would take hours.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "From a GDB server")]
pub struct GdbArgs {
    /// The kernel, in whose data the profiler is looked for
    #[arg(long, value_name = "FILE")]
    pub elf: Option<PathBuf>,
    /// Look at these hexadecimal addresses: for a profiler on the heap, or a kernel that was moved
    #[arg(long, value_name = "START..END", value_parser = addresses)]
    search: Vec<Range<u64>>,
    /// Do not let the target go on afterwards
    #[arg(long)]
    leave_halted: bool,
}

fn addresses(text: &str) -> Result<Range<u64>, &'static str> {
    let address = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let range = text.split_once("..").and_then(|(start, end)| Some(address(start)?..address(end)?));
    range.filter(|range| !range.is_empty()).ok_or("write a range such as 20000000..20010000")
}

impl GdbArgs {
    pub fn are_given(&self) -> bool {
        self.elf.is_some() || !self.search.is_empty() || self.leave_halted
    }

    /// The profiler's memory, as a raw dump.
    pub fn fetch(&self, server: &str) -> Result<Vec<u8>> {
        let places = match &self.elf {
            _ if !self.search.is_empty() => self.search.clone(),
            Some(elf) => data_of(elf)?,
            None => bail!(
                Failure::usage("the profiler could be anywhere in the target's memory")
                    .help("name the kernel with --elf")
            ),
        };
        let mut target =
            Debugger::connect(server).with_context(|| format!("cannot open gdb:{server}"))?;
        // So that Ctrl-C does not leave the target halted.
        signals::catch();
        let dump = search(&mut target, &places).and_then(|found| copy(&mut target, &found));
        if !self.leave_halted
            && let Err(error) = target.resume()
        {
            crate::terminal::warning(format_args!("the target may still be halted: {error}"));
        }
        dump.with_context(|| format!("cannot read gdb:{server}"))
    }
}

/// Where the image has its variables. Those named after a profiler come first, since a probe is slow.
fn data_of(path: &Path) -> Result<Vec<Range<u64>>> {
    let image = Image::open(path)?;
    let elf = image.elf().with_context(|| format!("{} is no ELF file", path.display()))?;
    let range = |start: u64, size: u64| start..start.saturating_add(size);
    let sections = elf
        .sections()
        .filter(|it| matches!(it.kind(), SectionKind::Data | SectionKind::UninitializedData));
    let sections: Vec<_> = sections.map(|it| range(it.address(), it.size())).collect();
    let named = elf.symbols().filter(|symbol| {
        symbol.size() >= size_of::<Block>() as u64
            && sections.iter().any(|section| section.contains(&symbol.address()))
            && symbol.name().is_ok_and(|name| name.to_ascii_lowercase().contains("prof"))
    });
    let named: Vec<_> = named.map(|symbol| range(symbol.address(), symbol.size())).collect();
    Ok([named, sections].concat())
}

fn read(target: &mut Debugger, address: u64, length: u64) -> Result<Vec<u8>> {
    ensure!(signals::received().is_none(), "it was interrupted");
    target.read(address, length)
}

/// The first block that lies at its own address.
fn search(target: &mut Debugger, places: &[Range<u64>]) -> Result<Found> {
    let (mut refusal, mut has_read) = (None, false);
    for place in places {
        let (mut next, mut recent) = (place.start, Vec::new());
        while next < place.end {
            let bytes = read(target, next, place.end - next)?;
            if bytes.is_empty() {
                recent.clear();
                next = (next | (PAGE - 1)).saturating_add(1);
                continue;
            }
            has_read = true;
            next += bytes.len() as u64;
            // A block may lie across several reads.
            recent.drain(..recent.len().saturating_sub(size_of::<Block>()));
            recent.extend(bytes);
            match memory::find(&Space::new(vec![(next - recent.len() as u64, &recent)])) {
                Ok(found) => {
                    if let Some(live) = found.into_iter().find(Found::is_in_place) {
                        return Ok(live);
                    }
                }
                Err(error) => refusal = Some(error),
            }
        }
    }
    let message = match has_read {
        true => "there is no profiler in the memory that was searched",
        false => "none of the memory to be searched can be read",
    };
    let help = "check that a session has been started, and that this build runs; if the profiler is on the heap or the kernel was moved, use --search";
    Err(refusal.unwrap_or_else(|| Failure::new(message).help(help).into()))
}

fn read_all(target: &mut Debugger, start: u64, size: u64) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    while (all.len() as u64) < size {
        let next = start.wrapping_add(all.len() as u64);
        let bytes = read(target, next, size - all.len() as u64)?;
        ensure!(!bytes.is_empty(), "the target cannot read the profiler's memory at {next:#x}");
        all.extend(bytes);
    }
    Ok(all)
}

fn copy(target: &mut Debugger, found: &Found) -> Result<Vec<u8>> {
    let (start, size) = found.extent();
    ensure!(
        size <= MAX_BYTES,
        "the profiler claims to have {size} bytes, more than can be fetched"
    );
    let dump = read_all(target, start, size)?;
    for state in found.cpus().map(|cpu| found.state(cpu)) {
        let again = read_all(target, state.start, state.end.wrapping_sub(state.start))?;
        if !dump[state.start.wrapping_sub(start) as usize..].starts_with(&again) {
            bail!(
                Failure::new("the target ran on while its memory was read")
                    .help("have the server halt every core when a client connects")
            );
        }
    }
    Ok(dump)
}
