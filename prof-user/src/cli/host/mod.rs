//! The commands that read captures. Each has a file, with its `Args` and their `run`.

pub mod capture;
mod diff;
mod export;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod info;
mod manual;
mod ps;
mod report;
#[cfg(feature = "top")]
mod top;
mod unwind_table;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Report(report::Args),
    #[cfg(feature = "flamegraph")]
    Flamegraph(flamegraph::Args),
    Ps(ps::Args),
    #[cfg(feature = "top")]
    Top(top::Args),
    Diff(diff::Args),
    Info(info::Args),
    Export(export::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    UnwindTable(unwind_table::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Report(args) => args.run(),
            #[cfg(feature = "flamegraph")]
            Self::Flamegraph(args) => args.run(),
            Self::Ps(args) => args.run(),
            #[cfg(feature = "top")]
            Self::Top(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Info(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
            Self::UnwindTable(args) => args.run(),
        }
    }
}
