//! `prof flamegraph`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::capture::{ProfileArgs, title};
use crate::model::Detail;
use crate::output::{Content, Output};
use crate::render::view::flame::{self, Style};

const EXAMPLES: &str = "\
Examples:
  prof flamegraph run.prof --elf kernel.elf --root sysroot -o run.svg
  prof flamegraph run.prof --elf kernel.elf --kernel --idle hide --reverse -o leaves.svg
  prof flamegraph run.prof --elf kernel.elf --off-cpu -o waiting.svg

In a browser, click a frame to zoom into it, and press Ctrl-F to search.";

/// Draw the stacks as an interactive SVG
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw the time that each task did not run, at the stacks of its waits. Needs a traced capture
    #[arg(long)]
    off_cpu: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    profile: ProfileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut output =
            Output::create(self.output.as_deref(), Content::Binary, &self.profile.paths())?;
        let title = title(&self.profile.capture.paths());
        if self.off_cpu {
            let profile = self.profile.load_schedule(true)?.into_off_cpu();
            if profile.entries.is_empty() {
                bail!(self.profile.nothing_among_events("tasks that left a CPU"));
            }
            let style = Style { task_names: true, ..self.style };
            flame::write_off_cpu(&profile, &title, &style, &mut output)?;
        } else {
            let profile = self.profile.load_abridged(Detail::Frames)?;
            flame::write(&profile, &title, &self.style, &mut output)?;
        }
        output.finish()
    }
}
