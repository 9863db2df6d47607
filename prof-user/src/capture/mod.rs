//! What a capture says, whatever its format. Every reader yields these records into a [`Sink`].
//!
//! Task, argument and mapping records may come before or after the samples that need them, and
//! may be repeated. Samples are in time order only within one CPU.

mod stack;
mod trace;

use std::ops::Range;

use kernel_prof::abi;
pub use kernel_prof::format::End;
pub use kernel_prof::{Arch, Context, Timer};
pub use stack::{Segment, Space, Stack};
pub use trace::{Happening, Leaving, Object, Runner, TaskId, Trace, TraceGap};

use crate::terminal::Notice;

/// Takes the records of a capture in order. Any `FnMut(Record)` is one.
pub trait Sink {
    fn record(&mut self, record: Record<'_>);
}

impl<F: FnMut(Record<'_>)> Sink for F {
    fn record(&mut self, record: Record<'_>) {
        self(record);
    }
}

/// Borrowed, so that a reader can fill one [`Sample`] again and again without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// Another stream follows, perhaps of another boot. Its times need not continue those before.
    Restart,
    Header(&'a Header),
    Section(&'a Section),
    Sample(&'a Sample),
    Bin(Bin),
    Task(&'a Task),
    /// The arguments of a task's last exec, `argv[0]` included.
    Arguments {
        serial: u64,
        arguments: &'a [String],
    },
    Mapping(&'a Mapping),
    Loss(Loss),
    Trace(Trace<'a>),
    TraceGap(TraceGap),
    Damage(&'a Damage),
    /// The end of a stream, with the totals of all of it.
    End(Totals),
    /// What the reader noticed about the capture as a whole, such as a clock that wraps.
    Remark(&'a Notice),
    /// Text that shared the line with the capture.
    Console(&'a [u8]),
    /// A kind of record that this version does not know.
    Unknown {
        kind: u32,
        bytes: &'a [u8],
    },
}

/// The machine and its kernel. It holds for all that follows, and may be repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub arch: Option<Arch>,
    /// The rate of the kernel's clock. Times have been converted to nanoseconds already.
    pub clock_hz: Option<u64>,
    /// Times are in ticks of unknown length, not in nanoseconds.
    pub raw_times: bool,
    pub anchor: Option<Anchor>,
    /// A stream's first headers may lack it, while the kernel is still reading its code.
    pub code: Option<CodeHash>,
    /// What a profiler's memory has in place of `code`.
    pub probes: Option<CodeProbes>,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    pub timer: Option<Timer>,
    pub cpus: Option<u32>,
    /// How many boots came before this one in the capture.
    pub boot: u32,
}

impl Header {
    /// Whether this is the same boot of the same build as an earlier header.
    pub fn continues(&self, earlier: &Self) -> bool {
        (self.boot, &self.anchor, &self.build_id, self.probes)
            == (earlier.boot, &earlier.anchor, &earlier.build_id, earlier.probes)
            && (earlier.code.is_none() || earlier.code == self.code)
    }
}

/// The symbol whose address a native header carries.
pub use kernel_prof::format::ANCHOR_SYMBOL;

/// Where one symbol of the kernel was at run time, which locates the whole image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub symbol: String,
    pub address: u64,
}

/// The CRC-32 (ISO-HDLC, as in zlib) of the kernel's code at these run-time addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeHash {
    pub range: Range<u64>,
    pub crc32: u32,
}

/// A hash of 32-bit words of the kernel's code, a `step` apart from the run-time address `first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeProbes {
    pub first: u64,
    pub step: u32,
    pub hash: u32,
}

/// A session, to which the samples and bins after it belong. It may be repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub id: u32,
    pub events: Vec<Event>,
    /// Whether the timer's intervals were randomised, if the format says.
    pub randomised: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    pub period: Period,
    /// Its `abi::KIND_` constant and id, if it is one of the device's events.
    pub code: Option<(u32, u32)>,
}

impl Event {
    /// An event as the device is configured with it: a timed period is in microseconds.
    pub fn configured(kind: u32, id: u32, period: u64) -> Self {
        let name = abi::NamedEvent::find(kind, id).map(|event| event.name.to_owned());
        let period = match period {
            0 => Period::Unknown,
            _ if kind == abi::KIND_TIMED => Period::Nanoseconds(period.saturating_mul(1000)),
            _ => Period::Events(period),
        };
        Self { name: name.unwrap_or_else(|| format!("r{id:x}")), period, code: Some((kind, id)) }
    }

    /// The name of what `prof qemu` counts.
    pub const EMULATED: &str = "emulated-instructions";

    pub fn emulated(period: u64) -> Self {
        Self { name: Self::EMULATED.to_owned(), period: Period::Events(period), code: None }
    }

    /// The timer at an unknown rate: the event of a capture that names none.
    pub fn clock() -> Self {
        Self::configured(abi::KIND_TIMED, 0, 0)
    }
}

/// What one tick stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Nanoseconds(u64),
    Events(u64),
    Unknown,
}

/// A field is `None` where the format does not carry it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time_ns: Option<u64>,
    pub cpu: Option<u32>,
    /// An index into the current section's events.
    pub event: usize,
    /// The ticks that it stands for: 1, and one more for each that was missed before it.
    pub weight: u32,
    pub idle: bool,
    pub masked: bool,
    pub late: bool,
    /// What the kernel said that it was doing. The stack may show more.
    pub context: Context,
    /// It repeats a neighbour, for `weight` ticks that a filling ring skipped. The kernel's account
    /// has those ticks among the lost, but here they are spoken for.
    pub stands_in: bool,
    pub tid: Option<u64>,
    pub pid: Option<u64>,
    /// The [`Task`] that ran.
    pub serial: Option<u64>,
    pub stack: Stack,
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            time_ns: None,
            cpu: None,
            event: 0,
            weight: 1,
            idle: false,
            masked: false,
            late: false,
            context: Context::Task,
            stands_in: false,
            tid: None,
            pid: None,
            serial: None,
            stack: Stack::default(),
        }
    }
}

