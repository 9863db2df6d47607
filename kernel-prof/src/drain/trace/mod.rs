//! How the stream reaches the reader of trace events, which most kernels do not link.

mod take;

use super::queue::Queue;
use crate::format::section_flag::TRACED;
use crate::format::{Frame, PathSlot};
use crate::kernel::{Kernel, Trace};
use crate::store::Storage;
use crate::store::slot::Table;
use crate::store::tasks::TaskInfo;

/// The functions that only a kernel with a trace links.
pub(crate) struct TraceReader {
    queued: fn(&Trace) -> (usize, bool),
    has_events_of: fn(&Trace, u32) -> bool,
    reset: fn(&Trace),
    take: fn(&Trace, Option<&mut Frame<'_>>, &Terms<'_>) -> Taken,
}

pub(crate) static TRACE_READER: TraceReader = TraceReader {
    queued: take::queued,
    has_events_of: take::has_events_of,
    reset: |trace| trace.shared().encoder.reset(trace.subjects()),
    take: take::take,
};

impl Trace {
    #[inline(always)]
    fn reader(&self) -> &TraceReader {
        // SAFETY: `Trace::new` has put the address of `TRACE_READER` there.
        unsafe { &*self.reader.cast() }
    }

    /// How many events could be taken out now, and whether they are worth a frame by themselves.
    #[inline(always)]
    pub(super) fn queued(&self) -> (usize, bool) {
        (self.reader().queued)(self)
    }

    /// Whether any events of this session, or of an earlier one, are left.
    #[inline(always)]
    pub(super) fn has_events_of(&self, session: u32) -> bool {
        (self.reader().has_events_of)(self, session)
    }

    /// For a key frame.
    #[inline(always)]
    pub(super) fn reset_encoder(&self) {
        (self.reader().reset)(self);
    }
}

/// What the stream tells the trace's reader.
struct Terms<'a> {
    /// The events of later sessions stay.
    session: u32,
    /// Nothing more of this session will be read, so nothing is worth waiting for.
    is_last: bool,
    frame_size: usize,
    paths: &'a [PathSlot],
    tasks: Table<'a, TaskInfo>,
    now: u64,
    clock_hz: u64,
}

impl<'a> Terms<'a> {
    #[inline(always)]
    fn all_of<K: Kernel, S: Storage>(session: u32, kernel: &K, queue: &Queue<'a, S>) -> Self {
        let (paths, tasks) = (queue.store.memory.tables().paths, queue.store.tasks().table());
        let (now, clock_hz) = (kernel.now(), kernel.clock_hz());
        Self { session, is_last: true, frame_size: 0, paths, tasks, now, clock_hz }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    All,
    FrameIsFull,
    KeyFrameIsDue,
}

/// Takes out the current section's events, into the frame until that has `frame_size` bytes. If it
/// is not traced, any that are there came too late for an earlier section, and are dropped.
#[inline(always)]
pub(super) fn take<K: Kernel, S: Storage>(
    kernel: &K,
    queue: &Queue<'_, S>,
    frame: &mut Frame<'_>,
    frame_size: usize,
    is_last: bool,
) -> Taken {
    let Some(trace) = kernel.trace() else { return Taken::All };
    let section = &queue.cursor.section;
    let terms = Terms { is_last, frame_size, ..Terms::all_of(section.number, kernel, queue) };
    (trace.reader().take)(trace, section.has(TRACED).then_some(frame), &terms)
}

/// Drops the events of the sessions that had begun when control asked for it.
#[inline(always)]
pub(super) fn discard<K: Kernel, S: Storage>(kernel: &K, queue: &Queue<'_, S>) {
    if let Some(trace) = kernel.trace() {
        let terms = Terms::all_of(trace.shared().discarded_session.get(), kernel, queue);
        (trace.reader().take)(trace, None, &terms);
    }
}
