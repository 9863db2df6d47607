//! Finding the block that describes a profiler's memory.

use std::ops::Range;

use anyhow::{Result, bail};
use bytemuck::{Zeroable, bytes_of, bytes_of_mut, cast_slice};
use kernel_prof::format::memory::{Block, CHECKED_WORDS, MAGIC, VERSION, hash, slot};

use super::space::Space;
use crate::capture::Arch;
use crate::failure::Failure;

/// More than this many in one dump are not looked at.
const MAX_BLOCKS: usize = 64;
const MAX_CPUS: u32 = 4096;
const PAGE: u64 = 4096;

/// A block whose checksum holds.
#[derive(Clone, Copy)]
pub struct Found {
    /// Where it is in the dump.
    pub at: u64,
    pub(super) block: Block,
    /// The bytes in the target's word.
    pub(super) word: usize,
}

pub(super) fn wide([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// What lies at each place that has the signature: the magic, and an address beside its inverse.
fn candidates<'a>(space: &'a Space<'_>) -> impl Iterator<Item = (u64, Block)> + 'a {
    const SIGNATURE: [u8; 4] = MAGIC.to_le_bytes();
    let places = space.pieces().iter().flat_map(|&(start, bytes)| {
        memchr::memmem::find_iter(bytes, &SIGNATURE).map(move |offset| start + offset as u64)
    });
    places.filter_map(|at| {
        let mut block = Block::zeroed();
        space.read(at, bytes_of_mut(&mut block))?;
        (block.guard == !block.address[0]).then_some((at, block))
    })
}

/// Whether these bytes hold a block, whole or damaged.
pub fn appears_in(bytes: &[u8]) -> bool {
    candidates(&Space::new(vec![(0, bytes)])).next().is_some()
}

/// The profilers in a dump. It fails if all that it finds are damaged or too new.
pub fn find(space: &Space<'_>) -> Result<Vec<Found>> {
    let (mut found, mut refused) = (Vec::new(), None);
    for (at, block) in candidates(space).take(MAX_BLOCKS) {
        match Found::new(at, block) {
            Ok(good) => found.push(good),
            Err(failure) => refused = Some(failure),
        }
    }
    if let (Some(failure), true) = (refused, found.is_empty()) {
        bail!(failure);
    }
    // The live one is where it says that it is, or at least at that place in its page. Others are
    // copies, or the same memory under another address.
    if let Some(best) = found.iter().map(Found::distance).min().map(|best| best.max(1)) {
        found.retain(|found| found.distance() <= best);
    }
    found.sort_by_key(|found| (found.block.address, found.distance()));
    found.dedup_by(|copy, first| bytes_of(&copy.block) == bytes_of(&first.block));
    Ok(found)
}

impl Found {
    fn new(at: u64, block: Block) -> Result<Self, Failure> {
        let words: &[u32] = cast_slice(std::slice::from_ref(&block));
        let is_whole = block.checksum == hash(words[..CHECKED_WORDS].iter().copied());
        let arch = Arch::ALL.into_iter().find(|&arch| arch as u8 == block.arch);
        // The state's words need no check: a wrong one gives a ring that fails its own.
        let fits = (1..=MAX_CPUS).contains(&block.cpus)
            && block
                .ring_words
                .checked_add(block.state_words.into())
                .is_some_and(|words| words <= block.stride);
        match arch {
            _ if is_whole && block.version != VERSION => {
                let version = block.version;
                let message = format!(
                    "the profiler's memory is in version {version}, and this prof reads {VERSION}"
                );
                Err(Failure::new(message).help("install a newer prof"))
            }
            Some(arch) if is_whole && fits => Ok(Self { at, block, word: arch.word_size() }),
            _ => Err(Failure::new(format!(
                "the block that describes the profiler's memory, at {at:#x}, is damaged"
            ))
            .help("look for what wrote over it, such as a stack that overflowed")),
        }
    }

    /// Whether the dump's addresses are the target's own, and this is no copy.
    pub fn is_in_place(&self) -> bool {
        self.distance() == 0
    }

    /// 0 if it is at its own address, 1 if at that place in another page, and else 2.
    fn distance(&self) -> u8 {
        let address = wide(self.block.address);
        u8::from(self.at != address) + u8::from(self.at % PAGE != address % PAGE)
    }

    fn lane_bytes(&self) -> u64 {
        u64::from(self.block.stride) * self.word as u64
    }

    /// Where a CPU's state is in the dump. Its ring follows.
    pub fn state(&self, cpu: u32) -> Range<u64> {
        let start = self.at.wrapping_sub(u64::from(self.block.cpus - cpu) * self.lane_bytes());
        start..start.wrapping_add(u64::from(self.block.state_words) * self.word as u64)
    }

    pub fn cpus(&self) -> Range<u32> {
        0..self.block.cpus
    }

    pub(super) fn task(&self, index: u16) -> u64 {
        let before = size_of::<Block>() + usize::from(index) * slot::task(self.word)[3];
        self.at.wrapping_add(before as u64)
    }

    pub(super) fn detail(&self, index: u16) -> u64 {
        let before = usize::from(index) * slot::detail(self.word)[4];
        self.task(self.block.tasks).wrapping_add(before as u64)
    }

    /// The first address of all that a reader needs, in the dump, and its size.
    pub fn extent(&self) -> (u64, u64) {
        let start = self.state(0).start;
        (start, self.detail(self.block.details).wrapping_sub(start))
    }

    /// The same at run time.
    pub(super) fn live_extent(&self) -> (u64, u64) {
        Self { at: wide(self.block.address), ..*self }.extent()
    }
}
