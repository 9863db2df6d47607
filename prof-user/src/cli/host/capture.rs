//! The arguments that the host commands share, and the profile that they select.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::ending;
use crate::binary::symbols::{ElfArgument, Library, base_name};
use crate::capture::{Record, Sink, Totals};
use crate::decode::runs::{self, Run, Runs};
use crate::decode::{self, Format, Hints};
use crate::failure::Failure;
use crate::model::schedule::Schedule;
use crate::model::{
    Collector, Detail, Origin, Profile, Selection, Sieve, Summary, TimeRange, damage_notices,
    notices_without_shares, unended_notice,
};
use crate::terminal::Notice;

pub const DEFAULT_CAPTURE: &str = "prof.data";

#[derive(Debug, clap::Args)]
pub struct CaptureArgs {
    /// The capture, or - for standard input. Several are summed [default: prof.data]
    #[arg(value_name = "CAPTURE")]
    pub captures: Vec<PathBuf>,
    /// The capture's format, if its content leaves a doubt
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<Format>,
    /// Read only these runs of a log that holds several boots; the first is 1
    ///
    /// By default all are summed, but for those of another build than the one given with --elf.
    #[arg(long = "run", value_name = "N", value_delimiter = ',')]
    pub runs: Vec<usize>,
    /// The command reads other captures too, so messages must say which is meant.
    #[arg(skip)]
    pub has_company: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// The kernel, a program, a System.map or a kallsyms file. May be repeated
    ///
    /// BASE is the hexadecimal address at which the file's first page ran; for a map, the page of
    /// its first function. It is needed only if the file was moved and the capture does not
    /// say where.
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

/// What the given files tell about a capture that says little of itself.
pub fn hints(library: &Library, format: Option<Format>) -> Hints {
    Hints { format, pointer_size: library.pointer_size(), high_kernel: library.has_high_kernel() }
}

/// What a format is able to tell.
pub fn origin(format: Format) -> Origin {
    use Format::{Astral, Bmon, Liteos, Memory, Native, Perf, Perfrecord};
    let (is_foreign, counts_losses) = match format {
        Native | Memory => (false, true),
        Perf | Perfrecord => (true, true),
        Astral | Bmon | Liteos => (true, false),
    };
    Origin {
        name: format.to_string(),
        always_walks: !is_foreign || format == Astral,
        has_flags: !is_foreign,
        counts_losses,
        is_dump: format == Memory,
        most_callers: (format == Liteos).then_some(kernel_prof::abi::MAX_CALLCHAIN),
        has_host_paths: format == Perf,
        has_own_report: format == Perf,
    }
}

/// A picture gets passed around, so its title does not show where the captures were kept.
pub fn title(captures: &[&Path]) -> String {
    let names = captures.iter().map(|path| base_name(&decode::display_name(path)).to_owned());
    names.collect::<Vec<_>>().join(" + ")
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
        match self.captures.as_slice() {
            [] => vec![Path::new(DEFAULT_CAPTURE)],
            named => named.iter().map(PathBuf::as_path).collect(),
        }
    }

    /// How a heading names the captures.
    pub fn name(&self) -> String {
        self.paths().into_iter().map(decode::display_name).collect::<Vec<_>>().join(" + ")
    }

    /// Says what was wrong with the capture that has just been read, even if the reading failed.
    pub fn warn(&self, path: &Path, format: Option<Format>, summary: &Summary) {
        self.notices(path, format, summary).iter().for_each(Notice::print);
    }

    fn notices(&self, path: &Path, format: Option<Format>, summary: &Summary) -> Vec<Notice> {
        let mut notices = damage_notices(summary);
        if format == Some(Format::Native) && notices.is_empty() {
            notices.extend(unended_notice(summary));
        }
        notices.extend_from_slice(summary.latest_remarks());
        let is_summed = self.captures.len() > 1;
        if is_summed && format.is_some() && summary.latest_samples() == 0 {
            notices.push(Notice::warning("it has no samples", "prof info shows what it holds"));
        }
        if is_summed || self.has_company {
            let name = decode::display_name(path);
            return notices.iter().map(|notice| notice.about(&name)).collect();
        }
        notices
    }

