//! What the profiler asks of the kernel that embeds it, and the plain types that they exchange.

mod architecture;
mod counter;
mod event;
mod histogram;
mod registers;
mod task;
mod trace;
mod window;

use core::fmt;
use core::ops::RangeInclusive;

pub use architecture::Arch;
pub use counter::{Counter, CounterUnit};
pub use event::{Event, Hardware, Software};
pub use histogram::Histogram;
pub use registers::{Context, Registers};
pub use task::{Leaving, Mapping, Task};
pub use trace::Trace;
pub use window::Window;

/// The kernel's side of the profiler. Only [`window`](Self::window) is required.
///
/// The methods marked **interrupt** are called while sampling, perhaps in an NMI. They must not
/// lock, wait, allocate, panic or fault, nor use the floating-point unit.
pub trait Kernel {
    /// The architecture whose stacks are walked. Only tests name another than the target's.
    const ARCH: Arch = Arch::NATIVE;

    /// Whether its answers are known only at run time, as the C library's are.
    #[doc(hidden)]
    const IS_DYNAMIC: bool = false;

    /// **Interrupt.** Memory around `address` that a walk may read: the current stack, all of RAM,
    /// or one page. A window that does not hold `address` counts as none.
    ///
    /// For [`Space::User`] it must be memory that the current task itself may read.
    fn window(&self, address: usize, space: Space) -> Option<Window>;

    /// **Interrupt.** The kernel's code, or any fixed part of it.
    ///
    /// Its checksum lets `prof` refuse the wrong ELF, and its bounds tell return addresses from
    /// data. Without it, a caller is missing wherever a sample lands outside a frame.
    fn code(&self) -> Option<Window> {
        None
    }

    /// **Interrupt.** Whether `address` is in code. Override it for modules, for functions in
    /// RAM, and for exact user stacks: a word from the top of a stack is kept only if it is.
    fn is_code(&self, address: usize, space: Space) -> bool {
        space == Space::Kernel && self.code().is_some_and(|code| code.contains(address))
    }

    /// **Interrupt.** The table that `prof unwind-table` made for this image: the space from
    /// [`reserve_unwind_table!`](crate::reserve_unwind_table), or bytes that the kernel has loaded.
    ///
    /// With one, kernel stacks are walked by it and need no frame pointers. A loaded table is
    /// accepted only if [`code`](Self::code) shows it to match.
    #[inline(always)]
    fn unwind_table(&self) -> Option<&[u8]> {
        None
    }

    /// The image's GNU build id, if it has one.
    fn build_id(&self) -> &[u8] {
        &[]
    }

    /// **Interrupt.** This CPU's number, from 0. Samples on a CPU that has no ring count as lost.
    ///
    /// The default is right only if a single CPU ever calls the profiler's hooks.
    fn cpu(&self) -> usize {
        0
    }

    /// **Interrupt.** A clock that all CPUs share, in ticks. It may be a raw counter of 16, 24 or
    /// 32 bits that counts up: `prof` undoes its wraps.
    fn now(&self) -> u64 {
        0
    }

    /// How many ticks of [`now`](Self::now) make a second; 0 if there is no clock.
    fn clock_hz(&self) -> u64 {
        0
    }

    /// **Interrupt.** The task on this CPU.
    fn task(&self) -> Task {
        Task::new(0)
    }

    /// **Interrupt.** The registers saved by a trap or system call that the sampled code is
    /// handling. Level 0 is the innermost, and the user's registers are the last.
    ///
    /// The profiler's own interrupt is not among them.
    fn interrupted(&self, _level: usize) -> Option<Registers> {
        None
    }

    /// Whether [`interrupted`](Self::interrupted) may give anything, if that is cheaper to tell.
    #[doc(hidden)]
    #[inline(always)]
    fn may_have_interrupted(&self) -> bool {
        self.interrupted(0).is_some()
    }

    /// **Interrupt.** The most frames in a sample, at most 255.
    fn max_depth(&self) -> usize {
        64
    }

    /// What kind of interrupt calls [`tick`](crate::Profiler::tick), so that a report can name its
    /// blind spots.
    fn timer(&self) -> Timer {
        Timer::Maskable
    }

    /// The periods that the timer can run at, in microseconds. Others are refused, so the shortest
    /// should leave the machine time for work. A fixed tick gives a range of one.
    ///
    /// These are means: a randomised interval is from half to one and a half times its period.
    fn periods(&self) -> RangeInclusive<u32> {
        10..=u32::MAX / 2
    }

    /// Runs the timer on every CPU at this mean period, in microseconds, or stops it.
    fn set_timer(&self, _period_us: Option<u32>) {}

    /// Whether the kernel reports this event through [`event`](crate::Profiler::event).
    fn has_hook(&self, _event: Software) -> bool {
        false
    }

    /// **Interrupt.** The hardware's counter unit.
    fn counters(&self) -> Option<&dyn CounterUnit> {
        None
    }

    /// **Interrupt.** The histograms that this CPU counts into, one for each range of code. CPUs
    /// may share them, at the price of sharing their cache lines.
    fn histograms(&self, _cpu: usize) -> &[Histogram<'_>] {
        &[]
    }

    /// **Interrupt.** Room for the events of [traced](crate::Config::traced) sessions: see
    /// [`reserve_trace!`](crate::reserve_trace). It must be the same each time.
    #[inline(always)]
    fn trace(&self) -> Option<&Trace> {
        None
    }

    /// **Interrupt.** Called after each sample that leaves its ring at least half full, and when a
    /// ring of trace events reaches half. Set a flag or raise a soft interrupt here, and wake the
    /// reader from there.
    fn half_full(&self) {}

    /// Bounds each [`pump`](crate::Profiler::pump): it then sends one frame, which takes no further
    /// record once it has this many bytes, also after a stop. Call it until it gives `false`.
    ///
    /// A frame costs about 8 bytes of its own, so less than 100 wastes the line.
    fn pump_budget(&self) -> Option<usize> {
        None
    }

    /// Prints a line that LiteOS's `/dev/perf` would print, such as the summary at stop.
    fn log(&self, _line: fmt::Arguments<'_>) {}
}

/// Whose memory an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The kernel's or the firmware's.
    Kernel,
    /// The current user program's.
    User,
}

/// The interrupt that drives timed sampling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timer {
    /// It waits while interrupts are masked, so it cannot see such code.
    Maskable = 0,
    /// An NMI, or a priority that the kernel never masks.
    Unmaskable = 1,
    /// The scheduler's own tick, which also runs in step with the tasks that it wakes.
    SchedulerTick = 2,
}

impl Timer {
    #[doc(hidden)]
    pub const ALL: [Self; 3] = [Self::Unmaskable, Self::Maskable, Self::SchedulerTick];
}
