//! The front of tracing: its memory, and the calls by which a kernel tells what happens.

use core::sync::atomic::AtomicUsize;

use crate::capture::Sampler;
use crate::drain::TRACE_READER;
use crate::format::trace as kind;
use crate::kernel::{Context, Kernel, Leaving, Registers, Task, Trace};
use crate::store::Storage;
use crate::store::trace::{self, Entry, Label, Name, interrupt_key};
use crate::sync::Word;

/// Reserves room for trace events. Use it as the body of [`Kernel::trace`](crate::Kernel::trace).
///
/// Each CPU's ring holds `events`, a power of two from 64 on, at about nine words each with the
/// room for stacks and names. An eighth as many objects and interrupts can have names. It is for one
/// profiler: a second with the same kernel would take the first one's events.
///
/// ```
/// # use kernel_prof::{Config, Kernel, Memory, Profiler, Space, Trace, Window};
/// # struct Board;
/// impl Kernel for Board {
/// #   fn window(&self, _: usize, _: Space) -> Option<Window> { None }
/// #   fn clock_hz(&self) -> u64 { 1_000_000 }
///     fn trace(&self) -> Option<&Trace> {
///         kernel_prof::reserve_trace!(cpus: 1, events: 256)
///     }
/// }
/// static PROFILER: Profiler<Board, Memory<1, 512>> = Profiler::new(Board);
///
/// PROFILER.start(&Config::timed(1000).traced())?;
/// PROFILER.tracer().begin("control loop", Some(2000));
/// PROFILER.tracer().end("control loop");
/// # Ok::<(), kernel_prof::Error>(())
/// ```
#[macro_export]
macro_rules! reserve_trace {
    (cpus: $cpus:expr, events: $events:expr $(,)?) => {{
        use ::core::sync::atomic::AtomicUsize;
        const WORDS: usize = $crate::Trace::words($cpus, $events)
            .expect("a trace needs a CPU, and a power of two of events from 64 to 262,144");
        static MEMORY: [AtomicUsize; WORDS] = [const { AtomicUsize::new(0) }; WORDS];
        // SAFETY: the memory is zeroed, and nothing else can name it.
        static TRACE: $crate::Trace =
            unsafe { $crate::Trace::new(&MEMORY, $cpus, $events) }.unwrap();
        ::core::option::Option::Some(&TRACE)
    }};
}

impl Trace {
    /// How many words [`new`](Self::new) needs. `None` if a size is out of range.
    #[must_use]
    pub const fn words(cpus: usize, events: usize) -> Option<usize> {
        trace::words(cpus, events)
    }

    /// Room that is sized at run time. `None` if there are too few `words`.
    ///
    /// # Safety
    /// The words must be zero, and nothing else may ever write them.
    #[must_use]
    pub const unsafe fn new(
        words: &'static [AtomicUsize],
        cpus: usize,
        events: usize,
    ) -> Option<Self> {
        match Self::words(cpus, events) {
            Some(needed) if needed <= words.len() => {
                // SAFETY: a `Word` is an atomic of this size and alignment.
                let words =
                    unsafe { core::slice::from_raw_parts(words.as_ptr().cast::<Word>(), needed) };
                let (stride, reader) =
                    (trace::lane_words(events), (&raw const TRACE_READER).cast());
                Some(Self { words, cpus, events, stride, reader })
            }
            _ => None,
        }
    }
}

/// Tells a [traced](crate::Config::traced) session what the kernel does, so that `prof` can say why
/// a task waits or is late. It comes from [`Profiler::tracer`](crate::Profiler::tracer).
///
/// Every call is safe in any context and never waits. One that interrupts another is kept. Outside
/// a traced session an event costs a load and a branch. But a core without compare-and-swap masks
/// interrupts in its place, so there an NMI handler must make no such call.
///
/// An event is of the task or the interrupt that its CPU is running. An object is known by any
/// number that is its own, best its address.
pub struct Tracer<'a, K, S>(pub(crate) &'a Sampler<K, S>);

impl<K, S> Clone for Tracer<'_, K, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, S> Copy for Tracer<'_, K, S> {}

