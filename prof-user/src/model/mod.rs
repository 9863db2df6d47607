//! The samples of one event, interned and named. Every view and export reads this.

mod advice;
mod collect;
mod doubts;
mod entries;
mod evidence;
mod interner;
mod namesakes;
mod naming;
mod origin;
mod owners;
mod pace;
mod placing;
mod reading;
mod resolve;
pub mod schedule;
mod selection;
mod sieve;
mod sight;
mod spans;
mod summary;
mod tables;
mod tally;
mod trust;

use std::ops::Range;
use std::rc::Rc;

pub use advice::{damage_notices, notices_without_shares, percent, unended_notice};
pub use collect::Collector;
pub use origin::Origin;
pub use reading::{abridge, short_names, task_id};
pub use selection::{Idle, Interrupts, Selection, TimeRange};
pub use sieve::Sieve;
pub use sight::Sight;
pub use summary::{EventSummary, Summary};
pub use trust::{Caveat, Measured};

use crate::binary::symbols::Image;
use crate::capture::{Context, Event, Space};
use crate::terminal::Notice;

/// The names of frames that are not code.
pub mod marker {
    pub const IDLE: &str = "[idle]";
    pub const INTERRUPT: &str = "[interrupt]";
    pub const SWITCH: &str = "[switch]";
    pub const LOST: &str = "[lost]";
    pub const PROFILER: &str = "[profiler]";
    pub const NO_STACK: &str = "[no stack]";
}

/// An index into [`Profile::modules`].
pub type ModuleId = usize;
/// An index into [`Profile::functions`].
pub type FunctionId = usize;
/// An index into [`Profile::locations`].
pub type LocationId = u32;
/// An index into [`Profile::stacks`].
pub type StackId = usize;
/// An index into [`Profile::tasks`].
pub type TaskId = usize;

/// How much of a capture is kept in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Who ran, and in which mode. No stack is named: each is a marker.
    Tasks,
    /// As `Frames`, for a table. Of `perf.data` it has the functions that `perf report` shows.
    Functions,
    /// Each distinct stack of functions. A location's address and lines are only examples.
    Frames,
    /// Each distinct stack of addresses, with its count.
    Stacks,
    /// Also each sample's time, in [`Profile::timeline`].
    Timeline,
}

#[derive(Debug)]
pub struct Profile {
    /// The whole capture, before any filter.
    pub summary: Summary,
    /// The one event whose samples these are.
    pub event: Event,
    pub duration_ns: Option<u64>,
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// Innermost first, and never empty.
    pub stacks: Vec<Box<[LocationId]>>,
    /// Every task that the filters admit, sampled or not, oldest first.
    pub tasks: Vec<Task>,
    pub entries: Vec<Entry>,
    /// In time order. Empty without [`Detail::Timeline`], and if the capture has no times.
    pub timeline: Vec<Moment>,
    /// Ticks that passed the filters but were left out for being idle.
    pub hidden_idle_ticks: u64,
    pub sight: Sight,
    /// Why the profile might mislead.
    pub notices: Vec<Notice>,
}

/// The kernel, a program or a library; or, without an image, a place that we know no file for.
#[derive(Debug)]
pub struct Module {
    /// The file's base name.
    pub name: String,
    pub space: Space,
    pub image: Option<Rc<Image>>,
}

/// One function of one module, with its clones and inlined copies. Names are raw: escape them on output.
#[derive(Debug)]
pub struct Function {
    /// In full, until the profile is [abridged](abridge).
    pub name: String,
    /// The full name, if `name` has been changed.
    linked_name: Option<String>,
    is_async: bool,
    pub module: ModuleId,
    pub space: Space,
    pub kind: FunctionKind,
    /// The source file of the first line that was met in it.
    pub file: Option<Rc<str>>,
}

impl Function {
    fn new(name: String, module: ModuleId, space: Space, kind: FunctionKind) -> Self {
        Self { name, linked_name: None, is_async: false, module, space, kind, file: None }
    }

