//! The rows of the timeline, each described when it is first used.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use crate::model::schedule::{CpuId, Schedule};
use crate::model::{Task, TaskId, task_id};
use crate::render::export::events::Lane;

/// Perfetto's ids are positive and have 32 bits. Ours begin here, where a real one is unlikely.
const FIRST_MADE_UP_ID: u32 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Thread {
    uuid: u64,
    pub pid: u32,
    pub tid: u32,
}

pub struct Tracks<'a> {
    tasks: &'a [Task],
    /// The processes that have more than one thread. The other tasks share one group.
    threaded: FxHashSet<u64>,
    /// The title of the profile, with its caveats.
    title: String,
    last_uuid: u64,
    used_ids: FxHashSet<u32>,
    last_made_up_id: u32,
    named: FxHashMap<(u64, String), u64>,
    processes: FxHashMap<Option<u64>, u32>,
    threads: FxHashMap<TaskId, Thread>,
    /// Each lane's tracks, by the time from which they are free.
    lanes: FxHashMap<Lane, BinaryHeap<Reverse<(u64, u64)>>>,
    /// What must be written before the next event.
    pub unsent: Vec<TrackDescriptor>,
}

impl<'a> Tracks<'a> {
    pub fn new(tasks: &'a [Task], title: String) -> Self {
        let threads = tasks.iter().filter(|task| task.tid.is_some() && task.tid != task.pid);
        Self {
            tasks,
            threaded: threads.filter_map(|task| task.pid).collect(),
            title,
            last_uuid: 0,
            used_ids: FxHashSet::default(),
            last_made_up_id: FIRST_MADE_UP_ID,
            named: FxHashMap::default(),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            lanes: FxHashMap::default(),
            unsent: Vec::new(),
        }
    }

    fn describe(&mut self, track: TrackDescriptor) -> u64 {
        self.last_uuid += 1;
        self.unsent.push(TrackDescriptor { uuid: self.last_uuid, ..track });
        self.last_uuid
    }

    /// The one track of this name under `parent_uuid`, which is 0 at the top.
    fn named(&mut self, parent_uuid: u64, name: String) -> u64 {
        if let Some(&uuid) = self.named.get(&(parent_uuid, name.clone())) {
            return uuid;
        }
        let description = if parent_uuid == 0 { self.title.clone() } else { String::new() };
        let track =
            TrackDescriptor { name: name.clone(), parent_uuid, description, ..<_>::default() };
        let uuid = self.describe(track);
        self.named.insert((parent_uuid, name), uuid);
        uuid
    }

    pub fn samples(&mut self, cpu: Option<u32>) -> u64 {
        let cpus = self.named(0, "CPUs".into());
        self.named(cpus, cpu.map_or("Samples".into(), |cpu| format!("CPU {cpu} samples")))
    }

    /// The kernel's id if it fits and is free. Perfetto would take two of one id for one thread.
    fn id(&mut self, wanted: Option<u64>) -> u32 {
        let wanted = wanted.and_then(|id| u32::try_from(id).ok());
        let wanted = wanted.filter(|id| (1..FIRST_MADE_UP_ID).contains(id));
        wanted.filter(|&id| self.used_ids.insert(id)).unwrap_or_else(|| {
            self.last_made_up_id += 1;
            self.last_made_up_id
        })
    }

    fn process(&mut self, key: Option<u64>) -> u32 {
        if let Some(&pid) = self.processes.get(&key) {
            return pid;
        }
        let main = key.and_then(|pid| self.tasks.iter().rfind(|task| task.tid == Some(pid)));
        let process_name = main.map_or("Tasks".into(), Task::label);
        let pid = self.id(key);
        let process = Some(ProcessDescriptor { pid, process_name });
        self.describe(TrackDescriptor { process, ..<_>::default() });
        self.processes.insert(key, pid);
        pid
    }

    pub fn thread(&mut self, id: TaskId) -> Thread {
        if let Some(&thread) = self.threads.get(&id) {
            return thread;
        }
        let task = &self.tasks[id];
        let pid = self.process(task.pid.filter(|pid| self.threaded.contains(pid)));
        let is_main =
            task.tid == Some(pid.into()) && !self.threads.values().any(|it| it.tid == pid);
        let tid = if is_main { pid } else { self.id(task.tid) };
        let thread_name = match task.tid.filter(|&real| real != u64::from(tid)) {
            Some(real) if !task.name.is_empty() => format!("{} ({})", task.name, task_id(real)),
            _ => task.label(),
        };
        let thread = Some(ThreadDescriptor { pid, tid, thread_name });
        let uuid = self.describe(TrackDescriptor { thread, ..<_>::default() });
        *self.threads.entry(id).or_insert(Thread { uuid, pid, tid })
    }

    /// A track of the lane that is free at `start`, and then taken until `end`. A track's slices
    /// must nest, so those that overlap get one each. Perfetto draws tracks of one name as one.
    pub fn place(&mut self, schedule: &Schedule, lane: Lane, start: u64, end: Option<u64>) -> u64 {
        let cpu = |id: CpuId| schedule.cpus[usize::from(id)].number;
        let free = self.lanes.entry(lane).or_default().peek_mut().filter(|it| it.0.0 <= start);
        let uuid = match free.map(PeekMut::pop) {
            Some(Reverse((_, uuid))) => uuid,
            None => {
                let (group, name) = match lane {
                    Lane::Task(task) => return self.thread(task as TaskId).uuid,
                    Lane::Cpu(id) => ("CPUs", format!("CPU {}", cpu(id))),
                    Lane::Handlers(id) => ("CPUs", format!("CPU {} interrupts", cpu(id))),
                    Lane::Gaps(id) => ("CPUs", format!("CPU {} missing events", cpu(id))),
                    Lane::Span(id) => ("Spans and marks", schedule.names[id as usize].clone()),
                    Lane::Marks => ("Spans and marks", "Marks".into()),
                    Lane::Lock(id) => ("Locks", schedule.objects[id as usize].name.clone()),
                };
                let parent_uuid = self.named(0, group.into());
                self.describe(TrackDescriptor { name, parent_uuid, ..<_>::default() })
            }
        };
        self.lanes.entry(lane).or_default().push(Reverse((end.unwrap_or(0), uuid)));
        uuid
    }
}
