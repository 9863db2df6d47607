//! What the kernel tells of address spaces: the programs, arguments and mappings in them.

use core::mem::MaybeUninit;

use super::Registrar;
use crate::format::task_flag::EXECUTED;
use crate::kernel::{Kernel, Mapping, Task};
use crate::store::Storage;
use crate::store::tasks::{Detail, NAME_BYTES, PATH_BYTES, TaskSlot};
use crate::sync::Hook;

/// What a task's birth or end means for address spaces.
#[derive(Clone, Copy)]
pub(super) enum Change {
    /// A new process gets a copy of its parent's mappings.
    Fork { from: u32, to: u32 },
    /// A task has left this space.
    Leave(u32),
}

type Follow<K, S> = fn(&Registrar<'_, K, S>, Change);

/// Follows such changes once any space has something in it. Firmware whose spaces never do carries
/// none of this file.
pub(crate) struct Spaces<K, S>(Hook<Follow<K, S>>);

impl<K: Kernel, S: Storage> Spaces<K, S> {
    pub(crate) const fn new() -> Self {
        Self(Hook::new())
    }

    #[inline(always)]
    pub(super) fn change(&self, registrar: &Registrar<'_, K, S>, change: Change) {
        if let Some(follow) = self.0.get() {
            follow(registrar, change);
        }
    }

    fn begin_to_follow(&self) {
        self.0.set(|registrar, change| match change {
            Change::Fork { from, to } => {
                registrar.copy_details(from, to, &|detail| detail.arguments_of.get() == 0);
            }
            Change::Leave(space) => registrar.release_space(space),
        });
    }
}

impl<K: Kernel, S: Storage> Registrar<'_, K, S> {
    pub(crate) fn executed<'a>(&self, task: &Task, arguments: impl Iterator<Item = &'a [u8]>) {
        self.spaces.begin_to_follow();
        let old = self.look(task.id, |old| {
            (old.life.get(), old.flags.get(), old.followed_in.get(), old.parent.get())
        });
        self.exited(task.id);
        if let Some(entry) = self.tasks().claim(task.id) {
            self.begin_life(&entry, task);
            let (serial, mut arguments) = (entry.serial.get(), arguments.peekable());
            let (life, flags, followed_in, parent) = old.unwrap_or((serial, 0, 0, 0));
            entry.life.set(life);
            entry.flags.set(flags | EXECUTED);
            entry.followed_in.set(followed_in);
            entry.parent.set(parent);
            entry.name.set(arguments.peek().copied().unwrap_or_default());
            entry.publish();
            if let Some(detail) = self.tasks().claim_detail(serial) {
                detail.length.set(0);
                detail.arguments_of.set(serial);
                detail.text.clear();
                arguments.flat_map(|word| [word, &[0]]).for_each(|text| detail.text.append(text));
                detail.publish();
            }
        }
        self.tasks().note_change();
    }

    pub(crate) fn mapped(&self, id: u64, mapping: &Mapping<'_>) {
        self.spaces.begin_to_follow();
        let Some(mut space) = self.look(id, |info| info.space.get()) else { return };
        let (tasks, addresses) = (self.tasks(), &mapping.addresses);
        let overlaps = |detail: &Detail| {
            let (start, length) = (detail.start.get(), detail.length.get());
            length != 0 && start < addresses.end && addresses.start < start.saturating_add(length)
        };
        if tasks
            .details()
            .near(space.into())
            .any(|slot| slot.get(space.into(), overlaps) == Some(true))
        {
            space = self.renew_space(space, &|detail| !overlaps(detail));
        }
        if let Some(detail) = tasks.claim_detail(space) {
            detail.start.set(addresses.start);
            detail.length.set(addresses.len());
            detail.offset.set(mapping.offset);
            detail.arguments_of.set(0);
            detail.build_id.set(mapping.build_id);
            // The end of a path names the file.
            detail.text.set(&mapping.path[mapping.path.len().saturating_sub(PATH_BYTES)..]);
            detail.publish();
        }
        tasks.note_change();
    }

    fn copy_details(&self, from: u32, to: u32, keeps: &dyn Fn(&Detail) -> bool) {
        for slot in self.tasks().details().near(from.into()) {
            if slot.get(from.into(), keeps) == Some(true)
                && let Some(copy) = self.tasks().claim_detail(to)
            {
                match slot.get(from.into(), |old| copy.copy(old)) {
                    Some(()) => copy.publish(),
                    None => copy.abandon(),
                }
            }
        }
    }

    /// Moves a process to a new space and new serials, so that its earlier samples keep the
    /// mappings that they had.
    fn renew_space(&self, old: u32, keeps: &dyn Fn(&Detail) -> bool) -> u32 {
        let space = self.tasks().new_number();
        self.copy_details(old, space, keeps);
        for slot in self.tasks().table().slots {
            // Its successor may be given the same slot.
            let mut name = [MaybeUninit::uninit(); NAME_BYTES];
            let read = slot.read(|id, info| {
                (info.record(id), info.followed_in.get(), info.name.copy_to(&mut name))
            });
            if let Some((_, (task, followed_in, name))) = read
                && task.space == old.into()
                && self.end(slot, task.id).is_some()
                && let Some(entry) = self.tasks().claim(task.id)
            {
                self.begin_life(&entry, &Task::new(task.id).in_process(task.process));
                entry.life.set(task.life as u32);
                entry.space.set(space);
                entry.flags.set(task.flags as u32);
                entry.followed_in.set(followed_in);
                entry.parent.set(task.parent);
                entry.name.set(name);
                entry.publish();
            }
        }
        self.release_space(old);
        space
    }

    /// Ends a space's mappings and arguments, if no live task is left in it.
    fn release_space(&self, space: u32) {
        let is_in_it = |slot: &TaskSlot| slot.look_live(|info| info.space.get()) == Some(space);
        if !self.tasks().table().slots.iter().any(is_in_it) {
            for slot in self.tasks().details().near(space.into()) {
                slot.end(space.into(), |_| ());
            }
        }
    }
}
