//! The Firefox Profiler's processed format: a timeline for each task, with events as markers.

use std::io::{self, Write};

use anyhow::Result;
use fxprof_processed_profile as fx;
use rustc_hash::FxHashMap;

use super::events::{self, Item, Lane};
use crate::capture::{Period, Space};
use crate::model::schedule::{CpuId, Schedule};
use crate::model::{Profile, StackId, Task, TaskId};

/// What the viewer assumes of an event that is not the clock.
const DEFAULT_INTERVAL_NS: u64 = 1_000_000;

struct Builder<'a> {
    tasks: &'a [Task],
    result: fx::Profile,
    user: fx::CategoryHandle,
    kernel: fx::CategoryHandle,
    idle: fx::CategoryHandle,
    processes: FxHashMap<u64, fx::ProcessHandle>,
    threads: FxHashMap<TaskId, fx::ThreadHandle>,
    /// The last life of each process's main thread, after which the process is named.
    main_tasks: FxHashMap<u64, TaskId>,
}

struct Marker {
    name: fx::StringHandle,
    category: fx::CategoryHandle,
    details: fx::StringHandle,
}

impl fx::StaticSchemaMarker for Marker {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "kernel-prof";
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.details}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.data.details}");
    const FIELDS: &'static [fx::StaticSchemaMarkerField] = &[fx::StaticSchemaMarkerField {
        key: "details",
        label: "Details",
        format: fx::MarkerFieldFormat::String,
        flags: fx::MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut fx::Profile) -> fx::StringHandle {
        self.name
    }

    fn category(&self, _: &mut fx::Profile) -> fx::CategoryHandle {
        self.category
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        self.details
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("no field is a number")
    }
}

/// Needs a profile with its timeline.
pub fn write(profile: &Profile, schedule: Option<&Schedule>, output: &mut dyn Write) -> Result<()> {
    let first = super::first_time(profile, schedule, "firefox")?;
    let at =
        |time_ns: u64| fx::Timestamp::from_nanos_since_reference(time_ns.saturating_sub(first));
    let period_ns = match profile.event.period {
        Period::Nanoseconds(period) => Some(period),
        Period::Events(_) | Period::Unknown => None,
    };
    let tasks = schedule.map_or(&profile.tasks, |schedule| &schedule.profile.tasks);
    let mut builder = Builder::new(profile, tasks, period_ns.unwrap_or(DEFAULT_INTERVAL_NS));
    if let Some(schedule) = schedule {
        builder.add_markers(schedule, &at);
    }
    let mut stacks = vec![None; profile.entries.len()];
    for moment in &profile.timeline {
        let (entry, time) = (&profile.entries[moment.entry as usize], at(moment.time_ns));
        let task = schedule.map_or(entry.task, |_| profile.tasks[entry.task].unfiltered);
        // A thread's events may begin before its samples.
        let thread = builder.thread(task, if schedule.is_some() { at(first) } else { time });
        let stack = *stacks[moment.entry as usize]
            .get_or_insert_with(|| builder.stack(thread, profile, entry.stack, entry.idle));
        let busy_ns = period_ns.filter(|_| !entry.idle).unwrap_or(0);
        let busy = fx::CpuDelta::from_nanos(busy_ns.saturating_mul(moment.ticks.into()));
        let weight = moment.ticks.try_into().unwrap_or(i32::MAX);
        builder.result.add_sample(thread, time, stack, busy, weight);
    }
    serde_json::to_writer(&mut *output, &builder.result).map_err(io::Error::from)?;
    Ok(writeln!(output)?)
}

impl<'a> Builder<'a> {
    fn new(profile: &Profile, tasks: &'a [Task], interval_ns: u64) -> Self {
        let mut result = fx::Profile::new(
            &format!("prof: {}", profile.title()),
            // A kernel's clock does not tell the date.
            fx::ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
            fx::SamplingInterval::from_nanos(interval_ns),
        );
        result.set_symbolicated(true);
        let main_tasks = tasks.iter().enumerate().filter(|(_, task)| task.pid == task.tid);
        Self {
            tasks,
            user: result.add_category("User", fx::CategoryColor::Yellow),
            kernel: result.add_category("Kernel", fx::CategoryColor::Orange),
            idle: result.add_category("Idle", fx::CategoryColor::Transparent),
            result,
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            main_tasks: main_tasks.filter_map(|(id, task)| Some((task.pid?, id))).collect(),
        }
    }

