//! What a careless or hostile program does to the device and to its own stack.

use std::io;
use std::os::fd::AsRawFd;
use std::ptr;

use kernel_prof::abi::{self, Format};

use crate::device::Device;
use crate::shared::{self, SYSTEM_CALL};
use crate::system::checked;

const PAGE: usize = 4096;
const KERNEL_IMAGE: usize = 0xffff_ffff_8010_0000;
const DIRECT_MAP: usize = 0xffff_8000_0000_0000;
const NOT_CANONICAL: usize = 1 << 63;

/// A page of data between two that cannot be read.
fn guarded_page() -> io::Result<usize> {
    let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping, and then a part of it.
    unsafe {
        let start =
            checked(libc::mmap(ptr::null_mut(), 3 * PAGE, libc::PROT_NONE, private, -1, 0) as i64)?;
        checked(libc::mprotect((start + PAGE) as _, PAGE, libc::PROT_READ | libc::PROT_WRITE))?;
        Ok(start + PAGE)
    }
}

/// Runs, and enters the kernel, with every kind of bad stack and frame pointer.
pub fn wild_frames() {
    static PAGE_ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    let page = *PAGE_ADDRESS.get_or_init(|| guarded_page().expect("three pages are free"));
    let code = with_frame as *const () as usize + 8;
    let (looped, into_kernel) = (page, page + 16);
    // SAFETY: the page is ours.
    unsafe { (page as *mut [usize; 4]).write([looped, code, KERNEL_IMAGE, 0x1234]) };
    let user = [0, 1, 0x1000, page - 8, page + PAGE - 8, page + PAGE, looped, into_kernel];
    let beyond = [(1 << 47) - 8, NOT_CANONICAL, DIRECT_MAP + (1 << 20), usize::MAX - 7];
    // Some of these are in kernel stacks, which are full of return addresses.
    let image = (0..8).map(|step| KERNEL_IMAGE + (step << 18) - 256);
    for pointer in user.into_iter().chain(beyond).chain(image) {
        // SAFETY: it puts both registers back, and no signal has a handler that would need a stack.
        unsafe { with_frame(pointer) };
    }
}

#[unsafe(naked)]
unsafe extern "C" fn with_frame(pointer: usize) {
    std::arch::naked_asm!(
        "mov r8, rsp",
        "mov r9, rbp",
        "mov rbp, rdi",
        "mov rsp, rdi",
        "mov r10d, 20",
        "2: .rept 100", "nop", ".endr",
        "mov eax, {number}",
        "mov edi, {spin}",
        "xor esi, esi",
        "syscall",
        "dec r10d",
        "jnz 2b",
        "mov rsp, r8",
        "mov rbp, r9",
        "ret",
        number = const SYSTEM_CALL,
        spin = const shared::SPIN,
    )
}

#[track_caller]
fn expect<T>(what: &str, result: io::Result<T>, errno: i32) {
    assert_eq!(result.err().and_then(|error| error.raw_os_error()), Some(errno), "{what}");
}

/// Panics unless every bad pointer, length and request gets its errno and costs no sample.
pub fn run() -> io::Result<()> {
    let device = Device::open(Format::Astral)?;
    device.command(abi::DRAIN, 0)?;
    device.await_samples(20)?;
    device.command(abi::STOP, 0)?;
    let before = device.status()?;
    assert!(before.buffered > 0);

    let call = |number, address: usize, length: usize| {
        // SAFETY: every range is one that the kernel must refuse, or our own spare page.
        checked(unsafe { libc::syscall(number, device.0.as_raw_fd(), address, length) })
    };
    let page = guarded_page()?;
    let bad = [
        0,
        1,
        page - 8,
        page + PAGE - 8,
        (1 << 47) - 8,
        NOT_CANONICAL,
        KERNEL_IMAGE,
        DIRECT_MAP,
        usize::MAX - 7,
    ];
    for address in bad {
        expect("read", call(libc::SYS_read, address, 64), libc::EFAULT);
        expect(
            "write",
            call(libc::SYS_write, address, size_of::<abi::ConfigAttr64>()),
            libc::EFAULT,
        );
        for request in [abi::HITS, abi::CAPABILITIES, abi::COUNTS, abi::STATUS] {
            expect("ioctl", device.command(request, address), libc::EFAULT);
        }
    }
    expect("read into code", call(libc::SYS_read, run as *const () as usize, 64), libc::EFAULT);
    for length in [PAGE + 1, 1 << 40, usize::MAX] {
        expect("long read", call(libc::SYS_read, page, length), libc::EFAULT);
        expect("long write", call(libc::SYS_write, page, length), libc::EFAULT);
    }
    for length in [1, 339, 341, 351, 353, PAGE] {
        expect("write of no known size", call(libc::SYS_write, page, length), libc::EINVAL);
    }
    for request in
        [0, 1, abi::DRAIN + 1, abi::HITS - 1, abi::STOP + 1, abi::STATUS ^ 1 << 16, u32::MAX]
    {
        expect("unknown request", device.command(request, page), libc::ENOTTY);
    }
    for value in [1 << 20, 1 << 32, usize::MAX] {
        expect("unknown format", device.command(abi::SET_FORMAT, value), libc::EINVAL);
        expect("unknown options", device.command(abi::SET_OPTIONS, value), libc::EINVAL);
    }
    for period_us in [0, 1, u32::MAX] {
        expect("period out of range", device.configure(period_us), libc::EINVAL);
    }
    // SAFETY: the page is ours.
    unsafe { (page as *mut u32).write(u32::MAX) };
    expect("counts of no CPU", device.command(abi::COUNTS, page), libc::EINVAL);

    let after = device.status()?;
    assert_eq!((after.buffered, after.delivered), (before.buffered, before.delivered));
    println!("every bad call was refused");
    Ok(())
}
