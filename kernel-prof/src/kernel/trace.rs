//! The memory that a kernel gives for trace events.

use crate::sync::Word;

/// Room for trace events, from [`reserve_trace!`](crate::reserve_trace).
#[repr(C)]
pub struct Trace {
    /// Divided as `store::trace` says.
    pub(crate) words: &'static [Word],
    pub(crate) cpus: usize,
    /// In each CPU's ring: a power of two.
    pub(crate) events: usize,
    /// From one CPU's words to the next one's.
    pub(crate) stride: usize,
    /// The reader's functions. They are reached only from here, and so linked only if this is made.
    pub(crate) reader: *const (),
}

// SAFETY: `reader` points to a constant, and the words are atomics.
unsafe impl Sync for Trace {}
// SAFETY: the same.
unsafe impl Send for Trace {}
