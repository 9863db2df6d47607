//! Frames: delimited, checksummed and written as they are made, so that they need no buffer.

use super::checksum::Checksum;
use super::text::Line;
use super::{ESCAPE, ESCAPE_MASK, FRAME_END, FRAME_START, zigzag};

/// What a frame's chunks look like to its sink. It is a function, so that a kernel links only the
/// form that it asks for.
#[derive(Clone, Copy)]
pub struct Form(fn(&mut Line) -> &[u8]);

impl Form {
    pub const BINARY: Self = Self(|line| line.chunk());
    /// Printable lines, each with a NUL after it.
    pub const TEXT: Self = Self(Line::as_text);
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    byte >= FRAME_START && matches!(byte, FRAME_START | FRAME_END | ESCAPE)
}

/// Writes frames, in chunks that each fit a line of the text form.
#[repr(C)]
pub struct Frame<'a> {
    // The small fields come first, where Thumb's short instructions reach them.
    checksum: Checksum,
    /// How much of the line the checksum has passed.
    summed: usize,
    flushed: usize,
    form: Form,
    out: &'a mut dyn FnMut(&[u8]),
    line: Line,
}

/// An open frame that has let go of its sink.
#[derive(Clone, Copy)]
pub struct Paused {
    checksum: Checksum,
    size: usize,
}

impl<'a> Frame<'a> {
    /// Opens a binary frame whose bytes go to `out`.
    pub fn new(number: u64, out: &'a mut dyn FnMut(&[u8])) -> Self {
        let mut frame = Self::unopened(Form::BINARY, out);
        frame.open(number);
        frame
    }

    #[inline(always)]
    pub fn unopened(form: Form, out: &'a mut dyn FnMut(&[u8])) -> Self {
        Self { checksum: Checksum::EMPTY, summed: 0, flushed: 0, form, out, line: Line::new() }
    }

    /// Sends what has been written so far.
    pub fn pause(mut self) -> Paused {
        self.flush();
        Paused { checksum: self.checksum, size: self.flushed }
    }

    pub fn resume(paused: Paused, out: &'a mut dyn FnMut(&[u8])) -> Self {
        Self {
            checksum: paused.checksum,
            flushed: paused.size,
            ..Self::unopened(Form::BINARY, out)
        }
    }

    /// Starts the next frame.
    pub fn open(&mut self, number: u64) {
        (self.checksum, self.flushed) = (Checksum::EMPTY, 0);
        self.raw(FRAME_START);
        self.number(number);
    }

    /// How many bytes have been written.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.flushed + self.line.length()
    }

    /// Brings the checksum up to date, which is quicker for a line than for each byte.
    #[inline(never)]
    fn sum(&mut self) {
        let summed = core::mem::replace(&mut self.summed, self.line.length());
        if let Some(rest) = self.line.chunk().get(summed..) {
            // SAFETY: it is a slice.
            self.checksum = unsafe { self.checksum.with(rest.as_ptr_range()) };
        }
    }

    /// A byte that the checksum leaves out, as it does all that it has not yet passed.
    #[inline(never)]
    fn raw(&mut self, byte: u8) {
        if self.line.is_full() {
            self.flush();
        }
        self.line.push(byte);
        self.summed = self.line.length();
    }

    #[inline(never)]
    fn flush(&mut self) {
        self.sum();
        self.flushed += self.line.length();
        (self.out)((self.form.0)(&mut self.line));
        self.line.clear();
        self.summed = 0;
    }

    /// Adds a byte if that needs neither an escape nor a new line.
    #[inline(always)]
    fn push_plainly(&mut self, byte: u8) -> bool {
        let is_plain = !self.line.is_full() && !is_special(byte);
        if is_plain {
            self.line.push(byte);
        }
        is_plain
    }

    /// One byte of content, escaped if need be.
    #[inline]
    pub fn byte(&mut self, byte: u8) {
        if !self.push_plainly(byte) {
            self.rare_byte(byte);
        }
    }

    #[inline(never)]
    fn rare_byte(&mut self, byte: u8) {
        if self.line.is_full() {
            self.flush();
        }
        self.line.push(byte);
        if is_special(byte) {
            self.sum();
            self.line.replace_last(ESCAPE);
            self.raw(byte ^ ESCAPE_MASK);
        }
    }

    /// LEB128.
    #[inline(never)]
    pub fn word(&mut self, mut value: usize) {
        while value >= 0x80 {
            if !self.push_plainly(value as u8 | 0x80) {
                self.rare_byte(value as u8 | 0x80);
            }
            value >>= 7;
        }
        if !self.push_plainly(value as u8) {
            self.rare_byte(value as u8);
        }
    }

    /// The same, of any size.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn number(&mut self, mut value: u64) {
        while value > usize::MAX as u64 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.word(value as usize);
    }

    /// Zigzag, then LEB128.
    #[inline(always)]
    pub fn signed_word(&mut self, value: isize) {
        self.word((value << 1 ^ value >> (isize::BITS - 1)) as usize);
    }

    /// The same, of any size.
    #[inline]
    pub fn signed(&mut self, value: i64) {
        match isize::try_from(value) {
            Ok(value) => self.signed_word(value),
            Err(_) => self.number(zigzag(value)),
        }
    }

    /// Any record but a sample: at most 31 numbers and 7 strings.
    pub fn record(&mut self, kind: u8, numbers: &[u64], strings: &[&[u8]]) {
        self.begin(kind, numbers, strings.len());
        strings.iter().for_each(|string| self.string(string));
    }

    /// The same up to the strings, of which the caller writes this many.
    #[inline(never)]
    pub(super) fn begin(&mut self, kind: u8, mut numbers: &[u64], strings: usize) {
        // A missing field reads as zero.
        while let [others @ .., 0] = numbers {
            numbers = others;
        }
        self.begin_with(kind, numbers.len(), strings);
        for &number in numbers {
            self.number(number);
        }
    }

    /// The same up to the numbers.
    #[inline(always)]
    pub(super) fn begin_with(&mut self, kind: u8, numbers: usize, strings: usize) {
        self.byte(kind);
        self.byte((strings << 5 | numbers) as u8);
    }

    #[inline(never)]
    pub(super) fn string(&mut self, string: &[u8]) {
        self.word(string.len());
        for &byte in string {
            self.byte(byte);
        }
    }

    /// Writes the checksum and closes the frame.
    pub fn finish(&mut self) {
        self.sum();
        let checksum = self.checksum.value();
        for index in 0..4 {
            self.byte((checksum >> (8 * index)) as u8);
        }
        self.raw(FRAME_END);
        self.flush();
    }
}
