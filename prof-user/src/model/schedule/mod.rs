//! What a traced capture's events say, as intervals: who ran, who waited, for what and for whom.
//!
//! `log` keeps the events as they stream by, `replay` merges the CPUs and makes the intervals, and
//! the other files answer questions about them.
//!
//! No interval reaches across a [`Gap`]. One that a gap, an end of the capture or `--time` cut
//! short is kept as far as it is known, with `is_whole` unset: it counts in sums, and not among
//! lengths. A gap on one CPU may hide any task's wake-up, any release and any span's end. So while
//! it lasts, the other CPUs have only what is their own: slices, handlers and running stretches.

mod build;
mod causes;
mod findings;
mod inversions;
mod latency;
mod log;
mod lookup;
mod naming;
mod off_cpu;
mod replay;
mod times;

pub use causes::{Blame, Cause, Samples};
pub use findings::{Finding, FindingKind, duration};
pub use inversions::Inversion;
pub use latency::{Bucket, Deadlines, Instance, Latency, Subject};
pub(super) use log::Log;
pub use times::{Holder, LockTimes, Sleeps, TaskTimes, Total};

use super::{Profile, StackId};
use crate::terminal::Notice;

/// An index into [`Schedule::cpus`].
pub type CpuId = u16;
/// An index into [`Schedule::tracks`], and into the tasks of [`Schedule::profile`].
pub type TrackId = u32;
/// An index into [`Schedule::interrupts`].
pub type InterruptId = u32;
/// An index into [`Schedule::objects`].
pub type ObjectId = u32;
/// An index into [`Schedule::sites`].
pub type SiteId = u32;
/// An index into [`Schedule::names`].
pub type NameId = u32;

/// Names are raw: escape them on output.
#[derive(Debug)]
pub struct Schedule {
    /// The samples of every task and CPU, since the cause of a delay lies outside the filters. All
    /// ids of tasks, stacks and functions here are this profile's.
    pub profile: Profile,
    /// From the first event to the end. Times are those of [`Profile::timeline`]: the kernel's
    /// clock, but for a stream that would overlap the one before it, which is moved behind it.
    pub extent: Interval,
    /// What the times that people read count from, as `--time` does: the first sample.
    pub origin_ns: u64,
    /// The stretches in which no CPU's events are missing, in order.
    pub seen: Vec<Interval>,
    /// How many lie in the extent.
    pub events: u64,
    /// Without them, nothing is known of the tasks' states.
    pub has_switches: bool,
    pub cpus: Vec<Cpu>,
    /// One for each task of the profile. A task that called exec has all in that of its last life.
    pub tracks: Vec<Track>,
    pub interrupts: Vec<Interrupt>,
    pub objects: Vec<Object>,
    pub sites: Vec<Site>,
    /// Of spans and marks.
    pub names: Vec<String>,
    /// In the order of their beginnings. They may overlap in any way.
    pub spans: Vec<Span>,
    /// In time order, like the next two.
    pub marks: Vec<Mark>,
    pub wakeups: Vec<Wakeup>,
    pub gaps: Vec<Gap>,
    /// Why the intervals might mislead. The samples have their own, in the profile.
    pub notices: Vec<Notice>,
    /// For each task of the profile, the track that has its stretches.
    track_of: Vec<TrackId>,
    /// The handler that takes the samples, if it is traced.
    sampler: Option<Actor>,
    /// No filter names a task, so what is no task's is chosen too.
    chooses_all: bool,
}

/// In nanoseconds. The end is excluded, and never before the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
}

/// Who runs, or does something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Actor {
    Task(TrackId),
    /// It has no stretches, and may be on several CPUs at once.
    Idle(TrackId),
    Interrupt(InterruptId),
    /// Between two tasks. It is only ever a waker.
    Scheduler,
    /// The kernel reports no switches, or has reported none since a gap.
    Unknown,
}

#[derive(Debug, Default)]
pub struct Cpu {
    /// The kernel's.
    pub number: u32,
    /// The filters admit it.
    pub is_chosen: bool,
    /// In order, and never overlapping: an interrupt cuts a task's slice in two.
    pub slices: Vec<Slice>,
    /// In the order of their ends. They nest.
    pub handlers: Vec<Handler>,
    /// Indices into [`Profile::timeline`] of what was really sampled here, in order.
    pub samples: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub during: Interval,
    pub actor: Actor,
}

/// One run of an interrupt's handler, with those that interrupted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    pub during: Interval,
    pub interrupt: InterruptId,
    pub is_whole: bool,
}

#[derive(Debug, Default)]
pub struct Track {
    /// The filters admit its task.
    pub is_chosen: bool,
    /// The lowest that it ran with, so without what it inherited. A higher one is more urgent.
    pub priority: Option<u8>,
    /// In order, and never overlapping. Between two that do not touch, its state is unknown.
    pub stretches: Vec<Stretch>,
    /// The waits for a lock in which it never slept, in order.
    pub spins: Vec<(Interval, ObjectId)>,
}

/// A time that a task spent in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub during: Interval,
    pub state: State,
    /// Where it ran; if ready, where it ran next; and otherwise where it was last seen.
    pub cpu: CpuId,
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// From switch to switch, with the interrupts that came. [`Cpu::slices`] has it without them.
    Running { priority: Option<u8> },
    /// After a wake-up, or else because it was preempted or gave way.
    Ready { was_woken: bool },
    /// Without a waker, it still sleeps, or it ran again and no wake-up was reported.
    Blocked { site: SiteId, waker: Option<Actor> },
}

/// What a task waits for, and where in its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub object: Option<ObjectId>,
    pub stack: Option<StackId>,
}

#[derive(Debug)]
pub struct Interrupt {
    /// `None` stands for the handlers that woke a task and did not report their entry.
    pub number: Option<u64>,
    /// The kernel's name for it, or one made of its number.
    pub name: String,
}

/// Something to wait for. Only a lock has holds and waits.
#[derive(Debug, Default)]
pub struct Object {
    /// Mostly an address. 0 is the passing of time.
    pub id: u64,
    /// The kernel's name for it, or that of the static that holds it, or its id.
    pub name: String,
    /// In order, and never overlapping: a shared lock counts as its latest taker's.
    pub holds: Vec<Hold>,
    /// In the order of their beginnings.
    pub waits: Vec<LockWait>,
}

/// From the outermost acquire to its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub during: Interval,
    pub holder: Actor,
    pub cpu: CpuId,
    pub is_whole: bool,
}

/// Until a spinning waiter has the lock, or a sleeping one runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockWait {
    pub during: Interval,
    pub waiter: Actor,
    pub site: SiteId,
    pub priority: Option<u8>,
    pub cpu: CpuId,
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub during: Interval,
    pub name: NameId,
    /// Counted from its start.
    pub deadline_ns: Option<u64>,
    pub begun_by: (Actor, CpuId),
    /// `None` if it was still open when the events ended: it is not whole.
    pub ended_by: Option<(Actor, CpuId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub time_ns: u64,
    pub name: NameId,
    pub actor: Actor,
    pub cpu: CpuId,
}

/// One that made a task ready. [`Schedule::run_after`] finds where its arrow ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wakeup {
    pub time_ns: u64,
    pub task: TrackId,
    pub waker: Actor,
    /// The waker's.
    pub cpu: CpuId,
}

/// From a CPU's last event before some are missing to its first one after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub during: Interval,
    pub cpu: CpuId,
    /// `None` if nobody counted them. 0 between two sessions.
    pub lost: Option<u64>,
}
