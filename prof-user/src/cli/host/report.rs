//! `prof report`.

use anyhow::Result;

use super::capture::ProfileArgs;
use super::tabular::TabularArgs;
use crate::model::{Detail, Selection, percent};
use crate::render::view::report::Report;
use crate::render::view::rows::{self, By};
use crate::render::view::tree::{self, Direction};

const EXAMPLES: &str = "\
Examples:
  prof report run.prof --elf kernel.elf --root sysroot
  prof report run.prof --elf kernel.elf --by line --min-percent 1 --confidence
  prof report run.prof --elf kernel.elf --tree callers --function memcpy
  prof report console.log --elf firmware.elf --idle hide --json";

/// Show where the time went: self and total, per function
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What each row stands for
    #[arg(long, value_name = "WHAT", default_value = "function", conflicts_with = "tree")]
    by: By,
    /// Show a tree of functions
    #[arg(long, value_name = "OF")]
    tree: Option<Direction>,
    /// Grow the tree from this function. A part of its name will do
    #[arg(long, value_name = "NAME", requires = "tree")]
    function: Option<String>,
    /// Leave out rows whose total is a smaller share [default: 0, or 0.5% of a tree]
    #[arg(long, value_name = "PERCENT", visible_alias = "percent-limit", value_parser = parse_percent)]
    min_percent: Option<f64>,
    /// Show only the first rows
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Show each share's 95% confidence interval
    #[arg(long)]
    confidence: bool,
    #[command(flatten)]
    form: TabularArgs,
    #[command(flatten)]
    profile: ProfileArgs,
}

pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut output = self.form.open(&self.profile.paths())?;
        let needs_lines = matches!(self.by, By::Line | By::File);
        let detail = if needs_lines { Detail::Stacks } else { Detail::Functions };
        let mut profile = self.profile.load(detail)?;
        let (is_for_people, selection) = (self.form.is_for_people(), &self.profile.selection);
        if is_for_people {
            // A function that was asked for must not be hidden inside [profiler].
            let profiler_frames = selection.profiler_frames || self.function.is_some();
            profile.abridge(&Selection { profiler_frames, ..selection.clone() });
        }
        let mut rows = match self.tree {
            Some(direction) => {
                tree::rows(&profile, direction, self.function.as_deref(), self.min_percent)?
            }
            None => rows::rows(&profile, self.by)?,
        };
        if is_for_people {
            rows::abridge(&mut rows, self.by, selection.full_names);
        }
        let ticks = profile.ticks();
        rows.retain(|row| percent(row.total, ticks) >= self.min_percent.unwrap_or(0.0));
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        let report = Report::new(&profile, &rows, self.by);
        if self.form.json {
            report.write_json(&mut output)?;
        } else if self.form.csv {
            report.write_csv(self.confidence, self.tree.is_some(), &mut output)?;
        } else {
            let name = self.profile.capture.name();
            report.write_text(&name, self.confidence, output.colours(), &mut output)?;
        }
        output.finish()
    }
}
