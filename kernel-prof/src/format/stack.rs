//! How a stack lies in memory, as the walkers write it and the encoders read it.
//!
//! A stack is a run of segments, innermost first: the sampled code, then each context that a trap
//! interrupted. A segment is stored as
//!
//! ```text
//! pc, hints (0 to 2), return addresses..., trailer
//! ```
//!
//! The trailer holds the segment's [`Marker`] and its length, so that a reader can go from the
//! outermost frame inwards. Hints are where a return address is while a function has no frame: the
//! link register, or the top two words of the stack. The host decides whether one is. A segment
//! that was walked by table needs none.

use super::Frame;
use crate::sync::Word;

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum End {
    Complete = 0,
    DepthLimit = 1,
    Unreadable = 2,
    Misaligned = 3,
    NotAscending = 4,
    NotCode = 5,
    NoUnwindInfo = 6,
    StaleTable = 7,
    /// A foreign format does not say. No marker holds this.
    Unknown = 8,
}

impl End {
    /// Indexed by their numbers.
    pub const ALL: [Self; 9] = [
        Self::Complete,
        Self::DepthLimit,
        Self::Unreadable,
        Self::Misaligned,
        Self::NotAscending,
        Self::NotCode,
        Self::NoUnwindInfo,
        Self::StaleTable,
        Self::Unknown,
    ];

    /// Whether the walk met something that it could not follow.
    pub fn is_broken(self) -> bool {
        !matches!(self, Self::Complete | Self::DepthLimit | Self::Unknown)
    }
}

impl core::fmt::Display for End {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        formatter.write_str(match self {
            Self::Complete => "complete",
            Self::DepthLimit => "depth limit",
            Self::Unreadable => "unreadable frame",
            Self::Misaligned => "misaligned frame",
            Self::NotAscending => "frames not ascending",
            Self::NotCode => "return address outside code",
            Self::NoUnwindInfo => "no unwind information",
            Self::StaleTable => "stale unwind table",
            Self::Unknown => "not recorded",
        })
    }
}

/// Describes a segment of a stack: these flags, and an [`End`] in the low three bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker(pub u8);

impl Marker {
    pub const USER: u8 = 0x08;
    /// The link register, or on x86 the word at the stack pointer, follows the pc.
    pub const FIRST_HINT: u8 = 0x10;
    /// On x86, the word above that one follows; on RISC-V, the return address of a half-made record.
    pub const SECOND_HINT: u8 = 0x20;
    /// The innermost address is a return address, not a pc. Such a segment has no hints.
    pub const STARTS_AT_RETURN: u8 = 0x40;
    /// An unwind table found the callers.
    pub const BY_TABLE: u8 = 0x80;
    /// No marker is this; in a path it stands for the previous address again.
    pub const REPEAT: u8 = 0xFF;

    #[inline(always)]
    pub const fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    #[inline(always)]
    pub const fn hint_count(self) -> usize {
        self.has(Self::FIRST_HINT) as usize + self.has(Self::SECOND_HINT) as usize
    }

    #[inline(always)]
    pub const fn with_end(self, end: End) -> Self {
        Self(self.0 & !7 | end as u8 & 7)
    }

    /// The word that closes a segment of `length` words.
    #[inline(always)]
    pub const fn trailer(self, length: usize) -> usize {
        length << 8 | self.0 as usize
    }

    pub const fn end(self) -> End {
        End::ALL[(self.0 & 7) as usize]
    }
}

/// What a stack is made of: a ring's words on the target, and `u64` on the host.
pub trait StackWord {
    fn value(&self) -> u64;
    /// A difference between two addresses, which wraps at this word's size.
    fn signed(difference: u64) -> i64;
    /// Writes such a difference.
    fn write_signed(frame: &mut Frame<'_>, difference: u64);
}

impl StackWord for Word {
    #[inline(always)]
    fn value(&self) -> u64 {
        self.get() as u64
    }

    #[inline(always)]
    fn signed(difference: u64) -> i64 {
        difference as isize as i64
    }

    #[inline(always)]
    fn write_signed(frame: &mut Frame<'_>, difference: u64) {
        frame.signed_word(difference as isize);
    }
}

impl StackWord for u64 {
    fn value(&self) -> u64 {
        *self
    }

    fn signed(difference: u64) -> i64 {
        difference as i64
    }

    fn write_signed(frame: &mut Frame<'_>, difference: u64) {
        frame.signed(difference as i64);
    }
}

/// A stored segment.
pub struct Segment<'a, W = Word> {
    pub marker: Marker,
    /// The pc, the hints and the return addresses.
    pub words: &'a [W],
}

impl<'a, W: StackWord> Segment<'a, W> {
    /// The segments of a stored stack, outermost first.
    #[inline(always)]
    pub fn all(mut stack: &'a [W]) -> impl Iterator<Item = Self> {
        core::iter::from_fn(
            #[inline(always)]
            move || {
                let (trailer, rest) = stack.split_last()?;
                let trailer = trailer.value() as usize;
                let (inner, words) =
                    rest.split_at_checked(rest.len().checked_sub(trailer >> 8)?)?;
                stack = inner;
                Some(Self { marker: Marker(trailer as u8), words })
            },
        )
    }

    /// The addresses without the hints, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = usize> + use<'a, W> {
        let callers = self.words.iter().skip(1 + self.marker.hint_count());
        self.words.first().into_iter().chain(callers).map(|word| word.value() as usize)
    }
}
