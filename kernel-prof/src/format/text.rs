//! The text form: the binary stream in base64, a tagged line at a time.

use core::mem::MaybeUninit;

use super::{LINE_BYTES, LINE_END, LINE_START};

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The longest line, and the NUL after it.
const LINE_SIZE: usize = LINE_START.len() + LINE_BYTES / 3 * 4 + 2;
/// Where in a line's buffer its chunk lies. Digits are written from the front, and never catch up
/// with the bytes that are still to be read, so one buffer serves for both.
const CHUNK_AT: usize = LINE_SIZE - LINE_BYTES;

/// Up to [`LINE_BYTES`] of a frame.
#[repr(C)]
pub(super) struct Line {
    /// How many bytes from [`CHUNK_AT`] on have been written.
    length: usize,
    buffer: [MaybeUninit<u8>; LINE_SIZE],
}

impl Line {
    #[inline(always)]
    pub(super) const fn new() -> Self {
        Self { length: 0, buffer: [const { MaybeUninit::uninit() }; _] }
    }

    #[inline(always)]
    pub(super) fn length(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.length >= LINE_BYTES
    }

    /// Does nothing if the line is full.
    #[inline(always)]
    pub(super) fn push(&mut self, byte: u8) {
        if !self.is_full() {
            self.buffer[CHUNK_AT + self.length].write(byte);
            self.length += 1;
        }
    }

    #[inline(always)]
    pub(super) fn replace_last(&mut self, byte: u8) {
        if let Some(last) = self.buffer.get_mut(CHUNK_AT - 1 + self.length) {
            last.write(byte);
        }
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.length = 0;
    }

    #[inline(always)]
    pub(super) fn chunk(&self) -> &[u8] {
        // SAFETY: `push` has written these bytes, and keeps the length within the buffer.
        unsafe { self.buffer.get_unchecked(CHUNK_AT..CHUNK_AT + self.length).assume_init_ref() }
    }

    /// Turns the chunk into its line. That is ASCII, with a NUL for a line end.
    pub(super) fn as_text(&mut self) -> &[u8] {
        let mut written = 0;
        let mut put = |line: &mut Self, byte: u8| {
            if let Some(place) = line.buffer.get_mut(written) {
                place.write(byte);
                written += 1;
            }
        };
        LINE_START.bytes().for_each(|byte| put(self, byte));
        let (mut read, mut bits, mut count) = (0, 0, 0);
        loop {
            if count < 6 {
                let byte = self.chunk().get(read).copied();
                // After the last byte, zeroes fill up the last digit.
                if byte.is_none() && count == 0 {
                    break;
                }
                (read, bits, count) =
                    (read + 1, bits << 8 | usize::from(byte.unwrap_or(0)), count + 8);
            }
            count -= 6;
            put(self, DIGITS[bits >> count & 63]);
            if read > self.length {
                break;
            }
        }
        put(self, LINE_END);
        put(self, 0);
        // SAFETY: `put` has written that many bytes.
        unsafe { self.buffer.get_unchecked(..written).assume_init_ref() }
    }
}

/// What a frame of the text form gave its sink, as a string without the NUL.
#[inline]
pub(crate) fn without_end(line: &[u8]) -> &str {
    // SAFETY: the tag, the digits and the end mark are all ASCII.
    unsafe { str::from_utf8_unchecked(line.split_last().map_or(line, |(_, text)| text)) }
}
