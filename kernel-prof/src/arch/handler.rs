//! Sampling from a handler that is not given the interrupted registers.

use crate::unwind::Stack;
use crate::{Kernel, Profiler, Registers, Space, Storage};

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// The registers of the kernel code that a plain handler interrupted, found from the
    /// handler's own frame. Safe in any context.
    ///
    /// `handler` is [`Registers::here`], taken in the first function that the kernel's entry code
    /// calls, and that entry code must leave the frame pointer alone. `pc` is the interrupted
    /// address, from `ELR_EL1`, `sepc` or the like.
    ///
    /// The stack pointer and the link register stay unknown, so a sample outside a frame lacks
    /// its caller, and an unwind table cannot be used.
    #[must_use]
    #[inline]
    pub fn registers_behind(&self, handler: &Registers, pc: usize) -> Registers {
        let record = handler.fp.wrapping_sub(K::ARCH.record_offset());
        // Misaligned, so that the walk says that it broke off, rather than that it is complete.
        let fp = Stack::new(&self.kernel, Space::Kernel).word(record).unwrap_or(1);
        Registers::new(pc, 0, fp)
    }
}