impl<K: Kernel, S: Storage> Tracer<'_, K, S> {
    /// Whether events are being recorded, for a hook that has work to do before it can report.
    #[must_use]
    #[inline(always)]
    pub fn is_on(self) -> bool {
        self.0.is_tracing()
    }

    #[inline(always)]
    fn record(self, label: Label, subject: usize, extra: usize) {
        if self.is_on() {
            self.0.trace(label, subject, extra);
        }
    }

    #[inline(always)]
    fn record_text(self, label: Label, name: Name, extra: usize) {
        self.record(label.with_measure(name.limit), name.address, extra);
    }

    /// This CPU turns to `next`, and `left` says why the task before stops. A higher `priority` is
    /// more urgent; with it, `prof` can tell a priority inversion.
    #[inline(always)]
    pub fn switch(self, next: Task, priority: Option<u8>, left: Leaving) {
        if self.is_on() {
            let label = Label::new(kind::SWITCH).with_detail(left as u8);
            self.0
                .trace_task(label.with_measure(kind::rank(next.idle, priority) as usize), next.id);
        }
    }

    /// The task with this id becomes ready. `by` says whether the running task is the cause, or an
    /// interrupt.
    #[inline(always)]
    pub fn wake(self, id: u64, by: Context) {
        if self.is_on() {
            self.0.trace_task(Label::new(kind::WAKE).with_detail(by as u8), id);
        }
    }

    /// The running task begins to wait for an object, or for time to pass if that is 0. It sleeps
    /// if a [`switch`](Self::switch) follows, and otherwise spins until [`acquire`](Self::acquire).
    #[inline(always)]
    pub fn wait(self, object: usize) {
        self.record(Label::new(kind::WAIT), object, 0);
    }

    /// The same with the caller's stack, which costs about as much time and stack as a tick.
    #[inline(always)]
    pub fn wait_here(self, object: usize) {
        if self.is_on() {
            self.wait_at_caller(object);
        }
    }

    /// Never inlined, so that the first return address is the hook's place in the kernel.
    #[inline(never)]
    fn wait_at_caller(self, object: usize) {
        self.0.trace_wait(object, &Registers::of_caller());
    }

    /// The same with the stack under `registers`, for a scheduler that runs on a stack of its own.
    #[inline(always)]
    pub fn wait_at(self, object: usize, registers: &Registers) {
        if self.is_on() {
            self.0.trace_wait(object, registers);
        }
    }

    /// The running task has taken a lock.
    #[inline(always)]
    pub fn acquire(self, lock: usize) {
        self.record(Label::new(kind::ACQUIRE), lock, 0);
    }

    /// It lets go of one. Call this while it still holds the lock.
    #[inline(always)]
    pub fn release(self, lock: usize) {
        self.record(Label::new(kind::RELEASE), lock, 0);
    }

    /// The handler of this interrupt begins. On Cortex-M, give the exception's number, as IPSR has it.
    #[inline(always)]
    pub fn enter(self, interrupt: u32) {
        self.record(Label::new(kind::ENTER), interrupt as usize, 0);
    }

    /// The innermost handler ends.
    #[inline(always)]
    pub fn exit(self) {
        self.record(Label::new(kind::EXIT), 0, 0);
    }

    /// Marks a moment. Of this and every name, 63 bytes are kept.
    #[inline(always)]
    pub fn mark(self, name: impl Into<Name>) {
        self.record_text(Label::new(kind::MARK), name.into(), 0);
    }

    /// A span begins, which should end within `deadline_us` microseconds.
    #[inline(always)]
    pub fn begin(self, name: impl Into<Name>, deadline_us: Option<u32>) {
        let label = Label::new(kind::BEGIN).with_detail(deadline_us.map_or(0, |_| kind::HAS_MORE));
        self.record_text(label, name.into(), deadline_us.unwrap_or(0) as usize);
    }

    /// The span of this name ends. It may have begun in another task, or in an interrupt.
    #[inline(always)]
    pub fn end(self, name: impl Into<Name>) {
        self.record_text(Label::new(kind::END), name.into(), 0);
    }

    /// Names an object, also before any session. `prof` names a `static` one by itself. The kernel
    /// makes the calls about one object one at a time.
    pub fn name_object(self, object: usize, name: impl Into<Name>) {
        self.set_name(object as u64, Some(name.into()));
    }

    /// An object is gone, and its number may be used again.
    pub fn forget_object(self, object: usize) {
        self.set_name(object as u64, None);
    }

    /// Names an interrupt, also before any session.
    pub fn name_interrupt(self, interrupt: u32, name: impl Into<Name>) {
        self.set_name(interrupt_key(interrupt), Some(name.into()));
    }

    #[inline(always)]
    fn set_name(self, key: u64, name: Option<Name>) {
        self.0.kernel.trace().inspect(|trace| trace.names().set(key, name));
    }
}

/// For the C library, whose header has the rest of each call.
#[doc(hidden)]
impl<K: Kernel, S: Storage> Tracer<'_, K, S> {
    /// A word that is not 0 while events are being recorded.
    pub fn flag_for_c(self) -> *const usize {
        core::ptr::from_ref(&self.0.store.settings.traced_session).cast()
    }

    /// # Safety
    /// The three must be what one of the calls above would record.
    #[inline(always)]
    pub unsafe fn record_for_c(self, label: u32, subject: usize, extra: usize) {
        self.0.trace_in_line(Entry { label: Label(label as usize), subject, extra });
    }

    /// # Safety
    /// The label must be that of a switch or a wake-up.
    #[inline(always)]
    pub unsafe fn record_task_for_c(self, label: u32, id: u64) {
        self.0.trace_in_line(self.0.entry_of_task(Label(label as usize), id));
    }
}
