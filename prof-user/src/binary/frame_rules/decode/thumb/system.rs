//! Thumb's hints, barriers and moves to and from special registers.

use super::{Flow, Instruction, Role, SP, bit, register};

pub(super) fn decode(first: u32, second: u32, out: &mut Instruction) {
    const MSR: u32 = 0xf380;
    const HINT: u32 = 0xf3a0;
    const BARRIER: u32 = 0xf3b0;
    const SUBTRACT_PC: u32 = 0xf3d0;
    const MRS: u32 = 0xf3e0;
    const MSP: u32 = 8;
    const PSP: u32 = 9;
    const PRIMASK: u32 = 16;
    const BASEPRI: u32 = 17;
    const FAULTMASK: u32 = 19;
    match (first & 0xfff0, second & 0xff) {
        (MSR, MSP) => out.clobber(SP),
        (MSR, PSP) => out.role = Role::WriteTaskStack,
        (MSR, PRIMASK | FAULTMASK) => out.role = Role::SetMask(register(first, 3, 0)),
        (MSR, BASEPRI) => out.role = Role::SetBasePriority(register(first, 3, 0)),
        // The control byte of an A-profile CPSR.
        (MSR, 0) if bit(second, 8) => out.role = Role::Unmask,
        (SUBTRACT_PC, _) => out.flow = Flow::TrapReturn,
        (HINT, 0) if second == 0x8000 => out.flow = Flow::Nop,
        (HINT, 2 | 3) => out.role = Role::Wait,
        (BARRIER, 0x40..0x70) => out.role = Role::Barrier,
        (MRS | 0xf3f0, special) => {
            out.clobber(register(second, 11, 8));
            out.role = if special == PSP { Role::ReadTaskStack } else { Role::None };
        }
        _ => {}
    }
}
