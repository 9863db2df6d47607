//! One counter for each byte of the program's code, shared with the children that it forks.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use core::{ptr, slice};

use kernel_prof::Histogram;

/// Publishes the three values after it, which are therefore Relaxed.
static COUNTERS: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::null_mut());
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The link-time address of the first counter.
static START: AtomicUsize = AtomicUsize::new(0);
/// How far from its link-time addresses the program was loaded.
static BIAS: AtomicUsize = AtomicUsize::new(0);
/// Relaxed: it guards no other memory.
static PAUSED: AtomicBool = AtomicBool::new(false);

pub fn allocate(code: Range<usize>) -> bool {
    let size = code.len().saturating_mul(size_of::<AtomicU32>());
    // Shared, so that whichever process of a family exits last writes the ticks of all.
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches no existing memory.
    let memory = unsafe {
        libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    };
    if memory == libc::MAP_FAILED {
        return false;
    }
    // SAFETY: the callback only reads the entry that it is given.
    unsafe { libc::dl_iterate_phdr(Some(note_bias), ptr::null_mut()) };
    START.store(code.start.wrapping_sub(BIAS.load(Relaxed)), Relaxed);
    COUNT.store(code.len(), Relaxed);
    // Release: pairs with the Acquire load in `histogram`.
    COUNTERS.store(memory.cast(), Release);
    true
}

/// The first entry is the program itself, and any result but 0 ends the iteration.
unsafe extern "C" fn note_bias(entry: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the C library passes a valid entry.
    BIAS.store(unsafe { (*entry).dlpi_addr } as usize, Relaxed);
    1
}

/// The counters, at link-time addresses.
pub fn histogram() -> Option<Histogram<'static>> {
    // Acquire: pairs with the Release store in `allocate`.
    let first = ptr::NonNull::new(COUNTERS.load(Acquire))?;
    // SAFETY: `allocate` mapped this many zeroed counters, and they are never unmapped.
    let counters = unsafe { slice::from_raw_parts(first.as_ptr(), COUNT.load(Relaxed)) };
    Some(Histogram::new(START.load(Relaxed), 0, counters))
}

/// Counts a tick at a run-time address. One in a shared library is out of range, and dropped.
pub fn hit(pc: usize) {
    if let Some(histogram) = histogram().filter(|_| !PAUSED.load(Relaxed)) {
        histogram.hit(pc.wrapping_sub(BIAS.load(Relaxed)));
    }
}

pub fn set_paused(paused: bool) {
    PAUSED.store(paused, Relaxed);
}
