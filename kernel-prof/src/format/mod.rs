//! What crosses the line or lies in an image, and the one encoder. docs/format.md specifies it.
//!
//! `prof-user` shares these items. The formats are a promise; the items are not.

mod checksum;
mod frame;
mod image;
pub mod memory;
mod paths;
pub mod records;
pub mod sample;
mod stack;
pub mod table;
pub(crate) mod text;
pub mod trace;

pub use checksum::{CRC, Checksum};
pub use frame::{Form, Frame, Paused};
pub use image::{ANCHOR_SYMBOL, anchor, as_linked};
pub(crate) use paths::Path;
pub use paths::{NEW_MANY, NEW_SHIFT, PathSlot};
pub use stack::{End, Marker, Segment, StackWord};

pub const VERSION: u64 = 1;
/// That of a section with trace events, which a reader of version 1 could not skip.
pub const TRACED_VERSION: u64 = 2;

// No UTF-8 text holds any of these three.
pub const FRAME_START: u8 = 0xC0;
pub const FRAME_END: u8 = 0xC1;
/// Stands before one of the three, which is then sent XOR [`ESCAPE_MASK`].
pub const ESCAPE: u8 = 0xF5;
pub const ESCAPE_MASK: u8 = 0x20;

pub const LINE_START: &str = "~prof:";
pub const LINE_END: u8 = b'~';
/// The most bytes in one line of the text form, which then has 79 columns.
pub const LINE_BYTES: usize = 54;

/// In every header: a name, then the bytes that consoles like to change.
pub const CANARY: &[u8] = b"kprof\x00\x0A\x0D\x11\x13";

/// The most samples from one key frame to the next.
pub const EPOCH_SAMPLES: usize = 1024;
pub const MAX_PATH_SLOTS: usize = 1024;
pub const MAX_DEPTH: usize = 255;
pub const MAX_SEGMENTS: usize = 8;
/// The most markers, hints and frames in a stack.
pub const MAX_STACK_WORDS: usize = MAX_DEPTH + 3 * MAX_SEGMENTS;

/// The first byte of every record that is not a sample.
pub mod kind {
    pub const HEADER: u8 = 1;
    pub const SECTION: u8 = 2;
    pub const EVENT: u8 = 3;
    pub const TASK: u8 = 4;
    pub const ARGUMENTS: u8 = 5;
    pub const MAPPING: u8 = 6;
    pub const LOSS: u8 = 7;
    pub const BIN: u8 = 8;
    pub const END: u8 = 9;
    pub const CONTEXT: u8 = 10;
    pub const SKIPPED: u8 = 11;
    pub const SUBJECT: u8 = 12;
    pub const TRACE_CPU: u8 = 13;
    pub const TRACE_GAP: u8 = 14;
    /// A piece of a profiler's memory. It fills a frame, outside any stream.
    pub const MEMORY: u8 = 32;
}

pub mod header_flag {
    pub const STREAM_START: u64 = 1;
    pub const RANDOMIZED: u64 = 2;
    // For captures converted from formats that say less.
    pub const NO_CPUS: u64 = 4;
    pub const NO_TASKS: u64 = 8;
    pub const NO_END_REASONS: u64 = 16;
    pub const NO_TIMER: u64 = 32;
    pub const RAW_TIMES: u64 = 64;
}

pub mod section_flag {
    pub const BACKGROUND: u32 = 1;
    pub const HISTOGRAM: u32 = 2;
    pub const PRESCALED: u32 = 4;
    pub const FIXED_INTERVAL: u32 = 8;
    pub const TRACED: u32 = 16;
    pub const OVERWRITING: u32 = 32;
}

pub mod task_flag {
    pub const HAS_PARENT: u32 = 1;
    pub const EXECUTED: u32 = 2;
    pub const ENDED: u32 = 4;
}

pub mod mapping_flag {
    pub const KERNEL: u64 = 1;
    pub const FROM_LOAD_BASE: u64 = 2;
}

pub mod bin_flag {
    pub const USER: u64 = 1;
}

/// Event kinds beyond the device's, for converted captures. Such an event carries its name.
pub mod event_kind {
    pub const OTHER_COUNTED: u64 = 16;
    pub const OTHER_NANOSECONDS: u64 = 17;
}

/// A histogram counter stops here, which leaves room for CPUs that add at the same moment.
pub const FULL_BIN: u32 = u32::MAX - 0xFFFF;

pub mod loss_cause {
    pub const NO_ROOM: u8 = 0;
    pub const NESTED: u8 = 1;
    pub const UNKNOWN_CPU: u8 = 2;
}

/// For gaps in a converted capture's trace.
pub mod gap_flag {
    pub const EVERY_CPU: u64 = 1;
    pub const UNCOUNTED: u64 = 2;
}

pub mod loss_flag {
    pub const HAS_TASK: u64 = 1;
    pub const IDLE: u64 = 2;
}

/// The byte that says what differs from the previous sample. The last two are values.
pub mod change {
    pub const CPU: u8 = 0x01;
    pub const TID: u8 = 0x02;
    pub const PID: u8 = 0x04;
    pub const SERIAL: u8 = 0x08;
    pub const EVENT: u8 = 0x10;
    pub const WEIGHT: u8 = 0x20;
    pub const IDLE: u8 = 0x40;
    pub const MASKED: u8 = 0x80;
}

/// The hash of the empty path.
pub const PATH_SEED: u64 = 0x243F_6A88_85A3_08D3;
const PATH_FACTOR: u64 = 0x9E37_79B9_7F4A_7C15;

/// The hash of a path, from the hash of its outer part and its last address.
#[inline(always)]
pub const fn hash_address(outer: u64, address: u64) -> u64 {
    (outer.rotate_left(29) ^ address).wrapping_mul(PATH_FACTOR)
}

/// The hash of a path's outer part, from its own and its last address.
#[inline(always)]
const fn unhash_address(hash: u64, address: u64) -> u64 {
    const INVERSE: u64 = 0xF1DE_83E1_9937_733D;
    const { assert!(PATH_FACTOR.wrapping_mul(INVERSE) == 1) };
    (hash.wrapping_mul(INVERSE) ^ address).rotate_right(29)
}

/// The same for a path that ends in a marker.
#[inline(always)]
pub const fn hash_marker(outer: u64, marker: Marker) -> u64 {
    hash_address(hash_address(outer, marker.0 as u64), 0)
}

/// Where a cache of `slots` entries, a power of two, keeps the path with this hash.
#[inline(always)]
pub const fn path_slot(hash: u64, slots: usize) -> usize {
    (hash >> 54) as usize & slots.wrapping_sub(1)
}

#[inline(always)]
pub const fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub const fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
