//! `prof export`.

use std::path::PathBuf;

use anyhow::Result;

use super::capture::ProfileArgs;
use crate::export;
use crate::output::{Content, Output};
use crate::profile::Detail;

const EXAMPLES: &str = "\
Examples:
  prof export -f folded run.prof --elf kernel.elf
  prof export -f pprof run.prof --elf kernel.elf --root sysroot -o run.pb.gz";

/// Convert a capture for another viewer
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The format to write
    #[arg(short, long)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Start each folded stack with the name of its task
    #[arg(long)]
    task_names: bool,
    #[command(flatten)]
    profile: ProfileArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One line for each stack: functions, outermost first, and ticks
    Folded,
    /// kernel-prof's own binary stream, without console text or damage
    Native,
}

impl Format {
    fn content(self) -> Content {
        match self {
            Self::Folded => Content::Text,
            Self::Native => Content::Binary,
        }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let inputs = self.profile.paths();
        let mut output = Output::create(self.output.as_deref(), self.format.content(), &inputs)?;
        match self.format {
            Format::Folded => {
                let profile = self.profile.load(Detail::Stacks)?;
                export::folded::write(&profile, self.task_names, &mut output)?;
            }
            Format::Native => {
                let mut writer = export::native::Writer::new(&mut output);
                self.profile.sift(&mut writer)?;
                writer.finish()?;
            }
        }
        output.finish()
    }
}
