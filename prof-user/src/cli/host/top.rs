//! `prof top`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::capture::SymbolArgs;
use crate::binary::symbols::Library;
use crate::decode::{self, AutoDecoder, Decoder, Format};
use crate::model::{Collector, Detail, Selection, damage_notices};
use crate::render::view::live::{COLUMNS, Window};
use crate::render::view::screen::{Request, Screen};
use crate::signals;
use crate::sources::{Received, Source, SourceArgs};
use crate::terminal::{Notice, printable};

const EXAMPLES: &str = "\
Examples:
  prof top /dev/ttyUSB0 --baud 115200 --elf firmware.elf
  prof top qemu-serial.sock --elf kernel.elf --root sysroot --idle hide

Without a terminal, it prints a table after each interval until the source closes.";

/// How long a key may wait for an answer.
const KEY_DELAY: Duration = Duration::from_millis(50);
/// The rows of each table, without a terminal.
const PLAIN_ROWS: usize = 20;

/// Watch the hottest functions, live
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The time between updates
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// How many intervals the table covers
    #[arg(long, value_name = "COUNT", default_value = "5", value_parser = clap::value_parser!(u16).range(1..))]
    window: u16,
    /// The stream's format, if its content leaves a doubt
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    selection: Selection,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0.05 to 3600")
}

struct Watch {
    name: String,
    /// `None` once it has closed.
    source: Option<Source>,
    buffer: Vec<u8>,
    decoder: AutoDecoder,
    collector: Collector,
    library: Library,
    selection: Selection,
    window: Window,
    interval: Duration,
    due: Instant,
    status: String,
    /// Those of the latest interval that had samples.
    notices: Vec<Notice>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        anyhow::ensure!(
            !self.selection.time.is_some_and(|time| time.needs_end()),
            "a live capture has no end for --time to count back from"
        );
        let library = self.symbols.library()?;
        let hints = super::capture::hints(&library, self.input_format);
        let mut watch = Watch {
            name: decode::display_name(&self.source.source),
            source: Some(self.source.open()?),
            buffer: vec![0; 1 << 16],
            decoder: AutoDecoder::new(hints),
            collector: Collector::new(Detail::Functions, self.selection.time),
            library,
            window: Window::new(self.window.into(), self.selection.full_names),
            selection: self.selection,
            interval: self.interval,
            due: Instant::now() + self.interval,
            status: String::new(),
            notices: Vec::new(),
        };
        signals::catch();
        if io::stdout().is_terminal() { watch.on_screen() } else { watch.in_plain_text() }
    }
}

impl Watch {
    /// Reads for a moment, and tells whether an interval has ended.
    fn receive(&mut self) -> Result<bool> {
        let Some(source) = &mut self.source else {
            std::thread::sleep(KEY_DELAY);
            return Ok(false);
        };
        match source.read(&mut self.buffer, KEY_DELAY)? {
            Received::Bytes(count) => {
                self.decoder.feed(&self.buffer[..count], &mut self.collector)?
            }
            Received::Nothing | Received::Replaced => {}
            Received::Closed => {
                self.source = None;
                self.decoder.finish(&mut self.collector)?;
            }
        }
        Ok(self.source.is_none() || Instant::now() >= self.due)
    }

    /// Moves the interval's samples into the window, and tells whether any passed the filters.
    fn end_interval(&mut self, is_paused: bool) -> Result<bool> {
        self.due = Instant::now() + self.interval;
        self.collector.summary.origin =
            self.decoder.format().map(super::capture::origin).unwrap_or_default();
        let mut has_samples = false;
        let has_appeared = self.selection.has_appeared_in(&self.collector.summary);
        if has_appeared && !is_paused && self.collector.has_samples() {
            let mut profile = self.collector.profile(&mut self.library, &self.selection)?;
            profile.simplify(&self.selection);
            self.window.push(&profile)?;
            let warning = profile.notices.iter().find(|notice| notice.is_warning);
            self.status = warning.map(|notice| notice.message.clone()).unwrap_or_default();
            (has_samples, self.notices) = (!profile.entries.is_empty(), profile.notices);
        }
        if !has_appeared && self.collector.has_samples() {
            let refusal = self.collector.profile(&mut self.library, &self.selection).err();
            self.status = refusal.map(|error| format!("so far, {error}")).unwrap_or_default();
        } else if self.source.is_none() {
            self.status = format!("{} has closed", self.name);
        }
        self.collector.forget_samples();
        Ok(has_samples)
    }

    fn heading(&self) -> String {
        format!("{}: {}", self.name, self.window.heading(&self.collector.summary))
    }

    fn on_screen(&mut self) -> Result<()> {
        let mut screen = Screen::enter()?;
        let mut is_stale = true;
        while signals::received().is_none() {
            if std::mem::take(&mut is_stale) {
                screen.draw(&self.heading(), &self.window, &self.status)?;
            }
            if self.receive()? {
                self.end_interval(screen.paused)?;
                is_stale = true;
            }
            while let Some(request) = screen.request()? {
                match request {
                    Request::Quit => return Ok(()),
                    Request::Reset => self.window.clear(),
                    Request::Redraw => {}
                }
                is_stale = true;
            }
        }
        Ok(())
    }

    fn in_plain_text(&mut self) -> Result<()> {
        signals::exit_if_stuck();
        let mut output = io::stdout().lock();
        let (mut is_last, mut has_printed, mut told) = (false, false, BTreeSet::new());
        while !is_last {
            let has_ended = self.receive()?;
            is_last = self.source.is_none() || signals::received().is_some();
            if (has_ended || is_last) && self.end_interval(false)? {
                // Each is told once, though its figures differ from one interval to the next.
                let is_new =
                    |notice: &&Notice| told.insert(notice.message.replace(char::is_numeric, ""));
                self.notices.iter().filter(is_new).for_each(Notice::print);
                has_printed = true;
                writeln!(output, "{}\n{COLUMNS}", printable(&self.heading()))?;
                for (_, line) in self.window.lines(false).take(PLAIN_ROWS) {
                    writeln!(output, "{line}")?;
                }
                writeln!(output)?;
            }
        }
        let summary = &self.collector.summary;
        damage_notices(summary).iter().chain(&summary.remarks).for_each(Notice::print);
        if has_printed {
            return Ok(());
        }
        let nothing = self.collector.profile(&mut self.library, &self.selection)?;
        self.collector.require_samples(&nothing, &self.selection)
    }
}
