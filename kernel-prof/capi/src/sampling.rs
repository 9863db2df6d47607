//! What every kernel calls: setting up, sampling and control.

use core::ffi::{c_int, c_void};
use core::slice;
use core::sync::atomic::Ordering::Release;
use core::sync::atomic::{AtomicU32, fence};

use kernel_prof::abi::{KIND_SOFTWARE, MAX_EVENTS, Options};
use kernel_prof::{Config, Device, Error, Event, Histogram, Profiler, RawMemory, Sizes};

use crate::argument::{array, count, place, reference, status};
use crate::kernel::{CKernel, kernel_prof_kernel};
use crate::registers::kernel_prof_registers;

pub type CProfiler = Profiler<CKernel, RawMemory<'static>>;
pub type CDevice = Device<CKernel, RawMemory<'static>>;

/// The profiler.
/// cbindgen:ignore
#[repr(C)]
pub struct Instance {
    /// Where `kernel_prof_is_tracing` looks, which C compiles in line. So it must stay first.
    is_tracing: *const usize,
    pub profiler: CProfiler,
}

#[inline(always)]
pub unsafe fn profiler(prof: *const Instance) -> Result<&'static CProfiler, Error> {
    // SAFETY: the caller's promise.
    unsafe { reference(prof).map(|prof| &prof.profiler) }
}

/// The memory holds the profiler or the device, which starts with one; the histograms; and then
/// the rings and tables. Each part takes a multiple of this.
const ALIGNMENT: usize = align_of::<u64>();

/// cbindgen:ignore
pub const PROFILER_AT: usize = ALIGNMENT;
const _: () = assert!(core::mem::offset_of!(Instance, profiler) == PROFILER_AT);

const fn padded<T>() -> usize {
    const { assert!(align_of::<T>() <= ALIGNMENT) };
    size_of::<T>().next_multiple_of(ALIGNMENT)
}

fn sizes(kernel: &kernel_prof_kernel) -> Sizes {
    // Programs have the size of their memory written in, so the rings make up for what the engine's
    // own state has grown by since the first release.
    const GIVEN_UP: usize = 24;
    let words = kernel.ring_words;
    let words = words.min(64 + GIVEN_UP).max(words.saturating_sub(GIVEN_UP));
    let mut sizes = Sizes::new(kernel.cpus.max(1), words);
    (sizes.paths, sizes.tasks, sizes.mappings) = (kernel.paths, kernel.tasks, kernel.mappings);
    sizes
}

// KERNEL_PROF_SIZE in macros.h has the same figures.
const _: () = {
    const WORD: usize = size_of::<usize>();
    let mut sizes = Sizes::new(1, 65);
    (sizes.paths, sizes.tasks) = (1024, 1000);
    let needed = padded::<Instance>() + sizes.bytes().unwrap();
    assert!(needed <= (256 + 65 + 64) * WORD + 12 * 1024 + 144 * 1000);
    assert!(padded::<Instance>() + Sizes::new(1, 65).bytes().unwrap() <= (256 + 65 + 64) * WORD);
};

fn engine_bytes(kernel: &kernel_prof_kernel) -> usize {
    PROFILER_AT + if kernel.device { padded::<CDevice>() } else { padded::<CProfiler>() }
}

#[inline(never)]
fn bytes(kernel: &kernel_prof_kernel) -> Option<usize> {
    // Without compare-and-swap the locks mask interrupts, which holds off no other core.
    if kernel.cpus > 1 && cfg!(not(target_has_atomic = "ptr")) {
        return None;
    }
    // Several CPUs would all write the first one's ring.
    if kernel.cpus > 1 && kernel.cpu.is_none() {
        return None;
    }
    let histograms = kernel.histogram_count.checked_mul(padded::<Histogram>())?;
    let total = sizes(kernel).bytes()?.checked_add(engine_bytes(kernel))?;
    total.checked_add(histograms).filter(|&total| isize::try_from(total).is_ok())
}

