//! x86_64: from the frame that the CPU pushes to a sample.

use x86_64::registers::rflags::RFlags;

use crate::Registers;

/// The registers of an interrupt, from its saved `rip`, `cs`, `rflags`, `rsp` and `rbp`.
#[must_use]
#[inline]
pub const fn registers(rip: u64, cs: u64, rflags: u64, rsp: u64, rbp: u64) -> Registers {
    Registers::new(rip as usize, rsp as usize, rbp as usize)
        .with_user(cs & 3 != 0)
        .with_masked(rflags & RFlags::INTERRUPT_FLAG.bits() == 0)
}
