//! Cortex-M: from the frame that the processor stacks to a sample.
//!
//! ```text
//! interrupted sp --> | padding, if xPSR's bit 9 is set          |
//!                    | s16-s31, if also secure with FPCCR.TS    |
//!                    | s0-s15, FPSCR and a spare word, if       |
//!                    |     EXC_RETURN's bit 4 is clear          |
//!      MSP or PSP -> | r0, r1, r2, r3, r12, lr, pc, xPSR        |
//! ```
//!
//! Tasks share the firmware's image, so they count as kernel code even when unprivileged.

use crate::kernel::{Context, Registers};

/// Whether a link value is an EXC_RETURN, which marks the outermost frame of a handler.
#[inline(always)]
#[doc(hidden)]
#[must_use]
pub const fn is_exception_return(link: usize) -> bool {
    link >> 8 == 0xFF_FFFF
}

/// An EXC_RETURN value, which says where an exception's frame lies and what it holds.
#[derive(Clone, Copy)]
pub(crate) struct ExceptionReturn(pub(crate) u32);

impl ExceptionReturn {
    const HANDLER_IS_SECURE: u32 = 1;
    const SELECTS_PROCESS_STACK: u32 = 1 << 2;
    const TO_THREAD_MODE: u32 = 1 << 3;
    const HAS_NO_FPU_STATE: u32 = 1 << 4;
    const HAS_NO_CALLEE_REGISTERS: u32 = 1 << 5;
    const STACK_IS_SECURE: u32 = 1 << 6;

    #[inline(always)]
    const fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }

    /// Whether it returns to thread mode, by a frame of eight words, with no sign of TrustZone.
    #[inline(always)]
    const fn is_usual(self) -> bool {
        self.0 | Self::SELECTS_PROCESS_STACK | 2 == u32::MAX
    }

    #[inline(always)]
    fn selected<T>(self, main: T, process: T) -> T {
        // Armv8-M keeps a thread's choice of stack in its bit while handlers nest.
        const PROCESS: u32 =
            ExceptionReturn::TO_THREAD_MODE | ExceptionReturn::SELECTS_PROCESS_STACK;
        if self.0 & PROCESS == PROCESS { process } else { main }
    }

    /// The stack that holds the frame; `None` if it is the other security state's.
    #[inline(always)]
    pub(crate) fn stack<T>(self, main: T, process: T) -> Option<T> {
        let crosses_states =
            ((self.0 / Self::STACK_IS_SECURE) ^ self.0) & Self::HANDLER_IS_SECURE != 0;
        if crosses_states { None } else { Some(self.selected(main, process)) }
    }

    /// Whether this frame may hold the FPU's state, or that of a handler under it.
    #[inline(always)]
    const fn may_lead_to_fpu_frame(self) -> bool {
        !self.has(Self::HAS_NO_FPU_STATE) || !self.has(Self::TO_THREAD_MODE)
    }

    /// The bytes below the stacked `r0`. TrustZone saves more there if a non-secure handler came
    /// first.
    #[inline(always)]
    pub(crate) const fn frame_offset(self) -> usize {
        if self.has(Self::HAS_NO_CALLEE_REGISTERS) { 0 } else { 40 }
    }

    /// The bytes from the stacked `r0` to the interrupted stack pointer. `is_long` is FPCCR.TS.
    #[inline(always)]
    pub(crate) const fn frame_size(self, xpsr: u32, is_long: bool) -> usize {
        let fpu_words = 18 + 16 * (is_long & self.has(Self::STACK_IS_SECURE)) as usize;
        USUAL_FRAME
            + padding(xpsr)
            + if self.has(Self::HAS_NO_FPU_STATE) { 0 } else { 4 * fpu_words }
    }
}

/// The bytes of a frame without the FPU's state.
const USUAL_FRAME: usize = 32;

/// The bytes that aligned the frame which holds this xPSR.
#[inline(always)]
const fn padding(xpsr: u32) -> usize {
    const IS_PADDED: u32 = 1 << 9;
    4 * (xpsr & IS_PADDED != 0) as usize
}