/// How many bytes kernel_prof_init needs. -EINVAL if a size is out of range, or if there are
/// several `cpus` and no `cpu`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_size(kernel: *const kernel_prof_kernel) -> isize {
    // SAFETY: the crate's contract.
    count(|| bytes(unsafe { reference(kernel) }?).ok_or(Error::Invalid))
}

/// Makes a stopped profiler in `memory`, which is aligned to 8 bytes, need not be zeroed, and is
/// the profiler's for good. `kernel` is copied. -ENOSPC if `size` is too small.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_init(
    kernel: *const kernel_prof_kernel,
    memory: *mut c_void,
    size: usize,
    prof: *mut *mut Instance,
) -> c_int {
    // SAFETY: the crate's contract. The kernel has given up the memory and the counters, whose
    // `u32`s have the layout of atomic ones.
    status(|| unsafe {
        let (described, result) = (reference(kernel)?, place(prof)?);
        place(memory.cast::<u64>())?;
        if size < bytes(described).ok_or(Error::Invalid)? {
            return Err(Error::NoRoom);
        }
        array(described.build_id, described.build_id_length)?;
        array(described.unwind_table, described.unwind_table_size)?;
        let ranges = array(described.histograms, described.histogram_count)?;
        let histograms = memory.byte_add(engine_bytes(described)).cast::<Histogram>();
        for (index, range) in ranges.iter().enumerate() {
            let counters = array(range.counters.cast::<AtomicU32>(), range.counter_count)?;
            histograms.add(index).write(Histogram::new(range.start.addr(), range.shift, counters));
        }
        let used = engine_bytes(described) + ranges.len() * padded::<Histogram>();
        let rest = slice::from_raw_parts_mut(memory.byte_add(used).cast(), size - used);
        let rest = RawMemory::new(rest, sizes(described)).ok_or(Error::NoRoom)?;
        // A device is a profiler, and then parts that start as all zeroes.
        memory.cast::<u64>().write_bytes(0, engine_bytes(described) / ALIGNMENT);
        let (kernel_at, storage_at) = CProfiler::PLACES;
        (*memory.byte_add(PROFILER_AT + kernel_at).cast::<CKernel>())
            .describe(described, histograms);
        memory.byte_add(PROFILER_AT + storage_at).cast::<RawMemory>().write(rest);
        let instance = memory.cast::<Instance>();
        (*instance).is_tracing = (*instance).profiler.tracer().flag_for_c();
        // Release: pairs with the address dependency of a tick that comes during this call.
        fence(Release);
        result.write(memory.cast());
        Ok(())
    })
}

/// Takes a timed sample. `late_us` is how long after it was due the timer fired, or 0 if that is
/// not known. It never waits.
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn kernel_prof_tick(
    prof: *mut Instance,
    registers: *const kernel_prof_registers,
    late_us: u32,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let (profiler, registers) = (profiler(prof)?, reference(registers)?);
        match registers.as_they_are() {
            Some(registers) => profiler.tick_late(registers, late_us),
            None => tick_without_context(prof, registers, late_us),
        }
        Ok(())
    })
}

/// Apart, so that only this case takes stack for a copy.
#[cold]
#[inline(never)]
unsafe fn tick_without_context(
    prof: *mut Instance,
    registers: &kernel_prof_registers,
    late_us: u32,
) {
    // SAFETY: the caller has checked `prof`.
    unsafe { kernel_prof_tick(prof, &kernel_prof_registers { context: 0, ..*registers }, late_us) };
}

/// The microseconds to this CPU's next tick: random, with the period as their mean.
/// Safe in any context. It cannot fail: a null `prof` gives 1000, so an early tick keeps its timer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_next_interval_us(prof: *mut Instance) -> u32 {
    // SAFETY: the crate's contract.
    let Ok(prof) = (unsafe { reference(prof) }) else { return 1000 };
    prof.profiler.next_interval_us()
}

