//! The preset for a small x86_64 kernel on one CPU and one stack, which needs no linker script.

mod image;
pub mod pit;
mod stack;

use core::ops::{Range, RangeInclusive};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kernel_prof::{Config, Error, Kernel, Profiler, Space, Storage, Timer, Window};
pub use stack::stack;

/// Defines a profiler, and the NMI's entry point that samples for it.
///
/// ```ignore
/// pc_profiler!(pub static PROFILER, fn nmi_entry);
/// ```
#[macro_export]
macro_rules! pc_profiler {
    ($visibility:vis static $name:ident, $entry_visibility:vis fn $entry:ident) => {
        /// The profiler.
        $visibility static $name: $crate::kernel_prof::Profiler<$crate::pc::Pc, $crate::kernel_prof::Memory<1, 4096, 256>> =
            $crate::kernel_prof::Profiler::new($crate::pc::Pc::new());
        $crate::kernel_prof::x86_64_sampler!($entry_visibility fn $entry => |frame| $name.tick(&frame.registers()));
    };
}

/// About 250 Hz. The PIT's period is fixed, so it is a prime, which no work is likely to share.
const PERIOD_US: u32 = 4001;

/// Empty until it is set, which happens before the first NMI. SeqCst keeps that order.
struct Bounds([AtomicUsize; 2]);

impl Bounds {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 2])
    }

    fn set(&self, range: Range<usize>) {
        self.0[0].store(range.start, SeqCst);
        self.0[1].store(range.end, SeqCst);
    }

    fn window(&self) -> Option<Window> {
        let range = self.0[0].load(SeqCst)..self.0[1].load(SeqCst);
        // SAFETY: only `start` sets bounds, and its caller has vouched for them.
        (!range.is_empty()).then(|| unsafe { Window::new(range) })
    }
}

/// The preset's [`Kernel`].
pub struct Pc {
    stack: Bounds,
    code: Bounds,
}

impl Pc {
    /// For [`Profiler::new`].
    #[must_use]
    #[allow(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Self { stack: Bounds::new(), code: Bounds::new() }
    }
}

impl Kernel for Pc {
    fn window(&self, _address: usize, space: Space) -> Option<Window> {
        self.stack.window().filter(|_| space == Space::Kernel)
    }

    fn code(&self) -> Option<Window> {
        self.code.window()
    }

    fn timer(&self) -> Timer {
        Timer::Unmaskable
    }

    /// None before [`start`], which is what gives us the PIT.
    fn periods(&self) -> RangeInclusive<u32> {
        *pit::PERIODS.start()..=self.stack.window().map_or(0, |_| *pit::PERIODS.end())
    }

    /// A stop leaves the PIT running, since it may also be the kernel's tick.
    fn set_timer(&self, period_us: Option<u32>) {
        if let Some(period_us) = period_us.filter(|_| self.stack.window().is_some()) {
            // SAFETY: `start` has been called, and its caller gave us the PIT.
            unsafe { pit::set_period(period_us) };
        }
    }
}

/// Has the PIT raise NMIs on this CPU, and starts sampling at about 250 Hz.
///
/// `physical_memory` is where the kernel sees physical address 0. The I/O APIC is taken to be at
/// its usual address, with the PIT on input 2.
///
/// # Safety
/// - The IDT's NMI entry is in place.
/// - `stack` stays mapped, as do the kernel's code and the ELF headers at the start of its image.
/// - The I/O APIC is mapped, and the demands of [`pit::route_as_nmi`] and [`pit::set_period`] hold.
///
/// # Errors
/// As for [`Profiler::start`].
pub unsafe fn start<S: Storage>(
    profiler: &Profiler<Pc, S>,
    stack: Range<usize>,
    physical_memory: usize,
) -> Result<(), Error> {
    const IO_APIC: usize = 0xFEC0_0000;
    const PIT_INPUT: u8 = 2;
    profiler.kernel().stack.set(stack);
    // SAFETY: the caller's promises.
    unsafe {
        profiler.kernel().code.set(image::code().unwrap_or_default());
        pit::route_as_nmi((physical_memory + IO_APIC) as *mut u32, PIT_INPUT);
    }
    profiler.start(&Config::timed(PERIOD_US))
}
