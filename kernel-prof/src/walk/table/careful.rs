//! The walk by table, a frame at a time. Every read of the table and of the stack is checked, so
//! that no table, however damaged, can make it fault.

use super::cache::Known;
use super::lookup::Found;
use super::{Map, Purpose};
use crate::arch::cortex_m::is_exception_return;
use crate::format::End;
use crate::format::table::Rule;
use crate::kernel::{Arch, Kernel, Registers, Space};
use crate::walk::{Walker, exception};

#[inline(always)]
fn below<K: Kernel>(cfa: usize, words: u16) -> usize {
    cfa.wrapping_sub(usize::from(words) * K::ARCH.word_size())
}

impl<'a, K: Kernel> Walker<'a, K> {
    /// Stores and leaves one frame of any kind.
    #[inline(always)]
    pub(in crate::walk) fn take_frame(&mut self, map: &mut Map<'a>) -> Result<(), End> {
        let is_leaf = core::mem::take(&mut self.is_at_leaf);
        let rule = match is_leaf {
            true => {
                let (_, found) = map.learn::<K>(self.registers.pc, Purpose::Instruction);
                map.index.rule(found).unwrap_or(&Rule::NONE)
            }
            false => self.rule_of_call(map)?,
        };
        // Our own function is left out of its stack.
        let is_own = is_leaf && self.registers.has(Registers::FROM_CALLER);
        if !is_own && !self.push(self.registers.pc) {
            return Err(End::DepthLimit);
        }
        // Only the interrupted function can have left anything in the link register.
        self.leave_frame(map, rule, K::ARCH.has_link_register() && is_leaf && !is_own)
    }

    /// The rule for the call before the return address that the walk has come to.
    #[inline(always)]
    fn rule_of_call(&mut self, map: &mut Map<'a>) -> Result<&'a Rule, End> {
        let pc = self.registers.pc;
        if K::ARCH == Arch::Arm && is_exception_return(pc) {
            return Err(if pc == exception::RESET { End::Complete } else { self.cross(map, None) });
        }
        let found = match map.cache().place(pc, K::ARCH).get().and_then(Known::found) {
            Some(found) => found,
            None => {
                let (known, found) = map.learn::<K>(pc, Purpose::Return);
                known.found().unwrap_or(found)
            }
        };
        match map.index.rule(found) {
            Some(rule) => Ok(rule),
            None if found == Found::PLANTED => Err(End::Complete),
            // A module, say: the caller is real, and the last one.
            None if self.stack.kernel.is_code(pc, Space::Kernel) => Ok(&Rule::NONE),
            None => Err(End::NotCode),
        }
    }

    /// Few walks need the caller's frame pointer, so it is only noted where that lies.
    #[inline(always)]
    fn note_frame_pointer(&mut self, rule: &Rule, cfa: usize) {
        match rule.fp.get() {
            Rule::IN_REGISTER => {}
            Rule::LOST => (self.registers.fp, self.fp_at) = (0, 0),
            distance => self.fp_at = below::<K>(cfa, distance),
        }
    }

    /// Gives the frame pointer its value, or 0 if that is lost.
    #[inline(always)]
    pub(super) fn load_frame_pointer(&mut self) {
        if let address @ 1.. = core::mem::take(&mut self.fp_at) {
            self.registers.fp = self.stack.any_word(address).unwrap_or(0);
        }
    }

    /// Gives the registers the values that they will have when their function has returned.
    #[inline(always)]
    fn leave_frame(&mut self, map: &mut Map<'a>, rule: &Rule, has_link: bool) -> Result<(), End> {
        let link = has_link.then_some(self.registers.link);
        let sp = self.registers.sp;
        let base = match rule.kind {
            Rule::OUTERMOST => return Err(End::Complete),
            Rule::TRAP_ENTRY if self.outer.is_some() => return Err(End::Complete),
            Rule::UP_TO_LINK if matches!(K::ARCH, Arch::Riscv32 | Arch::Riscv64) => {
                return self.leave_up_to_link(rule, link).ok_or(End::NoUnwindInfo);
            }
            kind if kind & Rule::FRAME == 0 => 0,
            kind if kind & Rule::FROM_FP == 0 => sp,
            _ => {
                self.load_frame_pointer();
                self.registers.fp
            }
        };
        if base == 0 {
            return Err(End::NoUnwindInfo);
        }
        let cfa = base.wrapping_add(rule.cfa.get() as usize);
        self.registers.sp = cfa;
        self.note_frame_pointer(rule, cfa);
        self.registers.pc = match rule.pc.get() {
            Rule::IN_REGISTER => link.ok_or(End::NoUnwindInfo)?,
            distance => self.stack.any_word(below::<K>(cfa, distance)).ok_or(End::Unreadable)?,
        };
        if K::ARCH != Arch::Arm && rule.kind & Rule::TRAP != 0 {
            let link = match rule.link.into() {
                Rule::IN_REGISTER => link,
                distance => self.stack.any_word(below::<K>(cfa, distance)),
            };
            return Err(self.cross(map, link));
        }
        // A kernel may go on to a lower stack, from an interrupt stack for instance.
        if cfa < sp && self.stack.window.contains(sp) { Err(End::NotAscending) } else { Ok(()) }
    }

    #[cold]
    fn leave_up_to_link(&mut self, rule: &Rule, link: Option<usize>) -> Option<()> {
        self.registers.pc = link?;
        // No register set is larger, so a damaged table cannot make this a long search.
        for _ in 0..rule.cfa.get() as u8 / 16 {
            self.registers.sp = self.registers.sp.wrapping_add(16);
            if self.stack.any_word(below::<K>(self.registers.sp, 1))? == self.registers.pc {
                return Some(());
            }
        }
        None
    }

    /// Ends the segment at a trap, and makes sure of the next one: the context that the kernel has
    /// listed, or one before it that only the stack shows.
    #[cold]
    #[inline(never)]
    fn cross(&mut self, map: &mut Map<'a>, link: Option<usize>) -> End {
        self.load_frame_pointer();
        let is_found = exception::cross(&mut self.stack, &mut self.registers, link).is_some();
        // Only the kernel can say whether a user's stack may be read.
        if is_found && self.registers.user {
            return End::Complete;
        }
        let Registers { pc, sp, .. } = self.registers;
        if is_found && map.learn::<K>(pc, Purpose::Instruction).1 != Found::UNCOVERED {
            self.has_crossed = self.outer.as_ref().is_none_or(|outer| outer.sp != sp);
        }
        if self.has_crossed || self.outer.is_some() { End::Complete } else { End::NoUnwindInfo }
    }
}
