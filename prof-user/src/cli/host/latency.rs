//! `prof latency`.

use std::num::NonZero;

use anyhow::{Result, bail};

use super::capture::ProfileArgs;
use super::tabular::TabularArgs;
use crate::failure::Failure;
use crate::render::view::schedule::latency::Latencies;

const EXAMPLES: &str = "\
Examples:
  prof latency run.prof --elf firmware.elf
  prof latency run.prof --elf firmware.elf --name control
  prof latency run.prof --elf kernel.elf --cpu 2 --csv

The capture must be traced. The worst three of each kind get a histogram and their causes; -n and
--name choose others. Filters on tasks and CPUs choose whose times are shown, not who is blamed.";

/// Show how long wake-ups, interrupts and spans took, and what ran in the worst
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the tasks, interrupts and spans with this name. May be repeated
    #[arg(long, value_name = "NAME")]
    name: Vec<String>,
    /// Show and explain this many of each kind, the worst first
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<NonZero<usize>>,
    #[command(flatten)]
    form: TabularArgs,
    #[command(flatten)]
    profile: ProfileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let limit = self.limit.map(NonZero::get);
        let mut output = self.form.open(&self.profile.paths())?;
        let schedule = self.profile.load_schedule(self.form.is_for_people())?;
        let latencies = Latencies::new(&schedule, &self.name, limit);
        if latencies.is_empty() && !self.name.is_empty() {
            let names = self.name.join(" or ");
            let which = match self.profile.selection.narrows_events() {
                true => "passes the filters",
                false => "was measured",
            };
            bail!(
                Failure::new(format!("no task, interrupt or span that {which} is named {names}"))
                    .help("without --name, prof latency lists them")
            );
        } else if latencies.is_empty() {
            bail!(self.profile.nothing_among_events("wake-ups, interrupts or spans"));
        }
        if self.form.json {
            latencies.write_json(&mut output)?;
        } else if self.form.csv {
            latencies.write_csv(&mut output)?;
        } else {
            latencies.write_text(&self.profile.capture.name(), output.colours(), &mut output)?;
        }
        output.finish()
    }
}
