//! The tasks of a profile, and which of them each sample belongs to.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::collect::{Boot, Circumstances, Who};
use super::{Basis, Selection, Task, TaskId};
use crate::binary::symbols::TaskPools;
use crate::capture;

/// What a sample needs to know about its task.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub boot: usize,
    pub space: Option<u64>,
    /// `None` if the filters leave it out.
    pub task: Option<TaskId>,
    pub is_embassy_task: bool,
}

pub(super) struct Owners {
    /// Those that the filters admit, oldest first.
    pub tasks: Vec<Task>,
    /// The owner in each of the circumstances.
    pub of: Vec<Owner>,
    /// The owner of each task that events name.
    pub of_traced: Vec<Owner>,
    markers: FxHashMap<&'static str, Option<TaskId>>,
}

impl Owners {
    pub fn new(
        boots: &[Boot],
        pools: &[TaskPools],
        circumstances: &[&Circumstances],
        traced: &[&Who],
        selection: &Selection,
    ) -> Self {
        let by_serial = |boot, serial| Who { boot, serial: Some(serial), ..Who::default() };
        let identity = |who: Who| who.serial.map_or(who, |serial| by_serial(who.boot, serial));
        let whos = completed(circumstances, traced);
        let mut all: BTreeMap<Who, (Task, Option<&capture::Task>)> = BTreeMap::new();
        for &who in &whos {
            let (task, _) = all.entry(identity(who)).or_default();
            (task.tid, task.pid) = (who.tid.or(task.tid), who.pid.or(task.pid));
        }
        for (index, boot) in boots.iter().enumerate() {
            for record in boot.tasks.values() {
                let task = Task {
                    tid: Some(record.tid),
                    pid: record.pid,
                    parent: record.parent,
                    name: record.name.clone(),
                    arguments: boot.arguments.get(&record.serial).cloned().unwrap_or_default(),
                    executed: record.executed,
                    exited: record.exited,
                    ..Task::default()
                };
                all.insert(by_serial(index, record.serial), (task, Some(record)));
            }
        }
        let mut tasks = Vec::new();
        let mut by_identity = FxHashMap::default();
        let mut lives = FxHashMap::default();
        for (unfiltered, (who, (mut task, record))) in all.into_iter().enumerate() {
            let function = task.tid.and_then(|id| pools.get(who.boot)?.name(id));
            if let Some(function) = function.filter(|_| task.name.is_empty()) {
                function.clone_into(&mut task.name);
            }
            let id = selection.admits_task(&task).then_some(tasks.len());
            if let Some(id) = id {
                let life = record.and_then(|record| record.life);
                let life = life.map_or(id, |life| *lives.entry((who.boot, life)).or_insert(id));
                tasks.push(Task { life, unfiltered, ..task });
            }
            let (space, is_embassy_task) = (record.map(|record| record.space), function.is_some());
            by_identity.insert(who, Owner { boot: who.boot, space, task: id, is_embassy_task });
        }
        let mut of: Vec<Owner> = whos.into_iter().map(|who| by_identity[&identity(who)]).collect();
        let of_traced = of.split_off(circumstances.len());
        Self { tasks, of, of_traced, markers: FxHashMap::default() }
    }

    /// The row for time that is no task's, under the name of its marker, if the filters admit it.
    pub fn nobody(&mut self, marker: &'static str, selection: &Selection) -> Option<TaskId> {
        *self.markers.entry(marker).or_insert_with(|| {
            let life = self.tasks.len();
            let task = Task { life, name: marker.to_owned(), is_marker: true, ..Task::default() };
            selection.admits_task(&task).then(|| self.tasks.push(task)).map(|()| life)
        })
    }
}

/// A loss or an event names its task less fully than a sample does. If only one sampled task fits,
/// it is that.
fn completed(circumstances: &[&Circumstances], traced: &[&Who]) -> Vec<Who> {
    let mut sampled: FxHashMap<(usize, Option<u64>), Option<Who>> = FxHashMap::default();
    for Circumstances { who, .. } in circumstances.iter().filter(|of| of.basis != Basis::Lost) {
        sampled.entry((who.boot, who.tid)).or_insert(Some(*who)).take_if(|known| known != who);
    }
    let complete = |(who, is_partial): (Who, bool)| match who.serial {
        None if is_partial && who.tid.is_some() => {
            sampled.get(&(who.boot, who.tid)).copied().flatten().unwrap_or(who)
        }
        _ => who,
    };
    let sampled = circumstances.iter().map(|of| (of.who, of.basis == Basis::Lost));
    sampled.chain(traced.iter().map(|&&who| (who, true))).map(complete).collect()
}
