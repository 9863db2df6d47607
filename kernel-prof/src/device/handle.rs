//! What the kernel keeps for each open file.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::abi::{Format, Options};

/// Which of the device's two names a file was opened by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Node {
    /// `/dev/prof`: Astral's interface, LiteOS's controls with honest results, and our own ioctls.
    Prof,
    /// `/dev/perf`: exactly LiteOS's interface.
    Perf,
}

/// An open file. Copies of a file descriptor share one, and the last of them closes it.
#[derive(Debug)]
pub struct Handle {
    pub(super) id: u32,
    pub(super) node: Node,
    pub(super) is_writable: bool,
    // Relaxed: each stands alone.
    format: AtomicU32,
    options: AtomicU32,
}

impl Handle {
    /// Ids up to this one belong to shared handles; 0 is no handle.
    pub(super) const LAST_SHARED_ID: u32 = 2;

    pub(super) const fn new(id: u32, node: Node, is_writable: bool, format: Format) -> Self {
        let format = if matches!(node, Node::Perf) { Format::LiteOs } else { format };
        let (format, options) = (AtomicU32::new(format as u32), AtomicU32::new(0));
        Self { id, node, is_writable, format, options }
    }

    /// One writable handle for all users of a node, for a kernel that keeps no state per open
    /// file. `/dev/perf` reads as [`Format::LiteOs`] whatever is asked.
    #[must_use]
    pub const fn shared(node: Node, format: Format) -> Self {
        Self::new(node as u32 + 1, node, true, format)
    }

    pub(super) fn format(&self) -> Format {
        format_from(self.format.load(Relaxed) as usize).unwrap_or(Format::Astral)
    }

    pub(super) fn set_format(&self, format: Format) {
        self.format.store(format as u32, Relaxed);
    }

    pub(super) fn options(&self) -> Options {
        Options::from_bits_retain(self.options.load(Relaxed))
    }

    pub(super) fn set_options(&self, options: Options) {
        self.options.store(options.bits(), Relaxed);
    }
}

pub(super) fn format_from(value: usize) -> Option<Format> {
    let formats = [Format::Astral, Format::Native, Format::Text, Format::LiteOs];
    formats.into_iter().find(|&format| format as usize == value)
}
