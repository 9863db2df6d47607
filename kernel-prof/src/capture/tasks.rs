//! What the kernel tells of its tasks: their births, names and ends.

use super::Sampler;
use super::spaces::{Change, Spaces};
use crate::format::task_flag::HAS_PARENT;
use crate::kernel::{Kernel, Task};
use crate::store::tasks::{TaskInfo, TaskSlot, Tasks};
use crate::store::{Storage, Store};

/// Whether the session samples a task: because the lists admit it, or because it sampled its parent.
#[inline]
pub(super) fn is_sampled<S: Storage>(store: &Store<S>, task: &Task) -> bool {
    if store.allow_lists().admit(task) {
        return true;
    }
    let session = store.settings.following_session.get();
    let slot = store.tasks().find(task.id).filter(|_| session != 0);
    slot.and_then(|slot| slot.get(task.id, |info| info.followed_in.get())) == Some(session)
}

/// Keeps the tables of tasks and address spaces.
pub(crate) struct Registrar<'a, K, S> {
    pub(crate) sampler: &'a Sampler<K, S>,
    pub(crate) spaces: &'a Spaces<K, S>,
}

impl<K: Kernel, S: Storage> Registrar<'_, K, S> {
    #[inline(always)]
    pub(super) fn tasks(&self) -> Tasks<'_, S> {
        self.sampler.store.tasks()
    }

    #[inline(always)]
    pub(crate) fn created(&self, task: &Task, parent: Option<&u64>) {
        self.exited(task.id);
        self.insert(task, parent);
    }

    #[inline(never)]
    fn insert(&self, task: &Task, parent: Option<&u64>) {
        if let Some(entry) = self.tasks().claim(task.id) {
            self.begin_life(&entry, task);
            let parents_space = parent.map_or(0, |parent| self.inherit(&entry, *parent));
            self.join_process(&entry);
            let (space, is_first) = (entry.space.get(), entry.space.get() == entry.serial.get());
            entry.publish();
            if is_first && parents_space != 0 {
                self.spaces.change(self, Change::Fork { from: parents_space, to: space });
            }
        }
        self.tasks().note_change();
    }

    pub(crate) fn named(&self, task: &Task, name: &[u8]) {
        let slot = self.tasks().find(task.id).or_else(|| {
            self.insert(task, None);
            self.tasks().find(task.id)
        });
        slot.inspect(|slot| slot.update(task.id, |info| info.name.set(name)));
        self.tasks().note_change();
    }

    #[inline(never)]
    pub(crate) fn exited(&self, id: u64) {
        if let Some(slot) = self.tasks().find(id)
            && let Some(space) = self.end(slot, id)
        {
            self.spaces.change(self, Change::Leave(space));
            self.tasks().note_change();
        }
    }

    /// Ends a live entry, and gives its space.
    #[inline(always)]
    pub(super) fn end(&self, slot: &TaskSlot, id: u64) -> Option<u32> {
        slot.end(id, |info| {
            if self.sampler.kernel.trace().is_some() {
                info.followed_in.set(self.tasks().moment());
            }
            info.space.get()
        })
    }

    /// What `look` finds in a live task's entry.
    #[inline(always)]
    pub(super) fn look<R>(&self, id: u64, look: impl FnOnce(&TaskInfo) -> R) -> Option<R> {
        self.tasks().find(id)?.get(id, look)
    }

    /// Makes an entry that of a nameless task, in an address space of its own.
    #[inline(always)]
    pub(super) fn begin_life(&self, info: &TaskInfo, task: &Task) {
        let serial = self.tasks().new_number();
        info.serial.set(serial);
        info.life.set(serial);
        info.space.set(serial);
        info.flags.set(0);
        info.followed_in.set(0);
        info.process.set(task.process);
        info.parent.set(0);
        info.began_at.set(self.sampler.kernel.now());
        info.name.clear();
    }

    /// Gives a new task what it has from its parent, and gives the parent's space or 0.
    #[inline(never)]
    fn inherit(&self, info: &TaskInfo, parent: u64) -> u32 {
        info.flags.set(HAS_PARENT);
        info.parent.set(parent);
        let known = self.look(parent, |old| {
            info.name.copy(&old.name);
            (old.process.get(), old.space.get())
        });
        let (process, space) = known.unwrap_or_else(|| {
            // The parent may have ended, or been renamed, while its name was copied.
            info.name.clear();
            (parent, 0)
        });
        let store = &self.sampler.store;
        if is_sampled(store, &Task::new(parent).in_process(process)) {
            info.followed_in.set(store.settings.following_session.get());
        }
        if space != 0 && process == info.process.get() {
            info.space.set(space);
        }
        space
    }

    /// Moves a task from a space of its own into that of its process, if that has a live task.
    #[inline(always)]
    fn join_process(&self, info: &TaskInfo) {
        if self.tasks().details().slots.is_empty() || info.space.get() != info.serial.get() {
            return;
        }
        for slot in self.tasks().table().slots {
            let sibling = slot.look_live(|other| (other.process.get(), other.space.get()));
            if let Some((process, space)) = sibling
                && process == info.process.get()
            {
                return info.space.set(space);
            }
        }
    }
}
