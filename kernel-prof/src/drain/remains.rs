//! Sending what an earlier boot left in the profiler's memory.
//!
//! Nothing in it is trusted or followed here. Its bytes go out as they are, and `prof` reads them
//! as it reads any dump.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use crate::format::memory::{self, CHECKED_WORDS, MAGIC};
use crate::format::{Form, Frame, kind, text};

/// The memory in each frame, which is what a damaged one costs.
const PIECE_BYTES: usize = 256;

/// The memory of a profiler that ran before a reset, and that start-up has left alone.
///
/// It may be another build's. `prof` checks that, and every sample.
#[derive(Debug)]
pub struct Remains<'a> {
    start: *const u8,
    length: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> Remains<'a> {
    /// What is left in the buffer of a [`RawMemory`](crate::RawMemory), before that is made anew.
    /// `None` unless a session was started in this very place, so also after power-on.
    ///
    /// # Safety
    /// Reading `buffer` must give whatever the hardware holds there, as it does for a `static` in
    /// a section that start-up does not clear. No profiler may be using it.
    #[must_use]
    pub unsafe fn find(buffer: &'a [MaybeUninit<u8>]) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::within(buffer.as_ptr().cast(), buffer.len()) }
    }

    /// # Safety
    /// As for [`find`](Self::find), for `length` bytes at `start`.
    pub(crate) unsafe fn within(start: *const u8, length: usize) -> Option<Self> {
        let mut offset = start.addr().wrapping_neg() % 4;
        while offset + size_of::<memory::Block>() <= length {
            let block = start.wrapping_add(offset).cast::<u32>();
            // SAFETY: it is aligned, and a whole block from there is within the memory.
            let word = |index| unsafe { block.add(index).read_volatile() };
            if word(0) == MAGIC
                && word(1) == !block.addr() as u32
                && word(CHECKED_WORDS) == memory::hash((0..CHECKED_WORDS).map(word))
            {
                return Some(Self { start, length, memory: PhantomData });
            }
            offset += 4;
        }
        None
    }

    /// Gives `write` all of the memory, as frames of the native stream.
    pub fn send(&self, mut write: impl FnMut(&[u8])) {
        self.send_as(Form::BINARY, &mut write);
    }

    /// The same as printable lines, like those of [`pump_text`](crate::Profiler::pump_text).
    pub fn send_text(&self, mut print: impl FnMut(&str)) {
        self.send_as(Form::TEXT, &mut |line| print(text::without_end(line)));
    }

    /// For the C library, whose lines keep their NUL.
    #[doc(hidden)]
    pub fn send_as(&self, form: Form, out: &mut dyn FnMut(&[u8])) {
        let frame = &mut Frame::unopened(form, out);
        let mut offset = 0;
        while offset < self.length {
            let end = self.length.min(offset + PIECE_BYTES);
            frame.open((offset / PIECE_BYTES + 1) as u64);
            let numbers = [self.start.addr() as u64, self.length as u64, offset as u64];
            frame.begin_bytes(kind::MEMORY, &numbers, end - offset);
            // SAFETY: the offsets are below the length that `within` was given.
            (offset..end).for_each(|at| frame.byte(unsafe { self.start.add(at).read_volatile() }));
            frame.finish();
            offset = end;
        }
    }
}
