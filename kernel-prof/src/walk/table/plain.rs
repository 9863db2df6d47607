//! The usual frames, in a loop that does nothing else. [`careful`](super::careful) takes the rest.

use core::hint::cold_path;

use super::lookup::Found;
use super::{Map, Purpose, after};
use crate::format::table::Rule;
use crate::kernel::{Kernel, Registers};
use crate::walk::Walker;
use crate::walk::stack::Words;

impl<'a, K: Kernel> Walker<'a, K> {
    /// Stores and leaves every plain frame in the window around the stack pointer, and says whether
    /// that completes the segment. If not, the walk stands at a frame that has not been stored.
    #[inline(never)]
    pub(in crate::walk) fn take_plain_frames(&mut self, map: &mut Map<'a>) -> bool {
        if self.is_at_leaf && self.registers.has(Registers::FROM_CALLER) {
            return false;
        }
        let words = Words::from(self.stack.kernel, self.registers.sp);
        let (cache, room) = (map.cache(), self.room());
        // The stack pointer counts those words.
        let (mut pc, mut sp, mut used) = (self.registers.pc, 0, self.used);
        // Only at the leaf is this another than `pc`.
        let mut return_address = if self.is_at_leaf { after::<K>(pc) } else { pc };
        let known = loop {
            let known = match cache.place(return_address, K::ARCH).get() {
                Some(known) => known,
                None => {
                    cold_path();
                    let is_return = return_address == pc;
                    let purpose = if is_return { Purpose::Return } else { Purpose::Sample };
                    map.learn::<K>(return_address, purpose).0
                }
            };
            let Some(slot) = room.get(used) else { break known };
            let (cfa, caller);
            if known.is_from_sp() {
                cfa = sp + known.size();
                caller = words.get(cfa.wrapping_sub(known.pc_below()));
            } else if K::ARCH.has_link_register() && known.is_in_link() && return_address != pc {
                cold_path();
                // With no stack pointer, the link register is not known either.
                let is_known = self.registers.sp != 0;
                (cfa, caller) =
                    (known.size(), if is_known { Some(self.registers.link) } else { None });
            } else if known.is_from_fp() {
                cold_path();
                self.load_frame_pointer();
                let fp = words.index_of(self.registers.fp).filter(|&fp| fp >= sp);
                cfa = fp.unwrap_or(0) + known.size();
                caller = fp.and(words.get(cfa.wrapping_sub(known.pc_below())));
            } else {
                break known;
            }
            let Some(caller) = caller else { break known };
            slot.set(pc);
            if known.fp_below() != 0 {
                self.fp_at = words.address_of(cfa.wrapping_sub(known.fp_below()));
            }
            (pc, return_address, sp, used) = (caller, caller, cfa, used + 1);
        };
        (self.registers.pc, self.registers.sp, self.used) = (pc, words.address_of(sp), used);
        self.is_at_leaf = return_address != pc;
        !self.is_at_leaf
            && (known.is(Found::PLANTED)
                || map.rule(known).is_some_and(|rule| rule.kind == Rule::OUTERMOST)
                    && self.push(pc))
    }
}
