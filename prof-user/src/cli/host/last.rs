//! `prof last`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use super::capture::{self, ProfileArgs};
use super::ending;
use crate::capture::{Period, Record, Sample, Sink};
use crate::decode::runs::Run;
use crate::decode::{self, Hints};
use crate::failure::Failure;
use crate::model::{Collector, Detail, notices_without_shares};
use crate::output::{Content, Output};
use crate::render::view::last::Last;
use crate::terminal::{self, Notice};

const EXAMPLES: &str = "\
Consecutive samples with the same task and functions share a row. Its time is that of the latest,
counted back from the capture's last sample, whatever the filters. It reads one capture.

Examples:
  prof last ram.bin --elf firmware.elf
  prof last console.log --elf kernel.elf --cpu 1 -n 50";

/// Show the final moments of each CPU and task, as after a crash or a hang
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The most rows for each CPU, and the most tasks
    #[arg(short = 'n', long, value_name = "ROWS", default_value = "15", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let content = if self.json { Content::Json } else { Content::Text };
        let mut output = Output::create(self.output.as_deref(), content, &self.profile.paths())?;
        let ProfileArgs { capture: args, symbols, selection } = &self.profile;
        let [named] = args.paths()[..] else {
            bail!(Failure::usage("prof last reads one capture").help("name one at a time"));
        };
        // It is read more than once.
        let copy = (!named.is_file()).then(|| copy_of(named)).transpose()?;
        let path = copy.as_ref().map_or(named, NamedTempFile::path);
        let mut library = symbols.library()?;
        let hints = capture::hints(&library, args.input_format);
        let runs = if args.runs.is_empty() { ending_run(path, hints)? } else { args.runs.clone() };

        let range = ending::resolve(selection.time, &[path], hints, &runs)?;
        let mut ordered = Ordered::new(Collector::new(Detail::Timeline, range));
        let read = capture::read(path, hints, &runs, &mut ordered);
        let Ordered { mut collector, is_timed, latest_ns, .. } = ordered;
        args.warn(named, read.as_ref().ok().map(|(format, _)| *format), &collector.summary);
        collector.summary.origin = capture::origin(read?.0);
        if collector.summary.bins != 0 || range.is_some() && !is_timed {
            bail!(
                Failure::new("the capture does not say when its samples were taken").help(
                    "record stacks, not a histogram; --time also needs a kernel with a clock"
                )
            );
        }
        let mut profile = collector.profile(&mut library, selection)?;
        collector.require_samples(&profile, selection)?;
        notices_without_shares(&profile).for_each(Notice::print);
        if !self.json {
            profile.abridge(selection);
        }
        let last = Last::new(&profile, is_timed, latest_ns, self.limit as usize);
        match self.json {
            true => last.write_json(&mut output)?,
            false => last.write_text(&args.name(), selection.narrows_samples(), &mut output)?,
        }
        output.finish()
    }
}

fn copy_of(path: &Path) -> Result<NamedTempFile> {
    let copy = || -> Result<_> {
        let (mut input, mut copy) = (decode::open(path)?, NamedTempFile::new()?);
        io::copy(&mut input, &mut copy)?;
        Ok(copy)
    };
    copy().with_context(|| format!("cannot read {}", decode::display_name(path)))
}

/// Of several runs, the last that has ended: the boot after a crash may still be running.
fn ending_run(path: &Path, hints: Hints) -> Result<Vec<usize>> {
    // A failure is reported by the second reading, after its warnings.
    let read = capture::read(path, hints, &[], &mut |_: Record<'_>| {});
    let runs = read.map(|(_, runs)| runs).unwrap_or_default();
    let sampled: Vec<(usize, &Run)> = (1..).zip(&runs).filter(|(_, run)| run.samples > 0).collect();
    let chosen = sampled.iter().max_by_key(|(number, run)| (run.has_ended, number));
    let Some((number, _)) = chosen.filter(|_| sampled.len() > 1) else { return Ok(Vec::new()) };
    terminal::note(format!("showing run {number} of {}; --run picks another", runs.len()));
    Ok(vec![*number])
}

/// Gives every sample a time by which it sorts after those that came before it on its CPU.
struct Ordered {
    collector: Collector,
    /// Every sample so far had a time of its own, in nanoseconds.
    is_timed: bool,
    latest_ns: u64,
    /// What is added to this stream's times; `None` until its first sample.
    shift_ns: Option<u64>,
    /// Where each CPU's ticks have come to, for a kernel without a clock.
    counted_ns: BTreeMap<Option<u32>, u64>,
    period_ns: u64,
}

impl Ordered {
    fn new(collector: Collector) -> Self {
        let counted_ns = BTreeMap::new();
        Self { collector, is_timed: true, latest_ns: 0, shift_ns: None, counted_ns, period_ns: 1 }
    }

    fn time_of(&mut self, sample: &Sample) -> u64 {
        self.is_timed &= sample.time_ns.is_some() && !self.collector.summary.header.raw_times;
        let time = match sample.time_ns {
            Some(time) => time
                .saturating_add(*self.shift_ns.get_or_insert(self.latest_ns.saturating_sub(time))),
            None => {
                let counted = self.counted_ns.entry(sample.cpu).or_default();
                *counted =
                    counted.saturating_add(self.period_ns.saturating_mul(sample.weight.into()));
                *counted
            }
        };
        self.latest_ns = self.latest_ns.max(time);
        time
    }
}

impl Sink for Ordered {
    fn record(&mut self, record: Record<'_>) {
        match record {
            Record::Sample(sample) => {
                let time_ns = Some(self.time_of(sample));
                if time_ns != sample.time_ns {
                    return self
                        .collector
                        .record(Record::Sample(&Sample { time_ns, ..sample.clone() }));
                }
            }
            Record::Restart => self.shift_ns = None,
            // At the timer's own pace, so that the made-up times do not seem to drift.
            Record::Section(section) => {
                self.period_ns = match section.events.first().map(|event| event.period) {
                    Some(Period::Nanoseconds(period)) => period,
                    _ => 1,
                };
            }
            _ => {}
        }
        self.collector.record(record);
    }
}
