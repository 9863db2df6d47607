//! What a session measures.

use crate::abi::{Fields, Options};
use crate::format::section_flag;
use crate::kernel::Event;
use crate::store::{EventSpec, Section};

/// What a session measures. [`Profiler::start`](crate::Profiler::start) checks it.
///
/// ```
/// use kernel_prof::{Config, Event, Software};
///
/// let every_millisecond = Config::timed(1000);
/// let allocations = Config::new(Event::Software(Software::Allocation), 1).only_tasks(&[7]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Config<'a> {
    pub(crate) section: Section,
    pub(crate) tasks: &'a [u64],
    pub(crate) processes: &'a [u64],
    pub(crate) follows_children: bool,
    pub(crate) counts_only: bool,
    /// The timer's period, if the caller has settled it. The timed events are then only labels.
    pub(crate) timer_us: Option<u32>,
    /// For a reader whose format cannot say that ticks were skipped.
    pub(crate) keeps_oldest: bool,
}

impl<'a> Config<'a> {
    /// With no events yet.
    #[inline(always)]
    pub(crate) const fn empty() -> Self {
        let mut section = Section::new();
        section.fields = Fields::IP.union(Fields::CALLCHAIN).bits();
        Self {
            section,
            tasks: &[],
            processes: &[],
            follows_children: false,
            counts_only: false,
            timer_us: None,
            keeps_oldest: false,
        }
    }

    /// A sample every `period` occurrences of `event`, in every task.
    pub const fn new(event: Event, period: u32) -> Self {
        Self::empty().and(event, period)
    }

    /// A sample every `period_us` microseconds, in every task.
    pub const fn timed(period_us: u32) -> Self {
        Self::new(Event::Clock, period_us)
    }

    /// Adds an event, up to seven in all. The first timed one sets the timer for the others.
    pub const fn and(mut self, event: Event, period: u32) -> Self {
        self.add(event, period);
        self
    }

    /// The same in place, which spares the C library a copy.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn add(&mut self, event: Event, period: u32) {
        self.section.push(EventSpec::new(event, period));
    }

    /// Labels the session's samples, for `prof --section`.
    pub const fn section(mut self, id: u32) -> Self {
        self.section.id = id;
        self
    }

    /// Samples only these tasks, unless there are none. Counts are never filtered.
    pub const fn only_tasks(self, tasks: &'a [u64]) -> Self {
        Self { tasks, ..self }
    }

    /// Samples only these processes, unless there are none. A sample must pass both lists.
    pub const fn only_processes(self, processes: &'a [u64]) -> Self {
        Self { processes, ..self }
    }

    /// Also samples every task that an admitted one creates from now on.
    pub const fn follow_children(self) -> Self {
        Self { follows_children: true, ..self }
    }

    /// Counts the events, and takes no samples.
    pub const fn count_only(self) -> Self {
        Self { counts_only: true, ..self }
    }

    /// Counts hits in [`Kernel::histograms`](crate::Kernel::histograms) and stores no stacks.
    /// The session must have one event.
    pub const fn histogram(self) -> Self {
        self.with_flag(section_flag::HISTOGRAM)
    }

    /// Counts [`Cycles`](crate::Hardware::Cycles) once per 64, if the counter unit can.
    pub const fn prescaled(self) -> Self {
        self.with_flag(section_flag::PRESCALED)
    }

    /// Makes [`next_interval_us`](crate::Profiler::next_interval_us) give the period every time.
    pub const fn fixed_interval(self) -> Self {
        self.with_flag(section_flag::FIXED_INTERVAL)
    }

    /// Also records what the [`Tracer`](crate::Tracer) is told, of every task. The kernel needs a
    /// [`trace`](crate::Kernel::trace) with a ring for each CPU, and a clock of 32 bits or more.
    pub const fn traced(self) -> Self {
        self.with_flag(section_flag::TRACED)
    }

    /// Chooses what a sample holds in the LiteOS stream.
    pub const fn fields(mut self, fields: Fields) -> Self {
        self.section.fields = fields.bits();
        self
    }

    /// For the device, which takes these as bits.
    #[doc(hidden)]
    pub const fn with_options(mut self, options: Options) -> Self {
        self.set_options(options);
        self
    }

    #[inline(always)]
    const fn set_options(&mut self, options: Options) {
        if options.contains(Options::HISTOGRAM) {
            self.section.flags |= section_flag::HISTOGRAM;
        }
        if options.contains(Options::FIXED_INTERVAL) {
            self.section.flags |= section_flag::FIXED_INTERVAL;
        }
        if options.contains(Options::TRACE) {
            self.section.flags |= section_flag::TRACED;
        }
        self.follows_children |= options.contains(Options::FOLLOW_CHILDREN);
    }

    /// For the C library, which has no stack for a builder's copies. The events are to follow.
    #[doc(hidden)]
    #[inline(always)]
    pub fn without_events(
        id: u32,
        [tasks, processes]: [&'a [u64]; 2],
        options: Options,
        counts_only: bool,
    ) -> Self {
        let mut config = Self { tasks, processes, counts_only, ..Self::empty() };
        config.section.id = id;
        config.set_options(options);
        config
    }

    #[inline(always)]
    pub(crate) const fn is_filtered(&self) -> bool {
        self.tasks.len() + self.processes.len() != 0
    }

    pub(crate) const fn with_flag(mut self, flag: u32) -> Self {
        self.section.flags |= flag;
        self
    }
}
