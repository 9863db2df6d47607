//! The walk by table. Every read of the table and of the stack is checked, so that no table,
//! however damaged, can make it fault.

use zerocopy::little_endian::U32;

use super::format::{PAGE, Row, Rule, Table};
use crate::arch::cortex_m::is_exception_return;
use crate::sync::Word;
use crate::unwind::exception;
use crate::unwind::window::Stack;
use crate::wire::{End, anchor};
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
    let Some(table) = Table::parse(table) else { return (0, End::StaleTable) };
    let mut index = Index { table, start: 0, limit: 0, pages: &[] };
    let mut stack = Stack::new(kernel, Space::Kernel);
    let size = K::ARCH.word_size();
    let instruction = |address: usize| if K::ARCH == Arch::Arm { address & !1 } else { address };
    let (mut sp, mut fp) = (registers.sp, registers.fp);
    let mut slots = out.iter();

    let Some(mut row) =
        index.find(instruction(registers.pc)).and_then(|(at, before)| at.or(before))
    else {
        return (0, End::NoUnwindInfo);
    };
    let end = loop {
        let Some(rule) = index.table.rules.get(usize::from(row.rule.get() & !Row::ENTRY)) else {
            break End::StaleTable;
        };
        if rule.kind & Rule::FRAME == 0 {
            break match rule.kind {
                Rule::OUTERMOST => End::Complete,
                Rule::TRAP_ENTRY if outer.is_some() => End::Complete,
                _ => End::NoUnwindInfo,
            };
        }
        // Only the interrupted function can have left anything in the link register.
        let link =
            || (slots.len() == out.len() && !registers.from_caller).then_some(registers.link);
        let base = if rule.kind & Rule::FROM_FP == 0 { sp } else { fp };
        if base == 0 {
            break End::NoUnwindInfo;
        }
        let cfa = base.wrapping_add(usize::from(rule.cfa.get()) * size);
        let slot = |distance: u16| cfa.wrapping_sub(usize::from(distance) * size);
        let address = match rule.pc.get() {
            Rule::IN_REGISTER => link().ok_or(End::NoUnwindInfo),
            distance => stack.word(slot(distance)).ok_or(End::Unreadable),
        };
        let address = match address {
            Ok(address) => address,
            Err(end) => break end,
        };
        // A kernel may go on to a lower stack, from an interrupt stack for instance.
        if cfa < sp && stack.window.contains(sp) {
            break End::NotAscending;
        }
        fp = match rule.fp.get() {
            Rule::IN_REGISTER => fp,
            Rule::LOST => 0,
            distance => match stack.word(slot(distance)) {
                Some(saved) => saved,
                None => break End::Unreadable,
            },
        };
        sp = cfa;

        let is_exception = K::ARCH == Arch::Arm && is_exception_return(address);
        if is_exception && address == exception::RESET {
            break End::Complete;
        }
        if is_exception || K::ARCH != Arch::Arm && rule.kind & Rule::TRAP != 0 {
            let caller = Registers { pc: address, sp, fp, ..*registers };
            let link = match rule.link.into() {
                Rule::IN_REGISTER => link(),
                distance => stack.word(slot(distance)),
            };
            let interrupted = exception::cross(&mut stack, &caller, link);
            let is_kernel =
                |found: &Registers| !found.user && index.find(instruction(found.pc)).is_some();
            break match (interrupted.filter(is_kernel), &outer) {
                (Some(found), Some(given)) if found.sp == given.sp => End::Complete,
                (Some(found), _) => {
                    *outer = Some(found);
                    End::Complete
                }
                (None, Some(_)) => End::Complete,
                (None, None) if interrupted.is_some_and(|found| found.user) => End::Complete,
                (None, None) => End::NoUnwindInfo,
            };
        }
        let before = match index.find(instruction(address)) {
            Some((Some(at), _)) if at.rule.get() & Row::ENTRY != 0 => break End::Complete,
            Some((_, Some(before))) => Some(before),
            _ if address == 0 => break End::Complete,
            // A module, say: the table ends here, but the caller is real.
            _ if kernel.is_code(address, Space::Kernel) => None,
            _ => break End::NotCode,
        };
        let Some(slot) = slots.next() else { break End::DepthLimit };
        slot.set(address);
        let Some(before) = before else { break End::NoUnwindInfo };
        row = before;
    };
    (out.len() - slots.len(), end)
}

/// Looks up rows, and remembers the span that the last one was in.
struct Index<'a> {
    table: Table<'a>,
    start: usize,
    /// One more than the span's length, since a return address may be its end.
    limit: usize,
    pages: &'a [U32],
}

impl<'a> Index<'a> {
    /// The row that starts at `address` and the last one before it, if the table covers it.
    #[inline(always)]
    fn find(&mut self, address: usize) -> Option<(Option<&'a Row>, Option<&'a Row>)> {
        if address.wrapping_sub(self.start) >= self.limit {
            self.enter_span(address)?;
        }
        let offset = address.wrapping_sub(self.start);
        let [first, end] = self.pages.get(offset / PAGE..)?.first_chunk()?;
        let rows = self.table.rows.get(..end.get() as usize)?;
        let within = (offset % PAGE) as u8;
        let (mut low, mut high) = (first.get() as usize, rows.len());
        while low < high {
            let middle = (low + high) / 2;
            if rows.get(middle)?.offset < within { low = middle + 1 } else { high = middle }
        }
        let at = rows.get(low).filter(|row| row.offset == within);
        Some((at, rows.get(low.wrapping_sub(1))))
    }

    #[inline(always)]
    fn enter_span(&mut self, address: usize) -> Option<()> {
        self.table.spans.iter().find_map(|span| {
            let start = anchor().wrapping_add(span.start.get() as usize);
            let limit = (span.length.get() as usize).wrapping_add(1);
            if address.wrapping_sub(start) >= limit {
                return None;
            }
            self.pages = self.table.pages.get(span.first_page.get() as usize..)?;
            (self.start, self.limit) = (start, limit);
            Some(())
        })
    }
}