/// Reports one KERNEL_PROF_EVENT_*, and samples the caller's stack if one is due. It never waits.
/// If the caller is preempted, its CPU's samples count as lost until it has gone on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_event(prof: *mut Instance, event: u32) -> c_int {
    status(|| {
        let Some(Event::Software(event)) = Event::from_id(KIND_SOFTWARE, event) else {
            return Err(Error::Invalid);
        };
        // SAFETY: the crate's contract.
        unsafe { profiler(prof) }.map(|profiler| profiler.event(event))
    })
}

/// For a handler that is not given the interrupted registers: finds those of kernel code from
/// `frame`, which is __builtin_frame_address(0) in the first C function of the interrupt, and from
/// the interrupted `pc`. It needs frame pointers, and entry code that leaves that register alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_registers_behind(
    prof: *mut Instance,
    frame: *const c_void,
    pc: usize,
    registers: *mut kernel_prof_registers,
) -> c_int {
    // SAFETY: the crate's contract. `frame` is read only through the kernel's windows.
    status(|| unsafe {
        place(frame.cast::<usize>().cast_mut())?;
        let handler = kernel_prof::Registers::new(0, 0, frame.addr());
        place(registers)?.write(profiler(prof)?.registers_behind(&handler, pc).into());
        Ok(())
    })
}

/// One event of a session.
#[repr(C)]
pub struct kernel_prof_source {
    /// KERNEL_PROF_EVENT_*.
    pub event: u32,
    /// Events, or microseconds, between samples.
    pub period: u32,
}

/// What a session measures. Only `sources` is needed: leave the rest zero.
#[repr(C)]
pub struct kernel_prof_config {
    /// From one to seven.
    pub sources: *const kernel_prof_source,
    pub source_count: usize,
    /// Labels the samples, for `prof --section`.
    pub section: u32,
    /// KERNEL_PROF_OPTION_* bits.
    pub options: u32,
    /// Counts the events, and takes no samples.
    pub count_only: bool,
    /// Only these tasks are sampled, unless there are none.
    pub tasks: *const u64,
    pub task_count: usize,
    /// Only these processes are sampled, unless there are none.
    pub processes: *const u64,
    pub process_count: usize,
}

/// cbindgen:ignore
const FOR_THE_DEVICE: Options = Options::STOP_ON_CLOSE.union(Options::OVERWRITE);

impl kernel_prof_source {
    fn event(&self) -> Result<Event, Error> {
        match self.event {
            0 => Ok(Event::Clock),
            id => Event::from_id(KIND_SOFTWARE, id).ok_or(Error::Unsupported),
        }
    }
}

/// Starts a session. -EBUSY if one is running, -ENOSPC if unread samples leave no room, and
/// -EINVAL if the kernel cannot do what `config` asks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_start(
    prof: *mut Instance,
    config: *const kernel_prof_config,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { start_with(prof, config, CProfiler::start) })
}

#[inline(always)]
pub unsafe fn start_with(
    prof: *mut Instance,
    config: *const kernel_prof_config,
    start: impl FnOnce(&CProfiler, &Config<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe {
        let (profiler, asked) = (profiler(prof)?, reference(config)?);
        let sources = array(asked.sources, asked.source_count)?;
        if sources.len() > MAX_EVENTS {
            return Err(Error::BadEventCount);
        }
        let options = Options::from_bits(asked.options);
        let options = options.filter(|options| !options.intersects(FOR_THE_DEVICE));
        let lists =
            [array(asked.tasks, asked.task_count)?, array(asked.processes, asked.process_count)?];
        let options = options.ok_or(Error::Invalid)?;
        let mut config = Config::without_events(asked.section, lists, options, asked.count_only);
        for source in sources {
            config.add(source.event()?, source.period);
        }
        start(profiler, &config)
    }
}

/// Stops the session, if one is running. Once it has succeeded no sample is under way, but for one
/// that the caller has itself interrupted. -EAGAIN if another CPU does not finish its sample.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_stop(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }?.stop())
}

/// 1 while a session is running, and 0 if not. Safe in any context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_is_running(prof: *mut Instance) -> c_int {
    // SAFETY: the crate's contract.
    let Ok(prof) = (unsafe { reference(prof) }) else { return -Error::Fault.errno() };
    prof.profiler.is_running().into()
}
