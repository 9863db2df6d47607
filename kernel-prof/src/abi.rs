//! What user space and the device agree on: ioctl numbers, their arguments, and LiteOS's
//! configuration and stream layouts. Integers have the target's byte order.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};

/// Empties the rings, zeroes the hit counts and, if nothing runs, restarts the background session.
pub const DRAIN: u32 = 12_345_678;
/// Fills two `usize`: the user hits, then the kernel hits, since the last drain.
pub const HITS: u32 = 87_654_321;
/// Starts a session. The value is its section id. Needs a handle that is open for writing.
pub const START: u32 = 0x5401;
/// Stops the session. Needs a handle that is open for writing.
pub const STOP: u32 = 0x5402;
/// Chooses what this handle reads. The value is a [`Format`].
pub const SET_FORMAT: u32 = request(1, 0);
/// Sets the [`Options`] of the sessions that this handle starts. The value is their bits.
pub const SET_OPTIONS: u32 = request(2, 0);
/// Ends this handle's native stream after what is queued now, without stopping the session.
pub const FINISH: u32 = request(3, 0);
/// Fills a [`Capabilities`].
pub const CAPABILITIES: u32 = request(4, size_of::<Capabilities>());
/// Fills a [`Counts`] for the CPU named in it.
pub const COUNTS: u32 = request(5, size_of::<Counts>());
/// Fills a [`Status`].
pub const STATUS: u32 = request(6, size_of::<Status>());

/// Linux's `_IO` and `_IOWR`, so that a layer that copies by the encoded size gets it right.
const fn request(number: u32, size: usize) -> u32 {
    let direction = if size == 0 { 0 } else { 3 };
    direction << 30 | (size as u32) << 16 | 0xB9 << 8 | number
}

/// No ioctl exchanges more bytes than this.
pub const MAX_ARGUMENT_SIZE: usize = 256;

/// How many bytes the kernel copies in from the ioctl's pointer before the call, and back after it.
///
/// Zero for a request that takes its argument by value, and for an unknown one.
#[must_use]
pub const fn argument_size(request: u32) -> usize {
    match request {
        HITS => 2 * size_of::<usize>(),
        CAPABILITIES => size_of::<Capabilities>(),
        COUNTS => size_of::<Counts>(),
        STATUS => size_of::<Status>(),
        _ => 0,
    }
}

/// The most events in one session.
pub const MAX_EVENTS: usize = 7;
/// The most ids in one allow-list.
pub const MAX_IDS: usize = 32;

/// The encoding in which samples are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Format {
    /// A count byte and that many 64-bit kernel addresses.
    Astral = 0,
    /// The native stream, as binary frames.
    Native = 1,
    /// The native stream, as printable lines.
    Text = 2,
    /// LiteOS sections, with locations as bare addresses.
    LiteOs = 3,
}

bitflags! {
    /// What [`ConfigAttr`] cannot express.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Options: u32 {
        /// Count hits per address in the kernel's histogram, and store no stacks.
        const HISTOGRAM = 1;
        /// The allow-lists also admit every task that a listed one creates, at any remove.
        const FOLLOW_CHILDREN = 2;
        /// Do not randomise the timer's intervals.
        const FIXED_INTERVAL = 4;
        /// Stop the session when the handle that started it is closed.
        const STOP_ON_CLOSE = 8;
        /// Record trace events too. Only the native stream carries them.
        const TRACE = 16;
        /// A flight recorder: the newest samples overwrite the oldest, and are read after the stop.
        const OVERWRITE = 32;
    }

    /// The fields of a sample in the LiteOS stream (its `sampleType`).
    ///
    /// They are stored in the order in which they are declared here.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Fields: u32 {
        /// `u32`.
        const CPU = 0x01;
        /// `u32`.
        const TID = 0x02;
        /// `u32`.
        const PID = 0x80;
        /// `u32`: the event's id, or its code for a hardware event.
        const EVENT = 0x04;
        /// `u32`.
        const PERIOD = 0x08;
        /// `u64`, in ticks of the kernel's clock.
        const TIME = 0x10;
        /// One pointer-sized address.
        const IP = 0x20;
        /// A `u32` count and that many return addresses, innermost first.
        const CALLCHAIN = 0x40;
    }
}

/// Opens each section of the LiteOS stream.
pub const SECTION_MAGIC: u32 = 0xEFEF_EF00;
/// The most return addresses in a LiteOS sample.
pub const MAX_CALLCHAIN: usize = 10;

/// The start of a section in the LiteOS stream.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SectionHeader {
    /// [`SECTION_MAGIC`].
    pub magic: u32,
    /// One of the `KIND_` constants.
    pub kind: u32,
    /// The size of this header.
    pub length: u32,
    /// The bits of [`Fields`].
    pub fields: u32,
    /// The value given to [`START`].
    pub id: u32,
}

/// Events of the counter unit, by their portable ids.
pub const KIND_HARDWARE: u32 = 0;
/// The timer. Its one event has id 0 and a period in microseconds.
pub const KIND_TIMED: u32 = 1;
/// Events that the kernel reports through hooks.
pub const KIND_SOFTWARE: u32 = 2;
/// Events of the counter unit, by the CPU's own codes.
pub const KIND_RAW: u32 = 3;

/// An event that has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedEvent {
    /// One of the `KIND_` constants.
    pub kind: u32,
    /// Its id in a [`ConfigAttr`].
    pub id: u32,
    /// What stands for it in the LiteOS stream and summary: the ARMv7 code of a hardware event.
    pub code: u32,
    /// Its name on the command line.
    pub name: &'static str,
    /// Its name in the kernel's summary.
    pub summary_name: &'static str,
}

