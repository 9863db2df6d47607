//! Walking the kernel's stack by a table, which needs no frame pointers.

mod cache;
mod careful;
pub(crate) mod check;
mod lookup;
mod plain;

use core::mem::MaybeUninit;

pub(super) use cache::LEAST_WORDS;
use cache::{Cache, Kept, Known};
use lookup::{Found, Index, Site};

use crate::format::table::Rule;
use crate::kernel::{Arch, Kernel};
use crate::sync::Word;

/// A table, ready for walks. It is only ever moved together with its cache's words.
#[repr(C)]
pub(super) struct Map<'a> {
    cache: Kept,
    index: Index<'a>,
}

/// What an address is looked up as.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Return,
    /// The address [`after`] a sampled instruction. There are too many of those to let them drive
    /// the others out of the cache.
    Sample,
    /// That instruction's own, which is not remembered.
    Instruction,
}

impl<'a> Map<'a> {
    /// Writes `None` if `table` is not whole. `cache` is a power of two of words, from
    /// [`LEAST_WORDS`] up.
    #[inline(never)]
    pub(super) fn make<'p>(
        place: &'p mut MaybeUninit<Option<Self>>,
        table: &'a [u8],
        cache: &'a [Word],
    ) -> &'p mut Option<Self> {
        let Some(index) = Index::new(table) else { return place.write(None) };
        const { assert!(size_of::<Option<Self>>() == size_of::<Self>()) };
        let at = place.as_ptr().addr() + core::mem::offset_of!(Self, cache);
        place.write(Kept::new(at, cache, index.middle()).map(|cache| Self { cache, index }))
    }

    #[inline(always)]
    fn cache(&self) -> Cache<'a> {
        // SAFETY: `make` has exposed the words, and so does `Guide::open` in each later walk. A
        // map is used in the place where it was made, or in the same place of a moved workspace.
        unsafe { self.cache.open() }
    }

    /// Looks up an address and remembers it. Also gives the rule that was found, even if the
    /// address is planted.
    #[inline(never)]
    fn learn<K: Kernel>(&mut self, address: usize, purpose: Purpose) -> (Known, Found) {
        let end = match (K::ARCH, purpose) {
            (Arch::Arm, Purpose::Instruction) => address | 1,
            (Arch::Arm, _) => address & !1,
            (_, Purpose::Instruction) => address.wrapping_add(1),
            _ => address,
        };
        let (found, site) = match end {
            0 => (Found::UNCOVERED, Site::Planted),
            _ => self.index.find(end, K::ARCH).unwrap_or((Found::UNCOVERED, Site::Usual)),
        };
        let known = match site {
            Site::Usual => Known::new(found, self.index.rule(found), K::ARCH.word_size()),
            Site::Planted => Known::of(Found::PLANTED),
            // A return and a sample would share the entry.
            Site::Case => Known::NOTHING,
        };
        if purpose != Purpose::Instruction {
            self.cache().place(address, K::ARCH).remember(known, purpose == Purpose::Return);
        }
        (known, found)
    }

    /// The rule of a frame that is known, but not plain.
    #[inline(always)]
    fn rule(&self, known: Known) -> Option<&'a Rule> {
        self.index.rule(known.found()?)
    }
}

/// An instruction has the rule that a return to the next one would have, unless that is a
/// [`Site::Case`].
#[inline(always)]
fn after<K: Kernel>(instruction: usize) -> usize {
    instruction.wrapping_add(K::ARCH.instruction_alignment())
}

/// Reserves `$bytes` bytes of the image for its unwind table, which `prof unwind-table ELF` fills
/// in after linking. Use it once, as the body of [`Kernel::unwind_table`](crate::Kernel::unwind_table).
///
/// ```
/// # use kernel_prof::{Kernel, Space, Window};
/// # struct Board;
/// impl Kernel for Board {
/// #   fn window(&self, _: usize, _: Space) -> Option<Window> { None }
///     fn unwind_table(&self) -> Option<&[u8]> {
///         kernel_prof::reserve_unwind_table!(16 * 1024)
///     }
/// }
/// # assert_eq!(Board.unwind_table().map(<[u8]>::len), Some(16 * 1024));
/// ```
#[macro_export]
macro_rules! reserve_unwind_table {
    ($bytes:expr) => {{
        // Not zeroes, which could be left out of the file.
        #[unsafe(export_name = "kernel_prof_unwind_table")]
        static SPACE: [u8; $bytes] = [0xFF; $bytes];
        ::core::option::Option::Some($crate::format::as_linked(&SPACE))
    }};
}
