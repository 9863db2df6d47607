//! The architectures, and what a walk must know of each.

/// An architecture whose stacks the profiler can walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit x86.
    X86_64 = 1,
    /// 32-bit x86.
    I686 = 2,
    /// 64-bit Arm.
    Aarch64 = 3,
    /// 32-bit Arm, Thumb and Cortex-M included.
    Arm = 4,
    /// 32-bit RISC-V.
    Riscv32 = 5,
    /// 64-bit RISC-V.
    Riscv64 = 6,
}

impl core::fmt::Display for Arch {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        formatter.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::I686 => "i686",
            Self::Aarch64 => "aarch64",
            Self::Arm => "arm",
            Self::Riscv32 => "riscv32",
            Self::Riscv64 => "riscv64",
        })
    }
}

impl Arch {
    #[doc(hidden)]
    pub const ALL: [Self; 6] =
        [Self::X86_64, Self::I686, Self::Aarch64, Self::Arm, Self::Riscv64, Self::Riscv32];

    /// The one being compiled for.
    pub const NATIVE: Self = cfg_select! {
        target_arch = "x86_64" => Self::X86_64,
        target_arch = "x86" => Self::I686,
        target_arch = "aarch64" => Self::Aarch64,
        target_arch = "arm" => Self::Arm,
        target_arch = "riscv32" => Self::Riscv32,
        target_arch = "riscv64" => Self::Riscv64,
    };

    /// The size of an address, in bytes.
    #[must_use]
    pub const fn word_size(self) -> usize {
        match self {
            Self::X86_64 | Self::Aarch64 | Self::Riscv64 => 8,
            Self::I686 | Self::Arm | Self::Riscv32 => 4,
        }
    }

    /// How far below the frame pointer its record lies: the caller's frame pointer, then the
    /// return address. RISC-V's points past the record, the others' at it.
    pub(crate) const fn record_offset(self) -> usize {
        match self {
            Self::Riscv32 | Self::Riscv64 => 2 * self.word_size(),
            _ => 0,
        }
    }

    pub(crate) const fn instruction_alignment(self) -> usize {
        match self {
            Self::X86_64 | Self::I686 => 1,
            Self::Arm | Self::Riscv32 | Self::Riscv64 => 2,
            Self::Aarch64 => 4,
        }
    }

    /// Whether a call leaves its return address in a register, rather than on the stack.
    pub(crate) const fn has_link_register(self) -> bool {
        !matches!(self, Self::X86_64 | Self::I686)
    }
}