/// On whose behalf code with this xPSR runs. Faults and `svc` serve the task that caused them.
#[inline(always)]
const fn context(xpsr: u32) -> Context {
    const NMI: u32 = 2;
    const PEND_SV: u32 = 14;
    match xpsr & 0x1FF {
        NMI | PEND_SV.. => Context::Interrupt,
        _ => Context::Task,
    }
}

/// Whether the processor has the Main Extension, and so BASEPRI and CPACR. Stable Rust cannot tell
/// whether the target does, so the processor is asked.
///
/// # Safety
/// Only a handler may ask.
#[cfg(target_arch = "arm")]
#[inline(always)]
unsafe fn has_main_extension() -> bool {
    const CPUID: *const u32 = 0xE000_ED00 as *const u32;
    // SAFETY: every Cortex-M has this register.
    cfg!(target_has_atomic = "ptr") && unsafe { CPUID.read_volatile() } >> 16 & 15 == 15
}

/// FPCCR.TS, which reads as zero before Armv8-M and from the non-secure state.
///
/// # Safety
/// Only a handler may ask.
#[inline(always)]
unsafe fn has_long_fpu_frames() -> bool {
    cfg_select! {
        // SAFETY: the Main Extension has CPACR, and an FPU that is switched on there has FPCCR.
        target_arch = "arm" => unsafe {
            const CPACR: *const u32 = 0xE000_ED88 as *const u32;
            const FPCCR: *const u32 = 0xE000_EF34 as *const u32;
            has_main_extension()
                && CPACR.read_volatile() & 3 << 20 != 0
                && FPCCR.read_volatile() & 1 << 26 != 0
        },
        _ => false,
    }
}

/// The registers of an exception, from what `lr`, MSP, PSP and `r7` held at the handler's first
/// instruction. [`cortex_m_entry!`](crate::cortex_m_entry) calls this for you.
///
/// With TrustZone, code of the other security state is sampled as address 0.
///
/// # Safety
/// The caller must be that handler, and the stack that `exc_return` names must hold its frame.
#[must_use]
#[inline]
pub unsafe fn registers(exc_return: u32, msp: *const u32, psp: *const u32, r7: usize) -> Registers {
    let kind = ExceptionReturn(exc_return);
    let (mut frame, mut flags, mut size) = (kind.selected(msp, psp), 0, USUAL_FRAME);
    if !kind.is_usual() {
        core::hint::cold_path();
        if kind.stack((), ()).is_none() {
            return Registers::new(0, 0, 0);
        }
        frame = frame.wrapping_byte_add(kind.frame_offset());
        // SAFETY: the caller's promise.
        let is_long = kind.may_lead_to_fpu_frame() && unsafe { has_long_fpu_frames() };
        // SAFETY: the caller's promise. xPSR is the last of the frame's eight words.
        flags = context(unsafe { frame.add(7).read() }) as u8;
        flags |= if is_long { Registers::LONG_FPU_FRAMES } else { 0 };
        size = kind.frame_size(0, is_long);
    }
    // SAFETY: as above.
    let [lr, pc, xpsr] = unsafe { frame.add(5).cast::<[u32; 3]>().read() };
    let sp = frame.addr().wrapping_add(size + padding(xpsr));
    Registers { flags, ..Registers::new(pc as usize, sp, r7) }
        .with_link(lr as usize)
        .with_process_sp(psp.addr())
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
    let (psp, primask, mut basepri): (*const u32, u32, u32);
    // SAFETY: a handler may read these registers, and the caller vouches for the rest.
    unsafe {
        asm!("mrs {}, psp", out(reg) psp, options(nomem, nostack, preserves_flags));
        let registers = registers(exc_return, msp, psp, r7);
        asm!("mrs {}, primask", out(reg) primask, options(nomem, nostack, preserves_flags));
        basepri = 0;
        if has_main_extension() {
            // `mrs r0, basepri`, which the assembler would refuse for a target without it.
            asm!(".inst.w 0xF3EF8011", out("r0") basepri, options(nomem, nostack, preserves_flags));
        }
        registers.with_masked(primask | basepri != 0)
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
