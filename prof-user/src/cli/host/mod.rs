//! The commands that read captures. Each has a file, with its `Args` and their `run`.

mod annotate;
pub mod capture;
mod diff;
mod dump;
mod ending;
mod export;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod html;
mod info;
mod last;
mod latency;
mod manual;
mod ps;
#[cfg(unix)]
mod qemu;
mod recv;
mod report;
mod tabular;
#[cfg(feature = "top")]
mod top;
mod unwind_table;
mod waits;

use std::process::ExitCode;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    #[cfg(unix)]
    Qemu(qemu::Args),
    Recv(recv::Args),
    Report(report::Args),
    #[cfg(feature = "flamegraph")]
    Flamegraph(flamegraph::Args),
    Html(html::Args),
    Annotate(annotate::Args),
    Ps(ps::Args),
    Waits(waits::Args),
    Latency(latency::Args),
    #[cfg(feature = "top")]
    Top(top::Args),
    Diff(diff::Args),
    Last(last::Args),
    Info(info::Args),
    Dump(dump::Args),
    Export(export::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    UnwindTable(unwind_table::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let result = match self {
            // It passes on the exit status of its guest.
            #[cfg(unix)]
            Self::Qemu(args) => return args.run(),
            Self::Report(args) => args.run(),
            #[cfg(feature = "flamegraph")]
            Self::Flamegraph(args) => args.run(),
            Self::Html(args) => args.run(),
            Self::Recv(args) => args.run(),
            Self::Annotate(args) => args.run(),
            Self::Dump(args) => args.run(),
            Self::Ps(args) => args.run(),
            Self::Waits(args) => args.run(),
            Self::Latency(args) => args.run(),
            #[cfg(feature = "top")]
            Self::Top(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Last(args) => args.run(),
            Self::Info(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
            Self::UnwindTable(args) => args.run(),
        };
        result.map(|()| ExitCode::SUCCESS)
    }
}
