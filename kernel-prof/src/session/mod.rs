//! Configuring, starting and stopping.

mod check;
mod config;
mod counters;
mod overwriting;
mod summary;
mod table;

pub(crate) use check::supports;
pub use config::Config;
pub use summary::Summary;
pub(crate) use table::check_table;

use crate::drain::Outlet;
use crate::error::Error;
use crate::format::section_flag::{BACKGROUND, FIXED_INTERVAL, HISTOGRAM, OVERWRITING, TRACED};
use crate::kernel::{CounterUnit, Kernel};
use crate::store::gate::Wait;
use crate::store::record::Kind;
use crate::store::settings::{DEFAULT_PERIOD_US, Mode, Run, Source};
use crate::store::{Section, Storage, Store};
use crate::sync::Guard;

/// What the control lock guards.
#[repr(C)]
pub(crate) struct Control<K, S> {
    counts_only: bool,
    /// The background session's period, or 0 if the kernel wants none.
    background_us: u32,
    /// Set by `start_background`, so that a kernel that never calls it carries no code to end one.
    discard_background: Option<Step<K, S>>,
    started_at: u64,
    stopped_at: u64,
}

type Step<K, S> = fn(&mut Session<'_, K, S>) -> Result<(), Error>;

impl<K, S> Control<K, S> {
    pub(crate) const fn new() -> Self {
        Self {
            counts_only: false,
            background_us: 0,
            discard_background: None,
            started_at: 0,
            stopped_at: 0,
        }
    }
}

/// The holder of the control lock.
pub(crate) struct Session<'a, K, S> {
    pub(crate) kernel: &'a K,
    pub(crate) store: &'a Store<S>,
    pub(crate) outlet: &'a Outlet<K, S>,
    pub(crate) control: Guard<'a, Control<K, S>>,
}

impl<'a, K: Kernel, S: Storage> Session<'a, K, S> {
    /// The number of the running or the last session.
    pub(crate) fn number(&self) -> u32 {
        self.section().number
    }

    /// The running or the last session. It lies in the block, where a dump shows it.
    #[inline(always)]
    fn section(&self) -> &Section {
        // SAFETY: we hold the control lock, and write it only through `&mut self`.
        unsafe { &*self.store.memory.block().section.get() }
    }

    /// Whether a start would be refused for what it asks, or because a session runs. Gives the
    /// period that the timer would run at.
    #[inline(always)]
    pub(crate) fn check(&self, config: &Config<'_>) -> Result<Option<u32>, Error> {
        self.refuse_if_running()?;
        if config.section.has(TRACED) && (config.counts_only || !self.can_trace()) {
            return Err(Error::Unsupported);
        }
        check::check(self.kernel, self.store.allow_lists().capacity(), config)
    }

    #[inline(always)]
    fn can_trace(&self) -> bool {
        let has_rings = self.kernel.trace().is_some_and(|it| it.cpus >= self.store.memory.cpus());
        has_rings && self.kernel.clock_hz() != 0
    }

    /// Lets trace events in for this session, or for none if it is 0.
    #[inline(always)]
    fn set_traced(&self, session: u32) {
        if self.kernel.trace().is_some() {
            self.store.settings.traced_session.set(session as usize);
        }
    }

