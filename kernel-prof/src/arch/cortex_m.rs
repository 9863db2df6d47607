//! Cortex-M: from the frame that the processor stacks to a sample.
//!
//! ```text
//! interrupted sp --> | padding, if xPSR's bit 9 is set          |
//!                    | s0-s15, FPSCR and a spare word, if       |
//!                    |     EXC_RETURN's bit 4 is clear          |
//!      MSP or PSP -> | r0, r1, r2, r3, r12, lr, pc, xPSR        |
//! ```
//!
//! Tasks share the firmware's image, so they count as kernel code even when unprivileged.

use crate::Registers;

pub(crate) const ON_PROCESS_STACK: u32 = 1 << 2;
const HAS_NO_FPU_STATE: u32 = 1 << 4;
const HAS_NO_CALLEE_REGISTERS: u32 = 1 << 5;
const IS_PADDED: u32 = 1 << 9;

/// Whether a link value is an EXC_RETURN, which marks the outermost frame of a handler.
#[inline(always)]
#[doc(hidden)]
#[must_use]
pub const fn is_exception_return(link: usize) -> bool {
    link >> 8 == 0xFF_FFFF
}

/// The bytes below the stacked `r0`. TrustZone saves more there if a non-secure handler came first.
#[inline(always)]
pub(crate) const fn frame_offset(exc_return: u32) -> usize {
    if exc_return & HAS_NO_CALLEE_REGISTERS != 0 { 0 } else { 40 }
}

/// The bytes from the stacked `r0` to the interrupted stack pointer.
#[inline(always)]
pub(crate) const fn frame_size(exc_return: u32, xpsr: u32) -> usize {
    let words = if exc_return & HAS_NO_FPU_STATE != 0 { 8 } else { 26 };
    4 * (words + (xpsr & IS_PADDED != 0) as usize)
}

/// The registers of an exception, from what `lr`, MSP, PSP and `r7` held at the handler's first
/// instruction. [`cortex_m_entry!`](crate::cortex_m_entry) calls this for you.
///
/// With TrustZone, code of the other security state is sampled as address 0.
///
/// # Safety
/// The stack that `exc_return` names must hold the exception's frame.
#[must_use]
#[inline]
pub unsafe fn registers(exc_return: u32, msp: *const u32, psp: *const u32, r7: usize) -> Registers {
    // Bit 6 is the security state of the stack that holds the frame, and bit 0 the handler's.
    if (exc_return >> 6 ^ exc_return) & 1 != 0 {
        return Registers::new(0, 0, 0);
    }
    let top = if exc_return & ON_PROCESS_STACK != 0 { psp } else { msp };
    let frame = top.wrapping_byte_add(frame_offset(exc_return));
    // SAFETY: the caller's promise. These are the last three of the frame's eight words.
    let [lr, pc, xpsr] = unsafe { frame.add(5).cast::<[u32; 3]>().read() };
    let sp = frame.addr().wrapping_add(frame_size(exc_return, xpsr));
    Registers::new(pc as usize, sp, r7).with_link(lr as usize).with_process_sp(psp.addr())
}

/// What the stub calls: it adds PSP and the interrupt masks, which the entry left as they were.
///
/// # Safety
/// The arguments must be the stub's.
#[doc(hidden)]
#[cfg(target_arch = "arm")]
#[must_use]
#[inline(always)]
pub unsafe fn registers_from_stub(msp: *const u32, exc_return: u32, r7: usize) -> Registers {
    use core::arch::asm;
    const CPUID: *const u32 = 0xE000_ED00 as *const u32;
    let (psp, primask, mut basepri): (*const u32, u32, u32);
    // SAFETY: a handler may read these registers, and the caller vouches for the rest.
    unsafe {
        asm!("mrs {}, psp", "mrs {}, primask", out(reg) psp, out(reg) primask, options(nomem, nostack, preserves_flags));
        basepri = 0;
        // Only the Main Extension has BASEPRI. Stable Rust cannot tell whether the target does,
        // so the processor is asked, and `mrs r0, basepri` is spelled out.
        if cfg!(target_has_atomic = "ptr") && CPUID.read_volatile() >> 16 & 15 == 15 {
            asm!(".inst.w 0xF3EF8011", out("r0") basepri, options(nomem, nostack, preserves_flags));
        }
        registers(exc_return, msp, psp, r7).with_masked(primask | basepri != 0)
    }
}

/// Defines the exception handler of this name, so that it gives `handler` the interrupted
/// registers. It works on either stack, from the Cortex-M0 up, and leaves the FPU alone.
///
/// ```
/// # #[cfg(target_arch = "arm")]
/// kernel_prof::cortex_m_entry!(SysTick => |registers| PROFILER.tick(registers));
/// ```
#[macro_export]
macro_rules! cortex_m_entry {
    ($name:ident => $handler:expr) => {
        const _: () = {
            unsafe extern "C" fn handle(_: usize, msp: *const u32, exc_return: u32, r7: usize) {
                let handler: fn(&$crate::Registers) = $handler;
                // SAFETY: only the stub calls this.
                handler(&unsafe {
                    $crate::arch::cortex_m::registers_from_stub(msp, exc_return, r7)
                });
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                $crate::__cortex_m_stub!(handle)
            }
        };
    };
}

/// The stub's instructions. `r0` passes through, for a trampoline's use.
#[doc(hidden)]
#[macro_export]
macro_rules! __cortex_m_stub {
    ($handle:path) => {
        ::core::arch::naked_asm!(
            ".cfi_sections .debug_frame",
            ".cfi_startproc",
            "mov r1, sp",
            "mov r2, lr",
            "mov r3, r7",
            "push {{r7, lr}}",
            ".cfi_def_cfa_offset 8",
            ".cfi_offset lr, -4",
            ".cfi_offset r7, -8",
            "mov r7, sp",
            "bl {handle}",
            "pop {{r7, pc}}",
            ".cfi_endproc",
            handle = sym $handle,
        )
    };
}
