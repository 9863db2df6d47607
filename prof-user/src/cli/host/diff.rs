//! `prof diff`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::capture::{CaptureArgs, SymbolArgs};
use super::report::parse_percent;
use crate::binary::symbols::ElfArgument;
use crate::decode::{self, Format};
use crate::failure::Failure;
use crate::model::{Detail, Profile, Selection, abridge};
use crate::output::{Content, Output};
use crate::render::view::diff::{Comparison, Verdict};
use crate::terminal::{self, Notice};

const EXAMPLES: &str = "\
Examples:
  prof diff old.prof new.prof --elf-a old/kernel.elf --elf-b new/kernel.elf
  prof diff old.prof new.prof --elf kernel.elf --absolute --flamegraph change.svg
  prof diff --before old/*.prof --after new/*.prof --elf old.elf --elf new.elf --absolute --check

Give each side three runs or more, so that the noise between runs can be measured. If nothing has
changed, chance alone gives a verdict about once in a hundred comparisons.";

/// Show what got better and what got worse, and end with a verdict
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture from before the change
    #[arg(value_name = "A", required_unless_present = "before", requires = "second")]
    first: Option<PathBuf>,
    /// The capture from after it
    #[arg(value_name = "B")]
    second: Option<PathBuf>,
    /// In place of A: a capture of each run from before the change
    #[arg(long, value_name = "CAPTURE", num_args = 1.., requires = "after", conflicts_with = "first")]
    before: Vec<PathBuf>,
    /// In place of B: a capture of each run from after it
    #[arg(long, value_name = "CAPTURE", num_args = 1.., requires = "before", conflicts_with = "first")]
    after: Vec<PathBuf>,
    /// Count only a change of at least this much of a whole run from before
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = parse_percent)]
    threshold: f64,
    /// Exit with status 3 if the verdict is worse
    #[arg(long)]
    check: bool,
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
    /// Write the table to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also draw a differential flame graph into this file
    #[cfg(feature = "flamegraph")]
    #[arg(long, value_name = "FILE")]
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
    pub fn run(mut self) -> Result<()> {
        self.before.extend(self.first.take());
        self.after.extend(self.second.take());
        let content = if self.json { Content::Json } else { Content::Text };
        let mut output = Output::create(self.output.as_deref(), content, &self.inputs())?;
        #[cfg(feature = "flamegraph")]
        let graph = self.flamegraph.as_deref().map(|path| self.open_graph(path)).transpose()?;
        let mut runs = self.load(&self.before, &self.elf_a, self.root_a.as_ref())?;
        runs.extend(self.load(&self.after, &self.elf_b, self.root_b.as_ref())?);
        if !self.json {
            abridge(&mut runs, &self.selection);
        }
        let (before, after) = runs.split_at(self.before.len());
        let comparison = Comparison::new([before, after], self.absolute, self.threshold)?;
        let mut changes = comparison.functions(self.total)?;
        changes.functions.truncate(self.limit.unwrap_or(usize::MAX));
        #[cfg(feature = "flamegraph")]
        if let Some(mut graph) = graph {
            use crate::render::view::flame;
            let style = flame::Style::default();
            let stacks = comparison.stacks(|run| flame::stacks(run, &style));
            let title = self.names(|path| super::capture::title(&[path])).join(" to ");
            flame::write_difference(stacks, &title, &style, &mut graph)?;
            graph.finish()?;
        }
        let names = self.names(decode::display_name);
        let written = match self.json {
            true => comparison.write_json(&changes, &mut output),
            false => comparison.write_text(
                &changes,
                [&names[0], &names[1]],
                output.colours(),
                &mut output,
            ),
        };
        let is_worse = self.check && changes.verdict == Verdict::Worse;
        // A reader that has closed its pipe must not turn a failed check into a success.
        let finished = written.map_err(Into::into).and_then(|()| output.finish());
        if matches!(changes.verdict, Verdict::Better | Verdict::Worse) && !comparison.has_repeats()
        {
            terminal::note(
                "one run on each side cannot show how much runs differ by themselves; \
                 give --before and --after three or more each",
            );
        }
        if is_worse {
            bail!(Failure::check(format!("the check failed: {}", changes.reason)));
        }
        finished
    }

    /// How a heading names each side.
    fn names(&self, name: impl Fn(&Path) -> String) -> [String; 2] {
        [&self.before, &self.after].map(|runs| match runs.len() - 1 {
            0 => name(&runs[0]),
            more => {
                format!("{} and {}", name(&runs[0]), terminal::counted(more as u64, "more run"))
            }
        })
    }

    fn inputs(&self) -> Vec<&Path> {
        let own_files = self.elf_a.iter().chain(&self.elf_b).map(|file| &file.path);
        let inputs = own_files.chain(&self.before).chain(&self.after).map(PathBuf::as_path);
        inputs.chain(self.symbols.paths()).collect()
    }

    #[cfg(feature = "flamegraph")]
    fn open_graph(&self, path: &Path) -> Result<Output> {
        let table = self.output.as_deref().unwrap_or(Path::new("-"));
        if std::path::absolute(path)? == std::path::absolute(table)? {
            let problem = "the graph and the table would go to the same place";
            bail!(Failure::usage(problem).help("give the table its own file with -o"));
        }
        Output::create(Some(path), Content::Binary, &self.inputs())
    }

    fn load(
        &self,
        runs: &[PathBuf],
        elf: &[ElfArgument],
        root: Option<&PathBuf>,
    ) -> Result<Vec<Profile>> {
        let symbols = SymbolArgs {
            elf: [elf, &self.symbols.elf].concat(),
            root: root.or(self.symbols.root.as_ref()).cloned(),
            force: self.symbols.force,
        };
        let (mut library, mut said) = (symbols.library()?, Vec::<Notice>::new());
        let load = |path: &PathBuf| {
            let capture = CaptureArgs {
                captures: vec![path.clone()],
                input_format: self.input_format,
                runs: Vec::new(),
                has_company: true,
            };
            let profile = capture.profile(&mut library, &self.selection, Detail::Functions)?;
            for notice in &profile.notices {
                if !said.contains(notice) {
                    notice.about(&capture.name()).print();
                    said.push(notice.clone());
                }
            }
            Ok(profile)
        };
        runs.iter().map(load).collect()
    }
}
