//! Switching from one kernel stack to another, and the user's registers that no trap frame holds.

use core::arch::{asm, naked_asm};

use bytemuck::{Pod, Zeroable};
use x86_64::VirtAddr;
use x86_64::registers::model_specific::FsBase;

use super::trap::{self, TrapFrame};

/// Saves the callee-saved registers and the stack pointer, and resumes another stack.
///
/// # Safety
/// `resume` must have been saved by this function or made by [`prepare`], and not be in use.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(save: *mut usize, resume: usize) {
    // Both stacks have the same layout, so the call-frame information holds across the swap.
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_endproc",
    )
}

/// Makes a new stack look as if it had been switched out on its way back to `frame`.
///
/// # Safety
/// `top` must be the aligned end of an unused kernel stack.
pub unsafe fn prepare(top: *mut u8, frame: TrapFrame) -> usize {
    #[repr(C)]
    struct Start([usize; 6], *const u8, TrapFrame);
    // SAFETY: promised by the caller.
    unsafe {
        let start = top.cast::<Start>().sub(1);
        start.write(Start([0; 6], &raw const trap::trap_return, frame));
        start.expose_provenance()
    }
}

/// The x87 and SSE registers, which the kernel itself never uses.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct FloatState([u32; 128]);

impl FloatState {
    const MXCSR: usize = 6;

    pub const INITIAL: Self = {
        let mut words = [0; 128];
        words[0] = 0x37f;
        words[Self::MXCSR] = 0x1f80;
        Self(words)
    };

    pub fn read() -> Self {
        let mut state = Self::INITIAL;
        // SAFETY: the area has the size and alignment that the instruction needs.
        unsafe { asm!("fxsave64 [{}]", in(reg) &raw mut state, options(nostack)) };
        state
    }

    /// Unless the loaded status shows an x87 error, QEMU rewrites CPU 0's NMI mask from this CPU's
    /// thread, with no lock. NMIs can then nest there, and overwrite their return address. So this
    /// loads an error and clears it, which costs programs the x87's sticky flags.
    pub fn restore(&mut self) {
        const X87_ERROR: u32 = 1 << 23;
        self.0[0] |= X87_ERROR;
        self.0[Self::MXCSR] &= 0xffff;
        // SAFETY: as in `read`, and the reserved bits, which would fault, are clear.
        unsafe { asm!("fxrstor64 [{}]", "fnclex", in(reg) self, options(nostack)) };
    }
}

pub fn thread_pointer() -> usize {
    FsBase::read().as_u64() as usize
}

pub fn set_thread_pointer(address: usize) {
    FsBase::write(VirtAddr::new_truncate(address as u64));
}
