//! `prof recv`.

mod gdb;
mod saver;
mod screen;
mod watcher;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gdb::GdbArgs;
use saver::{Saver, is_stdout};
use screen::Shown;
use watcher::Watcher;

use crate::binary::symbols::{ElfArgument, Library};
use crate::decode::memory;
use crate::failure::Failure;
use crate::model::{Summary, damage_notices};
use crate::sources::{Received, Source, SourceArgs};
use crate::terminal::Notice;
use crate::{inputs, number, signals, terminal};

const EXAMPLES: &str = "\
It runs until Ctrl-C or a hang-up. Console text on the same line goes to standard output.

Examples:
  prof recv /dev/ttyUSB0 --baud 115200 -o run.prof
  prof recv COM7 --baud 921600 -o run.prof
  prof recv prof.sock -o run.prof            qemu -serial unix:prof.sock,server
  prof recv tcp:localhost:4444 -o run.prof   qemu -serial tcp:localhost:4444,server
  prof recv gdb:localhost:3333 --elf fw.elf  what is in the rings now, through a GDB server";

const WAIT: Duration = Duration::from_millis(100);
/// After Ctrl-C, what has arrived already is still taken, but a fast sender does not hold us.
const LAST_READS: usize = 64;

/// Save a capture from a serial port, a pty, QEMU's socket or a GDB server
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The file to write. It grows as bytes arrive, so `prof top` can follow it
    #[arg(short, long, value_name = "FILE", default_value = "prof.data")]
    output: PathBuf,
    /// Stop after this long
    #[arg(long, value_name = "SECS", value_parser = number::seconds)]
    duration: Option<Duration>,
    #[command(flatten)]
    gdb: GdbArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let to_stdout = is_stdout(&self.output);
        let written = if to_stdout { Path::new("-") } else { &self.output };
        inputs::refuse(written, &[&self.source.source])?;
        inputs::refuse(written, self.gdb.elf.as_deref().as_slice())?;
        let mut output = Saver::open(&self.output)?;
        if let Some(server) = self.source.gdb_server() {
            return save_memory(&self.gdb.fetch(server)?, self.gdb.elf.as_deref(), output);
        }
        if self.gdb.are_given() {
            bail!(Failure::usage("--elf, --search and --leave-halted are for gdb:HOST:PORT"));
        }
        let mut source = self.source.open()?;
        signals::catch();
        if output.may_block() {
            signals::exit_if_stuck();
        }
        terminal::note(format_args!(
            "receiving from {}; Ctrl-C ends it",
            self.source.source.display()
        ));

        let mut watcher = Watcher::new(!to_stdout);
        let received = self.receive(&mut source, &mut output, &mut watcher);
        watcher.finish();
        let Watcher { summary: Summary { samples, lost, damaged, .. }, bytes, screen, .. } =
            watcher;
        let path = output.finish(samples > 0);
        let has_shown_all = screen.finish();
        // Standard error may lead to the same stalled reader.
        signals::exit_if_stuck();
        if !has_shown_all {
            terminal::note("not all console text was shown; prof info --console has the rest");
        }
        if bytes == 0 {
            received?;
            bail!(
                Failure::new(format!(
                    "0 samples: nothing came from {}",
                    self.source.source.display()
                ))
                .help("start the sender in the guest, and check that it writes to this line")
            );
        }
        let (count, path) = (terminal::counted(samples, "sample"), path?);
        if let Err(error) = received {
            terminal::note(format_args!("what could be saved is in {path}"));
            return Err(error);
        }
        let saved = format!("{count}, {lost} lost, {damaged} damaged; {bytes} bytes in {path}");
        if samples == 0 {
            bail!(Failure::new(saved).help("check the baud rate, and that the guest is sampling"));
        }
        terminal::note(saved);
        Ok(())
    }

    fn receive(
        &self,
        source: &mut Source,
        output: &mut Saver,
        watcher: &mut Watcher,
    ) -> Result<()> {
        let (start, mut buffer, mut last_reads) = (Instant::now(), vec![0; 64 << 10], LAST_READS);
        while last_reads > 0 {
            let is_over = signals::received().is_some()
                || self.duration.is_some_and(|all| start.elapsed() >= all);
            last_reads -= usize::from(is_over);
            match source.read(&mut buffer, if is_over { Duration::ZERO } else { WAIT })? {
                Received::Bytes(count) => {
                    watcher.feed(&buffer[..count]);
                    output.write(&buffer[..count], watcher.summary.samples > 0)?;
                }
                Received::Replaced => watcher.screen.show(Shown::Notice(Notice::note(format!(
                    "{} was replaced; following it from its start",
                    self.source.source.display()
                )))),
                Received::Nothing if !is_over => watcher.pause(),
                Received::Nothing | Received::Closed => break,
            }
            watcher.show_status();
        }
        Ok(())
    }
}

fn save_memory(dump: &[u8], elf: Option<&Path>, mut output: Saver) -> Result<()> {
    let mut summary = Summary::default();
    let read = memory::read(dump, &mut summary);
    damage_notices(&summary).iter().chain(&summary.remarks).for_each(Notice::print);
    output.write(dump, summary.samples > 0)?;
    let (count, path) =
        (terminal::counted(summary.samples, "sample"), output.finish(summary.samples > 0)?);
    read?;
    if let Some(path) = elf {
        let file = ElfArgument { path: path.into(), base: None };
        let kernel = Library::new(&[file], None, false)?.kernel(&summary.header, &[]);
        kernel.map_err(terminal::warning).ok();
    }
    let saved = format!("{count}; {} bytes in {path}", dump.len());
    if summary.samples == 0 {
        bail!(
            Failure::new(saved).help("a pump empties the rings; a flight recorder keeps them full")
        );
    }
    terminal::note(saved);
    Ok(())
}
