//! The C kernel's description of itself, and the `Kernel` that it makes.

use core::ffi::{c_char, c_void};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::ops::RangeInclusive;
use core::ptr::slice_from_raw_parts;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use kernel_prof::format::MAX_DEPTH;
use kernel_prof::{Histogram, Kernel, Registers, Software, Space, Task, Timer, Trace, Window};

use crate::registers::kernel_prof_registers;

/// Addresses that can be read without a fault or a side effect.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct kernel_prof_window {
    pub start: *const c_void,
    pub end: *const c_void,
    /// Where `start` is to be read, if not at `start`.
    pub mapped_at: *const c_void,
}

impl kernel_prof_window {
    #[inline(always)]
    fn get(&self) -> Window {
        let mapped_at = if self.mapped_at.is_null() { self.start } else { self.mapped_at };
        // SAFETY: the kernel vouches for every window that it describes.
        unsafe { Window::mapped(self.start.addr()..self.end.addr(), mapped_at.cast()) }
    }
}

/// A thread, or whatever the kernel schedules. Ids are opaque, and may be used again.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct kernel_prof_task {
    /// Its id or handle.
    pub id: u64,
    /// Its process's id; 0 if it is a process of its own.
    pub process: u64,
    /// Whether the CPU has nothing to do.
    pub idle: bool,
}

impl From<&kernel_prof_task> for Task {
    #[inline(always)]
    fn from(task: &kernel_prof_task) -> Self {
        let process = if task.process == 0 { task.id } else { task.process };
        Self::new(task.id).in_process(process).with_idle(task.idle)
    }
}

/// One counter for every 2^shift bytes of code from `start` on.
#[repr(C)]
pub struct kernel_prof_histogram {
    pub start: *const c_void,
    pub shift: u32,
    /// Zeroed, and the profiler's for good.
    pub counters: *mut u32,
    pub counter_count: usize,
}

/// What the profiler is to have room for, and what it may ask of the kernel.
///
/// Only `ring_words`, and one of `stacks` and `window`, are needed: leave the rest zero. Callbacks
/// marked "Interrupt" run while sampling, and must not lock, wait, fault or use the FPU. The other
/// calls may use them too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct kernel_prof_kernel {
    /// CPUs, each with a ring of its own. 0 means 1, which is the most without compare-and-swap.
    pub cpus: usize,
    /// Pointer-sized words in each ring, at least 64. A sample takes about 6, and one a frame.
    /// Up to 24 of those beyond 88 hold the profiler's own state. With an unwind table, up to a
    /// quarter serve its walks, mostly as a cache.
    pub ring_words: usize,
    /// Call paths that the encoder remembers, at 12 bytes each: 0, or a power of two up to 1024.
    pub paths: usize,
    /// Tasks known by name, at about 150 bytes each.
    pub tasks: usize,
    /// Mappings and argument lists, at about 300 bytes each.
    pub mappings: usize,
    /// Makes room for the device calls: 13 KiB, or 9 on a 32-bit target.
    pub device: bool,
    /// The most frames in a sample, up to 255. 0 means 64.
    pub max_depth: usize,

    /// Memory that holds every kernel stack, such as all of RAM.
    pub stacks: kernel_prof_window,
    /// Interrupt. Takes the place of `stacks`: fills in the window around an address, if there is
    /// one. For a user address it must be memory that the current task itself may read.
    pub window: Option<
        unsafe extern "C" fn(address: usize, user: bool, window: *mut kernel_prof_window) -> bool,
    >,
    /// The kernel's code. It identifies the image, and tells return addresses from data.
    pub code: kernel_prof_window,
    /// Interrupt. Whether an address outside `code` is code too: a module's, or a user program's.
    pub is_code: Option<unsafe extern "C" fn(address: usize, user: bool) -> bool>,
    /// The image's GNU build id, which must stay where it is.
    pub build_id: *const u8,
    pub build_id_length: usize,
    /// What `prof unwind-table` filled in: see KERNEL_PROF_RESERVE_UNWIND_TABLE. With one, kernel
    /// stacks need no frame pointers. It must stay where it is.
    pub unwind_table: *const u8,
    pub unwind_table_size: usize,

    /// Interrupt. This CPU's number, from 0. Needed with several `cpus`.
    pub cpu: Option<unsafe extern "C" fn() -> usize>,
    /// Interrupt. A clock that all CPUs share. It may be a raw up-counter of 16, 24 or 32 bits.
    pub now: Option<unsafe extern "C" fn() -> u64>,
    pub clock_hz: u64,
    /// Interrupt. Fills in the task on this CPU.
    pub task: Option<unsafe extern "C" fn(task: *mut kernel_prof_task)>,
    /// Interrupt. Fills in the registers of a trap that the sampled code is handling, if there is
    /// one. Level 0 is the innermost, and the user's are the last.
    pub interrupted:
        Option<unsafe extern "C" fn(level: usize, registers: *mut kernel_prof_registers) -> bool>,

    /// One of KERNEL_PROF_TIMER_*.
    pub timer: u32,
    /// The periods that the timer can run at. 0 means 10 microseconds, and no upper limit.
    pub min_period_us: u32,
    pub max_period_us: u32,
    /// Called by whoever starts or stops a session. Runs the timer on every CPU at this mean period,
    /// or stops it if that is 0.
    pub set_timer: Option<unsafe extern "C" fn(period_us: u32)>,
    /// Bit KERNEL_PROF_EVENT_* is set for each event that kernel_prof_event is called with.
    pub hooks: u32,
    /// The code ranges of histogram mode, which all CPUs share.
    pub histograms: *const kernel_prof_histogram,
    pub histogram_count: usize,

    /// Interrupt. A ring is half full: arrange for the reader to be woken.
    pub half_full: Option<unsafe extern "C" fn()>,
    /// Called by whoever uses /dev/perf, with no lock held. Prints a piece of what it logs, line
    /// ends included.
    pub log: Option<unsafe extern "C" fn(text: *const c_char, length: usize)>,
}

