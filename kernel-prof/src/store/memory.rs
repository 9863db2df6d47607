//! The memory that the embedder gives the profiler, sized at compile time or at run time.

use core::mem::MaybeUninit;
use core::slice;

use super::allowed::AllowedIds;
use super::block::Block;
use super::cpu::{Cpu, Lane};
use super::tasks::{DetailSlot, TaskSlot};
use crate::format::{MAX_PATH_SLOTS, PathSlot};
use crate::sync::Word;

/// [`Memory`] or [`RawMemory`].
pub trait Storage: Parts {}

/// Unnameable outside the crate, which seals [`Storage`].
pub trait Parts {
    #[doc(hidden)]
    fn cpus(&self) -> usize;
    #[doc(hidden)]
    fn lane(&self, cpu: usize) -> Option<Lane<'_>>;
    /// The lane whose state this is. It must be one that [`lane`](Self::lane) gave.
    #[doc(hidden)]
    fn lane_of<'a>(&'a self, cpu: &'a Cpu) -> Lane<'a>;
    #[doc(hidden)]
    fn tables(&self) -> Tables<'_>;
    #[doc(hidden)]
    fn block(&self) -> &Block;
    /// The words from one lane to the next, and those of a ring.
    #[doc(hidden)]
    fn lane_words(&self) -> [usize; 2];
}

#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub(crate) paths: &'a [PathSlot],
    pub(crate) tasks: &'a [TaskSlot],
    pub(crate) allowed: &'a [AllowedIds],
    pub(crate) details: &'a [DetailSlot],
}

/// How much of everything there is room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizes {
    /// CPUs, each with a ring of its own.
    pub cpus: usize,
    /// Pointer-sized words in each ring, at least 64. A sample takes about 6, and one a frame.
    /// A kernel with an unwind table gives up to a quarter of them to its walks, mostly as a cache.
    pub ring_words: usize,
    /// Call paths that the native encoder remembers, at 12 bytes each: 0, or a power of two up to
    /// 1024. More of them make the stream smaller.
    pub paths: usize,
    /// Tasks known by name, at about 150 bytes each, at most 65,535. Leave room for those that
    /// end between two reads. It also bounds each allow-list.
    pub tasks: usize,
    /// Mappings and argument lists, at about 300 bytes each, at most 65,535.
    pub mappings: usize,
}

impl Sizes {
    /// Rings alone.
    #[must_use]
    pub const fn new(cpus: usize, ring_words: usize) -> Self {
        Self { cpus, ring_words, paths: 0, tasks: 0, mappings: 0 }
    }

    const fn are_valid(&self) -> bool {
        self.cpus > 0
            && self.ring_words >= 64
            && self.paths <= MAX_PATH_SLOTS
            && self.paths & self.paths.wrapping_sub(1) == 0
            && self.tasks <= 0xFFFF
            && self.mappings <= 0xFFFF
    }

    /// From one CPU's state to the next one's.
    const fn stride(&self) -> Option<usize> {
        match self.ring_words.checked_mul(size_of::<Word>()) {
            Some(ring) if ring <= isize::MAX as usize => {
                Some((ring + size_of::<Cpu>() + LINE - 1) & !(LINE - 1))
            }
            _ => None,
        }
    }

    /// The bytes that a [`RawMemory`] needs, at any alignment; `None` if a size is out of range.
    #[must_use]
    pub const fn bytes(&self) -> Option<usize> {
        let (true, Some(stride)) = (self.are_valid(), self.stride()) else { return None };
        let Some(lanes) = stride.checked_mul(self.cpus) else { return None };
        let tables = self.tasks * (size_of::<TaskSlot>() + size_of::<AllowedIds>())
            + self.mappings * size_of::<DetailSlot>()
            + self.paths * size_of::<PathSlot>();
        lanes.checked_add(size_of::<Block>() + tables + LINE - 1)
    }
}

/// A cache line: no two CPUs write the same one while sampling.
const LINE: usize = 64;

/// A small machine saves the padding, which would guard only the last words of a ring.
#[repr(C)]
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
struct OwnLane<const RING_WORDS: usize> {
    cpu: Cpu,
    words: [Word; RING_WORDS],
}

/// Memory inside the profiler's `static`. The parameters are the fields of [`Sizes`].
#[repr(C)]
pub struct Memory<
    const CPUS: usize,
    const RING_WORDS: usize,
    const PATHS: usize = 0,
    const TASKS: usize = 0,
    const MAPPINGS: usize = 0,
> {
    lanes: [OwnLane<RING_WORDS>; CPUS],
    block: Block,
    tasks: [TaskSlot; TASKS],
    details: [DetailSlot; MAPPINGS],
    allowed: [AllowedIds; TASKS],
    paths: [PathSlot; PATHS],
}

impl<const C: usize, const R: usize, const P: usize, const T: usize, const M: usize>
    Memory<C, R, P, T, M>
{
    pub(crate) const fn new() -> Self {
        const {
            let sizes = Sizes { cpus: C, ring_words: R, paths: P, tasks: T, mappings: M };
            assert!(sizes.are_valid(), "a size is out of range: see `kernel_prof::Sizes`");
        }
        // SAFETY: every field is made of atomic integers, for which zero is valid.
        unsafe { core::mem::zeroed() }
    }
}

