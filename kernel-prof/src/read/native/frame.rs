//! Frames: delimited, checksummed and written as they are made, so that they need no buffer.

use crate::wire::{CRC, CrcTable, ESCAPE, ESCAPE_MASK, FRAME_END, FRAME_START, LINE_BYTES, zigzag};

/// Writes one frame, in chunks that each fit a line of the text form.
pub struct Frame<'a> {
    out: &'a mut dyn FnMut(&[u8]),
    digest: crc::Digest<'static, u32, CrcTable>,
    chunk: [u8; LINE_BYTES],
    chunk_length: usize,
    flushed: usize,
}

impl<'a> Frame<'a> {
    /// Opens a frame whose bytes go to `out`.
    #[inline(always)]
    pub fn new(number: u64, out: &'a mut dyn FnMut(&[u8])) -> Self {
        let chunk = [FRAME_START; LINE_BYTES];
        let mut frame = Self { out, digest: CRC.digest(), chunk, chunk_length: 1, flushed: 0 };
        frame.number(number);
        frame
    }

    /// How many bytes have been written.
    pub fn size(&self) -> usize {
        self.flushed + self.chunk_length
    }

    #[inline]
    fn raw(&mut self, byte: u8) {
        match self.chunk.get_mut(self.chunk_length) {
            Some(place) => {
                *place = byte;
                self.chunk_length += 1;
            }
            None => self.start_chunk(byte),
        }
    }

    #[cold]
    fn start_chunk(&mut self, byte: u8) {
        (self.out)(&self.chunk);
        self.flushed += LINE_BYTES;
        self.chunk[0] = byte;
        self.chunk_length = 1;
    }

    /// One byte of content, escaped if need be.
    #[inline]
    pub fn byte(&mut self, mut byte: u8) {
        self.digest.update(&[byte]);
        if matches!(byte, FRAME_START | FRAME_END | ESCAPE) {
            self.raw(ESCAPE);
            byte ^= ESCAPE_MASK;
        }
        self.raw(byte);
    }

    /// LEB128.
    #[inline(never)]
    pub fn number(&mut self, mut value: u64) {
        loop {
            let rest = value >> 7;
            self.byte(value as u8 & 0x7F | if rest == 0 { 0 } else { 0x80 });
            if rest == 0 {
                break;
            }
            value = rest;
        }
    }

    /// Zigzag, then LEB128.
    #[inline]
    pub fn signed(&mut self, value: i64) {
        self.number(zigzag(value));
    }

    /// Any record but a sample: at most 31 numbers and 7 strings.
    #[inline(never)]
    pub fn record(&mut self, kind: u8, numbers: &[u64], strings: &[&[u8]]) {
        self.byte(kind);
        self.byte((strings.len() << 5 | numbers.len()) as u8);
        numbers.iter().for_each(|&number| self.number(number));
        for string in strings {
            self.number(string.len() as u64);
            string.iter().for_each(|&byte| self.byte(byte));
        }
    }

    /// Writes the checksum and closes the frame.
    pub fn finish(&mut self) {
        let checksum = self.digest.clone().finalize();
        checksum.to_le_bytes().into_iter().for_each(|byte| self.byte(byte));
        self.raw(FRAME_END);
        (self.out)(self.chunk.get(..self.chunk_length).unwrap_or(&[]));
    }
}
