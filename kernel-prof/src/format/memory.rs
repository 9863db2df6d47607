//! The profiler's memory, as a dump shows it. docs/memory.md specifies it.
//!
//! ```text
//! a lane for each CPU | the block | task slots | detail slots | what no reader needs
//! ```
//!
//! The store asserts at compile time that it lies this way. Any change needs a new [`VERSION`].

use bytemuck::{Pod, Zeroable};

use crate::abi::MAX_EVENTS;

/// Its first byte is escaped in a frame, so memory that was sent in frames does not show it.
pub const MAGIC: u32 = u32::from_le_bytes([super::ESCAPE, b'k', b'p', b'm']);
pub const VERSION: u8 = 1;

/// What a start leaves for whoever reads the memory later. Wide numbers have their low half first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub magic: u32,
    /// The low half of the block's address, inverted. No constant in an image has it.
    pub guard: u32,
    pub address: [u32; 2],
    pub version: u8,
    pub arch: u8,
    pub timer: u8,
    /// The words of a lane before its ring.
    pub state_words: u8,
    pub cpus: u32,
    /// The words from one lane to the next.
    pub stride: u32,
    /// The words of a ring, with the workspace of walks at its end.
    pub ring_words: u32,
    pub places: Places,
    pub tasks: u16,
    pub details: u16,
    /// Its first bytes, or zeroes.
    pub build_id: [u8; 4],
    pub clock_hz: [u32; 2],
    pub anchor: [u32; 2],
    /// From the anchor to the first of the code's probes.
    pub code_offset: i32,
    /// The bytes from one probe to the next; 0 if the code is unknown.
    pub code_step: u32,
    /// The [`hash`] of the 32-bit words at the [`CODE_PROBES`] probes.
    pub code_hash: u32,
    /// The [`hash`] of all the above.
    pub checksum: u32,
    /// The [`hash`] of all the section's words, once its start is in every ring.
    pub section_checksum: u32,
    pub unused: u32,
    /// The running or the last session.
    pub section: [u32; SECTION_WORDS],
}

/// Which of a lane's words hold what a reader needs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Places {
    pub head: u8,
    pub tail: u8,
    pub stored: u8,
    pub consumed: u8,
    pub lost: u8,
    pub reported_lost: u8,
    pub rule_words: u8,
    pub random: u8,
}

/// The block's words that its checksum covers.
pub const CHECKED_WORDS: usize = core::mem::offset_of!(Block, checksum) / 4;
/// A number, an id, flags, fields, a count, and that many of (kind, id, period).
pub const SECTION_WORDS: usize = 5 + 3 * MAX_EVENTS;
/// An edit that moves any function moves the code under some of this many evenly spread words.
pub const CODE_PROBES: usize = 32;

/// The first word of a record in a ring.
pub mod record {
    pub const LENGTH_MASK: usize = 0x1FF;
    pub const HAS_KIND: usize = 1 << 9;
    pub const KIND_MASK: usize = 0x7F << 9;
    pub const PAYLOAD_SHIFT: u32 = 16;

    pub const GAP: usize = 1 << 9;
    pub const SHARED_GAP: usize = 3 << 9;
    pub const SECTION: usize = 5 << 9;
    pub const SEAL: usize = 7 << 9;

    // The flags of a sample.
    pub const HAS_TASK: usize = 1 << 10;
    pub const HAS_PROCESS: usize = 1 << 11;
    /// Two bits: a `Context`, or `IDLE`.
    pub const ACTIVITY_SHIFT: u32 = 12;
    pub const IDLE: usize = 3;
    pub const MASKED: usize = 1 << 14;
    pub const EVENT_SHIFT: u32 = 15;
    /// Above it: twice the ticks that were missed before this one, plus 1 if it came late.
    pub const LATENESS_SHIFT: u32 = 18;
}

/// Where the parts of a slot lie, in bytes.
pub mod slot {
    pub const LIVE: u32 = 1;
    pub const ENDED: u32 = 2;
    pub const WRITING: u32 = 4;
    pub const KEY: usize = 8;
    pub const VALUE: usize = 16;

    /// Where a task's process, parent and name lie in the value, and the slot's size. Its serial,
    /// life, space and flags are the first four 32-bit words.
    pub const fn task(word: usize) -> [usize; 4] {
        let process = 16 + word;
        [process, process + 8, process + 24, VALUE + process + 88]
    }

    /// Where a detail's offset, owner, build id and text lie in the value, and the slot's size.
    /// Its start and length are the first two words.
    pub const fn detail(word: usize) -> [usize; 5] {
        let offset = 2 * word;
        [offset, offset + 8, offset + 12, offset + 45, VALUE + offset + 256]
    }
}

pub const HASH_SEED: u32 = 0x6B70_726F;

/// Adds a word to a hash. A change to any one word changes the result.
#[inline(always)]
pub const fn mix(hash: u32, word: u32) -> u32 {
    (hash ^ word).wrapping_mul(0x9E37_79B1).rotate_left(15)
}

/// It is no CRC, whose table and loop a small firmware would feel.
#[inline(always)]
pub fn hash(words: impl IntoIterator<Item = u32>) -> u32 {
    words.into_iter().fold(HASH_SEED, mix)
}
