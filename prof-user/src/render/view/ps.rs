//! The table of Android's `profile_pid`: the CPU time of each task.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::report::csv_text;
use super::schedule::{cell, write_csv};
use crate::capture::Period;
use crate::failure::Failure;
use crate::model::schedule::{Actor, Schedule};
use crate::model::{Idle, Profile, Selection, Task, TaskId, marker, percent, task_id};
use crate::terminal::{self, printable};

/// One task from its creation to its exit, across any number of execs.
#[derive(Default)]
struct Row {
    id: u64,
    task: Task,
    ticks: u64,
    /// By the switches.
    exact_ns: u64,
}

pub struct Table {
    rows: Vec<Row>,
    ticks: u64,
    /// Of one tick, if it is a time.
    period_ns: Option<u64>,
    /// Of all rows, if the capture has switches.
    exact_ns: Option<u64>,
}

impl Table {
    pub fn new(
        profile: &Profile,
        schedule: Option<&Schedule>,
        selection: &Selection,
    ) -> Result<Self> {
        if !profile.has_task_ids() {
            bail!(Failure::new("this capture does not say which task was running").help(
                "record in the native format, and let the kernel tell the profiler its current task"
            ));
        }
        // Switches do not tell user mode from the kernel's.
        let schedule =
            schedule.filter(|it| it.has_switches && !selection.user && !selection.kernel);
        let mut rows = rows(profile, schedule, selection);
        // Unless a filter has left tasks out, the table has its customary row for pid 0.
        if !selection.names_tasks() && !rows.iter().any(|row| row.id == 0 && !row.task.is_marker) {
            rows.push(Row::default());
        }
        rows.sort_by_key(|row| (Reverse((row.exact_ns, row.ticks)), row.id));
        let period_ns = match profile.event.period {
            Period::Nanoseconds(period) => Some(period),
            _ => None,
        };
        if period_ns.is_none() {
            let event = &profile.event.name;
            terminal::note(format!(
                "{event} has no known period in time, so cpu_time counts samples"
            ));
        }
        let exact_ns =
            schedule.map(|_| rows.iter().map(|it| it.exact_ns).fold(0, u64::saturating_add));
        Ok(Self { rows, ticks: profile.ticks(), period_ns, exact_ns })
    }

    fn microseconds(&self, row: &Row) -> Option<u64> {
        let microseconds = u128::from(row.ticks) * u128::from(self.period_ns?) / 1000;
        Some(microseconds.try_into().unwrap_or(u64::MAX))
    }

    /// A row's nanoseconds and its share.
    fn exact(&self, row: &Row) -> Option<(u64, f64)> {
        self.exact_ns.map(|all| (row.exact_ns, percent(row.exact_ns, all)))
    }

    pub fn write_text(&self, output: &mut dyn Write) -> Result<()> {
        let ids =
            self.rows.iter().flat_map(|row| [row.id, row.task.parent.unwrap_or(0)]).map(task_id);
        // Android's table has room for five digits, and a longer number shifts its own row.
        let width = ids.filter(|id| id.starts_with("0x")).map(|id| id.len()).max().unwrap_or(5);
        let exact = if self.exact_ns.is_some() { "      exact      %" } else { "" };
        writeln!(
            output,
            "{:>width$} {:>wider$}   cpu_time      %      %{exact} flags argv",
            "pid",
            "parent",
            wider = width + 1
        )?;
        let mut so_far = 0;
        for row @ Row { id, task, ticks, .. } in &self.rows {
            so_far += ticks;
            let microseconds = self.microseconds(row).unwrap_or(*ticks);
            let (share, cumulative) = (percent(*ticks, self.ticks), percent(so_far, self.ticks));
            let (id, parent) = (task_id(*id), task_id(task.parent.unwrap_or(0)));
            write!(
                output,
                "{id:>width$}  {parent:>width$} {microseconds:10} {share:6.2} {cumulative:6.2}"
            )?;
            if let Some((ns, share)) = self.exact(row) {
                write!(output, " {:10} {share:6.2}", ns / 1000)?;
            }
            write!(
                output,
                " {:>5} {}",
                if task.executed { "" } else { "T" },
                printable(&task.name)
            )?;
            for argument in task.arguments.iter().skip(1) {
                write!(output, " {}", printable(argument))?;
            }
            writeln!(output)?;
        }
        Ok(())
    }

