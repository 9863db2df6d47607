//! `prof completions` and `prof man`, both made from the definition of the command line.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::failure::Failure;
use crate::output::Output;

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  prof completions bash > ~/.local/share/bash-completion/completions/prof
  prof completions fish > ~/.config/fish/completions/prof.fish";

const MAN_EXAMPLES: &str = "\
Examples:
  prof man > ~/.local/share/man/man1/prof.1
  prof man report | man -l -";

/// Print the script that completes prof's arguments in a shell
#[derive(Debug, clap::Args)]
#[command(after_help = COMPLETIONS_EXAMPLES)]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> Result<()> {
        // The generator panics if a write fails, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "prof", &mut script);
        let mut output = Output::stdout()?;
        output.write_all(&script)?;
        output.finish()
    }
}

/// Print the manual page of prof, or of one command
#[derive(Debug, clap::Args)]
#[command(after_help = MAN_EXAMPLES)]
pub struct ManArgs {
    /// The command, for the page prof-COMMAND(1)
    command: Option<String>,
}

impl ManArgs {
    pub fn run(self) -> Result<()> {
        let mut prof = Cli::command().disable_help_subcommand(true);
        prof.build();
        let page = match &self.command {
            None => &prof,
            Some(name) => prof.find_subcommand(name).ok_or_else(|| {
                Failure::usage(format!("prof has no command `{name}`")).help("see prof --help")
            })?,
        };
        let mut output = Output::stdout()?;
        clap_mangen::Man::new(page.clone()).render(&mut output)?;
        output.finish()
    }
}
