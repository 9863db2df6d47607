//! CRC-32 (ISO-HDLC, as in zlib), which every format uses.
//!
//! The `crc` crate takes either 1 KiB of flash or 65 instructions a byte. A table for four bits at
//! a time takes 64 bytes and 11 instructions.

use core::ops::Range;

/// How many bits one look at the table covers.
const BITS: u32 = if cfg!(target_pointer_width = "64") { 8 } else { 4 };

static TABLE: [u32; 1 << BITS] = {
    const POLYNOMIAL: u32 = 0xEDB8_8320;
    let mut table = [0; 1 << BITS];
    let mut index = 0;
    while index < table.len() {
        let (mut state, mut bit) = (index as u32, 0);
        while bit < BITS {
            state = state >> 1 ^ if state & 1 != 0 { POLYNOMIAL } else { 0 };
            bit += 1;
        }
        table[index] = state;
        index += 1;
    }
    table
};

/// A running checksum.
#[derive(Clone, Copy)]
pub struct Checksum(u32);

impl Checksum {
    pub const EMPTY: Self = Self(u32::MAX);

    /// Goes on from the bytes that had this [`value`](Self::value).
    #[inline(always)]
    pub const fn after(value: u32) -> Self {
        Self(!value)
    }

    pub fn of(bytes: &[u8]) -> u32 {
        // SAFETY: it is a slice.
        unsafe { Self::EMPTY.with(bytes.as_ptr_range()) }.value()
    }

    /// Goes on with these bytes. The reads are volatile, since they may be of running code.
    ///
    /// # Safety
    /// They must be readable.
    #[inline(never)]
    pub(crate) unsafe fn with(mut self, Range { start: mut next, end }: Range<*const u8>) -> Self {
        if next != end {
            // Tested at the end, which a build for size would not arrange by itself.
            loop {
                // SAFETY: the caller's promise.
                self.add(unsafe { next.read_volatile() });
                next = next.wrapping_add(1);
                if next == end {
                    break;
                }
            }
        }
        self
    }

    #[inline(always)]
    pub fn add(&mut self, byte: u8) {
        self.0 ^= byte as u32;
        self.0 = self.0 >> BITS ^ TABLE[self.0 as usize % TABLE.len()];
        if BITS == 4 {
            self.0 = self.0 >> BITS ^ TABLE[self.0 as usize % TABLE.len()];
        }
    }

    #[inline(always)]
    pub const fn value(self) -> u32 {
        !self.0
    }
}

/// The checksum of a whole slice.
pub struct Crc;
pub const CRC: Crc = Crc;

impl Crc {
    pub fn checksum(&self, bytes: &[u8]) -> u32 {
        Checksum::of(bytes)
    }
}

#[cfg(test)]
#[test]
fn checksums_agree_with_the_crc_crate() {
    let bytes: [u8; 256] = core::array::from_fn(|index| index as u8);
    assert_eq!(Checksum::of(&bytes), crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&bytes));
}
