//! The arguments that the host commands share, and the profile that they select.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::input::Format;
use crate::profile::{Detail, Profile};

/// Captures, their symbols and filters.
#[derive(Debug, clap::Args)]
pub struct ProfileArgs {
    /// The capture, or - for standard input
    #[arg(default_value = "prof.data")]
    pub captures: Vec<PathBuf>,
    #[arg(long)]
    pub input_format: Option<Format>,
}

impl ProfileArgs {
    /// Every file named on the command line, none of which an output may replace.
    pub fn paths(&self) -> Vec<&Path> {
        self.captures.iter().map(PathBuf::as_path).collect()
    }

    /// Reads the captures, prints the warnings that they deserve, and fails if no sample is left.
    pub fn load(&self, detail: Detail) -> Result<Profile> {
        bail!("this build reads no capture for {detail:?}")
    }
}
