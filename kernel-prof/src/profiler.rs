//! The profiler's front. It owns the parts, and hands each stage only what it needs.

mod flight;

use core::mem::offset_of;

use crate::capture::{self, Registrar, Sampler, Spaces};
use crate::drain::{self, Drain, Outlet, Stats};
use crate::error::Error;
use crate::format::{Form, text};
use crate::kernel::{Event, Kernel, Mapping, Registers, Software, Task};
use crate::session::{self, Config, Control, Session, Summary};
use crate::store::settings::{Run, Source};
use crate::store::{Memory, Storage, Store};
use crate::sync::{Hook, Lock, lock};
use crate::tracer::Tracer;
use crate::walk;

/// The profiler. It starts as all zeroes, so a `static` one takes no room in the image.
///
/// | for | methods |
/// |---|---|
/// | sampling | [`tick`](Self::tick), [`event`](Self::event), [`overflow`](Self::overflow) |
/// | control | [`start`](Self::start), [`stop`](Self::stop), [`drain`](Self::drain) |
/// | naming tasks | [`task_created`](Self::task_created) and the other `task_` methods |
/// | tracing | [`tracer`](Self::tracer) |
/// | reading | [`pump`](Self::pump), [`pump_text`](Self::pump_text), [`stats`](Self::stats) |
///
/// No call waits for one that it has interrupted: a control call that meets another, or a reader
/// that meets another, answers [`Error::Contended`] instead.
#[repr(C)]
pub struct Profiler<K, S> {
    outlet: Outlet<K, S>,
    control: Lock<Control<K, S>>,
    spaces: Spaces<K, S>,
    sampler: Sampler<K, S>,
}

impl<K: Kernel, const C: usize, const R: usize, const P: usize, const T: usize, const M: usize>
    Profiler<K, Memory<C, R, P, T, M>>
{
    /// A stopped profiler that holds its own memory.
    pub const fn new(kernel: K) -> Self {
        Self::with_memory(kernel, Memory::new())
    }
}

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// A stopped profiler on a [`RawMemory`](crate::RawMemory).
    pub const fn with_memory(kernel: K, memory: S) -> Self {
        let (control, outlet) = (Lock::new(Control::new()), Outlet::new());
        let (thin_out, overwrite, admits) = (Hook::new(), Hook::new(), Hook::new());
        let sampler = Sampler { kernel, store: Store::new(memory), thin_out, overwrite, admits };
        Self { outlet, control, spaces: Spaces::new(), sampler }
    }

    /// For the C library, where a whole profiler would pass through the caller's stack. Zeroed
    /// memory is one, once the kernel and the storage have been written to these two places.
    #[doc(hidden)]
    pub const PLACES: (usize, usize) =
        (offset_of!(Self, sampler.kernel), offset_of!(Self, sampler.store.memory));

    /// The kernel's side, as it was given.
    #[inline(always)]
    pub const fn kernel(&self) -> &K {
        &self.sampler.kernel
    }

    /// For reporting switches, waits, locks, interrupts and spans.
    #[inline(always)]
    pub const fn tracer(&self) -> Tracer<'_, K, S> {
        Tracer(&self.sampler)
    }

    #[inline(always)]
    pub(crate) fn store(&self) -> &Store<S> {
        &self.sampler.store
    }

    #[inline(always)]
    fn registrar(&self) -> Registrar<'_, K, S> {
        Registrar { sampler: &self.sampler, spaces: &self.spaces }
    }

    /// Takes the control lock, for anything but a start.
    #[inline(always)]
    pub(crate) fn control(&self) -> Result<Session<'_, K, S>, Error> {
        let control = lock(&self.control, self.store().memory.cpus())?;
        Ok(Session { kernel: self.kernel(), store: self.store(), outlet: &self.outlet, control })
    }

    /// The same for the start of this session. It links only what that needs.
    #[inline(always)]
    pub(crate) fn control_for(
        &self,
        config: &Config<'_>,
        overwrites: bool,
    ) -> Result<Session<'_, K, S>, Error> {
        match overwrites {
            true => self.sampler.expect_overwriting(),
            false => self.sampler.expect_thinning(),
        }
        if config.is_filtered() {
            self.sampler.expect_filters();
        }
        self.control()
    }

    #[inline(always)]
    pub(crate) fn reader(&self) -> Result<Drain<'_, K, S>, Error> {
        self.outlet.claim(self.kernel(), self.store())
    }
}

