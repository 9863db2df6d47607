//! Whose time a sample is: its task's, an interrupt's, or nobody's.
//!
//! The kernel's word comes first. Without it, each trap on the stack is judged from the innermost
//! out. A system call or a fault works for whatever it trapped from; an interrupt does not.

use kernel_prof::arch::cortex_m::is_exception_return;

use super::names::Serves;
use super::vectors::Vector;
use super::{Witness, frames};
use crate::binary::callers::Frame;
use crate::binary::frame_rules::{Caller, Site};
use crate::capture::{Arch, Context, End, Segment, Space, Stack};

/// What Cortex-M's link register holds after a reset. It looks like an exception return.
const RESET_LINK: u64 = 0xFFFF_FFFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribution {
    pub context: Context,
    /// Where the preempted code begins, if that is known.
    handler_end: Option<HandlerEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct HandlerEnd {
    /// The index of the handler's outermost segment, and how many of its addresses are the handler's.
    segment: usize,
    length: usize,
    /// No caller is missing, also if the walk found no way out of the handler.
    is_whole: bool,
}

impl Attribution {
    pub const TASK: Self = Self { context: Context::Task, handler_end: None };

    /// The stack without the code that was preempted, if it has any.
    pub fn own_part(&self, stack: &Stack) -> Option<Stack> {
        let HandlerEnd { segment: last, length, is_whole } = self.handler_end?;
        let mut own = Stack::default();
        for (index, mut segment) in stack.segments().take(last + 1).enumerate() {
            if index == last && is_whole {
                (segment.addresses, segment.end) = (&segment.addresses[..length], End::Complete);
            }
            own.push(segment);
        }
        Some(own)
    }
}

/// What a trap was taken from.
#[derive(Clone, Copy)]
enum Beneath {
    Pc(Space, u64),
    /// Kernel code, of which the stack has at most the callers.
    Kernel,
}

impl Witness<'_, '_> {
    /// `said` is the kernel's word. The stack's first address is taken to be `leaf`.
    pub fn attribute(
        &mut self,
        stack: &Stack,
        leaf: u64,
        said: Context,
        idle: bool,
    ) -> Attribution {
        let Some(first) = stack.segments().next() else {
            return Attribution { context: said, handler_end: None };
        };
        // A software event is asked for to learn which code and which task it came from.
        if first.starts_at_return {
            return Attribution::TASK;
        }
        // A format that does not say how it walked does not keep contexts apart either.
        if first.space == Space::User || first.end == End::Unknown {
            return Attribution { context: said, handler_end: None };
        }
        let found = self.innermost_interrupt(stack, leaf, idle || said != Context::Task);
        // To the processor, a switch in PendSV is an interrupt like any other.
        let context = match said {
            _ if found.context == Context::Switch => Context::Switch,
            _ if self.role(Frame::Interrupted(leaf)).switches_stacks => Context::Switch,
            Context::Task => found.context,
            said => said,
        };
        Attribution { context, ..found }
    }

    /// With `is_likely`, only evidence makes a trap from user code its task's.
    fn innermost_interrupt(&mut self, stack: &Stack, leaf: u64, is_likely: bool) -> Attribution {
        let mut segments = stack.segments().enumerate().peekable();
        let mut handler = Vec::new();
        while let Some((index, segment)) = segments.next_if(|(_, it)| it.space == Space::Kernel) {
            let outer = segments.peek().map(|(_, outer)| outer);
            let outer = outer.and_then(|it| Some(Beneath::Pc(it.space, *it.addresses.first()?)));
            handler.clear();
            for (depth, frame) in frames(&segment).enumerate() {
                let frame = if (index, depth) == (0, 0) { Frame::Interrupted(leaf) } else { frame };
                handler.push(frame);
                let is_last = depth + 1 == segment.addresses.len();
                // A table's walk ends its segment at a trap. Frame pointers lead straight on.
                let beneath = match is_last {
                    true => outer.or_else(|| self.ends_in_handler(&segment, frame)),
                    false if segment.by_table => None,
                    false => self.leads_out_of_trap(&segment, frame).then_some(Beneath::Kernel),
                };
                let Some(beneath) = beneath else { continue };
                let context = self.judge(&handler, beneath, is_likely);
                if context != Context::Task {
                    let is_whole = !is_last || self.role(frame).vector.is_some();
                    let end = HandlerEnd { segment: index, length: depth + 1, is_whole };
                    return Attribution { context, handler_end: Some(end) };
                }
                handler.clear();
            }
        }
        Attribution::TASK
    }

    /// On Cortex-M, the last frame of a walk may show that it is a handler's.
    fn ends_in_handler(&mut self, segment: &Segment<'_>, last: Frame) -> Option<Beneath> {
        let is_handler = self.role(last).vector.is_some() && segment.end != End::DepthLimit
            || matches!(last, Frame::Interrupted(_)) && has_exception_link(segment);
        is_handler.then_some(Beneath::Kernel)
    }

    /// Whether the next address in a chain of frame records belongs to the code that trapped.
    fn leads_out_of_trap(&mut self, segment: &Segment<'_>, frame: Frame) -> bool {
        let is_leaf = matches!(frame, Frame::Interrupted(_));
        match self.role(frame).site {
            Some(Site::Trap) => true,
            Some(Site::Unrecorded { caller: Caller::Hint(index), .. }) if is_leaf => {
                let caller = segment.hints[index].map(Frame::Return);
                has_exception_link(segment)
                    || caller.is_some_and(|caller| self.role(caller).site == Some(Site::Trap))
            }
            _ => false,
        }
    }

    /// `handler` is one trap's frames, innermost first.
    fn judge(&mut self, handler: &[Frame], beneath: Beneath, is_likely: bool) -> Context {
        match handler.last().and_then(|&entry| self.role(entry).vector) {
            Some(Vector::Synchronous) => return Context::Task,
            Some(Vector::PendSv) if handler.iter().any(|&at| self.role(at).switches_stacks) => {
                return Context::Switch;
            }
            Some(Vector::PendSv | Vector::Interrupt) => return Context::Interrupt,
            None => {}
        }
        let (is_user, was_called) = match beneath {
            Beneath::Pc(space, pc) => (space == Space::User, self.is_at_system_call(space, pc)),
            Beneath::Kernel => (false, None),
        };
        if was_called == Some(true) {
            return Context::Task;
        }
        let is_interrupt = match handler.iter().map(|&frame| self.serves(frame)).max() {
            Some(Serves::Task) => false,
            _ if is_likely || !is_user => true,
            // Most traps from user code are its own doing, so a name alone is not enough.
            serves => serves == Some(Serves::Interrupt) && was_called == Some(false),
        };
        if is_interrupt { Context::Interrupt } else { Context::Task }
    }

    /// Whether a trap's saved pc is at or just after a system call. `None` without the code.
    fn is_at_system_call(&mut self, space: Space, pc: u64) -> Option<bool> {
        const ECALL: u32 = 0x0000_0073;
        let (image, linked) = self.locate(space, Frame::Interrupted(pc))?;
        let bytes = |back: u64| image.bytes_from(linked.checked_sub(back)?);
        let word = |back| Some(u32::from_le_bytes(*bytes(back)?.first_chunk()?));
        Some(match image.arch()? {
            // syscall, sysenter, or int with any vector.
            Arch::X86_64 | Arch::I686 => matches!(bytes(2)?, [0x0F, 0x05 | 0x34, ..] | [0xCD, ..]),
            Arch::Aarch64 => word(4)? & 0xFFE0_001F == 0xD400_0001,
            // svc in Thumb state, or in Arm state without a condition.
            Arch::Arm => {
                matches!(bytes(2 + (linked & 1))?, [_, 0xDF, ..])
                    || word(4).is_some_and(|word| word >> 24 == 0xEF)
            }
            // The kernel steps the saved pc over the instruction, sooner or later.
            Arch::Riscv32 | Arch::Riscv64 => word(0) == Some(ECALL) || word(4)? == ECALL,
            _ => return None,
        })
    }
}

/// Only a handler ever finds an EXC_RETURN in the link register.
fn has_exception_link(segment: &Segment<'_>) -> bool {
    segment.hints[0].is_some_and(|link| link != RESET_LINK && is_exception_return(link as usize))
}
