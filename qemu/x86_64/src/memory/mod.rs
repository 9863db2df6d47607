//! Physical memory: the kernel's heap, and page frames.

pub mod space;
pub mod user;

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::{self, NonNull};

use linked_list_allocator::Heap;
use spin::mutex::SpinMutex;

use crate::errno::{ENOMEM, Result};
use crate::profiler::{self, Software};

pub const PAGE_SIZE: usize = 4096;
const DIRECT_MAP: usize = 0xffff_8000_0000_0000;

#[global_allocator]
static HEAP: KernelHeap = KernelHeap(SpinMutex::new(Heap::empty()));
static FRAMES: SpinMutex<Frames> = SpinMutex::new(Frames { untouched: 0..0, last_freed: 0 });

/// Where the kernel sees a physical address.
#[inline]
pub fn direct_map(physical: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(DIRECT_MAP + physical)
}

/// Gives half of the free memory to the heap, which also holds the files, and half to frames.
pub fn init(free: Range<usize>) {
    let [start, middle, end] =
        [free.start + PAGE_SIZE, free.start.midpoint(free.end), free.end].map(page_of);
    // SAFETY: the loader left this memory unused.
    unsafe { HEAP.0.lock().init(direct_map(start), middle - start) };
    FRAMES.lock().untouched = middle..end;
}

pub fn page_of(address: usize) -> usize {
    address & !(PAGE_SIZE - 1)
}

struct KernelHeap(SpinMutex<Heap>);

// SAFETY: `Heap` hands out each block once, with the layout asked for.
unsafe impl GlobalAlloc for KernelHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        profiler::event(Software::Allocation);
        self.0.lock().allocate_first_fit(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got this block from `alloc`, with this layout.
        unsafe { self.0.lock().deallocate(NonNull::new_unchecked(block), layout) };
    }
}

/// Each freed frame holds the address of the one freed before it.
struct Frames {
    untouched: Range<usize>,
    last_freed: usize,
}

/// The physical address of a frame of zeroes.
pub fn allocate_frame() -> Result<usize> {
    let frame = match &mut *FRAMES.lock() {
        Frames { untouched, last_freed: 0 } if untouched.start == untouched.end => {
            return Err(ENOMEM);
        }
        Frames { untouched, last_freed: 0 } => {
            untouched.start += PAGE_SIZE;
            untouched.start - PAGE_SIZE
        }
        Frames { last_freed, .. } => {
            // SAFETY: `free_frame` wrote the link.
            let earlier = unsafe { direct_map(*last_freed).cast::<usize>().read() };
            core::mem::replace(last_freed, earlier)
        }
    };
    // SAFETY: the frame is ours alone.
    unsafe { direct_map(frame).write_bytes(0, PAGE_SIZE) };
    Ok(frame)
}

/// # Safety
/// The frame must come from [`allocate_frame`], and be mapped nowhere.
pub unsafe fn free_frame(frame: usize) {
    let mut frames = FRAMES.lock();
    // SAFETY: promised by the caller.
    unsafe { direct_map(frame).cast::<usize>().write(frames.last_freed) };
    frames.last_freed = frame;
}
