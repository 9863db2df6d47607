//! The walk by table. Every read of the table and of the stack is checked, so that no table,
//! however damaged, can make it fault.

use super::format::{Row, Rule};
use super::index::Index;
use crate::arch::cortex_m::is_exception_return;
use crate::sync::Word;
use crate::unwind::exception;
use crate::unwind::window::Stack;
use crate::wire::End;
use crate::{Arch, Kernel, Registers, Space};

/// Stores return addresses until the stack ends, reaches a trap, or outgrows `out`.
///
/// At a trap it sets `outer` to the interrupted registers, unless the kernel has given those.
#[inline(never)]
pub(in crate::unwind) fn walk<K: Kernel>(
    kernel: &K,
    table: &[u8],
    registers: &Registers,
    outer: &mut Option<Registers>,
    out: &[Word],
) -> (usize, End) {
    let Some(mut index) = Index::new(table) else { return (0, End::StaleTable) };
    let mut stack = Stack::new(kernel, Space::Kernel);
    let size = K::ARCH.word_size();
    let (mut sp, mut fp) = (registers.sp, registers.fp);
    let mut count = 0;

    let (at, before) = index.find(instruction::<K>(registers.pc));
    let mut row = at.or(before);
    let end = loop {
        let Some(rule) = row.and_then(|row| index.rule(row)) else { break End::NoUnwindInfo };
        let base = match rule.kind & (Rule::FRAME | Rule::FROM_FP) {
            Rule::FRAME => sp,
            _ if rule.kind == Rule::OUTERMOST => break End::Complete,
            _ if rule.kind == Rule::TRAP_ENTRY && outer.is_some() => break End::Complete,
            0 => 0,
            _ => fp,
        };
        // A register that is lost, or that the kernel could not give, holds 0.
        if base == 0 {
            break End::NoUnwindInfo;
        }
        let cfa = base.wrapping_add(usize::from(rule.cfa.get()) * size);
        let mut saved = |distance: u16| stack.word(cfa.wrapping_sub(usize::from(distance) * size));
        // Only the interrupted function can have left anything in the link register.
        let link = || (count == 0 && !registers.from_caller).then_some(registers.link);
        let address = match rule.pc.get() {
            Rule::IN_REGISTER => link().ok_or(End::NoUnwindInfo),
            distance => saved(distance).ok_or(End::Unreadable),
        };
        let callers_fp = match rule.fp.get() {
            Rule::IN_REGISTER => Some(fp),
            Rule::LOST => Some(0),
            distance => saved(distance),
        };
        let address = match (address, callers_fp) {
            (Err(end), _) => break end,
            (_, None) => break End::Unreadable,
            (Ok(address), Some(callers_fp)) => {
                fp = callers_fp;
                address
            }
        };
        let is_trap = match K::ARCH {
            Arch::Arm => is_exception_return(address),
            _ => rule.kind & Rule::TRAP != 0,
        };
        if is_trap {
            let link = match rule.link.into() {
                Rule::IN_REGISTER => link(),
                distance => saved(distance),
            };
            let returned = Registers { pc: address, sp: cfa, fp, ..*registers };
            break cross(&mut stack, &mut index, &returned, link, outer);
        }
        // A kernel may go on to a lower stack, from an interrupt stack for instance.
        if cfa < sp && stack.window.contains(sp) {
            break End::NotAscending;
        }
        sp = cfa;

        let (at, before) = index.find(instruction::<K>(address));
        if at.is_some_and(|row| row.rule.get() & Row::ENTRY != 0) || address == 0 {
            break End::Complete;
        }
        // Code that the table lacks, such as a module's, is a real caller and the last one.
        if before.is_none() && !kernel.is_code(address, Space::Kernel) {
            break End::NotCode;
        }
        let Some(slot) = out.get(count) else { break End::DepthLimit };
        slot.set(address);
        (row, count) = (before, count + 1);
    };
    (count, end)
}

#[inline(always)]
fn instruction<K: Kernel>(address: usize) -> usize {
    if K::ARCH == Arch::Arm { address & !1 } else { address }
}

/// Ends a segment at a trap, and makes sure of the next one.
#[cold]
#[inline(never)]
fn cross<K: Kernel>(
    stack: &mut Stack<'_, K>,
    index: &mut Index<'_>,
    returned: &Registers,
    link: Option<usize>,
    outer: &mut Option<Registers>,
) -> End {
    if K::ARCH == Arch::Arm && returned.pc == exception::RESET {
        return End::Complete;
    }
    match exception::cross(stack, returned, link) {
        // Only the kernel can say whether a user's stack may be read.
        Some(found) if found.user => End::Complete,
        Some(found) if index.covers(instruction::<K>(found.pc)) => {
            if outer.as_ref().is_none_or(|given| given.sp != found.sp) {
                *outer = Some(found);
            }
            End::Complete
        }
        _ if outer.is_some() => End::Complete,
        _ => End::NoUnwindInfo,
    }
}
