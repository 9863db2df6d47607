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
        None if !K::IS_DYNAMIC => Walker::new(kernel, registers, out).run::<false>(None),
        None => walk_on_stack(kernel, None, registers, out),
        // SAFETY: the caller's promise.
        Some(table) => match unsafe { guide.open(table) } {
            Some(workspace) => {
                let walker = workspace.walker.write(Walker::new(kernel, registers, out));
                // SAFETY: `open` has made the map, of this very table.
                let map = unsafe { workspace.map.assume_init_mut() };
                walker.take_plain_stack(map).or_else(
                    #[inline(always)]
                    || walker.run_apart(Some(map)),
                )
            }
            None => walk_without_workspace(kernel, guide.if_good(table), registers, out),
        },
    };
    left.map(|left| out.len() - left)
}

#[inline(never)]
fn walk_without_workspace<K: Kernel>(kernel: &K, table: &[u8], registers: &Registers, out: &[Word]) -> Option<usize> {
    let (mut map, cache) = (MaybeUninit::uninit(), [const { Word::new(0) }; LEAST_WORDS]);
    walk_on_stack(kernel, Some(Map::make(&mut map, table, &cache)), registers, out)
}

#[inline(never)]
fn walk_on_stack<'a, K: Kernel>(
    kernel: &'a K,
    map: Option<&mut Option<Map<'a>>>,
    registers: &Registers,
    out: &'a [Word],
) -> Option<usize> {
    Walker::new(kernel, registers, out).run_apart(map)
}

/// The frame pointer of the code that a handler with the frame pointer `fp` interrupted.
#[inline]
pub(crate) fn frame_pointer_behind<K: Kernel>(kernel: &K, fp: usize) -> Option<usize> {
    Stack::new(kernel, Space::Kernel).any_word(fp.wrapping_sub(K::ARCH.record_offset()))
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

    /// The usual stack is one segment of plain frames. With any other, [`run`](Self::run) goes on
    /// from where this has stopped.
    #[inline(always)]
    fn take_plain_stack(&mut self, map: &mut Option<Map<'a>>) -> Option<usize> {
        let is_alone = !self.registers.user && !self.stack.kernel.may_have_interrupted();
        if !is_alone || !self.take_plain_frames(map.as_mut()?) {
            return None;
        }
        let [trailer, rest @ ..] = self.out.get(self.used..)? else { return None };
        trailer.set(Marker(Marker::BY_TABLE).with_end(End::Complete).trailer(self.used));
        Some(rest.len())
    }

    #[inline(never)]
    fn run_apart(&mut self, map: Option<&mut Option<Map<'a>>>) -> Option<usize> {
        self.run::<true>(map)
    }

    /// Stores every segment, and says how many words are left. There is a `map` if the kernel has
    /// a table.
    #[inline(always)]
    fn run<const HAS_BOTH_WALKERS: bool>(
        &mut self,
        mut map: Option<&mut Option<Map<'a>>>,
    ) -> Option<usize> {
        loop {
            let marker = self.segment::<HAS_BOTH_WALKERS>(map.as_deref_mut())?;
            if !self.has_crossed && self.outer.is_none() {
                self.close(marker);
                break;
            }
            if !self.go_outward(marker) {
                break;
            }
        }
        Some(self.out.len())
    }

    /// Stores one segment but for its trailer. `None` if it does not fit.
    #[inline(always)]
    fn segment<const HAS_BOTH_WALKERS: bool>(
        &mut self,
        map: Option<&mut Option<Map<'a>>>,
    ) -> Option<Marker> {
        let (kernel, is_user) = (self.stack.kernel, self.registers.user);
        self.outer = if is_user { None } else { kernel.interrupted(self.level.into()) };
        let (_trailer, room) = self.out.split_last()?;
        let from_caller = self.registers.has(Registers::FROM_CALLER);
        let mut marker;
        if let Some(map) = map.filter(|_| !is_user) {
            if self.is_at_leaf {
                room.first()?.set(self.registers.pc);
            }
            let end = match map {
                Some(map) => self.follow_table(map),
                None => {
                    self.used = usize::from(!from_caller);
                    End::StaleTable
                }
            };
            marker = Marker(Marker::BY_TABLE | end as u8);
            if end == End::DepthLimit && self.used < self.frames_left {
                return None;
            }
        } else if HAS_BOTH_WALKERS {
            marker = self.follow_frame_pointers_apart(room)?;
        } else {
            marker = self.follow_frame_pointers(room)?;
        }
        if from_caller {
            // With no caller to start at, our own pc stands in.
            marker.0 |= if self.used == 0 { 0 } else { Marker::STARTS_AT_RETURN };
            self.used = self.used.max(1);
        }
        Some(marker)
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