    /// Reads the captures. If the given files rule out some runs of one, it is read again without.
    fn collect(&self, library: &mut Library, new: impl Fn() -> Collector) -> Result<Collector> {
        let (paths, hints) = (self.paths(), hints(library, self.input_format));
        let mut choices = vec![(self.runs.clone(), Vec::new()); paths.len()];
        'again: loop {
            let (mut collector, mut notices) = (new(), Vec::new());
            for (index, (path, (chosen, reason))) in paths.iter().zip(&mut choices).enumerate() {
                if index > 0 {
                    collector.next_capture();
                }
                reason.iter().for_each(|notice| collector.record(Record::Remark(notice)));
                let read = read(path, hints, chosen, &mut collector);
                let format = read.as_ref().ok().map(|(format, _)| *format);
                notices.extend(self.notices(path, format, &collector.summary));
                let (format, runs) =
                    read.inspect_err(|_| notices.iter().for_each(Notice::print))?;
                if index == 0 {
                    collector.summary.origin = origin(format);
                }
                if chosen.is_empty()
                    && path.is_file()
                    && let Some(choice) = fitting_runs(&runs, library)
                {
                    (*chosen, *reason) = choice;
                    continue 'again;
                }
            }
            notices.iter().for_each(Notice::print);
            return Ok(collector);
        }
    }

    /// What `--time` asks for, counted from the first sample.
    fn range(&self, selection: &Selection, library: &Library) -> Result<Option<TimeRange>> {
        ending::resolve(
            selection.time,
            &self.paths(),
            hints(library, self.input_format),
            &self.runs,
        )
    }

    /// The profile, which has samples, with its notices not yet printed.
    pub fn profile(
        &self,
        library: &mut Library,
        selection: &Selection,
        detail: Detail,
    ) -> Result<Profile> {
        if self.paths().into_iter().any(decode::is_perf_file) {
            library.expect_host_kernel();
        }
        let range = self.range(selection, library)?;
        let mut collector = self.collect(library, || Collector::new(detail, range))?;
        let profile = collector
            .profile(library, selection)
            .and_then(|profile| collector.require_samples(&profile, selection).map(|()| profile));
        if self.has_company { profile.with_context(|| self.name()) } else { profile }
    }
}

/// Gives `sink` the records of a capture's `chosen` runs, or of all if there are none.
pub fn read(
    path: &Path,
    hints: Hints,
    chosen: &[usize],
    sink: &mut dyn Sink,
) -> Result<(Format, Vec<Run>)> {
    let mut runs = Runs::new(chosen, sink);
    let format = decode::read(path, hints, &mut runs)?;
    Ok((format, runs.finish().with_context(|| decode::display_name(path))?))
}

/// If the given files fit some runs and not others: the numbers of the first, and what to say.
fn fitting_runs(runs: &[Run], library: &mut Library) -> Option<(Vec<usize>, Vec<Notice>)> {
    if runs.len() < 2 {
        return None;
    }
    let fitting = (1..).zip(runs).filter(|(_, run)| library.kernel(&run.header, &[]).is_ok());
    let numbers: Vec<usize> = fitting.map(|(number, _)| number).collect();
    let counted = match numbers[..] {
        _ if numbers.is_empty() || numbers.len() == runs.len() => return None,
        [only] => format!("run {only} is"),
        _ => format!("{} of them are", numbers.len()),
    };
    let heading = format!(
        "the capture holds {} runs; only {counted} counted, since the rest are of another build",
        runs.len()
    );
    Some((numbers, runs::listing(heading, runs).collect()))
}

impl ProfileArgs {
    /// Every file named on the command line, none of which an output may replace.
    pub fn paths(&self) -> Vec<&Path> {
        self.capture.paths().into_iter().chain(self.symbols.paths()).collect()
    }

