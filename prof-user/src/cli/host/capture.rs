//! The arguments that the host commands share, and the profile that they select.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::failure::Failure;
use crate::input::{self, Format, Hints};
use crate::profile::{Collector, Detail, Profile, Selection, Sieve, damage_notices};
use crate::record::Sink;
use crate::symbols::{ElfArgument, Library};
use crate::terminal::Notice;

#[derive(Debug, clap::Args)]
pub struct CaptureArgs {
    /// The capture, or - for standard input. Several are summed
    #[arg(value_name = "CAPTURE", default_value = "prof.data")]
    pub captures: Vec<PathBuf>,
    /// The capture's format, if its content leaves a doubt
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<Format>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// The kernel, a program, a System.map or a kallsyms file. May be repeated
    ///
    /// BASE is the hexadecimal address at which the file's first page ran. It is needed only if the
    /// file was moved and the capture does not say where.
    #[arg(long, value_name = "FILE[@BASE]")]
    pub elf: Vec<ElfArgument>,
    /// A copy of the guest's files, for programs and libraries
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Use files even if they are stripped, or not the ones that were recorded
    #[arg(long)]
    pub force: bool,
}

impl SymbolArgs {
    pub fn library(&self) -> Result<Library> {
        Library::new(&self.elf, self.root.as_deref(), self.force)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.elf.iter().map(|file| file.path.as_path())
    }
}

/// Captures, their symbols and filters.
#[derive(Debug, clap::Args)]
pub struct ProfileArgs {
    #[command(flatten)]
    pub capture: CaptureArgs,
    #[command(flatten)]
    pub symbols: SymbolArgs,
    #[command(flatten)]
    pub selection: Selection,
}

impl CaptureArgs {
    pub fn paths(&self) -> Vec<&Path> {
        self.captures.iter().map(PathBuf::as_path).collect()
    }

    /// How a heading names the captures.
    pub fn name(&self) -> String {
        self.captures.iter().map(|path| input::display_name(path)).collect::<Vec<_>>().join(" + ")
    }

    /// Reads every capture, and warns of damage.
    pub fn collect(&self, pointer_size: Option<usize>, collector: &mut Collector) -> Result<()> {
        let hints = Hints { format: self.input_format, pointer_size };
        let read = self.captures.iter().enumerate().try_for_each(|(index, path)| {
            if index > 0 {
                collector.next_capture();
            }
            let format = input::read(path, hints, collector)?;
            collector.summary.format.get_or_insert(format);
            Ok(())
        });
        damage_notices(&collector.summary).iter().for_each(Notice::print);
        read
    }

    /// The profile, which has samples, with its notices not yet printed.
    pub fn profile(
        &self,
        symbols: &SymbolArgs,
        selection: &Selection,
        detail: Detail,
    ) -> Result<Profile> {
        let mut library = symbols.library()?;
        if self.captures.iter().any(|path| input::is_perf_file(path)) {
            library.expect_host_kernel();
        }
        let mut collector = Collector::new(detail, selection.time);
        self.collect(library.pointer_size(), &mut collector)?;
        let profile = collector.profile(&mut library, selection)?;
        collector.require_samples(&profile, selection)?;
        Ok(profile)
    }
}

impl ProfileArgs {
    /// Every file named on the command line, none of which an output may replace.
    pub fn paths(&self) -> Vec<&Path> {
        self.capture.paths().into_iter().chain(self.symbols.paths()).collect()
    }

    /// Gives `sink` the records of one capture that pass the filters, and fails if no sample does.
    pub fn sift(&self, sink: &mut dyn Sink) -> Result<()> {
        let [path] = self.capture.captures.as_slice() else {
            bail!(
                Failure::usage("this format takes one capture at a time")
                    .help("convert each, and join the results with cat")
            );
        };
        let pointer_size = self.symbols.library()?.pointer_size();
        let mut sieve = Sieve::new(&self.selection, sink);
        input::read(path, Hints { format: self.capture.input_format, pointer_size }, &mut sieve)?;
        damage_notices(&sieve.summary).iter().for_each(Notice::print);
        if sieve.kept == 0 {
            let total = sieve.summary.samples;
            bail!(
                Failure::new(format!("0 samples to write, of {total} in the capture"))
                    .help("prof info shows what it holds")
            );
        }
        Ok(())
    }

    /// Reads the captures, prints the warnings that they deserve, and fails if no sample is left.
    pub fn load(&self, detail: Detail) -> Result<Profile> {
        let profile = self.capture.profile(&self.symbols, &self.selection, detail)?;
        profile.notices.iter().for_each(Notice::print);
        Ok(profile)
    }
}
