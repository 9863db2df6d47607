//! The PVH boot protocol, relocation, and starting the other CPUs.

use core::ffi::CStr;
use core::ops::Range;
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{apic, cpu, qemu};
use crate::memory::direct_map;
use crate::options;

core::arch::global_asm!(
    include_str!("boot.s"),
    stack_size = const cpu::STACK_SIZE,
    idle_stacks = sym cpu::IDLE_STACKS,
    relocate = sym relocate,
    enter = sym enter,
    options(att_syntax),
);

unsafe extern "C" {
    safe static text_start: u8;
    safe static text_end: u8;
    safe static image_end: u8;
    safe static trampoline_start: u8;
    safe static trampoline_end: u8;
    safe static relocations_start: Relocation;
    safe static relocations_end: Relocation;
    safe static kernel_page_table: u8;
}

const GIGABYTE: usize = 1 << 30;
const TRAMPOLINE_PAGE: u8 = 8;

/// What the loader hands over.
pub struct BootInfo {
    pub command_line: &'static str,
    /// The initial files, as a tar archive.
    pub archive: &'static [u8],
    /// Physical addresses.
    pub free_memory: Range<usize>,
}

/// Xen's `hvm_start_info`, as far as it is used.
#[repr(C)]
struct StartInfo {
    magic_version_flags: [u32; 3],
    module_count: u32,
    modules: usize,
    command_line: usize,
}

impl StartInfo {
    fn at(address: usize) -> Option<&'static Self> {
        // SAFETY: boot.s passes on the loader's pointer, or 0 on the other CPUs.
        (address != 0).then(|| unsafe { &*direct_map(address).cast() })
    }

    fn command_line(&self) -> &'static str {
        // SAFETY: the loader put a C string there, in memory that is never given out.
        unsafe { CStr::from_ptr(direct_map(self.command_line).cast()) }.to_str().unwrap_or_default()
    }
}

/// An `R_X86_64_RELATIVE` entry, the only kind that a static executable has.
#[repr(C)]
struct Relocation {
    place: *mut usize,
    kind: usize,
    target: usize,
}

/// Prepares the image to run above its link address, and returns by how much.
extern "C" fn relocate(start_info: usize) -> usize {
    // Relaxed: written before the other CPUs start.
    static SLIDE: AtomicUsize = AtomicUsize::new(0);
    if StartInfo::at(start_info).is_some_and(|i| options::find(i.command_line(), "slide").is_some())
    {
        SLIDE.store(GIGABYTE, Relaxed);
        // SAFETY: the linker script puts the table between these symbols. The image is writable,
        // and mapped at both addresses, so code that runs meanwhile is not disturbed.
        unsafe {
            for entry in between(&raw const relocations_start, &raw const relocations_end) {
                entry.place.write_volatile(entry.target + GIGABYTE);
            }
        }
    }
    SLIDE.load(Relaxed)
}

extern "C" fn enter(start_info: usize, cpu_index: usize) -> ! {
    let Some(info) = StartInfo::at(start_info) else { crate::other_cpu_main(cpu_index) };
    assert!(info.module_count == 1, "give QEMU a tar archive as -initrd");
    // SAFETY: a module entry starts with the address and size of the loaded file.
    let (address, archive) = unsafe {
        let [address, size] = *direct_map(info.modules).cast::<[usize; 2]>();
        (address, slice::from_raw_parts(direct_map(address), size))
    };
    // QEMU puts the archive at the top of RAM.
    let free_memory = physical(&raw const image_end)..address;
    crate::main(BootInfo { command_line: info.command_line(), archive, free_memory })
}

pub fn start_other_cpus() {
    assert!(qemu::cpu_count() <= cpu::MAX_CPUS, "too many CPUs");
    // SAFETY: the symbols enclose the trampoline, and nothing else uses that low page.
    unsafe {
        let code = between(&raw const trampoline_start, &raw const trampoline_end);
        direct_map(usize::from(TRAMPOLINE_PAGE) << 12).copy_from(code.as_ptr(), code.len());
    }
    apic::start_others(TRAMPOLINE_PAGE);
}

/// Where the kernel's code is.
pub fn text() -> Range<usize> {
    (&raw const text_start).addr()..(&raw const text_end).addr()
}

/// The physical address of the page table that maps only the kernel.
pub fn page_table() -> usize {
    physical(&raw const kernel_page_table)
}

fn physical(in_image: *const u8) -> usize {
    in_image.addr() % GIGABYTE
}

/// # Safety
/// The two must enclose an array in the image.
pub unsafe fn between<T>(start: *const T, end: *const T) -> &'static [T] {
    let first = core::ptr::with_exposed_provenance(start.addr());
    // SAFETY: promised by the caller.
    unsafe { slice::from_raw_parts(first, (end.addr() - start.addr()) / size_of::<T>()) }
}