/// What the sample path asks for comes first, where Thumb's short instructions reach it.
#[repr(C)]
pub struct CKernel {
    stacks: Window,
    /// Empty if it is unknown.
    code: Window,
    /// With its defaults filled in, and `histograms` pointing at `Histogram`s.
    pub described: kernel_prof_kernel,
    /// 0 if there is none. Relaxed: it guards no other memory.
    pub pump_budget: AtomicUsize,
    /// Null, or what `kernel_prof_trace_init` made.
    pub trace: AtomicPtr<Trace>,
}

impl CKernel {
    /// Fills in zeroed memory.
    ///
    /// # Safety
    /// The arrays that `given` names, and as many `histograms`, must last for good.
    #[inline(always)]
    pub unsafe fn describe(
        &mut self,
        given: &kernel_prof_kernel,
        histograms: *const Histogram<'_>,
    ) {
        let or = |given: u32, default: u32| if given == 0 { default } else { given };
        let (min, max) = Defaults.periods().into_inner();
        self.described = *given;
        (self.stacks, self.code) = (given.stacks.get(), given.code.get());
        let described = &mut self.described;
        described.max_depth = match given.max_depth {
            0 => Defaults.max_depth(),
            depth => depth.min(MAX_DEPTH),
        };
        if given.unwind_table_size == 0 {
            described.unwind_table = core::ptr::null();
        }
        described.min_period_us = or(given.min_period_us, min);
        described.max_period_us = or(given.max_period_us, max);
        described.histograms = histograms.cast();
    }
}

/// An array that `kernel_prof_init` has checked.
#[inline(always)]
fn checked<T>(first: *const T, count: usize) -> &'static [T] {
    // SAFETY: it is empty or valid, and `CKernel::describe` was promised that it lasts.
    if count == 0 { &[] } else { unsafe { core::slice::from_raw_parts(first, count) } }
}

/// Calls one of the kernel's callbacks, if it gave that one.
macro_rules! call {
    ($kernel:ident.$callback:ident($($argument:expr),*)) => {
        // SAFETY: the kernel gave this function for this purpose, and pointers are to locals.
        $kernel.described.$callback.map(|callback| unsafe { callback($($argument),*) })
    };
}

impl CKernel {
    #[inline(never)]
    fn ask_for_registers(&self, level: usize) -> Option<Registers> {
        let mut registers = kernel_prof_registers::default();
        call!(self.interrupted(level, &mut registers))?.then(|| registers.plain())
    }
}

impl Kernel for CKernel {
    const IS_DYNAMIC: bool = true;

