//! What was found for the return addresses that were seen lately, which spares most frames the
//! search. An entry is one word: the address above, and what is [`Known`] of it below. Each address
//! has two places, so that two hot ones which meet do not drive each other out.
//!
//! A wrong entry could make a walk wrong, but not fault.

use core::{ptr, slice};

use super::lookup::Found;
use crate::format::table::Rule;
use crate::kernel::Arch;
use crate::sync::Word;

const IS_WIDE: bool = usize::BITS == 64;

// A plain frame, from the lowest bit up. The 32-bit processors all push the return address first,
// and the frame pointer soon after.
const FROM_SP: usize = 1;
const FROM_FP: usize = 2;
const IN_LINK: usize = 4;
const KIND_BITS: u32 = 3;
const FP_BITS: u32 = if IS_WIDE { 7 } else { 3 };
const PC_BITS: u32 = if IS_WIDE { 7 } else { 0 };
const SIZE_BITS: u32 = if IS_WIDE { 12 } else { 7 };

const PC_SHIFT: u32 = KIND_BITS + FP_BITS;
const SIZE_SHIFT: u32 = PC_SHIFT + PC_BITS;
const KNOWN_BITS: u32 = SIZE_SHIFT + SIZE_BITS;

/// What is known of a return address: that its frame is plain, or else where its rule was
/// [`Found`], or nothing. All of a plain frame's measures count words.
#[derive(Clone, Copy)]
pub(super) struct Known(usize);

impl Known {
    pub(super) const NOTHING: Self = Self(0);

    #[inline(always)]
    pub(super) fn new(found: Found, rule: Option<&Rule>, word_size: usize) -> Self {
        if let Some(rule) = rule {
            let (kind, pc) = match (rule.kind, usize::from(rule.pc.get())) {
                (Rule::FRAME, 0) => (IN_LINK, 0),
                (Rule::FRAME, pc) => (FROM_SP, pc - 1),
                (kind, pc @ 1..) if kind == Rule::FRAME | Rule::FROM_FP => (FROM_FP, pc - 1),
                _ => return Self::of(found),
            };
            let size = rule.cfa.get().rotate_right(word_size.trailing_zeros()) as usize;
            let fp = usize::from(rule.fp.get());
            if pc >> PC_BITS | fp >> FP_BITS | size >> SIZE_BITS == 0 {
                return Self(size << SIZE_SHIFT | pc << PC_SHIFT | fp << KIND_BITS | kind);
            }
        }
        Self::of(found)
    }

    #[inline(always)]
    pub(super) fn of(found: Found) -> Self {
        Self(found.0 << KIND_BITS)
    }

    #[inline(always)]
    pub(super) fn is(self, found: Found) -> bool {
        self.0 == Self::of(found).0
    }

    #[inline(always)]
    pub(super) fn found(self) -> Option<Found> {
        (self.0 != 0 && self.0 & (FROM_SP | FROM_FP | IN_LINK) == 0)
            .then_some(Found(self.0 >> KIND_BITS))
    }

    /// Whether it is a plain frame that is measured from the stack pointer.
    #[inline(always)]
    pub(super) fn is_from_sp(self) -> bool {
        self.0 & FROM_SP != 0
    }

    #[inline(always)]
    pub(super) fn is_from_fp(self) -> bool {
        self.0 & FROM_FP != 0
    }

    /// Whether it is measured from the stack pointer, and its return address is in the link register.
    #[inline(always)]
    pub(super) fn is_in_link(self) -> bool {
        self.0 & IN_LINK != 0
    }

    #[inline(always)]
    pub(super) fn size(self) -> usize {
        self.0 >> SIZE_SHIFT
    }

    #[inline(always)]
    pub(super) fn pc_below(self) -> usize {
        ((self.0 % (1 << SIZE_SHIFT)) >> PC_SHIFT) + 1
    }

    /// 0 if the frame pointer is in its register.
    #[inline(always)]
    pub(super) fn fp_below(self) -> usize {
        (self.0 >> KIND_BITS) % (1 << FP_BITS)
    }
}

/// A cache has at least 2 to the power of this many sets. On a 32-bit target so many bits of an
/// address follow from its set, and are left out of its entry.
const SET_BITS: u32 = 2;
pub(in crate::walk) const LEAST_WORDS: usize = 2 << SET_BITS;

/// For each set of addresses, the newer entry and the older one.
#[derive(Clone, Copy)]
pub(super) struct Cache<'a> {
    sets: &'a [[Word; 2]],
    origin: usize,
}