    /// Ids are cut to the viewer's 32 bits. The writer tells equal ones apart by a suffix.
    fn thread(&mut self, id: TaskId, start: fx::Timestamp) -> fx::ThreadHandle {
        if let Some(&thread) = self.threads.get(&id) {
            return thread;
        }
        let task = &self.tasks[id];
        let pid = task.pid.unwrap_or(0);
        let is_main = task.pid.is_some() && task.pid == task.tid;
        let process = match self.processes.get(&pid) {
            // A second main thread is a new program, or another process with a reused id.
            Some(&process) if !is_main => process,
            _ => {
                let main = if is_main { Some(&id) } else { self.main_tasks.get(&pid) };
                let name = main.map_or("tasks".into(), |&main| self.tasks[main].label());
                self.result.add_process(&name, pid as u32, start)
            }
        };
        self.processes.insert(pid, process);
        let thread = self.result.add_thread(process, task.tid.unwrap_or(0) as u32, start, is_main);
        self.result.set_thread_name(thread, &task.label());
        self.threads.insert(id, thread);
        thread
    }

    /// What is no task's goes to a thread for its CPU.
    fn add_markers(&mut self, schedule: &Schedule, at: &dyn Fn(u64) -> fx::Timestamp) {
        let start = at(0);
        let (mut categories, mut machine) = (FxHashMap::default(), None);
        let mut cpus: FxHashMap<CpuId, fx::ThreadHandle> = FxHashMap::default();
        for item in events::items(schedule) {
            let thread = match item.task.filter(|_| item.category != "cpu") {
                Some(task) => self.thread(task as TaskId, start),
                None => *cpus.entry(item.cpu).or_insert_with(|| {
                    let number = schedule.cpus[usize::from(item.cpu)].number;
                    let machine =
                        *machine.get_or_insert_with(|| self.result.add_process("CPUs", 0, start));
                    let thread = self.result.add_thread(machine, number, start, false);
                    self.result.set_thread_name(thread, &format!("CPU {number}"));
                    thread
                }),
            };
            let timing = match item.end {
                Some(end) => fx::MarkerTiming::Interval(at(item.start), at(end)),
                None => fx::MarkerTiming::Instant(at(item.start)),
            };
            let marker = Marker {
                name: self.result.intern_string(&item.name),
                category: *categories
                    .entry(item.category)
                    .or_insert_with(|| self.result.add_category(item.category, colour(item.lane))),
                details: self.result.intern_string(&details(&item)),
            };
            let marker = self.result.add_marker(thread, timing, marker);
            let stack = item.stack.and_then(|it| self.stack(thread, &schedule.profile, it, false));
            if stack.is_some() {
                self.result.set_marker_stack(thread, marker, stack);
            }
        }
    }

    fn stack(
        &mut self,
        thread: fx::ThreadHandle,
        profile: &Profile,
        id: StackId,
        is_idle: bool,
    ) -> Option<fx::StackHandle> {
        let mut stack = None;
        for line in profile.lines(id).rev() {
            let function = &profile.functions[line.function];
            let category = match function.space {
                _ if is_idle => self.idle,
                Space::Kernel => self.kernel,
                Space::User => self.user,
            };
            let frame = fx::FrameInfo {
                frame: fx::Frame::Label(self.result.intern_string(&function.name)),
                category_pair: category.into(),
                flags: fx::FrameFlags::empty(),
            };
            let frame = self.result.intern_frame(thread, frame);
            stack = Some(self.result.intern_stack(thread, stack, frame));
        }
        stack
    }
}

fn details(item: &Item) -> String {
    let details = item.details.iter().map(|(key, value)| format!("{key}: {value}"));
    details.collect::<Vec<_>>().join("; ")
}

fn colour(lane: Lane) -> fx::CategoryColor {
    match lane {
        Lane::Cpu(_) | Lane::Task(_) => fx::CategoryColor::Blue,
        Lane::Handlers(_) => fx::CategoryColor::Purple,
        Lane::Gaps(_) => fx::CategoryColor::Red,
        Lane::Span(_) | Lane::Marks => fx::CategoryColor::Green,
        Lane::Lock(_) => fx::CategoryColor::Brown,
    }
}
