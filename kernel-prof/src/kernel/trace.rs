//! The memory that a kernel gives for trace events.

use crate::format::{Frame, PathSlot};
use crate::sync::Word;

/// Room for trace events, from [`reserve_trace!`](crate::reserve_trace).
#[repr(C)]
pub struct Trace {
    /// Divided as `store::trace` says.
    pub(crate) words: &'static [Word],
    pub(crate) cpus: usize,
    /// In each CPU's ring: a power of two.
    pub(crate) events: usize,
    /// Reached only from here, so that its code is linked only if a `Trace` is made.
    pub(crate) reader: &'static dyn TraceReader,
}

/// The reader's side of a trace. Only the profiler's one reader calls it.
pub(crate) trait TraceReader: Sync {
    /// How many events could be taken out now, and whether they are worth a frame by themselves.
    fn queued(&self, trace: &Trace) -> (usize, bool);
    /// Whether any events of this session, or of an earlier one, are left.
    fn has_events_of(&self, trace: &Trace, session: u32) -> bool;
    /// For a key frame.
    fn reset(&self, trace: &Trace);
    /// Takes out the events that are queued now, and writes them if there is a frame.
    fn take(&self, trace: &Trace, frame: Option<&mut Frame<'_>>, terms: &Terms<'_>) -> Taken;
}

/// What the stream tells the trace's reader.
pub(crate) struct Terms<'a> {
    /// The events of later sessions stay.
    pub(crate) session: u32,
    /// Nothing more of this session will be read, so nothing is worth waiting for.
    pub(crate) is_last: bool,
    pub(crate) frame_size: usize,
    pub(crate) paths: &'a [PathSlot],
    pub(crate) now: u64,
    pub(crate) clock_hz: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taken {
    All,
    FrameIsFull,
    KeyFrameIsDue,
}