impl<const C: usize, const R: usize, const P: usize, const T: usize, const M: usize> Storage
    for Memory<C, R, P, T, M>
{
}

impl<const C: usize, const R: usize, const P: usize, const T: usize, const M: usize> Parts
    for Memory<C, R, P, T, M>
{
    #[inline(always)]
    fn cpus(&self) -> usize {
        C
    }

    #[inline(always)]
    fn lane(&self, cpu: usize) -> Option<Lane<'_>> {
        self.lanes.get(cpu).map(|lane| Lane { cpu: &lane.cpu, words: &lane.words })
    }

    #[inline(always)]
    fn lane_of<'a>(&'a self, cpu: &'a Cpu) -> Lane<'a> {
        // SAFETY: a `Cpu` exists only at the start of a lane, and the profiler has one memory.
        unsafe {
            lane_at(self.lanes.as_ptr().cast(), if C == 1 { &self.lanes[0].cpu } else { cpu }, R)
        }
    }

    #[inline(always)]
    fn tables(&self) -> Tables<'_> {
        let Self { paths, tasks, allowed, details, .. } = self;
        Tables { paths, tasks, allowed, details }
    }

    #[inline(always)]
    fn block(&self) -> &Block {
        &self.block
    }

    #[inline(always)]
    fn lane_words(&self) -> [usize; 2] {
        [size_of::<OwnLane<R>>() / size_of::<Word>(), R]
    }
}

/// # Safety
/// `cpu` must lie among the `lanes`, with `words` words after it.
#[inline(always)]
unsafe fn lane_at(lanes: *const Word, cpu: &Cpu, words: usize) -> Lane<'_> {
    let first = lanes.with_addr(core::ptr::from_ref(cpu).addr() + size_of::<Cpu>());
    // SAFETY: the caller's promise.
    Lane { cpu, words: unsafe { slice::from_raw_parts(first, words) } }
}

/// Memory that is sized at run time, in a buffer that the kernel provides.
pub struct RawMemory<'a> {
    /// `cpus` lanes, `stride` words apart: a `Cpu`, then `ring_words` words.
    lanes: &'a [Word],
    cpus: usize,
    stride: usize,
    ring_words: usize,
    tables: Tables<'a>,
    block: &'a Block,
}

impl<'a> RawMemory<'a> {
    /// Clears and divides `buffer`. `None` if it is shorter than [`Sizes::bytes`].
    #[must_use]
    pub fn new(buffer: &'a mut [MaybeUninit<u8>], sizes: Sizes) -> Option<Self> {
        let buffer = buffer.get_mut(..sizes.bytes()?)?;
        let stride = sizes.stride()? / size_of::<Word>();
        let units = (buffer.len() - (LINE - 1)) / size_of::<u32>();
        let mut next = buffer.as_mut_ptr().map_addr(|at| (at + LINE - 1) & !(LINE - 1)).cast();
        // SAFETY: `Sizes::bytes` covers the padding and these six parts, and the buffer is ours
        // for 'a. They consist of atomic integers, for which zero is valid. All but the last have
        // a word's alignment and a whole number of words, so each starts aligned.
        unsafe {
            <*mut u8>::cast::<u32>(next).write_bytes(0, units);
            let lanes = carve(&mut next, stride * sizes.cpus);
            let block = carve(&mut next, 1).first()?;
            let tables = Tables {
                tasks: carve(&mut next, sizes.tasks),
                details: carve(&mut next, sizes.mappings),
                allowed: carve(&mut next, sizes.tasks),
                paths: carve(&mut next, sizes.paths),
            };
            let Sizes { cpus, ring_words, .. } = sizes;
            Some(Self { lanes, cpus, stride, ring_words, tables, block })
        }
    }
}

/// # Safety
/// `count` valid values of `T` must lie at `next`, and last for `'a`.
unsafe fn carve<'a, T>(next: &mut *mut u8, count: usize) -> &'a [T] {
    let start = next.cast::<T>();
    *next = start.wrapping_add(count).cast();
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start, count) }
}

impl Storage for RawMemory<'_> {}

impl Parts for RawMemory<'_> {
    #[inline(always)]
    fn cpus(&self) -> usize {
        self.cpus
    }

    #[inline(always)]
    fn lane(&self, cpu: usize) -> Option<Lane<'_>> {
        if cpu >= self.cpus {
            return None;
        }
        // SAFETY: `new` made `cpus` lanes, each with room for a `Cpu` and its words. A `Cpu` is
        // made of atomic integers that need no more alignment than a word.
        unsafe {
            let cpu = self.lanes.as_ptr().add(cpu * self.stride).cast::<Cpu>();
            let words = slice::from_raw_parts(cpu.add(1).cast(), self.ring_words);
            Some(Lane { cpu: &*cpu, words })
        }
    }

    #[inline(always)]
    fn lane_of<'a>(&'a self, cpu: &'a Cpu) -> Lane<'a> {
        // SAFETY: a `Cpu` exists only at the start of a lane, and the profiler has one memory.
        unsafe { lane_at(self.lanes.as_ptr(), cpu, self.ring_words) }
    }

    #[inline(always)]
    fn tables(&self) -> Tables<'_> {
        self.tables
    }

    #[inline(always)]
    fn block(&self) -> &Block {
        self.block
    }

    #[inline(always)]
    fn lane_words(&self) -> [usize; 2] {
        [self.stride, self.ring_words]
    }
}