const fn named(
    kind: u32,
    id: u32,
    code: u32,
    name: &'static str,
    summary_name: &'static str,
) -> NamedEvent {
    NamedEvent { kind, id, code, name, summary_name }
}

/// Every event that has a name, in LiteOS's order.
pub const NAMED_EVENTS: &[NamedEvent] = &[
    named(KIND_HARDWARE, 0, 0xFF, "cycles", "cycles"),
    named(KIND_HARDWARE, 1, 0x08, "instruction", "instructions"),
    named(KIND_HARDWARE, 2, 0x04, "dcache", "dcache"),
    named(KIND_HARDWARE, 3, 0x03, "dcache-miss", "dcache-misses"),
    named(KIND_HARDWARE, 4, 0x14, "icache", "icache"),
    named(KIND_HARDWARE, 5, 0x01, "icache-miss", "icache-misses"),
    named(KIND_HARDWARE, 6, 0x0C, "branch", "branches"),
    named(KIND_HARDWARE, 7, 0x10, "branch-miss", "branches-misses"),
    named(KIND_TIMED, 0, 0, "clock", "timed"),
    named(KIND_SOFTWARE, 1, 1, "task-switch", "task switch"),
    named(KIND_SOFTWARE, 2, 2, "irq-in", "irq response"),
    named(KIND_SOFTWARE, 3, 3, "mem-alloc", "mem alloc"),
    named(KIND_SOFTWARE, 4, 4, "mux-pend", "mux pend"),
];

impl NamedEvent {
    /// The event of this kind and id, if it has a name.
    #[must_use]
    pub fn find(kind: u32, id: u32) -> Option<&'static Self> {
        NAMED_EVENTS.iter().find(|event| event.kind == kind && event.id == id)
    }
}

/// The periods that a hardware or raw event may have.
pub const COUNTER_PERIODS: core::ops::RangeInclusive<u32> = 256..=0xFFFF_FFFE;

/// One event of a [`ConfigAttr`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct EventAttr {
    /// Which event of the configuration's kind.
    pub id: u32,
    /// Events, or microseconds, between samples.
    pub period: u32,
}

/// LiteOS's `PerfConfigAttr`, which a `write` to the device carries.
///
/// The device takes both [`ConfigAttr32`] and [`ConfigAttr64`], whatever the kernel's own width.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub struct ConfigAttr<Flag, Padding> {
    /// One of the `KIND_` constants.
    pub kind: u32,
    /// The first `event_count` are used.
    pub events: [EventAttr; MAX_EVENTS],
    /// How many of `events` are used.
    pub event_count: u32,
    /// Bit 0 makes `cycles` count once per 64.
    pub predivided: Flag,
    /// Only these tasks are sampled, if there are any.
    pub task_ids: [u32; MAX_IDS],
    /// How many of `task_ids` are used.
    pub task_id_count: u32,
    /// Only these processes are sampled, if there are any.
    pub process_ids: [u32; MAX_IDS],
    /// How many of `process_ids` are used.
    pub process_id_count: u32,
    /// The bits of [`Fields`].
    pub fields: u32,
    /// Ignored.
    pub padding: Padding,
    /// With a low byte of zero, events are counted and not sampled.
    pub need_sample: Flag,
}

/// The 340-byte layout of a 32-bit program.
pub type ConfigAttr32 = ConfigAttr<u32, ()>;
/// The 352-byte layout of a 64-bit program.
pub type ConfigAttr64 = ConfigAttr<u64, u32>;

const _: () = assert!(size_of::<ConfigAttr32>() == 340 && size_of::<ConfigAttr64>() == 352);

/// What this kernel can really measure.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Capabilities {
    /// Indexed by `KIND_`: bit n is set if the event with id n exists. Bit 0 for any raw event.
    pub events: [u32; 4],
    /// How many hardware or raw events can run at once, beside `cycles`.
    pub counters: u32,
    /// The timer's shortest period, in microseconds.
    pub min_period_us: u32,
    /// The timer's longest period, in microseconds.
    pub max_period_us: u32,
    /// How many CPUs the profiler has room for.
    pub cpus: u32,
    /// The most ids in one allow-list.
    pub max_ids: u32,
    /// The bits of the [`Options`] that work here.
    pub options: u32,
    /// Zero, and room for later fields.
    pub(crate) reserved: [u32; 6],
}

/// One CPU's event counts in the running or the last session.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    /// Set by the caller. One that is not below [`Capabilities::cpus`] gives `EINVAL`.
    pub cpu: u32,
    /// How many of `counts` are used.
    pub event_count: u32,
    /// In the order of the configuration's events.
    pub counts: [u64; MAX_EVENTS],
}

/// Whether a session runs, and where every sample since boot has gone.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Status {
    /// 1 while a session runs.
    pub running: u32,
    /// 1 if that is the background session.
    pub background: u32,
    /// How long the running or the last session has lasted; 0 without a clock.
    pub elapsed_ns: u64,
    /// The sum of the next five.
    pub taken: u64,
    /// Given to a reader.
    pub delivered: u64,
    /// Waiting for a reader.
    pub buffered: u64,
    /// Dropped for want of room, or because they interrupted another sample.
    pub lost: u64,
    /// Left out by an allow-list, or by a format that cannot show them.
    pub filtered: u64,
    /// Discarded unread.
    pub drained: u64,
    /// Zero, and room for later fields.
    pub(crate) reserved: [u64; 4],
}
