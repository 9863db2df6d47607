//! From registers to a stack, in the layout of [`format::Segment`](crate::format::Segment).
//!
//! The engine, the oracle and `prof` all walk with this code. Every read goes through a window
//! that the [`Kernel`] gives, so no stack and no table, however damaged, can make it fault.

mod exception;
mod frame_pointer;
mod riscv;
mod stack;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod workspace;

use core::mem::MaybeUninit;

use stack::Stack;
use table::{LEAST_WORDS, Map};
pub(crate) use workspace::{Guide, workspace_words};

use crate::format::{End, MAX_DEPTH, MAX_SEGMENTS, Marker};
use crate::kernel::{Kernel, Registers, Space};
use crate::sync::Word;

/// If the stack under `registers` is one chain of frame pointers, the most words that it can take.
#[inline(always)]
pub(crate) fn single_chain<K: Kernel>(kernel: &K, registers: &Registers) -> Option<usize> {
    let is_single = !registers.has(Registers::FROM_CALLER)
        && (registers.user || kernel.unwind_table().is_none() && kernel.interrupted(0).is_none());
    // Two hints and a trailer.
    is_single.then(|| max_frames(kernel) + 3)
}

/// The same as [`capture`] for such a stack, into that many words. Most checks then fall away.
#[inline(always)]
pub(crate) fn capture_chain<K: Kernel>(
    kernel: &K,
    registers: &Registers,
    out: &[Word],
) -> Option<usize> {
    // Each space gets a loop of its own, since only the kernel's checks return addresses.
    let (length, marker) = match registers.user {
        true => {
            frame_pointer::segment(kernel, &registers.with_user(true), 0, max_frames(kernel), out)
        }
        false => {
            frame_pointer::segment(kernel, &registers.with_user(false), 0, max_frames(kernel), out)
        }
    }?;
    out.get(length)?.set(marker.trailer(length));
    Some(length + 1)
}

#[inline(always)]
fn max_frames<K: Kernel>(kernel: &K) -> usize {
    kernel.max_depth().clamp(1, MAX_DEPTH)
}

/// Stores the stack under `registers`, and gives its length in words; `None` if it does not fit.
/// Kernel code is walked by `guide` if the kernel has a table, and all else by frame pointers.
///
/// # Safety
/// Nothing else may use the guide's workspace meanwhile, nor write it between two walks.
#[inline(always)]
pub(crate) unsafe fn capture<'a, K: Kernel>(
    kernel: &'a K,
    guide: &Guide<'a>,
    registers: &Registers,
    out: &'a [Word],
) -> Option<usize> {
    let left = match kernel.unwind_table() {
        None if !K::IS_DYNAMIC => {
            Walker::new(kernel, registers, out).run(|walker| walker.step::<false>(None, false))
        }
        None => walk_on_stack(kernel, None, registers, out),
        // SAFETY: the caller's promise.
        Some(table) => match unsafe { guide.open(table) } {
            Some(workspace) => {
                let walker = workspace.walker.write(Walker::new(kernel, registers, out));
                // SAFETY: `open` has made the map, of this very table.
                let map = unsafe { workspace.map.assume_init_mut() };
                walker.run(
                    #[inline(always)]
                    |walker| walker.stride(map),
                )
            }
            None => walk_without_workspace(kernel, guide.if_good(table), registers, out),
        },
    };
    left.map(|left| out.len() - left)
}

/// It remembers no rule from one walk to the next.
#[inline(never)]
fn walk_without_workspace<K: Kernel>(
    kernel: &K,
    table: &[u8],
    registers: &Registers,
    out: &[Word],
) -> Option<usize> {
    let (mut map, cache) = (MaybeUninit::uninit(), [const { Word::new(0) }; LEAST_WORDS]);
    walk_on_stack(kernel, Some(Map::make(&mut map, table, &cache)), registers, out)
}

#[inline(never)]
fn walk_on_stack<'a, K: Kernel>(
    kernel: &'a K,
    mut map: Option<&mut Option<Map<'a>>>,
    registers: &Registers,
    out: &'a [Word],
) -> Option<usize> {
    Walker::new(kernel, registers, out).run(|walker| walker.step_apart(map.as_deref_mut(), false))
}

/// The frame pointer of the code that a handler with the frame pointer `fp` interrupted.
#[inline]
pub(crate) fn frame_pointer_behind<K: Kernel>(kernel: &K, fp: usize) -> Option<usize> {
    Stack::new(kernel, Space::Kernel).any_word(fp.wrapping_sub(K::ARCH.record_offset()))
}

/// Where a step has left a walk.
#[derive(Clone, Copy)]
enum Step {
    More,
    Done,
    NoRoom,
}

/// A walk under way. Its steps share this one place, which keeps the interrupt's stack small.
#[repr(C)]
struct Walker<'a, K> {
    /// The walk has found the next context itself, and `registers` are that context's.
    has_crossed: bool,
    /// `registers` are still those that the segment began with.
    is_at_leaf: bool,
    segments: u8,
    /// How many of the kernel's contexts have been walked.
    level: u8,
    stack: Stack<'a, K>,
    /// Those of the segment. A walk by table changes them as it goes.
    registers: Registers,
    /// Where the frame pointer is saved, or 0 if it is in `registers`.
    fp_at: usize,
    /// The words from the segment's start on.
    out: &'a [Word],
    /// How many of them it has taken.
    used: usize,
    frames_left: usize,
    /// The context that the kernel lists next.
    outer: Option<Registers>,
}

