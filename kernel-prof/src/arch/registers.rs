//! The registers that a walk starts from.

use core::arch::asm;

use crate::Space;

/// What an interrupt found in the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// These are the registers of one of our own functions, and the stack starts at its caller.
    pub(crate) from_caller: bool,
}

impl Registers {
    /// Kernel code, with interrupts on.
    #[must_use]
    pub const fn new(pc: usize, sp: usize, fp: usize) -> Self {
        Self { pc, sp, fp, link: 0, process_sp: 0, user: false, masked: false, from_caller: false }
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

    pub(crate) const fn space(&self) -> Space {
        if self.user { Space::User } else { Space::Kernel }
    }
}
