//! `prof diff`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::capture::{CaptureArgs, SymbolArgs};
use crate::input::{self, Format};
use crate::output::{Content, Output};
use crate::profile::{Detail, Profile, Selection};
use crate::symbols::ElfArgument;
use crate::terminal::Notice;
use crate::view::diff::Comparison;

const EXAMPLES: &str = "\
Examples:
  prof diff old.prof new.prof --elf-a old/kernel.elf --elf-b new/kernel.elf
  prof diff old.prof new.prof --elf kernel.elf --absolute --flamegraph change.svg

A change is called noise if chance would give it more than one time in twenty.";

/// Show what got better and what got worse between two captures
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture from before the change
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The capture from after it
    #[arg(value_name = "B")]
    after: PathBuf,
    /// The captures' format, if their content leaves a doubt
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// Compare time instead of shares: right when both captures are of the same work
    #[arg(long)]
    absolute: bool,
    /// Compare each function together with all that it calls
    #[arg(long)]
    total: bool,
    /// Show only the first rows
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// Also draw a differential flame graph into this file
    #[cfg(feature = "flamegraph")]
    #[arg(short = 'o', long, visible_alias = "output", value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// As --elf, for A alone
    #[arg(long, value_name = "FILE[@BASE]", help_heading = "Symbols")]
    elf_a: Vec<ElfArgument>,
    /// As --elf, for B alone
    #[arg(long, value_name = "FILE[@BASE]", help_heading = "Symbols")]
    elf_b: Vec<ElfArgument>,
    /// As --root, for A alone
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    root_a: Option<PathBuf>,
    /// As --root, for B alone
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    root_b: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let before = self.load(&self.before, &self.elf_a, self.root_a.as_ref())?;
        let after = self.load(&self.after, &self.elf_b, self.root_b.as_ref())?;
        let comparison = Comparison::new([&before, &after], self.absolute)?;
        let names = [&self.before, &self.after].map(|path| input::display_name(path));
        #[cfg(feature = "flamegraph")]
        if let Some(path) = &self.flamegraph {
            use crate::view::flame;
            let own_files = self.elf_a.iter().chain(&self.elf_b).map(|file| &file.path);
            let inputs = own_files.chain([&self.before, &self.after]).map(PathBuf::as_path);
            let inputs: Vec<&Path> = inputs.chain(self.symbols.paths()).collect();
            let mut output = Output::create(Some(path), Content::Binary, &inputs)?;
            let style = flame::Style::default();
            let stacks =
                comparison.stacks([&before, &after].map(|side| flame::stacks(side, &style)));
            flame::write_difference(stacks, &names.join(" to "), &style, &mut output)?;
            output.finish()?;
            if path == "-" {
                return Ok(());
            }
        }
        let mut changes = comparison.functions(self.total)?;
        changes.truncate(self.limit.unwrap_or(usize::MAX));
        let mut output = Output::create(None, Content::Text, &[])?;
        if self.json {
            comparison.write_json(&changes, &mut output)?;
        } else {
            comparison.write_text(
                &changes,
                [&names[0], &names[1]],
                output.colours(),
                &mut output,
            )?;
        }
        output.finish()
    }

    fn load(&self, path: &Path, elf: &[ElfArgument], root: Option<&PathBuf>) -> Result<Profile> {
        let symbols = SymbolArgs {
            elf: [elf, &self.symbols.elf].concat(),
            root: root.or(self.symbols.root.as_ref()).cloned(),
            force: self.symbols.force,
        };
        let capture =
            CaptureArgs { captures: vec![path.to_owned()], input_format: self.input_format };
        let profile = capture.profile(&symbols, &self.selection, Detail::Functions)?;
        for notice in &profile.notices {
            let message = format!("{}: {}", capture.name(), notice.message);
            Notice { message, ..notice.clone() }.print();
        }
        Ok(profile)
    }
}
