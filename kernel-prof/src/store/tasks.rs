//! What is kept about tasks and address spaces.
//!
//! This is state, not a log: it does not pass through the rings, so no overflow can lose it, and a
//! reader that comes late still learns of every live task.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::slot::{Claim, Index, Slot, Table};
use super::{Storage, Store};
use crate::format::records;
use crate::sync::{Atomic, Wide, Word, Word32};

/// Up to `N` bytes of text. Relaxed throughout: the slot that holds it orders its accesses.
#[repr(C)]
pub(crate) struct Text<const N: usize> {
    length: AtomicU8,
    bytes: [AtomicU8; N],
}

pub(crate) const NAME_BYTES: usize = 63;
pub(crate) const PATH_BYTES: usize = 210;
pub(crate) const BUILD_ID_BYTES: usize = 32;

impl<const N: usize> Text<N> {
    /// Keeps as much of the start of `bytes` as fits.
    #[inline]
    pub(crate) fn set(&self, bytes: &[u8]) {
        self.clear();
        self.append(bytes);
    }

    #[inline(always)]
    pub(crate) fn clear(&self) {
        self.length.store(0, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn append(&self, bytes: &[u8]) {
        let mut length = usize::from(self.length.load(Relaxed));
        for &byte in bytes {
            let Some(place) = self.bytes.get(length) else { break };
            place.store(byte, Relaxed);
            length += 1;
        }
        self.length.store(length as u8, Relaxed);
    }

    #[inline(always)]
    fn length(&self) -> usize {
        usize::from(self.length.load(Relaxed)).min(N)
    }

    #[inline(always)]
    pub(crate) fn copy(&self, from: &Self) {
        let length = from.length();
        for index in 0..length {
            let (Some(to), Some(from)) = (self.bytes.get(index), from.bytes.get(index)) else {
                break;
            };
            to.store(from.load(Relaxed), Relaxed);
        }
        self.length.store(length as u8, Relaxed);
    }

    /// Copies the text to the start of `buffer`.
    #[inline(always)]
    pub(crate) fn copy_to<'a>(&self, buffer: &'a mut [MaybeUninit<u8>; N]) -> &'a [u8] {
        // Not by indexing, whose panic stays in a build for size.
        let Some(copy) = buffer.get_mut(..self.length()) else { return &[] };
        for (index, place) in copy.iter_mut().enumerate() {
            place.write(self.bytes.get(index).map_or(0, |byte| byte.load(Relaxed)));
        }
        // SAFETY: the loop has written every byte.
        unsafe { copy.assume_init_ref() }
    }
}

/// One stretch of a task's life, in which its addresses keep their meaning. Keyed by task id.
#[repr(C)]
pub struct TaskInfo {
    /// Unique to this stretch. Samples carry it, so a reused id cannot give them a wrong name.
    pub(crate) serial: Word32,
    /// The serial of the task's first stretch.
    pub(crate) life: Word32,
    /// The key of its mappings.
    pub(crate) space: Word32,
    /// `format::task_flag` bits.
    pub(crate) flags: Word32,
    /// The session that samples it because it sampled its parent. In a kernel that can trace, an
    /// ended entry has the [`moment`](Tasks::moment) of its end here.
    pub(crate) followed_in: Word32,
    pub(crate) process: Wide,
    pub(crate) parent: Wide,
    pub(crate) began_at: Wide,
    pub(crate) name: Text<NAME_BYTES>,
}

impl TaskInfo {
    /// The numbers of the entry under `id`.
    #[inline(always)]
    pub(crate) fn record(&self, id: u64) -> records::Task {
        records::Task {
            serial: self.serial.get().into(),
            life: self.life.get().into(),
            space: self.space.get().into(),
            flags: self.flags.get().into(),
            id,
            process: self.process.get(),
            parent: self.parent.get(),
            began_at: self.began_at.get(),
        }
    }
}

/// A mapping or an argument list. Keyed by address space.
#[repr(C)]
pub struct Detail {
    pub(crate) start: Word,
    pub(crate) length: Word,
    pub(crate) offset: Wide,
    /// For arguments, the serial of the task that has them; 0 for a mapping.
    pub(crate) arguments_of: Word32,
    pub(crate) build_id: Text<BUILD_ID_BYTES>,
    /// The path, or the arguments with a NUL after each.
    pub(crate) text: Text<PATH_BYTES>,
}

impl Detail {
    pub(crate) fn copy(&self, from: &Self) {
        self.start.set(from.start.get());
        self.length.set(from.length.get());
        self.offset.set(from.offset.get());
        self.arguments_of.set(from.arguments_of.get());
        self.build_id.copy(&from.build_id);
        self.text.copy(&from.text);
    }
}

