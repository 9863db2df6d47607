//! `prof ps`.

use anyhow::Result;

use super::capture::ProfileArgs;
use super::tabular::TabularArgs;
use crate::model::Detail;
use crate::render::view::ps::Table;

const EXAMPLES: &str = "\
Examples:
  prof ps run.prof
  prof ps run.prof --kernel --cpu 0
  prof ps run.prof --json

cpu_time is in microseconds. The second percentage is cumulative.
If the capture has switches, exact is the time by them, in microseconds and without interrupts.
The flag T marks a task that was not seen to call exec.";

/// List the tasks with their CPU time
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    form: TabularArgs,
    #[command(flatten)]
    profile: ProfileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut output = self.form.open(&self.profile.paths())?;
        let (profile, schedule) = self.profile.load_with_schedule(Detail::Tasks)?;
        let table = Table::new(&profile, schedule.as_ref(), &self.profile.selection)?;
        if self.form.json {
            table.write_json(&mut output)?;
        } else if self.form.csv {
            table.write_csv(&mut output)?;
        } else {
            table.write_text(&mut output)?;
        }
        output.finish()
    }
}