    #[inline(always)]
    pub(crate) fn refuse_if_running(&self) -> Result<(), Error> {
        if self.store.settings.run().is_explicit() { Err(Error::Busy) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn start(&mut self, config: &Config<'_>) -> Result<(), Error> {
        let timer = self.check(config)?;
        self.make_way()?;
        self.begin(config, timer, false)
    }

    /// Leaves nothing armed and every gate free, so that we may stand in for each ring's producer.
    #[inline]
    fn make_way(&mut self) -> Result<(), Error> {
        self.end_background()?;
        if self.wait_for_samplers() == Wait::Free { Ok(()) } else { Err(Error::Contended) }
    }

    /// Starts a session that has passed its check, and has its way.
    #[inline]
    fn begin(
        &mut self,
        config: &Config<'_>,
        timer: Option<u32>,
        overwrites: bool,
    ) -> Result<(), Error> {
        let (section, settings) = (&config.section, &self.store.settings);
        let stores = !config.counts_only;
        // A flight recorder would overwrite the mark of its start in some rings and not in others.
        let is_marked = stores && !overwrites;
        let lacks_bins = || section.has(HISTOGRAM) && self.has_unread_bins();
        if is_marked && (lacks_bins() || !self.has_room(section)) {
            return Err(Error::NoRoom);
        }

        let block = self.store.memory.block();
        block.describe(self.kernel, &self.store.memory);
        // SAFETY: we hold the control lock, and `&mut self` shows that `section` has lent nothing.
        let own = unsafe { &mut *block.section.get() };
        let number = own.number.wrapping_add(1).max(1);
        own.set(section.words().iter().copied());
        own.flags |= if overwrites { OVERWRITING } else { 0 };
        (own.number, self.control.counts_only) = (number, config.counts_only);
        self.control.started_at = self.kernel.now();
        settings.holds_background.set(section.has(BACKGROUND).into());
        if stores {
            self.open_section(is_marked);
        } else {
            settings.set_run(Run::Counting);
        }
        table::adopt_table(self.kernel, self.store);
        self.arm(config, timer, overwrites);
        Ok(())
    }

    /// Hits carry no session, so the bins serve one at a time.
    #[inline]
    fn has_unread_bins(&self) -> bool {
        (0..self.store.memory.cpus())
            .any(|cpu| self.kernel.histograms(cpu).iter().any(|histogram| !histogram.is_empty()))
    }

    /// Whether every ring has room for the start of a section.
    #[inline]
    fn has_room(&self, section: &Section) -> bool {
        self.store.lanes().all(|(_, lane)| lane.push_gap(Kind::Section, section.words(), false))
    }

    /// Tells readers of the section, and if it `is_marked` puts its start in every ring.
    #[inline]
    fn open_section(&self, is_marked: bool) {
        let (section, settings) = (self.section(), &self.store.settings);
        // Readers see these through the Release that pushes the record. If it came first, they
        // could take the new section for one that has already stopped.
        if section.has(HISTOGRAM) {
            settings.histogram_session.set(section.number);
        }
        settings.set_run(if section.has(BACKGROUND) { Run::Background } else { Run::Sampling });
        if is_marked {
            for (_, lane) in self.store.lanes() {
                lane.push_gap(Kind::Section, section.words(), true);
            }
        }
        self.store.memory.block().confirm();
    }

    /// Hands the interrupt its settings, and starts the sources.
    #[inline]
    fn arm(&self, config: &Config<'_>, timer: Option<u32>, overwrites: bool) {
        let (section, settings) = (&config.section, &self.store.settings);
        for (_, lane) in self.store.lanes() {
            lane.cpu.counts.iter().for_each(|count| count.set(0));
            lane.cpu.lateness.set(0);
        }
        self.store.allow_lists().set(config.tasks, config.processes);
        settings.following_session.set(if config.follows_children { self.number() } else { 0 });
        // The background session is there to keep the boot.
        settings.keeps_oldest.set((config.keeps_oldest || section.has(BACKGROUND)).into());
        settings.set_interval(timer.unwrap_or(DEFAULT_PERIOD_US), section.has(FIXED_INTERVAL));
        let mut mode = Mode::empty();
        mode.set(Mode::COUNT_ONLY, config.counts_only);
        mode.set(Mode::OVERWRITING, overwrites);
        mode.set(Mode::HISTOGRAM, section.has(HISTOGRAM));
        mode.set(Mode::FILTERED, config.is_filtered());
        self.set_traced(if section.has(TRACED) { self.number() } else { 0 });
        settings.arm(mode, section.events());
        if timer.is_some() {
            self.kernel.set_timer(timer);
        }
        if let Some(unit) = self.armed_counters() {
            unit.start(&counters::counters(section, config.counts_only));
        }
    }

    #[inline(always)]
    fn armed_counters(&self) -> Option<&'a dyn CounterUnit> {
        let is_armed = || self.store.settings.listeners(Source::COUNTERS).are_any();
        self.kernel.counters().filter(|_| is_armed())
    }

    /// If a CPU does not finish its sample, nothing is armed any more but the session is not over.
    #[inline]
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        let settings = &self.store.settings;
        if settings.run() == Run::Stopped {
            return Ok(());
        }
        self.armed_counters().inspect(|unit| unit.stop());
        if settings.listeners(Source::TIMER).are_any() {
            self.kernel.set_timer(None);
        }
        settings.disarm();
        // A flight recorder's producer also moves the tail, which a stop hands to the reader.
        let tolerated = if settings.is_overwriting() { Wait::Free } else { Wait::Interrupted };
        if self.wait_for_samplers() > tolerated {
            return Err(Error::Contended);
        }
        self.mark_stopped();
        Ok(())
    }