    /// Without the customary row, which is no task.
    fn tasks(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.is_worth_showing())
    }

    pub fn write_json(&self, output: &mut dyn Write) -> Result<()> {
        let tasks = self.tasks().map(|row @ Row { task, .. }| {
            json!({
                "pid": task.tid.or(task.pid),
                "parent": task.parent,
                "name": task.name,
                "arguments": task.arguments,
                "ticks": row.ticks,
                "cpu_time_us": self.microseconds(row),
                "percent": percent(row.ticks, self.ticks),
                "exact_ns": self.exact(row).map(|(ns, _)| ns),
                "exact_percent": self.exact(row).map(|(_, share)| share),
            })
        });
        Ok(writeln!(output, "{:#}", json!({ "tasks": tasks.collect::<Value>() }))?)
    }

    pub fn write_csv(&self, output: &mut dyn Write) -> Result<()> {
        let rows = self.tasks().map(|row @ Row { task, .. }| {
            vec![
                cell(task.tid.or(task.pid)),
                cell(task.parent),
                csv_text(&task.name),
                row.ticks.to_string(),
                cell(self.microseconds(row)),
                format!("{:.2}", percent(row.ticks, self.ticks)),
                cell(self.exact(row).map(|(ns, _)| ns)),
                self.exact(row).map(|(_, share)| format!("{share:.2}")).unwrap_or_default(),
            ]
        });
        let titles = [
            "pid",
            "parent",
            "name",
            "ticks",
            "cpu_time_us",
            "percent",
            "exact_ns",
            "exact_percent",
        ];
        Ok(write_csv(&titles, rows, output)?)
    }
}

impl Row {
    /// A loss that names no task leaves a nameless one behind.
    fn is_worth_showing(&self) -> bool {
        self.ticks > 0 || self.exact_ns > 0 || self.task.tid.or(self.task.pid).is_some()
    }
}

fn rows(profile: &Profile, schedule: Option<&Schedule>, selection: &Selection) -> Vec<Row> {
    let mut rows: BTreeMap<TaskId, Row> = BTreeMap::new();
    // A task is shown as it was in its last life.
    for task in &profile.tasks {
        let id = task.tid.or(task.pid).unwrap_or(0);
        rows.insert(task.life, Row { id, task: task.clone(), ..Row::default() });
    }
    for entry in &profile.entries {
        rows.entry(profile.tasks[entry.task].life).or_default().ticks += entry.ticks;
    }
    let mut rows: Vec<Row> = rows.into_values().collect();
    if let Some(schedule) = schedule {
        add_exact_times(&mut rows, schedule, selection);
    }
    rows.retain(Row::is_worth_showing);
    rows
}

fn add_exact_times(rows: &mut Vec<Row>, schedule: &Schedule, selection: &Selection) {
    let times = schedule.cpu_times();
    let time = |actor| times.get(&actor).copied().unwrap_or(0);
    for row in rows.iter_mut().filter(|row| !row.task.is_marker) {
        let track = schedule.track_of(row.task.unfiltered);
        let idle = if selection.idle == Idle::Hide { 0 } else { time(Actor::Idle(track)) };
        row.exact_ns = time(Actor::Task(track)).saturating_add(idle);
    }
    if selection.names_tasks() {
        return;
    }
    let is_interrupts = |row: &Row| row.task.is_marker && row.task.name == marker::INTERRUPT;
    let mut interrupts = rows.extract_if(.., |row| is_interrupts(row)).last().unwrap_or_default();
    interrupts.task = Task { name: marker::INTERRUPT.into(), is_marker: true, ..Task::default() };
    let handlers = times.iter().filter(|(actor, _)| matches!(actor, Actor::Interrupt(_)));
    interrupts.exact_ns = handlers.map(|(_, &ns)| ns).fold(0, u64::saturating_add);
    rows.push(interrupts);
}
