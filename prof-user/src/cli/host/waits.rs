//! `prof waits`.

use std::num::NonZero;

use anyhow::{Result, bail};

use super::capture::ProfileArgs;
use super::tabular::TabularArgs;
use crate::render::view::schedule::ROWS;
use crate::render::view::schedule::waits::Waits;

const EXAMPLES: &str = "\
Examples:
  prof waits run.prof --elf firmware.elf
  prof waits run.prof --elf kernel.elf --comm control --time 1.2..1.3
  prof waits run.prof --elf kernel.elf --json

The capture must be traced. A lock's waiting is split between those who held it meanwhile. Filters
on tasks and CPUs choose whose waits are shown; holders and wakers may be anyone.";

/// Show why tasks wait: on what, at which stack, and who held each lock
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show only the first rows of each table [default: 20, and all in JSON and CSV]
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
        let mut waits = Waits::new(&schedule);
        if waits.is_empty() {
            bail!(self.profile.nothing_among_events("switches or locks"));
        }
        if self.form.is_for_people() {
            let (name, rows) = (self.profile.capture.name(), limit.unwrap_or(ROWS));
            waits.write_text(&name, rows, output.colours(), &mut output)?;
            return output.finish();
        }
        waits.truncate(limit.unwrap_or(usize::MAX));
        match self.form.json {
            true => waits.write_json(&mut output)?,
            false => waits.write_csv(&mut output)?,
        }
        output.finish()
    }
}
