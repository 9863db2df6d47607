//! A process's page tables. Every page is private and resident; only the stack grows on a fault.

use core::ops::Range;

use x86_64::registers::control::{Cr3, Cr3Flags};
use x86_64::structures::paging::page_table::PageTableEntry;
use x86_64::structures::paging::{PageTable, PageTableFlags as Flags, PhysFrame};
use x86_64::{PhysAddr, VirtAddr, instructions::tlb};

use super::{PAGE_SIZE, allocate_frame, direct_map, free_frame, page_of};
use crate::arch::{boot, cpu};
use crate::errno::{EFAULT, EINVAL, ENOMEM, Result};

pub const USER_END: usize = 1 << 47;
pub const STACK: Range<usize> = 0x7fff_ff00_0000..0x7fff_ff80_0000;
const MMAP_START: usize = 0x7000_0000_0000;
const USER_ENTRIES: usize = 256;

/// What a page allows, as Linux's `PROT_` bits.
#[derive(Clone, Copy)]
pub struct Protection(pub usize);

impl Protection {
    pub const DATA: Self = Self(0b011);

    fn flags(self) -> Flags {
        let mut flags = Flags::PRESENT;
        flags.set(Flags::USER_ACCESSIBLE, self.0 != 0);
        flags.set(Flags::WRITABLE, self.0 & 0b010 != 0);
        flags.set(Flags::NO_EXECUTE, self.0 & 0b100 == 0);
        flags
    }
}

pub struct AddressSpace {
    root: usize,
    /// What `brk` has given out.
    pub heap: Range<usize>,
    pub code: Range<usize>,
    /// Every page of the stack from here up is mapped, and stays so.
    stack_bottom: usize,
    next_mmap: usize,
}

/// # Safety
/// `physical` must be a page table, which nobody else changes meanwhile.
#[inline]
unsafe fn table<'a>(physical: usize) -> &'a mut PageTable {
    // SAFETY: promised by the caller.
    unsafe { &mut *direct_map(physical).cast() }
}

#[inline]
fn target(entry: &PageTableEntry) -> usize {
    entry.addr().as_u64() as usize
}

fn set(entry: &mut PageTableEntry, frame: usize, flags: Flags) {
    entry.set_addr(PhysAddr::new(frame as u64), flags);
}

/// The entry of a mapped user page.
#[inline]
fn find<'a>(root: usize, address: usize) -> Option<&'a mut PageTableEntry> {
    let present = |physical, shift: usize| {
        // SAFETY: user tables hold no large pages, and one CPU at a time uses an address space.
        let entry = unsafe { &mut table(physical)[address >> shift & 511] };
        entry.flags().contains(Flags::PRESENT).then_some(entry)
    };
    let top = present(root, 39)
        .filter(|e| address < USER_END && e.flags().contains(Flags::USER_ACCESSIBLE))?;
    present(target(present(target(present(target(top), 30)?), 21)?), 12)
}

/// Gives `then` the stack, or else the user page, that holds `address`, and where to read it.
///
/// It neither locks nor faults, so an NMI handler may ask.
#[inline(always)]
pub fn resident<T>(
    address: usize,
    is_user: bool,
    then: impl FnOnce(Range<usize>, *const u8) -> T,
) -> Option<T> {
    let stack = if is_user {
        cpu::current().user_stack.get()..STACK.end
    } else {
        cpu::stack_around(address)?
    };
    if !stack.contains(&address) {
        return resident_page(address).map(|(page, at)| then(page, at));
    }
    Some(then(stack.clone(), core::ptr::with_exposed_provenance(stack.start)))
}

/// Through the direct map, as a kernel that does not map user memory would read every page.
#[inline(always)]
fn resident_page(address: usize) -> Option<(Range<usize>, *const u8)> {
    core::hint::cold_path();
    let entry = find(active_root(), address)?;
    let page = page_of(address)..page_of(address) + PAGE_SIZE;
    entry
        .flags()
        .contains(Flags::USER_ACCESSIBLE)
        .then(|| (page, direct_map(target(entry)).cast_const()))
}

/// Where the running program's instructions are.
#[inline(always)]
pub fn running_code() -> Range<usize> {
    let [start, end] = cpu::current().user_code.get();
    start..end
}

/// Leaves the running address space, so that it can be dropped or run elsewhere.
pub fn activate_kernel() {
    activate(boot::page_table());
}

fn active_root() -> usize {
    Cr3::read_raw().0.start_address().as_u64() as usize
}

fn activate(root: usize) {
    cpu::current().user_stack.set(STACK.end);
    // SAFETY: every root maps the kernel alike.
    unsafe {
        Cr3::write(PhysFrame::containing_address(PhysAddr::new(root as u64)), Cr3Flags::empty())
    };
}

/// The pages that a range of user addresses touches.
fn pages(start: usize, length: usize) -> Result<impl Iterator<Item = usize>> {
    let end = start.checked_add(length).filter(|&end| end <= USER_END).ok_or(EFAULT)?;
    Ok((page_of(start)..end).step_by(PAGE_SIZE))
}

/// The same, for a change that the stack must not undergo.
fn pages_below_stack(start: usize, length: usize) -> Result<impl Iterator<Item = usize>> {
    if start.saturating_add(length) > STACK.start { Err(EINVAL) } else { pages(start, length) }
}

impl AddressSpace {
    pub fn new() -> Result<Self> {
        let root = allocate_frame()?;
        // SAFETY: the new root is ours, and the kernel's never changes.
        let (ours, kernels) = unsafe { (table(root), table(boot::page_table())) };
        for index in USER_ENTRIES..512 {
            ours[index] = kernels[index].clone();
        }
        Ok(Self { root, heap: 0..0, code: 0..0, stack_bottom: STACK.end, next_mmap: MMAP_START })
    }

