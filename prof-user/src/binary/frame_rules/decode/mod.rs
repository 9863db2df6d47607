//! Instructions, reduced to what they do to registers, the stack and the flow of control.
//!
//! A decoder must name every general register that an instruction writes. Beyond that it spells
//! out only the arithmetic, loads and stores that prologues and epilogues are made of.

mod a32;
mod aarch64;
mod riscv;
mod thumb;
mod x86;

use std::ops::Range;

pub(super) use self::riscv::{MILLICODE_LINK, has_zcmp};
use super::machine::{Machine, Register};

/// One step of an instruction. Loads and stores are of whole words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// The register gets a value that is of no interest.
    Clobber(Register),
    Constant {
        to: Register,
        value: i64,
    },
    /// Replaces 16 bits of a constant.
    Insert {
        to: Register,
        value: u16,
        shift: u32,
    },
    Offset {
        to: Register,
        from: Register,
        by: i64,
    },
    Add {
        to: Register,
        left: Register,
        right: Register,
    },
    Subtract {
        to: Register,
        left: Register,
        right: Register,
    },
    ShiftLeft {
        to: Register,
        from: Register,
        by: u32,
    },
    Load {
        to: Register,
        base: Register,
        offset: i64,
    },
    Store {
        from: Register,
        base: Register,
        offset: i64,
    },
    /// Reads the address at which a trap was taken.
    ReadTrapPc(Register),
}

impl Effect {
    pub fn written(self) -> Option<Register> {
        match self {
            Self::Clobber(to)
            | Self::ReadTrapPc(to)
            | Self::Constant { to, .. }
            | Self::Insert { to, .. }
            | Self::Offset { to, .. }
            | Self::Add { to, .. }
            | Self::Subtract { to, .. }
            | Self::ShiftLeft { to, .. }
            | Self::Load { to, .. } => Some(to),
            Self::Store { .. } => None,
        }
    }
}

/// Where control goes after an instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Flow {
    #[default]
    Next,
    /// As `Next`, for an instruction that also serves as padding.
    Nop,
    Jump(u64),
    /// To the target or to the next instruction.
    Branch(u64),
    /// To one of the targets of a table in the code.
    Switch(Vec<u64>),
    /// To the address in a register: a return, a tail call or a jump table.
    Indirect(Register),
    /// As `Indirect`, for an instruction that is used only to return.
    Return(Register),
    Call(Option<u64>),
    /// `iret`, `eret`, `mret` and the like.
    TrapReturn,
    /// Thumb's `it`: of the next `count` instructions, either those in `mask` run or the others.
    Predicate {
        count: u8,
        mask: u8,
    },
    /// Nowhere: a deliberate fault.
    Stop,
}

/// What else there is to know of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    None,
    /// It may unmask interrupts.
    Unmask,
    /// It does so if this register holds 0.
    SetMask(Register),
    /// The same, or with a laxer mask than the present one, for interrupts of lower priorities.
    SetBasePriority(Register),
    /// What came before it has taken effect after it.
    Barrier,
    /// It sleeps until an interrupt comes.
    Wait,
    /// It reads the tasks' stack pointer while a handler's is in use: a Cortex-M's PSP.
    ReadTaskStack,
    WriteTaskStack,
    /// It calls RISC-V millicode at this address, whose effects are among its own.
    CallMillicode(u64),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Instruction {
    pub length: u8,
    pub effects: Vec<Effect>,
    pub flow: Flow,
    pub role: Role,
    /// An A32 instruction may not run. It then starts a block, given as in [`Flow::Predicate`].
    pub condition: Option<(u8, u8)>,
    /// The address of a word in the code that the instruction reads as data.
    pub literal: Option<u64>,
}

impl Instruction {
    fn of_length(length: u8) -> Self {
        Self { length, ..Self::default() }
    }

    fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    fn clobber(&mut self, register: Register) {
        self.push(Effect::Clobber(register));
    }

    fn offset(&mut self, to: Register, from: Register, by: i64) {
        self.push(Effect::Offset { to, from, by });
    }

    fn constant(&mut self, to: Register, value: i64) {
        self.push(Effect::Constant { to, value });
    }

