//! The choice between text, JSON and CSV, for the commands that write a table.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::output::{Content, Output};

#[derive(Debug, clap::Args)]
pub struct TabularArgs {
    /// Write JSON
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,
    /// Write comma-separated values
    #[arg(long)]
    pub csv: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl TabularArgs {
    /// The output, which may be none of `inputs`.
    pub fn open(&self, inputs: &[&Path]) -> Result<Output> {
        let content = if self.json { Content::Json } else { Content::Text };
        Output::create(self.output.as_deref(), content, inputs)
    }

    pub fn is_for_people(&self) -> bool {
        !self.json && !self.csv
    }
}
