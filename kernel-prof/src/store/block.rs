//! The block that lets a dump be read: see [`format::memory`](crate::format::memory).

use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::panic::RefUnwindSafe;
use core::sync::atomic::Ordering::Release;

use super::tasks::{Detail, DetailSlot, TaskInfo, TaskSlot};
use super::{Cpu, Section, Storage};
use crate::format::anchor;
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
        macro_rules! set {
            ($field:ident $(+ $more:literal)?, $value:expr) => {{
                const AT: usize = offset_of!(memory::Block, $field) / 4 $(+ $more)?;
                self.words[AT].set($value);
            }};
        }
        let high = |address: usize| (address as u64 >> 32) as u32;
        let (address, tables) = (core::ptr::from_ref(self).addr(), storage.tables());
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
        if let Some(code) = kernel.code().filter(|_| self.words[CODE_HASH].get() == 0) {
            let (first, step) = (code.start.wrapping_add(3) & !3, code.length / CODE_PROBES & !3);
            let mut hash = HASH_SEED;
            for probe in 0..if step > 4 { CODE_PROBES } else { 0 } {
                // SAFETY: the address is aligned, and the last word ends less than a step from
                // the last probe, so within the window.
                hash = memory::mix(hash, unsafe { code.word(first + probe * step, 4) } as u32);
            }
            set!(code_offset, first.wrapping_sub(anchor()) as u32);
            set!(code_step, if step > 4 { step as u32 } else { 0 });
            set!(code_hash, hash);
        }
        let checked = self.words.iter().take(CHECKED_WORDS);
        self.words[CHECKED_WORDS].set(memory::hash(checked.map(Word32::get)));
    }

    /// Says that the samples with no section's start before them are of this one.
    #[inline(always)]
    pub(crate) fn confirm(&self, section: &Section) {
        // Release: pairs with a dump. Who sees it also sees the section's start in the rings.
        self.section_checksum.store(memory::hash(section.words().iter().copied()), Release);
    }
}