/// The serial that a task had at a [`moment`](Tasks::moment), or 0 if its entry has been used again since.
#[inline(always)]
pub(crate) fn serial_at(table: &Table<'_, TaskInfo>, id: u64, moment: u32) -> u32 {
    let is_after = |number: u32, other: u32| number.wrapping_sub(other) as i32 > 0;
    let mut found = 0;
    for slot in (Table { ..*table }).near(id) {
        let read = slot.read(|key, task| (key, task.serial.get(), task.followed_in.get()));
        if let Some((version, (key, serial, ended_at))) = read
            && key == id
            && !is_after(serial, moment)
        {
            if !version.has_ended() {
                return serial;
            }
            if !is_after(moment, ended_at) && (found == 0 || is_after(serial, found)) {
                found = serial;
            }
        }
    }
    found
}

pub(crate) type TaskSlot = Slot<TaskInfo>;
pub(crate) type DetailSlot = Slot<Detail>;

#[repr(C)]
pub(crate) struct Registry {
    tasks: Index,
    details: Index,
    /// The last serial or address space that was handed out.
    last_number: Word32,
    changes: Word32,
}

/// The two tables.
pub(crate) struct Tasks<'a, S>(pub(super) &'a Store<S>);

impl<S> Clone for Tasks<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Tasks<'_, S> {}

impl<'a, S: Storage> Tasks<'a, S> {
    #[inline(always)]
    pub(crate) fn table(self) -> Table<'a, TaskInfo> {
        Table { slots: self.0.memory.tables().tasks, index: &self.0.registry.tasks }
    }

    #[inline(always)]
    pub(crate) fn details(self) -> Table<'a, Detail> {
        Table { slots: self.0.memory.tables().details, index: &self.0.registry.details }
    }

    #[inline(always)]
    pub(crate) fn claim(self, id: u64) -> Option<Claim<'a, TaskInfo>> {
        self.table().claim(id)
    }

    #[inline(never)]
    pub(crate) fn claim_detail(self, space: u32) -> Option<Claim<'a, Detail>> {
        self.details().claim(space.into())
    }

    /// The slot that seems to hold this live task. Whoever uses it checks again.
    #[inline(always)]
    pub(crate) fn find(self, id: u64) -> Option<&'a TaskSlot> {
        if self.table().slots.is_empty() { None } else { self.search(id) }
    }

    #[inline(never)]
    fn search(self, id: u64) -> Option<&'a TaskSlot> {
        self.table().find(id)
    }

    /// The serial of a live task, or 0. `last_slot` remembers where this CPU last found one.
    #[inline(always)]
    pub(crate) fn serial_of(self, id: u64, last_slot: &Word) -> u32 {
        let Some(last) = self.table().slots.get(last_slot.get()) else { return 0 };
        match last.get(id, |task| task.serial.get()) {
            Some(serial) => serial,
            None => self.search_serial(id, last_slot),
        }
    }

    /// The last serial that was handed out. With it an id is unambiguous, and costs no search.
    #[inline(always)]
    pub(crate) fn moment(self) -> u32 {
        self.0.registry.last_number.get()
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn search_serial(self, id: u64, last_slot: &Word) -> u32 {
        let Some((index, slot)) = self.table().find_with_index(id) else { return 0 };
        last_slot.set(index);
        slot.get(id, |task| task.serial.get()).unwrap_or(0)
    }

    /// A serial or an address space that has never been used.
    #[inline(always)]
    pub(crate) fn new_number(self) -> u32 {
        loop {
            // Relaxed: it need only be unique. Zero means "unknown", and is skipped.
            if let number @ 1.. = self.0.registry.last_number.increment(Relaxed) {
                return number;
            }
        }
    }

    pub(crate) fn note_change(self) {
        // Release: pairs with the Acquire in `changes`.
        self.0.registry.changes.increment(Release);
    }

    /// Grows with each call that changed a table.
    #[inline]
    pub(crate) fn changes(self) -> u32 {
        // Acquire: pairs with the Release in `note_change`. A scan after this sees those changes.
        self.0.registry.changes.load(Acquire)
    }

    #[inline]
    pub(crate) fn dropped(self) -> u32 {
        self.0.registry.tasks.dropped.get().wrapping_add(self.0.registry.details.dropped.get())
    }

    /// Forgets the tasks that have ended, once their samples are gone.
    pub(crate) fn forget_ended(self) {
        self.table().slots.iter().for_each(Slot::forget_if_ended);
        self.details().slots.iter().for_each(Slot::forget_if_ended);
    }
}