    pub fn activate(&self) {
        activate(self.root);
        cpu::current().user_stack.set(self.stack_bottom);
        cpu::current().user_code.set([self.code.start, self.code.end]);
    }

    /// Maps zeroes wherever the range has no page yet.
    pub fn map(&mut self, start: usize, length: usize, protection: Protection) -> Result<()> {
        pages(start, length)?.try_for_each(|page| self.map_page(page, protection.flags()).map(drop))
    }

    fn map_page(&mut self, address: usize, flags: Flags) -> Result<usize> {
        let mut next = self.root;
        for shift in [39, 30, 21, 12] {
            // SAFETY: `next` is one of our tables.
            let entry = unsafe { &mut table(next)[address >> shift & 511] };
            if entry.is_unused() {
                set(
                    entry,
                    allocate_frame()?,
                    if shift == 12 { flags } else { Protection(0b111).flags() },
                );
            }
            next = target(entry);
        }
        Ok(next)
    }

    /// Maps zeroes at an address that was never used before.
    pub fn map_anywhere(&mut self, length: usize, protection: Protection) -> Result<usize> {
        let start = self.next_mmap;
        if length == 0 || length > 1 << 32 {
            return Err(if length == 0 { EINVAL } else { ENOMEM });
        }
        if let Err(error) = self.map(start, length, protection) {
            return self.unmap(start, length).and(Err(error));
        }
        self.next_mmap += length.next_multiple_of(PAGE_SIZE) + PAGE_SIZE;
        Ok(start)
    }

    pub fn unmap(&mut self, start: usize, length: usize) -> Result<()> {
        for page in pages_below_stack(start, length)? {
            if let Some(entry) = find(self.root, page) {
                let frame = target(entry);
                entry.set_unused();
                tlb::flush(VirtAddr::new(page as u64));
                // SAFETY: that was its only mapping.
                unsafe { free_frame(frame) };
            }
        }
        Ok(())
    }

    pub fn protect(&mut self, start: usize, length: usize, protection: Protection) -> Result<()> {
        for page in pages_below_stack(start, length)? {
            find(self.root, page).ok_or(ENOMEM)?.set_flags(protection.flags());
            tlb::flush(VirtAddr::new(page as u64));
        }
        Ok(())
    }

    /// Extends the stack down to `address`, if that is below it and within its limit.
    pub fn grow_stack(&mut self, address: usize) -> Result<()> {
        if !(STACK.start..self.stack_bottom).contains(&address) {
            return Err(EFAULT);
        }
        self.map(address, self.stack_bottom - address, Protection::DATA)?;
        self.stack_bottom = page_of(address);
        if active_root() == self.root {
            cpu::current().user_stack.set(self.stack_bottom);
        }
        Ok(())
    }

    /// Fails unless the user may read, or write, the whole range.
    pub fn check(&mut self, start: usize, length: usize, write: bool) -> Result<()> {
        let needed = Flags::USER_ACCESSIBLE | if write { Flags::WRITABLE } else { Flags::empty() };
        pages(start, length)?.try_for_each(|page| match find(self.root, page) {
            Some(entry) if entry.flags().contains(needed) => Ok(()),
            _ => self.grow_stack(page),
        })
    }

    /// Writes to mapped pages, whatever they allow, and whether or not this space is running.
    pub fn fill(&mut self, mut address: usize, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let offset = address % PAGE_SIZE;
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE_SIZE - offset));
            let frame = target(find(self.root, address).ok_or(EFAULT)?);
            // SAFETY: the part ends within the frame, which is ours.
            unsafe { direct_map(frame + offset).copy_from(part.as_ptr(), part.len()) };
            (address, bytes) = (address + part.len(), rest);
        }
        Ok(())
    }

    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = Self::new()?;
        (copy.heap, copy.code) = (self.heap.clone(), self.code.clone());
        (copy.stack_bottom, copy.next_mmap) = (self.stack_bottom, self.next_mmap);
        visit(self.root, 39, 0, &mut |address, entry| {
            let Some(address) = address else { return Ok(()) };
            let frame = copy.map_page(address, entry.flags())?;
            // SAFETY: two distinct frames, one in each space.
            unsafe {
                direct_map(frame).copy_from_nonoverlapping(direct_map(target(entry)), PAGE_SIZE)
            };
            Ok(())
        })?;
        Ok(copy)
    }
}

type Visitor<'a> = dyn FnMut(Option<usize>, &PageTableEntry) -> Result<()> + 'a;

/// Shows each user page with its address, and each table, without one, after its contents.
fn visit(physical: usize, shift: usize, base: usize, visitor: &mut Visitor) -> Result<()> {
    let count = if shift == 39 { USER_ENTRIES } else { 512 };
    // SAFETY: the callers own the address space.
    for (index, entry) in unsafe { table(physical) }.iter().enumerate().take(count) {
        if !entry.is_unused() {
            let address = base | index << shift;
            if shift > 12 {
                visit(target(entry), shift - 9, address, visitor)?;
            }
            visitor((shift == 12).then_some(address), entry)?;
        }
    }
    Ok(())
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        let _ = visit(self.root, 39, 0, &mut |_, entry| {
            // SAFETY: no CPU runs in a space that is dropped, and no frame is shared.
            unsafe { free_frame(target(entry)) };
            Ok(())
        });
        // SAFETY: as above.
        unsafe { free_frame(self.root) };
    }
}