impl<'a, K: Kernel> Walker<'a, K> {
    #[inline(always)]
    fn new(kernel: &'a K, registers: &Registers, out: &'a [Word]) -> Self {
        Self {
            has_crossed: false,
            is_at_leaf: true,
            segments: 0,
            level: 0,
            stack: Stack::new(kernel, Space::Kernel),
            registers: *registers,
            fp_at: 0,
            out,
            used: 0,
            frames_left: max_frames(kernel),
            outer: None,
        }
    }

    /// Takes steps until every segment is stored, and says how many words are left.
    #[inline(always)]
    fn run(&mut self, mut step: impl FnMut(&mut Self) -> Step) -> Option<usize> {
        loop {
            match step(self) {
                Step::More => {}
                Step::Done => return Some(self.out.len()),
                Step::NoRoom => return None,
            }
        }
    }

    /// Takes all plain frames and then one step. The usual stack has nothing but those frames.
    /// Neither part calls the other, so they do not take stack at once.
    #[inline(always)]
    fn stride(&mut self, map: &mut Option<Map<'a>>) -> Step {
        let is_complete = match map {
            Some(map) if !self.registers.user => self.take_plain_frames(map),
            _ => false,
        };
        let is_usual = is_complete
            && !self.stack.kernel.may_have_interrupted()
            && !self.registers.has(Registers::FROM_CALLER);
        if !is_usual {
            return self.step_apart(Some(map), is_complete);
        }
        self.close(Marker(Marker::BY_TABLE).with_end(End::Complete));
        Step::Done
    }

    #[inline(never)]
    fn step_apart(&mut self, map: Option<&mut Option<Map<'a>>>, is_complete: bool) -> Step {
        self.step::<true>(map, is_complete)
    }

    /// Takes a frame by table, or a whole segment by frame pointers, and closes a segment that ends
    /// there or `is_complete` already. There is a `map` if the kernel has a table.
    #[inline(always)]
    fn step<const HAS_BOTH_WALKERS: bool>(
        &mut self,
        map: Option<&mut Option<Map<'a>>>,
        is_complete: bool,
    ) -> Step {
        self.find_outer();
        let [room @ .., _trailer] = self.out else { return Step::NoRoom };
        let from_caller = self.registers.has(Registers::FROM_CALLER);
        let marker = if let Some(map) = map.filter(|_| !self.registers.user) {
            if self.is_at_leaf {
                let Some(first) = room.first() else { return Step::NoRoom };
                first.set(self.registers.pc);
            }
            let end = match map {
                _ if is_complete => End::Complete,
                Some(map) => match self.take_frame(map) {
                    Ok(()) => return Step::More,
                    Err(end) => end,
                },
                None => {
                    self.used = usize::from(!from_caller);
                    End::StaleTable
                }
            };
            let fits = end != End::DepthLimit || self.used >= self.frames_left;
            fits.then_some(Marker(Marker::BY_TABLE | end as u8))
        } else if HAS_BOTH_WALKERS {
            self.follow_frame_pointers_apart(room)
        } else {
            self.follow_frame_pointers(room)
        };
        let Some(mut marker) = marker else { return Step::NoRoom };
        if from_caller {
            // With no caller to start at, our own pc stands in.
            marker.0 |= if self.used == 0 { 0 } else { Marker::STARTS_AT_RETURN };
            self.used = self.used.max(1);
        }
        if !self.has_crossed && self.outer.is_none() {
            self.close(marker);
            return Step::Done;
        }
        if self.go_outward(marker) { Step::More } else { Step::Done }
    }

    #[inline]
    fn find_outer(&mut self) {
        self.outer = match self.registers.user {
            true => None,
            false => self.stack.kernel.interrupted(self.level.into()),
        };
    }

    /// Where both walkers are linked, the one that is not used should take no stack.
    #[inline(never)]
    fn follow_frame_pointers_apart(&mut self, room: &[Word]) -> Option<Marker> {
        self.follow_frame_pointers(room)
    }

    #[inline(always)]
    fn follow_frame_pointers(&mut self, room: &[Word]) -> Option<Marker> {
        let (kernel, outer_fp) =
            (self.stack.kernel, self.outer.as_ref().map_or(0, |outer| outer.fp));
        let marker;
        (self.used, marker) =
            frame_pointer::segment(kernel, &self.registers, outer_fp, self.frames_left, room)?;
        Some(marker)
    }

    /// The words that the segment may take. One more is left for its trailer.
    #[inline(always)]
    fn room(&self) -> &'a [Word] {
        let [words @ .., _trailer] = self.out else { return &[] };
        words.get(..self.frames_left).unwrap_or(words)
    }

    /// Stores an address, and says whether there was room.
    #[inline]
    fn push(&mut self, address: usize) -> bool {
        let Some(slot) = self.room().get(self.used) else { return false };
        slot.set(address);
        self.used += 1;
        true
    }

    #[inline(always)]
    fn close(&mut self, marker: Marker) {
        if let Some([trailer, rest @ ..]) = self.out.get(self.used..) {
            trailer.set(marker.trailer(self.used));
            self.out = rest;
        }
    }

    /// Closes a segment that has another outside it, and says whether that one is to be walked.
    #[inline]
    fn go_outward(&mut self, marker: Marker) -> bool {
        self.frames_left = self.frames_left.saturating_sub(self.used - marker.hint_count());
        self.segments += 1;
        let is_cut = self.frames_left == 0 || usize::from(self.segments) == MAX_SEGMENTS;
        self.close(if is_cut { marker.with_end(End::DepthLimit) } else { marker });
        (self.fp_at, self.used, self.is_at_leaf) = (0, 0, true);
        // A walk by table may have crossed a trap that the kernel does not list.
        if !core::mem::take(&mut self.has_crossed) {
            let Some(outer) = self.outer else { return false };
            (self.registers, self.level) = (outer, self.level + 1);
        }
        !is_cut
    }
}
