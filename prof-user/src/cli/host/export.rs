//! `prof export`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::capture::ProfileArgs;
use crate::failure::Failure;
use crate::model::{Detail, Profile};
use crate::output::{Content, Output};
use crate::render::export::{self, flat::Flat};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  prof export -f folded run.prof --elf kernel.elf
  prof export -f pprof run.prof --elf kernel.elf --root sysroot -o run.pb.gz
  prof export -f perfetto run.prof --elf kernel.elf -o run.pftrace
  prof export -f gmon run.prof --elf kernel.elf -o gmon.out && gprof -b kernel.elf";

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
    /// The file that gmon or bmon describes [default: the kernel, or the busiest program]
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    #[command(flatten)]
    profile: ProfileArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One line for each stack: functions, outermost first, and ticks
    Folded,
    /// For go tool pprof: gzipped protocol buffers
    Pprof,
    /// For speedscope: everything together, and each task in time order
    Speedscope,
    /// For the Firefox Profiler: a timeline for each task, with its events as markers
    Firefox,
    /// For ui.perfetto.dev: CPUs, tasks, interrupts, spans, wake-ups and samples on one timeline
    Perfetto,
    /// For GNU gprof: the flat profile of one ELF file
    Gmon,
    /// For bprof: the ticks at each address of one ELF file
    Bmon,
    /// kernel-prof's own binary stream, without console text or damage
    Native,
}

impl Format {
    fn content(self) -> Content {
        match self {
            Self::Folded => Content::Text,
            Self::Speedscope | Self::Firefox => Content::Json,
            Self::Perfetto | Self::Pprof | Self::Gmon | Self::Bmon | Self::Native => {
                Content::Binary
            }
        }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.task_names && self.format != Format::Folded {
            bail!(Failure::usage("--task-names is for -f folded only").help("leave it out"));
        }
        if self.module.is_some() && !matches!(self.format, Format::Gmon | Format::Bmon) {
            bail!(Failure::usage("--module is for -f gmon and -f bmon only").help("leave it out"));
        }
        let inputs = self.profile.paths();
        let mut output = Output::create(self.output.as_deref(), self.format.content(), &inputs)?;
        match self.format {
            Format::Folded => {
                let profile = self.profile.load(Detail::Frames)?;
                export::folded::write(&profile, self.task_names, &mut output)?;
            }
            Format::Pprof => {
                export::pprof::write(&self.profile.load(Detail::Stacks)?, &mut output)?
            }
            Format::Speedscope => {
                export::speedscope::write(&self.profile.load(Detail::Timeline)?, &mut output)?
            }
            Format::Firefox | Format::Perfetto => {
                let (profile, schedule) = self.profile.load_with_schedule(Detail::Timeline)?;
                let write = match self.format {
                    Format::Firefox => export::firefox::write,
                    _ => export::perfetto::write,
                };
                write(&profile, schedule.as_ref(), &mut output)?;
                let timed: u64 = profile.timeline.iter().map(|at| u64::from(at.ticks)).sum();
                if timed < profile.ticks() {
                    let left_out = terminal::counted(profile.ticks() - timed, "tick");
                    terminal::note(format_args!("the timeline lacks {left_out} without a time"));
                }
            }
            Format::Gmon => {
                let profile = self.profile.load(Detail::Stacks)?;
                export::gmon::write(&self.flat(&profile)?, profile.event.period, &mut output)?;
            }
            Format::Bmon => {
                let profile = self.profile.load(Detail::Stacks)?;
                export::bmon::write(&self.flat(&profile)?, &mut output)?;
            }
            Format::Native => {
                let mut writer = export::native::Writer::new(&mut output);
                self.profile.sift(&mut writer)?;
                writer.finish()?;
            }
        }
        output.finish()
    }

    fn flat<'a>(&self, profile: &'a Profile) -> Result<Flat<'a>> {
        let flat = Flat::new(profile, self.module.as_deref())?;
        if flat.elsewhere > 0 {
            let (name, left_out) = (&flat.module.name, terminal::counted(flat.elsewhere, "tick"));
            terminal::note(format_args!(
                "this describes {name} only, without {left_out} elsewhere"
            ));
        }
        Ok(flat)
    }
}
