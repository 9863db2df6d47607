//! `/dev/prof` and `/dev/perf`, as plain calls on byte slices.

mod attr;
mod handle;
mod ioctl;
mod read;
mod session;

use core::mem::MaybeUninit;
use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;

pub use handle::{Handle, Node};
use read::Stage;
use session::Settings;
use spin::mutex::SpinMutex;

use crate::abi::Format;
use crate::sync::SharedU32;
use crate::{Error, Kernel, Memory, Profiler, Storage};

/// A [`Profiler`] that also serves `/dev/prof` and `/dev/perf`. It takes 13 KiB more (9 on a
/// 32-bit target).
///
/// No call blocks. For a blocking read, the kernel sleeps a little on [`Error::WouldBlock`] and
/// tries again, and it may do the same for [`Error::Contended`] in any call.
///
/// The device shows kernel addresses and the stacks of every program, so let only those open it
/// who may debug the kernel.
pub struct Device<K, S> {
    profiler: Profiler<K, S>,
    // Each of the two locks is taken before the profiler's own, and never with the other.
    settings: SpinMutex<Settings>,
    stage: SpinMutex<Stage>,
    /// The handle that is reading, or 0. Relaxed: `stage`'s lock orders all that it guards.
    reading: SharedU32,
    last_id: SharedU32,
}

impl<K: Kernel, const C: usize, const R: usize, const P: usize, const T: usize, const M: usize>
    Device<K, Memory<C, R, P, T, M>>
{
    /// A device with a stopped profiler that holds its own memory.
    pub const fn new(kernel: K) -> Self {
        Self::with_memory(kernel, Memory::new())
    }
}

impl<K: Kernel, S: Storage> Device<K, S> {
    /// A device with a stopped profiler on a [`RawMemory`](crate::RawMemory).
    pub const fn with_memory(kernel: K, memory: S) -> Self {
        Self {
            profiler: Profiler::with_memory(kernel, memory),
            settings: SpinMutex::new(Settings::new()),
            stage: SpinMutex::new(Stage::new()),
            reading: SharedU32::new(0),
            last_id: SharedU32::new(0),
        }
    }

    /// The same in `place`, for the C library: a value would pass through the caller's stack.
    #[doc(hidden)]
    pub fn in_place(place: &mut MaybeUninit<Self>, kernel: K, memory: S) -> &Self {
        let this = place.as_mut_ptr();
        // SAFETY: every other field starts as all zeroes.
        unsafe {
            this.write_bytes(0, 1);
            Profiler::in_place(&mut *(&raw mut (*this).profiler).cast(), kernel, memory);
            place.assume_init_ref()
        }
    }

    /// Opens a node. This changes nothing for other handles.
    #[must_use]
    pub fn open(&self, node: Node, is_writable: bool) -> Handle {
        // Relaxed: it need only be unique.
        let count = self.last_id.fetch_add(1, Relaxed);
        let id = (count & u32::MAX >> 1) + Handle::LAST_SHARED_ID + 1;
        Handle::new(id, node, is_writable, Format::Astral)
    }

    /// Lets another handle read, and stops the session if this handle started it with
    /// [`STOP_ON_CLOSE`](crate::abi::Options::STOP_ON_CLOSE).
    ///
    /// # Errors
    /// Only [`Error::Contended`]: call it again, or the session goes on.
    pub fn close(&self, handle: &Handle) -> Result<(), Error> {
        let _ = self.reading.compare_exchange(handle.id, 0, Relaxed, Relaxed);
        self.stop_if_tied_to(handle)
    }
}

impl<K, S> Deref for Device<K, S> {
    type Target = Profiler<K, S>;

    #[inline(always)]
    fn deref(&self) -> &Profiler<K, S> {
        &self.profiler
    }
}