    /// Gives `sink` the records of one capture that pass the filters, and fails if no sample does.
    pub fn sift(&self, sink: &mut dyn Sink) -> Result<()> {
        let [path] = self.capture.paths()[..] else {
            bail!(
                Failure::usage("this format takes one capture at a time")
                    .help("convert each, and join the results with cat")
            );
        };
        let hints = hints(&self.symbols.library()?, self.capture.input_format);
        let time = ending::resolve(self.selection.time, &[path], hints, &self.capture.runs)?;
        let selection = Selection { time, ..self.selection.clone() };
        let mut sieve = Sieve::new(&selection, sink);
        let (format, _) = read(path, hints, &self.capture.runs, &mut sieve)?;
        self.capture.warn(path, Some(format), &sieve.summary);
        if !matches!(format, Format::Native | Format::Memory) {
            // These formats have no end record, and the result must not look cut short.
            let Summary { samples, lost, .. } = sieve.summary;
            let taken = samples.saturating_add(lost);
            sieve.record(Record::End(Totals { taken, lost, ..Totals::default() }));
        }
        if sieve.kept == 0 {
            let total = sieve.summary.samples;
            bail!(
                Failure::new(format!("0 samples to write, of {total} in the capture"))
                    .help("prof info shows what it holds")
            );
        }
        Ok(())
    }

    /// As [`Self::load`], with the names that people read.
    pub fn load_abridged(&self, detail: Detail) -> Result<Profile> {
        let mut profile = self.load(detail)?;
        profile.abridge(&self.selection);
        Ok(profile)
    }

    fn collect_with_events(&self, detail: Detail) -> Result<(Collector, Library)> {
        let mut library = self.symbols.library()?;
        if self.capture.paths().into_iter().any(decode::is_perf_file) {
            library.expect_host_kernel();
        }
        let range = self.capture.range(&self.selection, &library)?;
        let new = || Collector::new(detail, range).with_events();
        Ok((self.capture.collect(&mut library, new)?, library))
    }

    /// As [`Self::load`], with the schedule if the capture has events. It may then have no samples.
    pub fn load_with_schedule(&self, detail: Detail) -> Result<(Profile, Option<Schedule>)> {
        let (mut collector, mut library) = self.collect_with_events(detail)?;
        let profile = collector.profile(&mut library, &self.selection)?;
        let schedule = collector.schedule(&mut library, &self.selection)?;
        if !schedule.as_ref().is_some_and(Schedule::has_chosen) {
            collector.require_samples(&profile, &self.selection)?;
        }
        let of_events = schedule.iter().flat_map(|schedule| &schedule.notices);
        profile.notices.iter().chain(of_events).for_each(Notice::print);
        Ok((profile, schedule))
    }

    /// Reads the captures, prints their warnings, and fails if they have no events.
    pub fn load_schedule(&self, is_abridged: bool) -> Result<Schedule> {
        if self.selection.user || self.selection.kernel {
            bail!(
                Failure::usage("trace events do not tell user mode from the kernel's")
                    .help("leave out --user and --kernel")
            );
        }
        let (mut collector, mut library) = self.collect_with_events(Detail::Timeline)?;
        let Some(mut schedule) = collector.schedule(&mut library, &self.selection)? else {
            bail!(Schedule::absence(&collector.summary));
        };
        let of_samples = notices_without_shares(&schedule.profile);
        of_samples.chain(&schedule.notices).for_each(Notice::print);
        if is_abridged {
            schedule.profile.abridge(&self.selection);
        }
        Ok(schedule)
    }

    /// The failure of a view that finds none of `what` in a schedule.
    pub fn nothing_among_events(&self, what: &str) -> Failure {
        match self.selection.narrows_events() {
            true => Failure::new(format!("no {what} pass the filters"))
                .help("prof info and prof ps show what there is to choose from"),
            false => Failure::new(format!("the capture's events tell of no {what}"))
                .help("prof dump shows the events; let the kernel report those that are missing"),
        }
    }

    /// Reads the captures, prints the warnings that they deserve, and fails if no sample is left.
    pub fn load(&self, detail: Detail) -> Result<Profile> {
        let profile =
            self.capture.profile(&mut self.symbols.library()?, &self.selection, detail)?;
        profile.notices.iter().for_each(Notice::print);
        Ok(profile)
    }
}