/// One counter of a histogram. Bins at the same address add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bin {
    pub address: u64,
    /// How many bytes of code it covers.
    pub size: u64,
    pub count: u64,
    /// The counter reached its limit, so the true count may be higher.
    pub saturated: bool,
    pub space: Space,
    pub cpu: Option<u32>,
}

/// All that is known of one life of a task. A later record for the same serial replaces it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Never reused within a capture. An exec gives the task a new one.
    pub serial: u64,
    /// The same in all the records of one task, from its creation to its exit.
    pub life: Option<u64>,
    /// The address space whose [`Mapping`]s it runs in.
    pub space: u64,
    pub tid: u64,
    pub pid: Option<u64>,
    /// The id of the task that forked or cloned it.
    pub parent: Option<u64>,
    /// Empty if unknown.
    pub name: String,
    /// This life began with an exec.
    pub executed: bool,
    pub exited: bool,
}

/// Executable memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// `None` for the kernel's address space.
    pub space: Option<u64>,
    pub range: Range<u64>,
    /// The file offset of the first byte; `None` if the range starts at the file's load base.
    pub offset: Option<u64>,
    pub path: String,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
}

impl Mapping {
    /// The space of samples that name no [`Task`] record.
    pub const TASKLESS_SPACE: u64 = u64::MAX;
}

/// Samples that the kernel dropped since its last such record, and that no sample stands in for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    pub cpu: Option<u32>,
    pub samples: u64,
    /// The id of the task that ran during all of them, if that is known.
    pub tid: Option<u64>,
    /// That task's [`Task::serial`].
    pub serial: Option<u64>,
    /// The CPU had nothing to do during all of them.
    pub idle: bool,
}

/// A stretch of the input that could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub offset: u64,
    /// A phrase for the user, with the likely cause: "the file ends inside a record".
    pub cause: String,
    /// How many samples it cost, if that is known.
    pub samples: Option<u64>,
}

/// The kernel's own account: taken = delivered + lost + filtered + drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub taken: u64,
    pub delivered: u64,
    /// It includes what the stream's [`Loss`] records have reported.
    pub lost: u64,
    pub filtered: u64,
    pub drained: u64,
    /// How much of the stream was task, argument and mapping records, without their framing.
    pub task_bytes: u64,
}