    /// A load of the register, or a store.
    fn transfer(&mut self, load: bool, register: Register, base: Register, offset: i64) {
        self.push(match load {
            true => Effect::Load { to: register, base, offset },
            false => Effect::Store { from: register, base, offset },
        });
    }

    fn add_or_subtract(&mut self, subtract: bool, to: Register, left: Register, right: Register) {
        self.push(match subtract {
            true => Effect::Subtract { to, left, right },
            false => Effect::Add { to, left, right },
        });
    }
}

/// A stretch of machine code at its link-time address.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub machine: Machine,
    pub start: u64,
    pub bytes: &'a [u8],
    /// RISC-V's pushes and pops have the encodings that otherwise store a double.
    pub has_zcmp: bool,
}

impl<'a> Code<'a> {
    /// The instruction at `address`, unless the bytes there are none.
    pub fn decode(&self, address: u64) -> Option<Instruction> {
        match self.machine {
            Machine::X86_64 | Machine::I686 => x86::decode(self, address),
            Machine::Aarch64 => aarch64::decode(self, address),
            Machine::A32 => a32::decode(self, address),
            Machine::Thumb => thumb::decode(self, address),
            Machine::Riscv32 | Machine::Riscv64 => riscv::decode(self, address),
        }
    }

    /// The instructions from `address` to a return through `link`, if no choice lies on the way.
    pub fn straight_to_return(
        &self,
        mut address: u64,
        link: Register,
    ) -> Option<Vec<(u64, Instruction)>> {
        const MAX_LENGTH: usize = 64;
        let mut path = Vec::new();
        while path.len() < MAX_LENGTH {
            let instruction = match self.machine.is_riscv() {
                true => riscv::one(self, address)?,
                false => self.decode(address).filter(|each| each.condition.is_none())?,
            };
            let (flow, length) = (instruction.flow.clone(), instruction.length);
            path.push((address, instruction));
            address = match flow {
                Flow::Next | Flow::Nop => address + u64::from(length),
                Flow::Jump(target) => target,
                Flow::Return(through) | Flow::Indirect(through) if through == link => {
                    return Some(path);
                }
                _ => return None,
            };
        }
        None
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }

    /// The length of what is at `address`, if assemblers and linkers fill space with it.
    pub fn padding(&self, address: u64) -> Option<u64> {
        const LLD_THUMB_FILL: u32 = 0xd4d4;
        match (self.machine, self.halfword(address)) {
            (Machine::Thumb, Some(LLD_THUMB_FILL)) => return Some(2),
            (Machine::Aarch64 | Machine::A32, _) => {}
            (_, Some(0)) => return Some(2),
            _ => {}
        }
        let instruction = self.decode(address)?;
        let is_fill = instruction.flow == Flow::Nop || self.word(address) == Some(0);
        is_fill.then_some(instruction.length.into())
    }

    pub fn is_padding(&self, mut range: Range<u64>) -> bool {
        while !range.is_empty() {
            let Some(length) = self.padding(range.start) else { return false };
            range.start += length;
        }
        true
    }

    pub fn from(&self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)
    }

    fn halfword(&self, address: u64) -> Option<u32> {
        Some(u16::from_le_bytes(*self.from(address)?.first_chunk()?).into())
    }

    pub fn word(&self, address: u64) -> Option<u32> {
        Some(u32::from_le_bytes(*self.from(address)?.first_chunk()?))
    }
}

/// Bits `high` down to `low` of an instruction.
fn bits(code: u32, high: u32, low: u32) -> u32 {
    (code >> low) & ((2 << (high - low)) - 1)
}

fn bit(code: u32, position: u32) -> bool {
    code >> position & 1 != 0
}

fn register(code: u32, high: u32, low: u32) -> Register {
    bits(code, high, low) as Register
}

/// The value of a two's complement field that is `width` bits wide.
fn signed(field: u32, width: u32) -> i64 {
    i64::from(field) << (64 - width) >> (64 - width)
}

fn negated_if(negative: bool, value: u32) -> i64 {
    if negative { -i64::from(value) } else { value.into() }
}
