//! The engine's state. Its methods are in the modules for their stage of a sample's way.

use core::mem::MaybeUninit;

use spin::mutex::SpinMutex;

use crate::control::Control;
use crate::control::active::Active;
use crate::read::Reader;
use crate::sample::cpu::Lane;
use crate::sync::{Guard, Word, lock};
use crate::tasks::Registry;
use crate::{Error, Kernel, Memory, Storage};

/// The profiler. It starts as all zeroes, so a `static` one takes no room in the image.
///
/// | for | methods |
/// |---|---|
/// | sampling | [`tick`](Self::tick), [`event`](Self::event), [`overflow`](Self::overflow) |
/// | control | [`start`](Self::start), [`stop`](Self::stop), [`drain`](Self::drain) |
/// | naming tasks | [`task_created`](Self::task_created) and the other `task_` methods |
/// | reading | [`pump`](Self::pump), [`pump_text`](Self::pump_text), [`stats`](Self::stats) |
///
/// No call waits for one that it has interrupted: control and reading answer
/// [`Error::Contended`] instead.
pub struct Profiler<K, S> {
    pub(crate) kernel: K,
    pub(crate) memory: S,
    pub(crate) active: Active,
    pub(crate) registry: Registry,
    /// The address of the unwind table that has passed its check, or 0.
    pub(crate) good_table: Word,
    /// The checksum of the kernel's code, or 0 before the first session.
    pub(crate) code_checksum: Word,
    /// Taken before `reader`.
    pub(crate) control: SpinMutex<Control<Self>>,
    pub(crate) reader: SpinMutex<Reader>,
}

impl<K: Kernel, const C: usize, const R: usize, const P: usize, const T: usize, const M: usize>
    Profiler<K, Memory<C, R, P, T, M>>
{
    /// A stopped profiler that holds its own memory.
    pub const fn new(kernel: K) -> Self {
        Self::with_memory(kernel, Memory::new())
    }
}

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// A stopped profiler on a [`RawMemory`](crate::RawMemory).
    pub const fn with_memory(kernel: K, memory: S) -> Self {
        Self {
            kernel,
            memory,
            active: Active::new(),
            registry: Registry::new(),
            good_table: Word::new(),
            code_checksum: Word::new(),
            control: SpinMutex::new(Control::new()),
            reader: SpinMutex::new(Reader::new()),
        }
    }

    /// The same in `place`, for the C library: a value would pass through the caller's stack.
    #[doc(hidden)]
    pub fn in_place(place: &mut MaybeUninit<Self>, kernel: K, memory: S) -> &Self {
        let this = place.as_mut_ptr();
        // SAFETY: every other field starts as all zeroes.
        unsafe {
            this.write_bytes(0, 1);
            (&raw mut (*this).kernel).write(kernel);
            (&raw mut (*this).memory).write(memory);
            place.assume_init_ref()
        }
    }

    /// The kernel's side, as it was given.
    pub const fn kernel(&self) -> &K {
        &self.kernel
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (usize, Lane<'_>)> {
        Lanes { memory: &self.memory, next: 0 }
    }

    pub(crate) fn lock<'a, T>(&self, mutex: &'a SpinMutex<T>) -> Result<Guard<'a, T>, Error> {
        lock(mutex, self.memory.cpus())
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
