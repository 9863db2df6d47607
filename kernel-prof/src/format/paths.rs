//! Stacks on the wire: the longest outer part that was sent before, then the rest as differences.
//!
//! A stack's *path* is its markers and addresses, outermost first, without the innermost address.
//! The encoder remembers only a hash of each path and of each of its prefixes.

use super::stack::{Marker, Segment, StackWord};
use super::{Frame, PATH_SEED, hash_address, hash_marker, path_slot, unhash_address};
use crate::sync::Word32;

/// Where the count of new path words lies in a record's first byte.
pub const NEW_SHIFT: u32 = 3;
/// As that count, says that the real one follows.
pub const NEW_MANY: usize = 7;

/// An entry of the encoder's cache.
#[derive(Default)]
pub struct PathSlot {
    hash: [Word32; 2],
    /// The last innermost address under this path, less the path's base.
    last_leaf: Word32,
}

impl PathSlot {
    #[inline(always)]
    fn holds(&self, hash: u64) -> bool {
        self.hash[0].get() == hash as u32 && self.hash[1].get() == (hash >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn set(&self, hash: u64) {
        self.hash[0].set(hash as u32);
        self.hash[1].set((hash >> 32) as u32);
        self.last_leaf.set(0);
    }
}

#[inline(always)]
fn slot(cache: &[PathSlot], hash: u64) -> Option<&PathSlot> {
    // SAFETY: a slot's number is masked by one less than their count.
    (!cache.is_empty()).then(|| unsafe { cache.get_unchecked(path_slot(hash, cache.len())) })
}

#[inline(always)]
fn is_cached(cache: &[PathSlot], hash: u64) -> bool {
    slot(cache, hash).is_some_and(|slot| slot.holds(hash))
}

/// A stack, and how much of its path the cache holds.
pub(crate) struct Path<'a, W> {
    prefix: Prefix,
    stack: &'a [W],
    cache: &'a [PathSlot],
    /// The one in the header.
    anchor: u64,
}

/// The longest prefix of a stack's path that the cache holds.
#[derive(Clone, Copy)]
struct Prefix {
    /// How many of the stack's words, the innermost included, lie inside it.
    inner_words: usize,
    hash: u64,
}

impl<'a, W: StackWord> Path<'a, W> {
    #[inline(always)]
    pub(crate) fn find(cache: &'a [PathSlot], stack: &'a [W], anchor: u64) -> Self {
        Self::with_hash(None, cache, stack, anchor)
    }

    /// `hash` is that of the last path that was written, if this is the same one.
    #[inline(always)]
    pub(crate) fn with_hash(
        hash: Option<u64>,
        cache: &'a [PathSlot],
        stack: &'a [W],
        anchor: u64,
    ) -> Self {
        let prefix = match hash {
            _ if cache.is_empty() => Prefix { inner_words: stack.len(), hash: PATH_SEED },
            Some(hash) => Prefix { inner_words: 1, hash },
            None => longest_cached(cache, stack),
        };
        Self { prefix, stack, cache, anchor }
    }

    /// Writes the bytes that name the prefix and count the words inside it. `tag` is the first
    /// one's top two bits.
    #[inline(always)]
    pub(super) fn write_opening(&self, frame: &mut Frame<'_>, tag: u8) {
        let Self { prefix: Prefix { inner_words, hash }, stack, cache, .. } = *self;
        let new_words = inner_words.saturating_sub(1);
        // One more than its slot, or 0 if it is empty.
        let reference =
            if inner_words == stack.len() { 0 } else { path_slot(hash, cache.len()) + 1 };
        frame.byte(tag | (new_words.min(NEW_MANY) << NEW_SHIFT | reference >> 8) as u8);
        if !cache.is_empty() {
            frame.byte(reference as u8);
        }
        if new_words >= NEW_MANY {
            frame.word(new_words);
        }
    }

