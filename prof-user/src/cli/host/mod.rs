//! The commands that read captures. Each has a file, with its `Args` and their `run`.

pub mod capture;
mod export;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Export(export::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Export(args) => args.run(),
        }
    }
}