/// A cache between two walks. It knows its words by their distance from itself, since both lie in a
/// profiler that may be moved.
pub(super) struct Kept {
    distance: usize,
    sets: usize,
    origin: usize,
}

impl Kept {
    /// An empty one that is to lie `at` this address, unless the words are too few. It holds the
    /// addresses near `origin`: on a 32-bit target those within 1 MiB, or 2 where instructions are
    /// aligned.
    #[inline(always)]
    pub(super) fn new(at: usize, words: &[Word], origin: usize) -> Option<Self> {
        words.iter().for_each(|word| word.set(0));
        let (distance, sets) =
            (words.as_ptr().expose_provenance().wrapping_sub(at), words.len() / 2);
        // Its low bits must not carry two instructions into one.
        (sets >= 1 << SET_BITS).then_some(Self { distance, sets, origin: origin & !3 })
    }

    /// # Safety
    /// Its words must lie as far from it as they did, be exposed, and last for `'a`.
    #[inline(always)]
    pub(super) unsafe fn open<'a>(&self) -> Cache<'a> {
        let first = ptr::from_ref(self).addr().wrapping_add(self.distance);
        // SAFETY: the caller's promise.
        let sets = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(first), self.sets) };
        Cache { sets, origin: self.origin }
    }
}

impl<'a> Cache<'a> {
    #[inline(always)]
    pub(super) fn place(self, address: usize, arch: Arch) -> Place<'a> {
        let distance = address.wrapping_sub(self.origin) as isize;
        let key = distance >> arch.instruction_alignment().trailing_zeros();
        // A wide entry has room for the whole key. Its set then need not follow from the lowest
        // bits, in which calls from aligned functions often agree.
        let (set, tag) = if IS_WIDE { (distance >> 3, key) } else { (key, key >> SET_BITS) };
        // SAFETY: the cache is not empty, so the mask is below its length.
        Place { set: unsafe { self.sets.get_unchecked(set as usize & (self.sets.len() - 1)) }, tag }
    }
}

/// Where an address is kept, and what tells it from the others there.
pub(super) struct Place<'a> {
    set: &'a [Word; 2],
    tag: isize,
}

impl Place<'_> {
    #[inline(always)]
    fn is_in(&self, entry: usize) -> bool {
        entry as isize >> KNOWN_BITS == self.tag
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<Known> {
        let mut entry = self.set[0].get();
        if !self.is_in(entry) {
            entry = self.set[1].get();
            if !self.is_in(entry) {
                return None;
            }
        }
        Some(Known(entry % (1 << KNOWN_BITS)))
    }

    /// Does nothing if the address is too far away, or the rule's number too large. Unless it
    /// `is_newest`, it takes the older entry's place.
    #[inline(always)]
    pub(super) fn remember(&self, known: Known, is_newest: bool) {
        let entry = (self.tag << KNOWN_BITS) as usize | known.0;
        if self.is_in(entry) && known.0 >> KNOWN_BITS == 0 {
            let mut older = entry;
            if is_newest {
                older = self.set[0].get();
                self.set[0].set(entry);
            }
            self.set[1].set(older);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// However a cache is filled, it tells of an address only what it was told of that one.
    #[test]
    fn no_address_is_taken_for_another() {
        const ORIGIN: usize = 0x0800_1235;
        let distances =
            (0..usize::BITS).flat_map(|bit| [1 << bit, (1_usize << bit).wrapping_neg()]);
        for (arch, distance) in
            Arch::ALL.into_iter().flat_map(|a| distances.clone().map(move |d| (a, d)))
        {
            let words: [Word; LEAST_WORDS] = Default::default();
            let mut kept = Kept { distance: 0, sets: 0, origin: 0 };
            kept = Kept::new(ptr::from_ref(&kept).addr(), &words, ORIGIN).unwrap();
            // SAFETY: it lies where it was told, and `words` outlives the cache.
            let cache = unsafe { kept.open() };
            let (near, other) = (ORIGIN + 0x103, (ORIGIN + 0x103).wrapping_add(distance));
            cache.place(near, arch).remember(Known::of(Found(7)), true);
            cache.place(other, arch).remember(Known::of(Found(9)), true);
            let found = |address| cache.place(address, arch).get().and_then(Known::found);
            if distance >= arch.instruction_alignment() {
                assert!(found(near) == Some(Found(7)), "{arch}, {distance:#x}");
                assert!(
                    found(other).is_none_or(|found| found == Found(9)),
                    "{arch}, {distance:#x}"
                );
            }
        }
    }
}