    pub fn full_name(&self) -> &str {
        self.linked_name.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    Named,
    /// No symbol covers it, so it is named by its address.
    Unnamed,
    /// Not code, such as `[gap]`, `[idle]` or `[lost]`.
    Marker,
}

/// One address in one module.
#[derive(Debug)]
pub struct Location {
    pub module: ModuleId,
    /// The link-time address if the module has an image. For a caller it is inside the call: the
    /// return address less one. Zero for a marker.
    pub address: u64,
    /// The link-time addresses of the symbol that holds it.
    pub symbol: Option<Range<u64>>,
    /// Innermost first, and never empty. All but the last were inlined.
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: FunctionId,
    pub file: Option<Rc<str>>,
    pub number: Option<u32>,
}

/// One life of a task: an exec starts another with the same id. All is unknown in some formats.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// Shared by the lives of one task: the index of the first of them that the filters admit.
    pub life: TaskId,
    /// What its index would be without filters, as it is in a [schedule](schedule::Schedule).
    pub unfiltered: TaskId,
    pub tid: Option<u64>,
    pub pid: Option<u64>,
    pub parent: Option<u64>,
    pub name: String,
    /// `argv[0]` included.
    pub arguments: Vec<String>,
    pub executed: bool,
    pub exited: bool,
    /// It is no task, and holds the time of the [`marker`] that it is named after.
    pub is_marker: bool,
}

impl Task {
    /// Its name, or failing that its id.
    pub fn label(&self) -> String {
        match self.tid.or(self.pid) {
            _ if !self.name.is_empty() => self.name.clone(),
            Some(id) => format!("[task {id}]"),
            None => "[unknown task]".to_owned(),
        }
    }
}

/// How ticks are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    Sampled,
    /// A filling ring skipped them, and they have a neighbour's stack.
    Estimated,
    /// They have no stack, and their mode is unknown.
    Lost,
}

/// Samples that are alike in all but their time. Several entries may have the same stack.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub stack: StackId,
    pub task: TaskId,
    pub cpu: Option<u32>,
    /// The mode that the CPU was in.
    pub space: Space,
    pub context: Context,
    pub basis: Basis,
    pub idle: bool,
    pub masked: bool,
    pub late: bool,
    /// They waited for masked code to end, by all appearances, and their time is that code's.
    pub is_piled: bool,
    /// Zero, unless they were [sampled](Basis::Sampled).
    pub samples: u64,
    /// The sum of the samples' weights, from which shares are computed.
    pub ticks: u64,
    /// The sum of the squares of the weights, from which margins of error are computed.
    pub squares: f64,
}

/// One sample.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// On the kernel's clock.
    pub time_ns: u64,
    /// An index into [`Profile::entries`].
    pub entry: u32,
    pub ticks: u32,
}

impl Profile {
    /// The frames of a stack, inlined ones included, innermost first.
    pub fn lines(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Line> {
        self.stacks[stack].iter().flat_map(|&location| &self.locations[location as usize].lines)
    }

    /// Adds a function that is not code.
    fn marker_line(&mut self, name: &str) -> Line {
        let (module, space) = (self.modules.len(), Space::Kernel);
        self.modules.push(Module { name: String::new(), space, image: None });
        self.functions.push(Function::new(name.to_owned(), module, space, FunctionKind::Marker));
        Line { function: self.functions.len() - 1, file: None, number: None }
    }

    /// Adds such a function, and a location for it.
    fn add_marker(&mut self, name: &str) -> LocationId {
        let (module, lines) = (self.modules.len(), vec![self.marker_line(name)]);
        self.locations.push(Location { module, address: 0, symbol: None, lines });
        (self.locations.len() - 1) as LocationId
    }

    /// Where a stack's sample was taken.
    pub fn leaf(&self, stack: StackId) -> &Location {
        &self.locations[self.stacks[stack][0] as usize]
    }

    /// The time between the first and the last sample of the chosen sections and time range.
    pub fn duration_seconds(&self) -> Option<f64> {
        self.duration_ns.map(|nanoseconds| nanoseconds as f64 / 1e9)
    }

    pub fn has_task_ids(&self) -> bool {
        self.tasks.iter().any(|task| task.tid.or(task.pid).is_some())
    }

    pub fn samples(&self) -> u64 {
        self.entries.iter().map(|entry| entry.samples).sum()
    }

    pub fn ticks(&self) -> u64 {
        self.entries.iter().map(|entry| entry.ticks).sum()
    }

    /// The ticks of each stack, indexed by [`StackId`].
    pub fn ticks_by_stack(&self) -> Vec<u64> {
        let mut ticks = vec![0; self.stacks.len()];
        for entry in &self.entries {
            ticks[entry.stack] += entry.ticks;
        }
        ticks
    }

    /// The [`Entry::squares`] of each stack, indexed by [`StackId`].
    pub fn squares_by_stack(&self) -> Vec<f64> {
        let mut squares = vec![0.0; self.stacks.len()];
        for entry in &self.entries {
            squares[entry.stack] += entry.squares;
        }
        squares
    }
}