    /// Writes what lies inside the prefix, and remembers each new prefix. Gives the path's hash.
    #[inline(always)]
    pub(super) fn write_rest(self, frame: &mut Frame<'_>) -> u64 {
        let Self { prefix, stack, cache, anchor } = self;
        let hash = match prefix.inner_words {
            0 | 1 => prefix.hash,
            _ => prefix.write_path(frame, cache, stack, anchor),
        };
        // The leaf is counted from the address outside it, unless its segment has no other.
        let [leaf, outer, ..] = stack else { return hash };
        let is_alone = outer.value() >> 8 == 1 && has_lone_leaf(stack);
        let base = if is_alone {
            segment_base(Marker(outer.value() as u8), anchor)
        } else {
            outer.value()
        };
        let step = W::signed(leaf.value().wrapping_sub(base));
        let slot = slot(cache, hash);
        let guess = slot.map_or(0, |slot| slot.last_leaf.get() as i32);
        slot.inspect(|slot| slot.last_leaf.set(step as u32));
        W::write_signed(frame, step.wrapping_sub(guess.into()) as u64);
        hash
    }
}

impl Prefix {
    /// Grows to the whole path, and writes each word on the way. Gives its hash.
    #[inline(never)]
    fn write_path<W: StackWord>(
        mut self,
        frame: &mut Frame<'_>,
        cache: &[PathSlot],
        stack: &[W],
        anchor: u64,
    ) -> u64 {
        let mut inner = stack.len();
        for Segment { marker, words } in Segment::all(stack) {
            inner -= 1 + words.len();
            // How many of the segment's words are new. Its trailer counts as one more.
            let new = self.inner_words.saturating_sub(inner);
            let mut base = segment_base(marker, anchor);
            let mut words = match words.split_at_checked(new) {
                Some((words, known)) => {
                    base = known.first().map_or(base, W::value);
                    words
                }
                None => {
                    frame.byte(0);
                    frame.byte(marker.0);
                    self.grow(cache, marker.0.into(), true);
                    words
                }
            };
            words = words.get(usize::from(inner == 0)..).unwrap_or(&[]);
            while let [others @ .., word] = words {
                let step = word.value().wrapping_sub(base);
                (words, base) = (others, word.value());
                W::write_signed(frame, step);
                if W::signed(step) == 0 {
                    frame.byte(Marker::REPEAT);
                }
                self.grow(cache, base, false);
            }
        }
        self.hash
    }

    /// Adds a word, and remembers the longer prefix.
    #[inline(always)]
    fn grow(&mut self, cache: &[PathSlot], word: u64, is_marker: bool) {
        if !cache.is_empty() {
            self.hash = match is_marker {
                true => hash_marker(self.hash, Marker(word as u8)),
                false => hash_address(self.hash, word),
            };
            slot(cache, self.hash).inspect(|slot| slot.set(self.hash));
        }
    }
}

/// Whether the second word is the innermost segment's trailer, and not an address that looks like it.
#[cold]
fn has_lone_leaf<W: StackWord>(stack: &[W]) -> bool {
    Segment::all(stack).last().is_some_and(|innermost| innermost.words.len() == 1)
}

#[inline(always)]
fn segment_base(marker: Marker, anchor: u64) -> u64 {
    if marker.has(Marker::USER) { 0 } else { anchor }
}

/// Most paths have been sent whole, and most others but for their last few addresses. So this looks
/// from each segment's inner end, and takes addresses off the hash again.
#[inline(never)]
fn longest_cached<W: StackWord>(cache: &[PathSlot], stack: &[W]) -> Prefix {
    let mut found = Prefix { inner_words: stack.len(), hash: PATH_SEED };
    let (mut whole, mut inner) = (PATH_SEED, stack.len());
    for Segment { marker, words } in Segment::all(stack) {
        inner -= 1 + words.len();
        let path = words.get(usize::from(inner == 0)..).unwrap_or(&[]);
        whole = hash_marker(whole, marker);
        for word in path.iter().rev() {
            whole = hash_address(whole, word.value());
        }
        let (mut hash, mut rest) = (whole, path.iter());
        loop {
            if is_cached(cache, hash) {
                found = Prefix { inner_words: inner + words.len() - rest.len(), hash };
                break;
            }
            let Some(word) = rest.next() else { break };
            hash = unhash_address(hash, word.value());
        }
    }
    found
}