/// Sampling. These calls never wait, and are safe in any context, an NMI included. One that meets
/// another on the same CPU still counts its event, and counts its sample as lost.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Takes a timed sample of the code that `registers` were saved from.
    #[inline(always)]
    pub fn tick(&self, registers: &Registers) {
        self.tick_late(registers, 0);
    }

    /// The same, from a timer that knows that it fired `late_us` microseconds after it was due.
    /// The sample then also stands for the ticks that were missed. If it is lost, or goes to a
    /// histogram, it counts as one.
    #[inline(always)]
    pub fn tick_late(&self, registers: &Registers, late_us: u32) {
        self.sampler.tick(registers, late_us);
    }

    /// Reports one software event, and samples the caller's stack if one is due. Unless the
    /// session has this event, it costs a load and a branch.
    ///
    /// The caller may be preempted. Its CPU's samples then count as lost until it has gone on.
    #[inline(always)]
    pub fn event(&self, event: Software) {
        if self.store().settings.listeners(Source::hook(event)).are_any() {
            self.sample_caller(event);
        }
    }

    /// Never inlined, so that the first return address is the hook's place in the kernel.
    #[inline(never)]
    fn sample_caller(&self, event: Software) {
        self.sampler.fire(Source::hook(event), u32::MAX, &Registers::of_caller(), 0);
    }

    /// Handles the counter unit's interrupt: one sample for each counter that overflowed.
    pub fn overflow(&self, registers: &Registers) {
        if let Some(unit) = self.kernel().counters() {
            unit.service(&mut |counter| {
                let event = self.store().settings.listeners(Source::COUNTERS).nth(counter);
                self.sampler.fire(Source::COUNTERS, event, registers, 0);
            });
        }
    }

    /// How many microseconds to set the timer to for this CPU's next tick.
    ///
    /// It is uniform from half the period to one and a half, so the next tick falls anywhere in
    /// the cycle of work that has the same period, and the mean is the period.
    #[inline]
    pub fn next_interval_us(&self) -> u32 {
        let lane = self.store().memory.lane(self.kernel().cpu());
        capture::next_interval_us(&self.store().settings, lane.map(|lane| lane.cpu))
    }

    /// The registers of the kernel code that a plain handler interrupted, found from the
    /// handler's own frame.
    ///
    /// `handler` is [`Registers::here`], taken in the first function that the kernel's entry code
    /// calls, and that entry code must leave the frame pointer alone. `pc` is the interrupted
    /// address, from `ELR_EL1`, `sepc` or the like.
    ///
    /// The stack pointer and the link register stay unknown, so a sample outside a frame lacks
    /// its caller, and an unwind table cannot be used.
    #[must_use]
    #[inline]
    pub fn registers_behind(&self, handler: &Registers, pc: usize) -> Registers {
        // Misaligned, so that the walk says that it broke off, rather than that it is complete.
        Registers::new(pc, 0, walk::frame_pointer_behind(self.kernel(), handler.fp).unwrap_or(1))
    }
}

/// Control. It works whatever the reader is doing, also from inside the pump's callback.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Starts a session, and zeroes the counts. Unread samples of earlier sessions stay, but a
    /// background session is ended and its samples are discarded.
    ///
    /// # Errors
    /// [`Error::Busy`] if a session is running, [`Error::NoRoom`] if a ring is still full or the
    /// histograms are still unread, or what is wrong with `config`.
    pub fn start(&self, config: &Config<'_>) -> Result<(), Error> {
        self.control_for(config, false)?.start(config)
    }

    /// Starts timed sampling that gives way to any other session, and returns after each
    /// [`drain`](Self::drain). Called at boot, it lets `prof FILE -n` show the boot.
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub fn start_background(&self, period_us: u32) -> Result<(), Error> {
        self.control_for(&Config::timed(period_us), false)?.start_background(period_us)
    }

    /// Stops the session, if one is running. Once this has succeeded no sample is under way, but
    /// for one that the caller has itself interrupted. A flight recorder needs that to end too.
    ///
    /// # Errors
    /// Only [`Error::Contended`], also if another CPU does not finish its sample. No further one
    /// begins then, but the session is not over until a stop succeeds.
    pub fn stop(&self) -> Result<(), Error> {
        self.control()?.stop()
    }

    /// For a panic handler: stops the session whatever calls were under way. Then
    /// [`pump`](Self::pump) until it gives `false`. The timer and the counters are left running,
    /// since stopping them could wait for a CPU that has halted.
    ///
    /// # Safety
    /// No control or reading call that is under way, on any CPU, may ever continue.
    pub unsafe fn stop_for_panic(&self) {
        // SAFETY: the holders of these locks, if any, never run again.
        unsafe {
            self.control.force_unlock();
            self.outlet.seize(self.kernel());
        }
        if let Ok(mut session) = self.control() {
            session.abort();
        }
    }

    /// Whether a session is running. Safe in any context.
    pub fn is_running(&self) -> bool {
        self.store().settings.run() != Run::Stopped
    }

    /// Discards what has not been read, and zeroes the hit counts. If nothing is running, the
    /// background session starts again. A reader at work first completes its frame.
    ///
    /// # Errors
    /// [`Error::Contended`], or [`Error::Busy`] while a flight recorder runs.
    pub fn drain(&self) -> Result<(), Error> {
        self.control()?.discard()
    }

    /// Describes the running or the last session.
    ///
    /// # Errors
    /// Only [`Error::Contended`].
    pub fn summary(&self) -> Result<Summary<'_, K, S>, Error> {
        Ok(self.control()?.summary())
    }

    /// Whether this kernel can really count `event`.
    pub fn supports(&self, event: Event) -> bool {
        session::supports(self.kernel(), event)
    }

    /// Checks the table that [`Kernel::unwind_table`] now gives against the code, and lets samples
    /// use it if it is good. It reads all of both, so it is not for a handler.
    ///
    /// A start trusts a table that was filled into the image, and checks any other that is new to
    /// it. So call this to learn the result, after changing the table or the code, or after handing
    /// a table over while a session runs.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the kernel gives no table. [`Error::Invalid`] if it was never
    /// filled in, is damaged, or was made from another build: samples then have no kernel callers.
    #[inline]
    pub fn check_unwind_table(&self) -> Result<(), Error> {
        session::check_table(self.kernel(), self.store())
    }
}

