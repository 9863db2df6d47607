//! What one CPU is doing at the moment of a sample.

use std::cell::Cell;
use std::ops::Range;

use kernel_prof::{Kernel, Profiler, Registers, Space, Storage, Task, Window};

/// The bytes in a word.
pub const WORD: usize = size_of::<usize>();
/// The addresses that the kernel calls code. Return addresses may lie anywhere.
pub const CODE: Range<usize> = 0x1000..0x5000_0000;
pub const STACK: usize = 0x9000_0000;
pub const USER_STACK: usize = 0x7000_0000;
/// Fills the real memory on both sides of a region, so that a read outside it shows.
pub const OUTSIDE: usize = 0x6BAD_6BAD_6BAD_6BAD_u64 as usize;
const MARGIN_WORDS: usize = 8;

/// Memory that the kernel vouches for.
pub struct Region {
    space: Space,
    range: Range<usize>,
    backing: Vec<usize>,
    /// The kernel gives it out in aligned pieces of this size.
    page: usize,
}

impl Region {
    pub fn new(space: Space, start: usize, words: &[usize]) -> Self {
        let margin = [OUTSIDE; MARGIN_WORDS];
        let range = start..start + size_of_val(words);
        Self { space, range, backing: [&margin, words, &margin].concat(), page: 1 << 30 }
    }

    #[must_use]
    pub fn in_pages(self, page: usize) -> Self {
        Self { page, ..self }
    }
}

pub struct Scene<'a> {
    pub cpu: usize,
    /// In place of the kernel's clock.
    pub time: Option<u64>,
    pub task: Task,
    /// The sampled registers, then those of each context under them.
    pub contexts: Vec<Registers>,
    pub regions: Vec<Region>,
    /// Runs once, in the middle of the sample.
    pub interruption: Cell<Option<&'a dyn Fn()>>,
    /// Runs once, just after the clock has been read.
    pub after_clock: Cell<Option<&'a dyn Fn()>>,
}

thread_local! {
    static CURRENT: Cell<*const Scene<'static>> = const { Cell::new(std::ptr::null()) };
}

impl Scene<'_> {
    pub fn empty() -> Self {
        let (contexts, regions, interruption, after_clock) = Default::default();
        Self {
            cpu: 0,
            time: None,
            task: Task::new(0),
            contexts,
            regions,
            interruption,
            after_clock,
        }
    }

    /// Kernel code at these addresses, innermost first.
    pub fn kernel(frames: &[usize]) -> Self {
        Self::empty().under(Space::Kernel, frames, [0; 2])
    }

    pub fn user(frames: &[usize]) -> Self {
        Self::empty().under(Space::User, frames, [0; 2])
    }

    /// Adds an outer context, with a chain of frames and these two words on top of its stack.
    #[must_use]
    pub fn under(mut self, space: Space, frames: &[usize], top: [usize; 2]) -> Self {
        let base = if space == Space::User { USER_STACK } else { STACK };
        let start = base + self.contexts.len() * 0x10_0000;
        let record = |index: usize| if index < frames.len() { start + 2 * WORD * index } else { 0 };
        let records = (1..frames.len()).flat_map(|index| [record(index + 1), frames[index]]);
        let words: Vec<usize> = top.into_iter().chain(records).collect();
        self.regions.push(Region::new(space, start, &words));
        let registers = Registers::new(frames[0], start, record(1));
        self.contexts.push(registers.with_user(space == Space::User));
        self
    }

    #[must_use]
    pub fn on(self, cpu: usize) -> Self {
        Self { cpu, ..self }
    }

    #[must_use]
    pub fn at(self, time_ns: u64) -> Self {
        Self { time: Some(time_ns), ..self }
    }

    #[must_use]
    pub fn of(self, task: Task) -> Self {
        Self { task, ..self }
    }

    /// Makes this what the calling thread's CPU is doing, while `action` runs.
    pub fn during<R>(&self, action: impl FnOnce() -> R) -> R {
        struct Restore(*const Scene<'static>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(std::ptr::from_ref(self).cast()));
        action()
    }

    pub fn tick<K: Kernel, S: Storage>(&self, profiler: &Profiler<K, S>) {
        self.during(|| profiler.tick(&self.contexts[0]));
    }

    pub(crate) fn current<R>(action: impl FnOnce(&Scene<'static>) -> R) -> Option<R> {
        // SAFETY: `during` borrows the scene for as long as the pointer is set.
        unsafe { CURRENT.get().as_ref() }.map(action)
    }

    pub(crate) fn task_after_interruption(&self) -> Task {
        self.interruption.take().inspect(|interruption| interruption());
        self.task
    }

    pub(crate) fn window(&self, address: usize, space: Space) -> Option<Window> {
        let mut regions = self.regions.iter();
        let region = regions.find(|at| at.space == space && at.range.contains(&address))?;
        let page = address / region.page * region.page;
        let range = page.max(region.range.start)..(page + region.page).min(region.range.end);
        let memory = region.backing[MARGIN_WORDS..].as_ptr().cast::<u8>();
        let memory = memory.wrapping_add(range.start - region.range.start);
        // SAFETY: the range is part of the region, whose backing lives as long as the scene.
        Some(unsafe { Window::mapped(range, memory) })
    }
}
