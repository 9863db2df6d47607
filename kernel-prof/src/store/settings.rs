//! The running session's settings, as the interrupt path reads them.
//!
//! Control writes them only while no source is armed and no CPU is sampling. They are Relaxed:
//! the Release that arms a source publishes them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bitflags::bitflags;

use super::EventSpec;
use crate::abi::{KIND_SOFTWARE, KIND_TIMED, MAX_EVENTS};
use crate::format::section_flag;
use crate::kernel::Software;
use crate::sync::{Atomic, Word, Word32};

/// Where an entry into the profiler comes from: the timer, a software event's hook, or the counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Source(usize);

const SOURCES: usize = 8;

impl Source {
    pub(crate) const TIMER: Self = Self(0);
    pub(crate) const COUNTERS: Self = Self(SOURCES - 1);

    #[inline(always)]
    pub(crate) fn hook(event: Software) -> Self {
        Self(event as usize)
    }

    /// A hook may be called by a task, and so be preempted.
    #[inline(always)]
    pub(crate) fn is_hook(self) -> bool {
        self != Self::TIMER && self != Self::COUNTERS
    }
}

/// The events that listen to one source, a bit for each.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Listeners<A = Word32>(A);

impl<A: Atomic<u32>> Listeners<A> {
    /// Relaxed: it only saves work, and `events` decides.
    #[inline(always)]
    pub(crate) fn are_any(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Whether it is the session's first event and no other. Relaxed, as above.
    #[inline(always)]
    pub(crate) fn is_first_alone(&self) -> bool {
        self.0.load(Relaxed) == 1
    }

    #[inline(always)]
    pub(crate) fn events(&self) -> u32 {
        // Acquire: pairs with the Release in `add`.
        self.0.load(Acquire)
    }

    /// The bit of the `index`th event alone, or 0.
    pub(crate) fn nth(&self, index: usize) -> u32 {
        let mut events = self.events();
        for _ in 0..index.min(MAX_EVENTS) {
            events &= events.wrapping_sub(1);
        }
        events & events.wrapping_neg()
    }

    #[inline(always)]
    pub(crate) fn add(&self, event: usize) {
        // Release: pairs with the Acquire in `events`, and publishes the session's settings.
        self.0.store(self.0.load(Relaxed) | 1 << event, Release);
    }

    /// Relaxed: the wait for the gates that follows it begins with a fence.
    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}

bitflags! {
    /// What takes a sample off the plain path.
    #[derive(Clone, Copy)]
    pub(crate) struct Mode: usize {
        const COUNT_ONLY = 1;
        const HISTOGRAM = 2;
        const FILTERED = 4;
        const OVERWRITING = section_flag::OVERWRITING as usize;
    }
}

/// Where a session stands, for readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Run {
    /// No sample will be stored until the next start.
    Stopped = 0,
    Background = 1,
    Sampling = 2,
    Counting = 3,
}

impl Run {
    pub(crate) fn is_explicit(self) -> bool {
        matches!(self, Self::Sampling | Self::Counting)
    }

    pub(crate) fn fills_rings(self) -> bool {
        matches!(self, Self::Sampling | Self::Background)
    }
}

/// What the timer is asked for before any session has set it.
pub(crate) const DEFAULT_PERIOD_US: u32 = 1000;

