//! The preset for firmware that starts through `cortex-m-rt`, on one core.

mod clock;
#[cfg(feature = "trace")]
mod cycles;
mod macros;
mod systick;

use core::marker::PhantomData;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use clock::Clock;
use cortex_m::peripheral::SYST;
use cortex_m::register::msp;
use kernel_prof::{
    Error, Kernel, Memory, Profiler, Registers, Space, Storage, Task, Window, linker_window,
};
pub use systick::SysTick;

/// The memory of a preset that names none: 1,024 words of samples, and 128 call paths.
pub type DefaultMemory = Memory<1, 1024, 128>;

/// The timer whose interrupt takes the samples.
pub trait SampleTimer {
    /// Clears the interrupt, and has it come again after this many microseconds, or never. Each
    /// interrupt calls this, so it must not lock, wait or panic.
    fn fire_in(microseconds: Option<u32>);

    /// In the interrupt, how many microseconds ago it was due. With this, the ticks that masked
    /// code held off are counted.
    fn late_us() -> u32 {
        0
    }

    /// As [`Kernel::periods`]. An interval is up to one and a half times its period.
    fn periods() -> RangeInclusive<u32> {
        100..=40_000
    }

    /// The rate of [`clock`](Self::clock), if there is one. The feature `trace` needs it.
    fn clock_hz() -> Option<u64> {
        None
    }

    /// A counter of 32 or 64 bits, as [`Kernel::now`]. Any context reads it.
    fn clock() -> u64 {
        0
    }
}

/// What knows the running task.
pub trait Scheduler {
    /// As [`Kernel::task`].
    fn task() -> Task;
}

/// Firmware without tasks.
impl Scheduler for () {
    fn task() -> Task {
        Task::new(0)
    }
}

/// The [`Kernel`] of the presets.
pub struct Firmware<T = SysTick, R = ()> {
    clock: Clock,
    /// Relaxed: there is one core.
    period_us: AtomicU32,
    parts: PhantomData<fn() -> (T, R)>,
}

impl<T, R> Firmware<T, R> {
    #[doc(hidden)]
    #[allow(clippy::new_without_default, reason = "only the macros make one")]
    pub const fn new() -> Self {
        Self { clock: Clock::new(), period_us: AtomicU32::new(0), parts: PhantomData }
    }
}

impl<T: SampleTimer, R: Scheduler> Kernel for Firmware<T, R> {
    /// The part of the main stack that is in use. RAM's bounds would not do: flip-link moves them
    /// above the stack, and a `memory.x` may put the stack in another bank.
    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        unsafe extern "C" {
            static _stack_end: u8;
            static _stack_start: u8;
        }
        let stack = &raw const _stack_end as usize..&raw const _stack_start as usize;
        let sp = msp::read() as usize;
        // SAFETY: the processor runs on this stack, and has filled it from its top down to here.
        stack.contains(&sp).then(|| unsafe { Window::new(sp..stack.end) })
    }

    fn code(&self) -> Option<Window> {
        // SAFETY: the processor runs this code, and reads its constants from among it.
        Some(unsafe { linker_window!(__stext..__etext) })
    }

    fn now(&self) -> u64 {
        if T::clock_hz().is_some() { T::clock() } else { self.clock.microseconds() }
    }

    fn clock_hz(&self) -> u64 {
        T::clock_hz().unwrap_or(1_000_000)
    }

    /// The sum of the timer's intervals is too coarse for a trace.
    #[cfg(feature = "trace")]
    fn trace(&self) -> Option<&kernel_prof::Trace> {
        const EVENTS: usize = match option_env!("KERNEL_PROF_EVENTS") {
            None => 256,
            Some(text) => match usize::from_str_radix(text, 10) {
                Ok(events) => events,
                Err(_) => panic!("KERNEL_PROF_EVENTS must be a number"),
            },
        };
        T::clock_hz().and(kernel_prof::reserve_trace!(cpus: 1, events: EVENTS))
    }

    fn task(&self) -> Task {
        R::task()
    }

    fn periods(&self) -> RangeInclusive<u32> {
        T::periods()
    }

    fn set_timer(&self, period_us: Option<u32>) {
        self.period_us.store(period_us.unwrap_or(0), Relaxed);
        self.clock.expect(period_us.unwrap_or(0));
        T::fire_in(period_us);
    }

    fn pump_budget(&self) -> Option<usize> {
        Some(256)
    }
}

/// Gives SysTick to the profiler, and starts it at the [rate of a console](crate::CONSOLE_RATE).
///
/// For another rate, call [`SysTick::claim`] and the profiler's own `start`.
///
/// # Errors
/// [`Error::BadPeriod`] if the core runs at less than 1 MHz, and as for [`Profiler::start`].
pub fn start<R: Scheduler, S: Storage>(
    profiler: &Profiler<Firmware<SysTick, R>, S>,
    systick: SYST,
    core_hz: u32,
) -> Result<(), Error> {
    SysTick::claim(systick, core_hz);
    profiler.start(&crate::CONSOLE_RATE)
}

/// The timer's interrupt.
#[doc(hidden)]
#[inline(always)]
pub fn sample<T: SampleTimer, R: Scheduler, S: Storage>(
    profiler: &Profiler<Firmware<T, R>, S>,
    registers: &Registers,
) {
    // A tick that was pending at the stop must not start the timer again.
    if !profiler.is_running() {
        return T::fire_in(None);
    }
    let (late_us, kernel) = (T::late_us(), profiler.kernel());
    kernel.clock.advance(late_us);
    let period_us = kernel.period_us.load(Relaxed).max(1);
    let (missed_us, wait_us) = catch_up(late_us, period_us, profiler.next_interval_us());
    // Before the sample, whose own time would otherwise lengthen each interval.
    kernel.clock.expect(wait_us);
    T::fire_in(Some(wait_us));
    profiler.tick_late(registers, missed_us);
}

/// The whole periods that a late tick has missed, and the time left until the next one.
///
/// Ticks keep to their schedule. If a fresh interval began after each masked section, the code
/// that follows one would lose half a tick to it every time.
#[inline(always)]
fn catch_up(late_us: u32, period_us: u32, interval_us: u32) -> (u32, u32) {
    let into_interval = late_us % period_us;
    let missed_us = late_us - into_interval;
    match interval_us.checked_sub(into_interval) {
        Some(wait_us @ 1..) => (missed_us, wait_us),
        _ => (missed_us.saturating_add(period_us), interval_us + (period_us - into_interval)),
    }
}
