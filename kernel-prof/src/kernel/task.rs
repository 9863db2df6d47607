//! Tasks and their code, as the kernel describes them.

use core::ops::Range;

/// A thread, or whatever the kernel schedules. Ids are opaque, and may be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// The task's id or handle.
    pub id: u64,
    /// Its process's id. The tasks of a process share their mappings.
    pub process: u64,
    /// Whether the CPU has nothing to do.
    pub idle: bool,
}

impl Task {
    /// A task that is a process of its own.
    #[must_use]
    pub const fn new(id: u64) -> Self {
        Self { id, process: id, idle: false }
    }

    /// The same task, as a thread of `process`.
    #[must_use]
    pub const fn in_process(self, process: u64) -> Self {
        Self { process, ..self }
    }

    /// The same task, marked as idle or not.
    #[must_use]
    pub const fn with_idle(self, idle: bool) -> Self {
        Self { idle, ..self }
    }
}

/// Why a task stops running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Leaving {
    /// It is still ready, and another task takes its place.
    Preempted = 0,
    /// It waits until something wakes it.
    Blocked = 1,
    /// It is still ready, and gave way by itself.
    Yielded = 2,
    /// It has ended.
    Exited = 3,
}

/// Executable code from a file, in a user address space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    pub(crate) addresses: Range<usize>,
    pub(crate) offset: u64,
    pub(crate) path: &'a [u8],
    pub(crate) build_id: &'a [u8],
}

impl<'a> Mapping<'a> {
    /// `addresses` hold the file's bytes from `offset` on. Of a long path, the last 210 bytes
    /// are kept.
    #[must_use]
    pub const fn new(addresses: Range<usize>, offset: u64, path: &'a [u8]) -> Self {
        Self { addresses, offset, path, build_id: &[] }
    }

    /// The same, with the file's GNU build id, of up to 32 bytes.
    #[must_use]
    pub const fn with_build_id(self, build_id: &'a [u8]) -> Self {
        Self { build_id, ..self }
    }
}
