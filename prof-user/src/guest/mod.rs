//! The commands that talk to the device.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

/// The arguments of the bare form, `prof FILE [-n]`.
#[derive(Debug, clap::Args)]
pub struct CopyArgs {
    /// The file or terminal to copy records to
    file: Option<PathBuf>,
}

impl CopyArgs {
    pub fn run(self) -> Result<ExitCode> {
        bail!("this build cannot copy records to {:?}", self.file)
    }
}

/// The subcommands that every build has.
#[derive(Debug, clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {}
    }
}