#[repr(C)]
pub(crate) struct Settings {
    listeners: [Listeners; SOURCES],
    /// The running session, if it is traced; or 0. It orders nothing: the walk of a wait goes by
    /// `table_epoch`.
    pub(crate) traced_session: Word,
    run: Word32,
    /// The shortest interval less `DEFAULT_PERIOD_US`, so that zeroes are a sane start.
    shortest_us: Word32,
    /// How many whole numbers of microseconds an interval may be.
    choices: Word32,
    /// The latest session that counted into the histograms.
    pub(crate) histogram_session: Word32,
    /// The running session, if the allow-lists also admit the children of those on them; or 0.
    pub(crate) following_session: Word32,
    mode: Word,
    /// Whether the session has a single event, so that any sample can stand for a skipped one.
    pub(crate) has_one_event: Word,
    /// Whether a filling ring keeps every sample until it is full, for a reader whose format
    /// cannot say what was skipped. The reader may change this at any time.
    pub(crate) keeps_oldest: Word,
    /// Whether the rings hold the background session's samples, and so no others.
    pub(crate) holds_background: Word,
    /// The address of the unwind table that samples may use, or 0.
    pub(crate) good_table: Word,
    /// Grows whenever a table is checked or adopted, which
    /// makes each CPU forget the rules that it cached.
    pub(crate) table_epoch: Word,
    pub(super) task_id_count: Word,
    pub(super) process_id_count: Word,
    /// Entries on CPUs that have no ring. They share it, so it may miss some.
    pub(crate) strays: Word,
    /// The user and kernel hits at the last drain.
    pub(crate) hits_at_drain: [Word; 2],
    periods: [Word32; MAX_EVENTS],
}

impl Settings {
    #[inline(always)]
    pub(crate) fn listeners(&self, source: Source) -> &Listeners {
        &self.listeners[source.0 % SOURCES]
    }

    #[inline(always)]
    pub(crate) fn mode(&self) -> Mode {
        Mode::from_bits_retain(self.mode.get())
    }

    #[inline(always)]
    pub(crate) fn period(&self, event: usize) -> usize {
        self.periods.get(event).map_or(0, |period| period.get() as usize)
    }

    /// The shortest interval, and how many there are to choose from.
    #[inline(always)]
    pub(crate) fn intervals(&self) -> (u32, u32) {
        (self.shortest_us.get().wrapping_add(DEFAULT_PERIOD_US), self.choices.get())
    }

    /// The mean interval.
    #[inline(always)]
    pub(crate) fn interval_us(&self) -> u32 {
        let (shortest, choices) = self.intervals();
        shortest.wrapping_add(choices / 2)
    }

    #[inline]
    pub(crate) fn set_interval(&self, period_us: u32, is_fixed: bool) {
        let choices = if is_fixed { 1 } else { period_us | 1 };
        self.shortest_us.set((period_us - choices / 2).wrapping_sub(DEFAULT_PERIOD_US));
        self.choices.set(choices);
    }

    #[inline]
    pub(crate) fn run(&self) -> Run {
        // Acquire: pairs with the Release in `set_run`. Who sees `Stopped` sees every sample.
        match self.run.load(Acquire) & 3 {
            0 => Run::Stopped,
            1 => Run::Background,
            2 => Run::Sampling,
            _ => Run::Counting,
        }
    }

    /// Whether the rings' tails belong to their producers, so that no reader may touch them.
    #[inline(always)]
    pub(crate) fn is_overwriting(&self) -> bool {
        self.mode().contains(Mode::OVERWRITING) && self.run() == Run::Sampling
    }

    #[inline]
    pub(crate) fn set_run(&self, run: Run) {
        // Release: pairs with the Acquire in `run`.
        self.run.store(run as u32, Release);
    }

    /// Lets these events be counted and sampled. Every other setting must have been made.
    #[inline]
    pub(crate) fn arm(&self, mode: Mode, events: &[EventSpec]) {
        self.mode.set(mode.bits());
        self.has_one_event.set(usize::from(events.len() == 1));
        for (index, (event, period)) in events.iter().zip(&self.periods).enumerate() {
            period.set(event.period);
            let source = match event.kind {
                KIND_TIMED => Source::TIMER,
                KIND_SOFTWARE => Source(event.id as usize),
                _ => Source::COUNTERS,
            };
            self.listeners(source).add(index);
        }
    }

    #[inline]
    pub(crate) fn disarm(&self) {
        self.listeners.iter().for_each(Listeners::clear);
    }
}
