//! The registers that a walk starts from.

use core::arch::asm;

use super::Space;

/// On whose behalf the sampled code ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Context {
    /// The current task's, as far as the kernel can tell.
    #[default]
    Task = 0,
    /// An interrupt's. Its time is neither the preempted task's nor idle time.
    Interrupt = 1,
    /// Nobody's: the scheduler is between two tasks.
    Switch = 2,
}

/// What an interrupt found in the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Registers {
    /// The instruction that was about to run.
    pub pc: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The frame pointer: `rbp`, `ebp`, `x29`, `r7` (`r11` in Arm state) or `s0`.
    pub fp: usize,
    /// The link register, where there is one.
    pub link: usize,
    /// On Cortex-M, the process stack pointer, or 0. It lets a walk by table leave a handler.
    pub process_sp: usize,
    /// Whether user code was running.
    pub user: bool,
    /// Whether interrupts were masked.
    pub masked: bool,
    /// A [`Context`], and the flags below. The C library's structure has the same layout.
    pub(crate) flags: u8,
}

impl Registers {
    const CONTEXT: u8 = 3;
    /// The byte after the flags in C's structure. They lie in what the first header left as
    /// padding, which a program need not have cleared, so they count only with this.
    #[doc(hidden)]
    pub const C_SEAL: u8 = 0xC7;
    /// On Armv8-M, exception frames that hold the FPU's state also hold `s16` to `s31`.
    pub(crate) const LONG_FPU_FRAMES: u8 = 0x40;
    /// These are the registers of one of our own functions, and the stack starts at its caller.
    pub(crate) const FROM_CALLER: u8 = 0x80;

    /// Kernel code, with interrupts on.
    #[must_use]
    pub const fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self { pc, sp, fp, link: 0, process_sp: 0, user: false, masked: false, flags: 0 }
    }

    /// The same, with the link register.
    #[must_use]
    pub const fn with_link(self, link: usize) -> Self {
        Self { link, ..self }
    }

    /// The same, with Cortex-M's process stack pointer.
    #[must_use]
    pub const fn with_process_sp(self, process_sp: usize) -> Self {
        Self { process_sp, ..self }
    }

    /// The same, in user mode or not.
    #[must_use]
    pub const fn with_user(self, user: bool) -> Self {
        Self { user, ..self }
    }

    /// The same, with interrupts masked or not.
    #[must_use]
    pub const fn with_masked(self, masked: bool) -> Self {
        Self { masked, ..self }
    }

    /// The same, of code that runs for an interrupt or between two tasks, and so for no task.
    #[must_use]
    pub const fn with_context(self, context: Context) -> Self {
        Self { flags: self.flags & !Self::CONTEXT | context as u8, ..self }
    }

    /// The calling function's own registers. On 32-bit Arm, `fp` is right only in Thumb code.
    #[must_use]
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp): (usize, usize, usize);
        // SAFETY: these only copy registers. The frame pointer is read first, because without
        // frame pointers the compiler may choose it as an output. Each claims to clobber a saved
        // register, which keeps the compiler from putting it ahead of the function's prologue.
        unsafe {
            cfg_select! {
                target_arch = "x86_64" => asm!("mov {}, rbp", "mov {}, rsp", "lea {}, [rip - 7]",
                    out(reg) fp, out(reg) sp, out(reg) pc, out("r12") _, options(nomem)),
                target_arch = "x86" => asm!("mov {}, ebp", "mov {}, esp", "call 2f", "2: pop {}",
                    out(reg) fp, out(reg) sp, out(reg) pc, out("edi") _, options(nomem)),
                target_arch = "aarch64" => asm!("mov {}, x29", "mov {}, sp", "adr {}, .",
                    out(reg) fp, out(reg) sp, out(reg) pc, out("lr") _, options(nomem)),
                target_arch = "arm" => asm!("mov {}, r7", "mov {}, sp", "mov {}, pc", "nop", "nop",
                    out(reg) fp, out(reg) sp, out(reg) pc, out("lr") _, options(nomem)),
                _ => asm!("mv {}, s0", "mv {}, sp", "auipc {}, 0",
                    out(reg) fp, out(reg) sp, out(reg) pc, out("ra") _, options(nomem)),
            }
        }
        Self::new(pc, sp, fp)
    }

    /// The calling function's registers, marked so that a stack starts at its caller.
    #[doc(hidden)]
    #[inline(always)]
    pub fn of_caller() -> Self {
        Self { flags: Self::FROM_CALLER, ..Self::here() }
    }

    /// For the C library.
    #[doc(hidden)]
    pub const fn flags(&self) -> u8 {
        self.flags
    }

    /// A [`Context`], by its number.
    #[inline(always)]
    pub(crate) const fn context(&self) -> u8 {
        self.flags & Self::CONTEXT
    }

    #[inline(always)]
    pub(crate) const fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline(always)]
    pub(crate) const fn space(&self) -> Space {
        if self.user { Space::User } else { Space::Kernel }
    }
}
