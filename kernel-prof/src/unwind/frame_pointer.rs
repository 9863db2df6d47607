//! Following the chain of frame records.
//!
//! ```text
//!            +----------------+
//!            | return address |      higher addresses,
//! record --> | caller's fp    | ---> where the caller's record is
//!            +----------------+
//! ```

use super::window::{Stack, Window};
use crate::arch::cortex_m::is_exception_return;
use crate::sync::Word;
use crate::wire::End;
use crate::{Arch, Kernel, Registers, Space};

/// Stores return addresses until the chain ends, reaches `outer_fp`, or outgrows `out`.
#[inline(always)]
pub(super) fn walk<K: Kernel>(
    stack: &mut Stack<'_, K>,
    registers: &Registers,
    outer_fp: usize,
    out: &[Word],
) -> (usize, End) {
    let (size, offset) = (K::ARCH.word_size(), K::ARCH.record_offset());
    // A return address may be the end of the code, and cannot be its start.
    let code = stack.kernel.code().filter(|_| stack.space == Space::Kernel);
    let (first_return, return_span) = match code {
        Some(code) => (code.start.wrapping_add(1), code.length),
        None => (1, usize::MAX),
    };
    let is_plain_return = |address: usize| {
        address.wrapping_sub(first_return) < return_span
            && (K::ARCH != Arch::Arm || may_follow_arm_call(code, address))
    };

    let mut fp = registers.fp;
    // In a RISC-V leaf, GCC saves only the caller's frame pointer, in the return address's place.
    if offset != 0 && fp != outer_fp && fp != 0 {
        let word_below_fp = stack.word(fp.wrapping_sub(size));
        let is_frame = |&word: &usize| {
            (word > fp && word.is_multiple_of(2 * size) || word == outer_fp)
                && !stack.kernel.is_code(word, stack.space)
        };
        fp = word_below_fp.filter(is_frame).unwrap_or(fp);
    }
    let mut below = registers.sp.wrapping_sub(1);
    let mut count = 0;
    let end = loop {
        // One frame with every check, for the first in each window and for anything unusual.
        if fp == 0 || fp == outer_fp {
            break End::Complete;
        }
        if !fp.is_multiple_of(size) {
            break End::Misaligned;
        }
        let record = fp.wrapping_sub(offset);
        let Some(next) = stack.word(record) else { break End::Unreadable };
        // A kernel may go on to a lower stack, from an interrupt stack for instance.
        if record <= below && (stack.space == Space::User || stack.window.contains(below)) {
            break End::NotAscending;
        }
        let Some(address) = stack.word(record.wrapping_add(size)) else { break End::Unreadable };
        if !is_plain_return(address) {
            if address == 0 || K::ARCH == Arch::Arm && is_exception_return(address) {
                break End::Complete;
            }
            let was_refused =
                K::ARCH == Arch::Arm && code.is_some_and(|code| code.contains(address));
            if was_refused || !stack.kernel.is_code(address, stack.space) {
                break End::NotCode;
            }
        }
        let Some((slot, rest)) = out.get(count..).and_then(<[Word]>::split_first) else {
            break End::DepthLimit;
        };
        slot.set(address);
        (below, fp) = (record, next);

        // Then as many as ascend within this window, which needs only its upper bound.
        let window = stack.window;
        let mut slots = rest.iter();
        if window.holds(below, 2 * size) {
            let mut last = window.start + (window.length - 2 * size);
            let outer_record = outer_fp.wrapping_sub(offset);
            if outer_record > below {
                last = last.min(outer_record - 1);
            }
            let mut record = fp.wrapping_sub(offset);
            while record > below && record <= last && record.is_multiple_of(size) {
                // SAFETY: the record is aligned, above one that the window holds, and not above
                // the last that it holds.
                let (next, address) =
                    unsafe { (window.word(record, size), window.word(record + size, size)) };
                if !is_plain_return(address) {
                    break;
                }
                let Some(slot) = slots.next() else { break };
                slot.set(address);
                (below, record) = (record, next.wrapping_sub(offset));
            }
            fp = record.wrapping_add(offset);
        }
        count = out.len() - slots.len();
    };
    (count, end)
}

/// GCC's Thumb code points `r7` at its locals, among which may be any address of code. So a Thumb
/// return address counts only if a `bl` or a `blx` comes before it.
fn may_follow_arm_call(code: Option<Window>, address: usize) -> bool {
    let halfword = |back: usize| code?.halfword(address.wrapping_sub(back + 1));
    let Some(last) = halfword(2) else { return !is_exception_return(address) };
    let is_long = last >> 14 == 3 && halfword(4).is_some_and(|first| first >> 11 == 0x1E);
    is_long || last & 0xFF87 == 0x4780
}
