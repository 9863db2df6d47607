//! Finds the running stack through the page tables.

use core::ops::Range;

use x86_64::registers::control::{Cr3, Cr4, Cr4Flags};

const PAGE: usize = 4096;
const PAGES_BELOW: usize = 2048;
const PAGES_ABOVE: usize = 16;

/// The mapped pages around the caller's stack pointer, for [`start`](super::start): down to the
/// guard page or 8 MiB, and up to 64 KiB, which is room for the callers of an early function.
///
/// # Safety
/// The page tables must be mapped, with physical address 0 at `physical_memory`.
#[must_use]
pub unsafe fn stack(physical_memory: usize) -> Range<usize> {
    let local = 0u8;
    let here = (&raw const local).addr() & !(PAGE - 1);
    // SAFETY: the caller's promise.
    let is_mapped = |page: &usize| unsafe { is_mapped(*page, physical_memory) };
    let below = (1..=PAGES_BELOW).map_while(|pages| here.checked_sub(pages * PAGE));
    let above = (1..=PAGES_ABOVE).map_while(|pages| here.checked_add(pages * PAGE));
    let first = below.take_while(is_mapped).last().unwrap_or(here);
    let last = above.take_while(is_mapped).last().unwrap_or(here);
    first..last.saturating_add(PAGE)
}

/// # Safety
/// As for [`stack`].
unsafe fn is_mapped(address: usize, physical_memory: usize) -> bool {
    const PRESENT: usize = 1;
    const LARGE: usize = 1 << 7;
    const FRAME: usize = 0x000F_FFFF_FFFF_F000;
    let levels = if Cr4::read().contains(Cr4Flags::L5_PAGING) { 5 } else { 4 };
    let is_canonical = matches!(address.cast_signed() >> (11 + 9 * levels), 0 | -1);
    let mut table = Cr3::read().0.start_address().as_u64() as usize;
    for level in (0..levels).rev() {
        let slot = physical_memory + table + 8 * ((address >> (12 + 9 * level)) % 512);
        // SAFETY: this is an entry of a page table, which the caller has mapped there.
        let entry = unsafe { (slot as *const usize).read_volatile() };
        if entry & PRESENT == 0 {
            return false;
        }
        if entry & LARGE != 0 {
            break;
        }
        table = entry & FRAME;
    }
    is_canonical
}
