//! The allow-lists of tasks and processes.

use super::active::Mode;
use crate::abi::MAX_IDS;
use crate::sync::{Wide, get_wide, set_wide};
use crate::tasks::TaskSlot;
use crate::{Config, Kernel, Profiler, Storage, Task};

/// One entry of each list.
pub struct AllowedIds {
    task: Wide,
    process: Wide,
}

impl<K: Kernel, S: Storage> Profiler<K, S> {
    pub(crate) fn max_ids(&self) -> usize {
        self.memory.tables().allowed.len().min(MAX_IDS)
    }

    /// Only while nothing is armed.
    #[inline(always)]
    pub(super) fn set_allow_lists(&self, config: &Config<'_>) {
        let allowed = self.memory.tables().allowed;
        allowed.iter().zip(config.tasks).for_each(|(entry, &id)| set_wide(&entry.task, id));
        allowed.iter().zip(config.processes).for_each(|(entry, &id)| set_wide(&entry.process, id));
        self.active.task_id_count.set(config.tasks.len());
        self.active.process_id_count.set(config.processes.len());
    }

    /// Whether the session samples this task, whose slot is `known`.
    #[inline]
    pub(crate) fn admits(&self, task: Task, known: Option<&TaskSlot>) -> bool {
        let allowed = self.memory.tables().allowed;
        let passes = |count: usize, list: fn(&AllowedIds) -> &Wide, id: u64| {
            count == 0 || allowed.iter().take(count).any(|entry| get_wide(list(entry)) == id)
        };
        allowed.is_empty()
            || passes(self.active.task_id_count.get(), |entry| &entry.task, task.id)
                && passes(self.active.process_id_count.get(), |entry| &entry.process, task.process)
            || known.is_some_and(|slot| slot.followed_in() == self.active.session.get())
    }

    /// The session in which the children of this task are sampled, or 0.
    pub(crate) fn session_for_children(&self, task: Task, known: Option<&TaskSlot>) -> usize {
        let follows = self.active.mode().contains(Mode::FOLLOWS_CHILDREN);
        if follows && self.admits(task, known) { self.active.session.get() } else { 0 }
    }
}