    #[inline(always)]
    fn window(&self, address: usize, space: Space) -> Option<Window> {
        if self.described.window.is_none() {
            return (space == Space::Kernel).then_some(self.stacks);
        }
        let mut window = kernel_prof_window::default();
        let is_found = call!(self.window(address, space == Space::User, &mut window))?;
        if is_found { Some(window.get()) } else { None }
    }

    #[inline(always)]
    fn code(&self) -> Option<Window> {
        (!self.code.is_empty()).then_some(self.code)
    }

    fn is_code(&self, address: usize, space: Space) -> bool {
        space == Space::Kernel && self.code.contains(address)
            || call!(self.is_code(address, space == Space::User)) == Some(true)
    }

    #[inline(always)]
    fn unwind_table(&self) -> Option<&[u8]> {
        let table =
            slice_from_raw_parts(self.described.unwind_table, self.described.unwind_table_size);
        // SAFETY: it is null or was checked, and `describe` was promised that it lasts.
        unsafe { table.as_ref() }
    }

    fn build_id(&self) -> &[u8] {
        checked(self.described.build_id, self.described.build_id_length)
    }

    fn cpu(&self) -> usize {
        call!(self.cpu()).unwrap_or(0)
    }

    fn now(&self) -> u64 {
        call!(self.now()).unwrap_or(0)
    }

    fn clock_hz(&self) -> u64 {
        self.described.clock_hz
    }

    #[inline(always)]
    fn task(&self) -> Task {
        let mut task = MaybeUninit::<kernel_prof_task>::uninit();
        let place = task.as_mut_ptr();
        // SAFETY: these are all of its fields. Volatile, or the compiler would call `memset`.
        let task = unsafe {
            (&raw mut (*place).id).write_volatile(0);
            (&raw mut (*place).process).write_volatile(0);
            (&raw mut (*place).idle).write_volatile(false);
            task.assume_init_mut()
        };
        call!(self.task(task));
        Task::from(&*task)
    }

    #[inline(always)]
    fn interrupted(&self, level: usize) -> Option<Registers> {
        self.described.interrupted?;
        self.ask_for_registers(level)
    }

    #[inline(always)]
    fn may_have_interrupted(&self) -> bool {
        self.described.interrupted.is_some()
    }

    #[inline(always)]
    fn max_depth(&self) -> usize {
        let depth = self.described.max_depth;
        // SAFETY: `describe` saw to that.
        unsafe { core::hint::assert_unchecked(depth != 0 && depth <= MAX_DEPTH) };
        depth
    }

    fn timer(&self) -> Timer {
        let is_named = |timer: &Timer| *timer as u32 == self.described.timer;
        [Timer::Unmaskable, Timer::SchedulerTick]
            .into_iter()
            .find(is_named)
            .unwrap_or(Timer::Maskable)
    }

    fn periods(&self) -> RangeInclusive<u32> {
        self.described.min_period_us..=self.described.max_period_us
    }

    fn set_timer(&self, period_us: Option<u32>) {
        call!(self.set_timer(period_us.unwrap_or(0)));
    }

    fn has_hook(&self, event: Software) -> bool {
        self.described.hooks >> event as u32 & 1 != 0
    }

    fn histograms(&self, _cpu: usize) -> &[Histogram<'_>] {
        let kernel_prof_kernel { histograms, histogram_count, .. } = self.described;
        // SAFETY: `describe` put the address of that many `Histogram`s there.
        unsafe { core::slice::from_raw_parts(histograms.cast(), histogram_count) }
    }

    #[inline(always)]
    fn trace(&self) -> Option<&Trace> {
        // SAFETY: it lasts for good. Relaxed: all that is read of it depends on this address.
        unsafe { self.trace.load(Relaxed).as_ref() }
    }

    fn pump_budget(&self) -> Option<usize> {
        Some(self.pump_budget.load(Relaxed)).filter(|&bytes| bytes != 0)
    }

    fn half_full(&self) {
        call!(self.half_full());
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        let _ = writeln!(Log(self), "{line}");
    }
}

struct Log<'a>(&'a CKernel);

impl Write for Log<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kernel = self.0;
        call!(kernel.log(text.as_ptr().cast(), text.len())).ok_or(fmt::Error)
    }
}

/// Gives the trait's default answers.
struct Defaults;

impl Kernel for Defaults {
    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        None
    }
}
