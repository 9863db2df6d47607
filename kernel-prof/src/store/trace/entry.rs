//! How an event lies in its four words.
//!
//! ```text
//! label, [the time's bits 32 to 47]   time   subject   extra
//! ```

use crate::format::trace::LAST_KIND;

/// Not on the wire: the ring opens. Its subject is the CPU's count of lost events, and its extra
/// word the session.
pub(crate) const OPENING: u8 = LAST_KIND + 1;

// A slot's other states, which no event's first word may equal.
pub(super) const EMPTY: usize = 0;
pub(super) const ABANDONED: usize = 14;
pub(super) const RELEASED: usize = 15;
const _: () = assert!((OPENING as usize) < ABANDONED, "a label has no room for another kind");

const IS_NARROW: bool = usize::BITS < 64;

/// An event's kind, the two bits of its detail, and ten of a measure: a rank or a text's length.
/// C programs have this layout compiled in.
#[derive(Clone, Copy)]
pub(crate) struct Label(pub(crate) usize);

impl Label {
    const DETAIL_SHIFT: u32 = 4;
    const MEASURE_SHIFT: u32 = 6;

    #[inline(always)]
    pub(crate) fn new(kind: u8) -> Self {
        Self(kind.into())
    }

    #[inline(always)]
    pub(crate) fn with_detail(self, detail: u8) -> Self {
        Self(self.0 | usize::from(detail & 3) << Self::DETAIL_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn with_measure(self, measure: usize) -> Self {
        Self(self.0 | measure << Self::MEASURE_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> u8 {
        self.0 as u8 & 15
    }

    #[inline(always)]
    pub(crate) fn detail(self) -> u8 {
        self.0 as u8 >> Self::DETAIL_SHIFT & 3
    }

    #[inline(always)]
    pub(crate) fn measure(self) -> usize {
        self.0 >> Self::MEASURE_SHIFT
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) label: Label,
    /// A task's or an object's id, an interrupt's number, or the address of a text.
    pub(crate) subject: usize,
    /// The moment that tells which task had the id, a deadline, or the number of a stack.
    pub(crate) extra: usize,
}

impl Entry {
    #[inline(always)]
    pub(crate) fn pack(&self, time: u64) -> [usize; 4] {
        let high = if IS_NARROW { ((time >> 32) as usize) << 16 } else { 0 };
        [self.label.0 | high, time as usize, self.subject, self.extra]
    }

    /// The event and its time. A 32-bit target takes the clock's top 16 bits from `now`.
    #[inline(always)]
    pub(crate) fn unpack([first, low, subject, extra]: [usize; 4], now: u64) -> (Self, u64) {
        let kept = (first as u64 >> 16) << 32 | low as u64;
        let age = (now.wrapping_sub(kept) << 16).cast_signed() >> 16;
        let time = if IS_NARROW { now.wrapping_sub(age.cast_unsigned()) } else { kept };
        (Self { label: Label(first & 0xFFFF), subject, extra }, time)
    }
}
