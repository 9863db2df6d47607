//! All that the interrupt shares with other contexts. It is data that knows nobody: every field is
//! an atomic, and zeroes are a valid start.

mod allowed;
mod block;
mod cpu;
pub(crate) mod gate;
mod memory;
pub(crate) mod record;
mod ring;
mod section;
pub(crate) mod settings;
pub(crate) mod slot;
pub(crate) mod tasks;
pub(crate) mod trace;

pub(crate) use allowed::AllowLists;
pub(crate) use cpu::{Cpu, Lane, Loser};
pub use memory::{Memory, RawMemory, Sizes, Storage};
pub(crate) use ring::Place;
pub(crate) use section::{EventSpec, Section};
use settings::Settings;
use tasks::{Registry, Tasks};

use crate::sync::Word;

#[repr(C)]
pub(crate) struct Store<S> {
    pub(crate) settings: Settings,
    pub(crate) account: Account,
    registry: Registry,
    pub(crate) memory: S,
}

/// What became of the samples that left the rings and histograms. Only the reader writes it.
pub(crate) struct Account {
    pub(crate) delivered: Word,
    pub(crate) drained: Word,
    /// Samples that the reader's format could not show.
    pub(crate) left_out: Word,
}

impl<S: Storage> Store<S> {
    pub(crate) const fn new(memory: S) -> Self {
        // SAFETY: these are made of atomic integers, for which zero is valid.
        let (settings, account, registry) = unsafe { core::mem::zeroed() };
        Self { settings, account, registry, memory }
    }

    /// Each CPU's number and lane.
    #[inline(always)]
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (usize, Lane<'_>)> {
        Lanes { memory: &self.memory, next: 0 }
    }

    #[inline(always)]
    pub(crate) fn tasks(&self) -> Tasks<'_, S> {
        Tasks(self)
    }

    #[inline(always)]
    pub(crate) fn allow_lists(&self) -> AllowLists<'_> {
        AllowLists { ids: self.memory.tables().allowed, settings: &self.settings }
    }
}

/// Unlike a chain of adapters, this folds away on one CPU even in a build for size.
struct Lanes<'a, S> {
    memory: &'a S,
    next: usize,
}

impl<'a, S: Storage> Iterator for Lanes<'a, S> {
    type Item = (usize, Lane<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let cpu = Some(self.next).filter(|&cpu| cpu < self.memory.cpus())?;
        self.next += 1;
        Some((cpu, self.memory.lane(cpu)?))
    }
}