/// Telling the profiler of tasks. These calls never wait, and work in a critical section and
/// before any session. The kernel makes those about one process one at a time. What finds no room
/// stays unknown to the host; it is never wrong.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// A task is about to run for the first time. It takes its parent's name. It shares the
    /// mappings of its process or, as the first task of one, gets a copy of its parent's.
    pub fn task_created(&self, task: Task, parent: Option<u64>) {
        self.registrar().created(&task, parent.as_ref());
    }

    /// A task has this name now, of which 63 bytes are kept. It need not have been announced.
    pub fn task_named(&self, task: Task, name: &[u8]) {
        self.registrar().named(&task, name);
    }

    /// A task runs a new program, whose mappings the kernel reports next. The first argument
    /// becomes its name, and 210 bytes of arguments are kept.
    pub fn task_executed<'a>(&self, task: Task, arguments: impl IntoIterator<Item = &'a [u8]>) {
        self.outlet.expect_details();
        self.registrar().executed(&task, arguments.into_iter());
    }

    /// Code has been mapped into a task's process. It replaces every mapping that it overlaps.
    pub fn task_mapped(&self, id: u64, mapping: &Mapping<'_>) {
        self.outlet.expect_details();
        self.registrar().mapped(id, mapping);
    }

    /// A task has ended, and its id may be used again.
    pub fn task_exited(&self, id: u64) {
        self.registrar().exited(id);
    }
}

/// Reading without a device. A kernel uses either these or a [`Device`](crate::Device)'s reads.
impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Gives `write` the native stream's next bytes, and says whether there were any.
    ///
    /// While a session runs this sends at most one frame, of about a kilobyte, and only once
    /// enough samples have gathered to be worth one, so an idle loop can call it all the time.
    /// After [`stop`](Self::stop) or [`finish`](Self::finish) it sends all that is left.
    /// [`Kernel::pump_budget`] makes each call do less. `write` may block, and may make any call
    /// but another pump.
    ///
    /// # Errors
    /// Only [`Error::Contended`], as when this has preempted another pump.
    pub fn pump(&self, mut write: impl FnMut(&[u8])) -> Result<bool, Error> {
        self.pump_as(Form::BINARY, &mut write)
    }

    /// The same as printable lines of at most 79 columns, for a console that also carries the
    /// log. `print` adds the line end. `prof` reads the saved log as it is.
    ///
    /// # Errors
    /// As for [`pump`](Self::pump).
    pub fn pump_text(&self, mut print: impl FnMut(&str)) -> Result<bool, Error> {
        self.pump_as(Form::TEXT, &mut |line| print(text::without_end(line)))
    }

    /// For the C library, whose lines keep their NUL.
    #[doc(hidden)]
    pub fn pump_as(&self, form: Form, out: &mut dyn FnMut(&[u8])) -> Result<bool, Error> {
        Ok(self.reader()?.pump(form, out))
    }

    /// Makes the native stream end after the samples that are queued now, with its totals. The
    /// session goes on, and a new stream follows.
    ///
    /// # Errors
    /// [`Error::Busy`] while a flight recorder runs.
    pub fn finish(&self) -> Result<(), Error> {
        if self.store().settings.is_overwriting() {
            return Err(Error::Busy);
        }
        self.outlet.end_stream(self.kernel(), self.store());
        Ok(())
    }

    /// Accounts for every sample.
    ///
    /// # Errors
    /// None in this version.
    pub fn stats(&self) -> Result<Stats, Error> {
        Ok(drain::stats(self.kernel(), self.store()))
    }
}
