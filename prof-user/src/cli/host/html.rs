//! `prof html`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::capture::{ProfileArgs, title};
use crate::model::Detail;
use crate::output::{Content, Output};
use crate::render::html::{self, Options};

const EXAMPLES: &str = "\
Examples:
  prof html run.prof --elf kernel.elf --root sysroot -o run.html
  prof html console.log --elf firmware.elf --no-source -o run.html

The page needs no other file and no network. It holds the source lines around those that were
sampled, unless --no-source is given.";

/// Write the whole answer as one page: findings, flame graph, tables, source, time and waits
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The page's title [default: the capture's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Look here first for sources that have moved. May be repeated
    #[arg(short = 'd', long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Leave the text of the sources out of the page
    #[arg(long, conflicts_with = "source_dir")]
    no_source: bool,
    #[command(flatten)]
    profile: ProfileArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if let Some(missing) = self.source_dir.iter().find(|directory| !directory.is_dir()) {
            bail!("--source-dir {} is not a directory", missing.display());
        }
        let mut output =
            Output::create(self.output.as_deref(), Content::Binary, &self.profile.paths())?;
        let captures = self.profile.capture.paths();
        let (mut profile, mut schedule) = self.profile.load_with_schedule(Detail::Timeline)?;
        profile.abridge(&self.profile.selection);
        schedule.iter_mut().for_each(|it| it.profile.abridge(&self.profile.selection));
        // Captures do not share a clock, so their sum has no timeline.
        if captures.len() > 1 {
            profile.timeline.clear();
        }
        let options = Options {
            title: &self.title.unwrap_or_else(|| title(&captures)),
            schedule: schedule.as_ref(),
            source_directories: (!self.no_source).then_some(&self.source_dir),
        };
        html::write(&profile, &options, &mut output)?;
        output.finish()
    }
}
