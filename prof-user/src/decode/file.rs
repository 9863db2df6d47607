//! Reads a whole capture from a file or from standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::detect::{PREFIX_SIZE, is_perf};
use super::{AutoDecoder, Decoder, Format, Hints, memory, perf, perfrecord};
use crate::capture::Sink;
use crate::failure::Failure;
use crate::{files, inputs};

/// Input that is shorter than this is read before anybody could read a progress bar.
const LONG_INPUT: u64 = 16 << 20;

/// How messages name a capture.
pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Decodes the capture at `path`, or on standard input for `-`, and tells its format.
pub fn read(path: &Path, hints: Hints, sink: &mut dyn Sink) -> Result<Format> {
    let mut read = || decode(Vec::new(), open(path)?, hints, sink);
    read().with_context(|| format!("cannot read {}", display_name(path)))
}

/// Whether this is a regular file that perf wrote. It takes nothing out of a pipe.
pub fn is_perf_file(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && is_perf(&magic)
}

/// Opens a capture, or standard input for `-`.
pub fn open(path: &Path) -> Result<File> {
    if path.to_str().is_some_and(|text| text.starts_with("gdb:")) && !path.exists() {
        bail!(
            Failure::new("only prof recv reads from a GDB server")
                .help("save the memory with prof recv, and name that file here")
        );
    }
    let file = match path == Path::new("-") {
        true => files::standard_input()?,
        false => inputs::open(path)?,
    };
    if file.is_terminal() {
        bail!(Failure::new("it is a terminal").help("save what a line carries with prof recv"));
    }
    Ok(file)
}

/// Decodes `chunk`, which has been read from the start of `file`, and then the rest.
pub fn decode(mut chunk: Vec<u8>, file: File, hints: Hints, sink: &mut dyn Sink) -> Result<Format> {
    let progress = progress_bar(file.metadata().map_or(0, |file| file.len()));
    let mut input = progress.wrap_read(&file);
    (&mut input).take(PREFIX_SIZE as u64).read_to_end(&mut chunk)?;
    if hints.format.map_or(is_perf(&chunk), |format| format == Format::Perf) {
        return perf::read(progress.wrap_read(rewound(&file, &chunk)?), sink)
            .map(|()| Format::Perf);
    }
    let mut copy = None;
    if may_be_memory(&chunk, &file, hints) {
        let whole = rewound(&file, &chunk)?;
        // SAFETY: the map is only read. A file that is cut short meanwhile ends the program.
        let map = unsafe { memmap2::Mmap::map(&whole) }?;
        if hints.format.is_some() || memory::is_core(&map) || memory::appears_in(&map) {
            return memory::read(&map, sink).map(|()| Format::Memory);
        }
        if !files::is_regular(&file) {
            copy.insert(whole).seek(SeekFrom::Start(chunk.len() as u64))?;
        }
    }
    let mut input = progress.wrap_read(copy.as_ref().unwrap_or(&file));
    let mut decoder = AutoDecoder::new(hints);
    while !chunk.is_empty() {
        decoder.feed(&chunk, sink)?;
        chunk.clear();
        (&mut input).take(PREFIX_SIZE as u64).read_to_end(&mut chunk)?;
    }
    decoder.finish(sink)?;
    decoder.format().context("its format is unknown")
}

/// A dump has no mark at its start, so all of it must be searched. That would hold up a live pipe,
/// which is therefore searched only if it looks like memory.
fn may_be_memory(prefix: &[u8], file: &File, hints: Hints) -> bool {
    let is_other = prefix.starts_with(perfrecord::file::MAGIC) || prefix.starts_with(b"\x7fELF");
    match hints.format {
        Some(format) => format == Format::Memory,
        None if is_other || prefix.is_empty() => memory::is_core(prefix),
        None if files::is_regular(file) => true,
        None => memchr::memmem::find(prefix, &[0; 256]).is_some() || memory::appears_in(prefix),
    }
}

/// The input as a file that can be read again: for a pipe, a copy of it.
fn rewound(mut file: &File, prefix: &[u8]) -> Result<File> {
    if files::is_regular(file) {
        return Ok(file.try_clone()?);
    }
    let mut copy = || {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut prefix.chain(&mut file), &mut copy).map(|_| copy)
    };
    copy().context("cannot keep a copy in the temporary directory")
}

/// It is drawn only if standard error is a terminal.
fn progress_bar(length: u64) -> ProgressBar {
    if length < LONG_INPUT {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(length)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}
