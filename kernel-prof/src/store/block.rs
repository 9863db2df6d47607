//! The block that lets a dump be read: see [`format::memory`](crate::format::memory).

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::panic::RefUnwindSafe;
use core::sync::atomic::Ordering::Release;

use super::tasks::{Detail, DetailSlot, TaskInfo, TaskSlot};
use super::{Cpu, Section, Storage};
use crate::format::anchor;
use crate::format::memory::SECTION_WORDS;
use crate::format::memory::{self, CHECKED_WORDS, CODE_PROBES, HASH_SEED, MAGIC, VERSION, slot};
use crate::kernel::Kernel;
use crate::sync::{Atomic, Word, Word32};

#[repr(C)]
pub struct Block {
    aligned: [Word; 0],
    words: [Word32; CHECKED_WORDS + 1],
    section_checksum: Word32,
    unused: Word32,
    /// Only the holder of the control lock touches it.
    pub(crate) section: UnsafeCell<Section>,
}

// SAFETY: the control lock guards the one part that is not atomic.
unsafe impl Sync for Block {}
impl RefUnwindSafe for Block {}

const WORD: usize = size_of::<Word>();

const _: () = {
    assert!(size_of::<Block>() == size_of::<memory::Block>());
    assert!(offset_of!(Block, section) == offset_of!(memory::Block, section));
    assert!(size_of::<Cpu>() / WORD <= u8::MAX as usize);

    let [process, parent, name, size] = slot::task(WORD);
    assert!(offset_of!(TaskInfo, serial) == 0 && offset_of!(TaskInfo, life) == 4);
    assert!(offset_of!(TaskInfo, space) == 8 && offset_of!(TaskInfo, flags) == 12);
    assert!(offset_of!(TaskInfo, process) == process && offset_of!(TaskInfo, parent) == parent);
    assert!(offset_of!(TaskInfo, name) == name && size_of::<TaskSlot>() == size);

    let [offset, owner, build_id, text, size] = slot::detail(WORD);
    assert!(offset_of!(Detail, start) == 0 && offset_of!(Detail, length) == WORD);
    assert!(offset_of!(Detail, offset) == offset && offset_of!(Detail, arguments_of) == owner);
    assert!(offset_of!(Detail, build_id) == build_id && offset_of!(Detail, text) == text);
    assert!(size_of::<DetailSlot>() == size);
};

impl Block {
    /// Describes the machine and the memory. Every start writes the same, so only the first one
    /// has a moment at which the checksum is wrong.
    #[inline(always)]
    pub(crate) fn describe<K: Kernel, S: Storage>(&self, kernel: &K, storage: &S) {
        // Opaque, so that the stores reach from here with Thumb's short instructions.
        let words = core::hint::black_box(&self.words);
        macro_rules! set {
            ($field:ident $(+ $more:literal)?, $value:expr) => {{
                const AT: usize = offset_of!(memory::Block, $field) / 4 $(+ $more)?;
                words[AT].set($value);
            }};
        }
        let high = |address: usize| (address as u64 >> 32) as u32;
        let (address, tables) = (words.as_ptr().addr(), storage.tables());
        let [stride, ring_words] = storage.lane_words();
        let state_words = (size_of::<Cpu>() / WORD) as u8;
        let [first_places, last_places] = bytemuck::must_cast(Cpu::PLACES);
        set!(magic, MAGIC);
        set!(guard, !address as u32);
        set!(address, address as u32);
        set!(anchor, anchor() as u32);
        if WORD == 8 {
            set!(address + 1, high(address));
            set!(anchor + 1, high(anchor()));
        }
        set!(
            version,
            u32::from_le_bytes([VERSION, K::ARCH as u8, kernel.timer() as u8, state_words])
        );
        set!(cpus, storage.cpus() as u32);
        set!(stride, stride as u32);
        set!(ring_words, ring_words as u32);
        set!(places, first_places);
        set!(places + 1, last_places);
        // The memory starts as zeroes, so what a kernel is known to lack costs no code.
        if K::IS_DYNAMIC || tables.tasks.len() + tables.details.len() != 0 {
            set!(tasks, (tables.tasks.len() | tables.details.len() << 16) as u32);
        }
        if let Some(id) = kernel.build_id().first_chunk() {
            set!(build_id, u32::from_le_bytes(*id));
        }
        if K::IS_DYNAMIC || kernel.clock_hz() != 0 {
            set!(clock_hz, kernel.clock_hz() as u32);
            set!(clock_hz + 1, (kernel.clock_hz() >> 32) as u32);
        }
        // Taken once, since a debugger's breakpoints may change the code later.
        const CODE_HASH: usize = offset_of!(memory::Block, code_hash) / 4;
        if let Some(code) = kernel.code().filter(|_| words[CODE_HASH].get() == 0) {
            let (first, step) = (
                code.start.wrapping_add(3) & !3,
                (code.length.saturating_sub(3) / CODE_PROBES) & !3,
            );
            if step != 0 {
                set!(code_offset, first.wrapping_sub(anchor()) as u32);
                set!(code_step, step as u32);
                // SAFETY: the words are aligned, and the window holds them.
                set!(code_hash, unsafe { hash(code.place_of(first), CODE_PROBES, step) });
            }
        }
        // SAFETY: these are the block's own words, which only the caller writes.
        set!(checksum, unsafe { hash(words.as_ptr().cast(), CHECKED_WORDS, 4) });
    }

    /// Says that the samples with no section's start before them are of the block's section. For
    /// the holder of the control lock.
    #[inline(always)]
    pub(crate) fn confirm(&self) {
        // SAFETY: a section is that many words, and only the caller writes it.
        let checksum = unsafe { hash(self.section.get().cast(), SECTION_WORDS, 4) };
        // Release: pairs with a dump. Who sees it also sees the section's start in the rings.
        self.section_checksum.store(checksum, Release);
    }
}

/// One copy of [`memory::hash`] for all that a start needs.
///
/// # Safety
/// There must be `count` readable words from `next` on, `step` bytes apart.
#[inline(never)]
unsafe fn hash(mut next: *const u32, count: usize, step: usize) -> u32 {
    let mut hash = HASH_SEED;
    for _ in 0..count {
        // SAFETY: the caller's promise.
        hash = memory::mix(hash, unsafe { next.read_volatile() });
        next = next.wrapping_byte_add(step);
    }
    hash
}