    /// A stop that asks nothing of other CPUs, and that one which has halted cannot prevent. A
    /// source that fires later does nothing.
    pub(crate) fn abort(&mut self) {
        if self.store.settings.run() != Run::Stopped {
            self.store.settings.disarm();
            self.wait_for_samplers();
            self.mark_stopped();
        }
    }

    #[inline]
    fn mark_stopped(&mut self) {
        self.set_traced(0);
        self.control.stopped_at = self.kernel.now();
        self.store.settings.set_run(Run::Stopped);
    }

    /// The worst outcome among the CPUs.
    #[inline]
    fn wait_for_samplers(&self) -> Wait {
        let mut worst = Wait::Free;
        for (cpu, lane) in self.store.lanes() {
            worst = worst.max(lane.cpu.gate.wait(|| cpu == self.kernel.cpu()));
        }
        worst
    }

    pub(crate) fn start_background(&mut self, period_us: u32) -> Result<(), Error> {
        let config = Config::timed(period_us).with_flag(BACKGROUND);
        self.check(&config)?;
        self.outlet.discard(self.kernel, self.store);
        self.control.discard_background = Some(|session| session.discard_background());
        self.start(&config)?;
        self.control.background_us = period_us;
        Ok(())
    }

    /// Ends the background session and discards its samples, if there are any.
    #[inline]
    pub(crate) fn end_background(&mut self) -> Result<(), Error> {
        let holds_background = self.store.settings.holds_background.get() != 0;
        self.control
            .discard_background
            .filter(|_| holds_background)
            .map_or(Ok(()), |step| step(self))
    }

    fn discard_background(&mut self) -> Result<(), Error> {
        // A reader at work frees the rings only after its frame, too late for the next section.
        if self.outlet.is_claimed() && !self.has_room(&Section::LARGEST) {
            return Err(Error::Contended);
        }
        self.stop()?;
        self.outlet.discard(self.kernel, self.store);
        self.store.settings.holds_background.set(0);
        Ok(())
    }

    /// Discards what is unread. If nothing runs, the background session starts again.
    pub(crate) fn discard(&mut self) -> Result<(), Error> {
        if self.store.settings.is_overwriting() {
            return Err(Error::Busy);
        }
        self.outlet.discard(self.kernel, self.store);
        if self.store.settings.run() != Run::Stopped {
            return Ok(());
        }
        self.store.settings.holds_background.set(0);
        match self.control.background_us {
            0 => Ok(()),
            period => match self.start(&Config::timed(period).with_flag(BACKGROUND)) {
                // The reader has yet to make the room.
                Err(Error::NoRoom) => Err(Error::Contended),
                result => result,
            },
        }
    }

    pub(crate) fn summary(&self) -> Summary<'a, K, S> {
        let is_running = self.store.settings.run() != Run::Stopped;
        let end = if is_running { self.kernel.now() } else { self.control.stopped_at };
        Summary {
            kernel: self.kernel,
            store: self.store,
            section: *self.section(),
            counts_only: self.control.counts_only,
            elapsed_ticks: end.wrapping_sub(self.control.started_at),
        }
    }
}
