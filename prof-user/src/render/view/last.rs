//! The final moments of each CPU and each task.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::binary::symbols::base_name;
use crate::model::{Basis, Entry, FunctionKind, Line, Profile, StackId, TaskId};
use crate::terminal::{counted, printable, printable_json};

const COLUMNS: usize = 100;
const MAX_TASK_COLUMNS: usize = 20;
const CUT: &str = "...";

/// Samples in a row on one CPU, of one task, in the same functions.
#[derive(Clone, Copy)]
struct Stretch {
    /// Of the latest.
    entry: Entry,
    time_ns: u64,
    ticks: u64,
}

pub struct Last<'a> {
    profile: &'a Profile,
    /// Whether the times are a clock's. If not, they only give an order.
    is_timed: bool,
    end_ns: u64,
    cpus: BTreeMap<Option<u32>, Vec<Stretch>>,
    /// The latest of each, oldest first.
    tasks: Vec<Stretch>,
    older_tasks: usize,
}

impl<'a> Last<'a> {
    /// Keeps `rows` stretches of each CPU, and as many tasks. `end_ns` is the time of the capture's
    /// last sample, which the filters may have left out.
    pub fn new(profile: &'a Profile, is_timed: bool, end_ns: u64, rows: usize) -> Self {
        let functions = |stack| profile.lines(stack).map(|line| line.function);
        let mut cpus: BTreeMap<_, Vec<Stretch>> = BTreeMap::new();
        let mut tasks: BTreeMap<TaskId, (usize, Stretch)> = BTreeMap::new();
        for (index, moment) in profile.timeline.iter().enumerate() {
            let entry = profile.entries[moment.entry as usize];
            if entry.basis == Basis::Estimated {
                continue;
            }
            let mut stretch =
                Stretch { entry, time_ns: moment.time_ns, ticks: moment.ticks.into() };
            let stretches = cpus.entry(entry.cpu).or_default();
            let goes_on = |last: &mut Stretch| {
                last.entry.task == entry.task
                    && functions(last.entry.stack).eq(functions(entry.stack))
            };
            stretch.ticks += stretches.pop_if(goes_on).map_or(0, |before| before.ticks);
            stretches.push(stretch);
            if entry.basis == Basis::Sampled {
                tasks.insert(profile.tasks[entry.task].life, (index, stretch));
            }
        }
        let mut tasks: Vec<_> = tasks.into_values().collect();
        tasks.sort_by_key(|&(index, _)| index);
        let mut tasks: Vec<_> = tasks.into_iter().map(|(_, stretch)| stretch).collect();
        let older_tasks = tasks.len().saturating_sub(rows);
        for list in cpus.values_mut().chain([&mut tasks]) {
            list.drain(..list.len().saturating_sub(rows));
        }
        // Lost ticks may follow it.
        let end_ns = profile.timeline.last().map_or(end_ns, |moment| moment.time_ns.max(end_ns));
        Self { profile, is_timed, end_ns, cpus, tasks, older_tasks }
    }

    fn task(&self, stretch: &Stretch) -> String {
        self.profile.tasks[stretch.entry.task].label()
    }

    fn name(&self, line: &Line) -> String {
        printable(&self.profile.functions[line.function].name).into_owned()
    }

    fn when(&self, stretch: &Stretch) -> String {
        match self.end_ns - stretch.time_ns {
            _ if !self.is_timed => String::new(),
            0 => "0.000 ms".to_owned(),
            ns @ ..10_000_000_000 => format!("-{:.3} ms", ns as f64 / 1e6),
            ns => format!("-{:.1} s", ns as f64 / 1e9),
        }
    }

    /// Outermost first, with as many of the innermost functions as fit.
    fn path(&self, stack: StackId, width: usize) -> String {
        let names: Vec<String> = self.profile.lines(stack).rev().map(|it| self.name(it)).collect();
        let without = |outer: usize| {
            let kept = names[outer..].join(" > ");
            if outer == 0 { kept } else { format!("{CUT} > {kept}") }
        };
        let fitting = (0..names.len()).map(without).find(|path| path.chars().count() <= width);
        fitting.unwrap_or_else(|| shorten(&names[names.len() - 1], width))
    }

    pub fn write_text(&self, name: &str, is_filtered: bool, out: &mut dyn Write) -> io::Result<()> {
        let (samples, event) =
            (counted(self.profile.samples(), "sample"), &self.profile.event.name);
        let span = self.profile.duration_seconds().filter(|_| self.is_timed);
        let span =
            span.map_or(", with no times".to_owned(), |seconds| format!(" in {seconds:.3} s"));
        writeln!(out, "{}: {samples} of {}{span}; newest last", printable(name), printable(event))?;
        if self.profile.has_task_ids() && self.tasks.len() + self.older_tasks > 1 {
            writeln!(out, "\nWhere each task was last seen")?;
            let cpu = |it: &Stretch| it.entry.cpu.map(|cpu| cpu.to_string()).unwrap_or_default();
            self.write_table(&self.tasks, ("cpu", &cpu), out)?;
            if self.older_tasks != 0 {
                let older = counted(self.older_tasks as u64, "task");
                writeln!(out, "and {older} seen only before these; -n shows more rows")?;
            }
        }
        for (cpu, stretches) in &self.cpus {
            let cpu = cpu.map_or("The CPU".to_owned(), |cpu| format!("CPU {cpu}"));
            writeln!(out, "\n{cpu}")?;
            self.write_table(stretches, ("ticks", &|it| it.ticks.to_string()), out)?;
            if let Some(last) = stretches.iter().rfind(|it| it.entry.basis == Basis::Sampled) {
                let masked = if last.entry.masked { ", with interrupts masked" } else { "" };
                let which = if is_filtered { " that passes the filters" } else { "" };
                writeln!(out, "\n{cpu}'s last sample{which}{masked}, innermost first")?;
                self.write_stack(last.entry.stack, out)?;
            }
        }
        Ok(())
    }

    fn write_table(
        &self,
        rows: &[Stretch],
        (title, number): (&str, &dyn Fn(&Stretch) -> String),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let task = |row| shorten(&printable(&self.task(row)), MAX_TASK_COLUMNS);
        let width = rows.iter().map(|row| task(row).chars().count()).fold(4, usize::max);
        let start = |when: &str, number: &str, task: &str| {
            let when = if self.is_timed { format!("{when:>12} ") } else { String::new() };
            format!("{when}{number:>7}  {task:width$}  ")
        };
        writeln!(out, "{}stack", start("time", title, "task"))?;
        for row in rows {
            let start = start(&self.when(row), &number(row), &task(row));
            let room = COLUMNS.saturating_sub(start.chars().count());
            writeln!(out, "{start}{}", self.path(row.entry.stack, room))?;
        }
        Ok(())
    }

    fn write_stack(&self, stack: StackId, out: &mut dyn Write) -> io::Result<()> {
        for line in self.profile.lines(stack) {
            let place = line.file.as_deref().zip(line.number);
            let place = place.map(|(file, number)| format!("  {}:{number}", base_name(file)));
            let place = shorten(&printable(&place.unwrap_or_default()), COLUMNS / 2);
            let name = shorten(&self.name(line), COLUMNS - 4 - place.chars().count());
            writeln!(out, "    {name}{place}")?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = |rows: &[Stretch]| rows.iter().map(|row| self.json(row)).collect::<Vec<_>>();
        let cpus = self.cpus.iter().map(|(cpu, of_it)| json!({"cpu": cpu, "moments": rows(of_it)}));
        let all = json!({
            "event": self.profile.event.name,
            "samples": self.profile.samples(),
            "cpus": cpus.collect::<Vec<_>>(),
            "tasks": rows(&self.tasks),
        });
        writeln!(out, "{}", printable_json(&serde_json::to_string_pretty(&all)?))
    }

    fn json(&self, row: &Stretch) -> Value {
        let Profile { functions, locations, stacks, tasks, .. } = self.profile;
        let locations = stacks[row.entry.stack].iter().map(|&at| &locations[at as usize]);
        let frames = locations.flat_map(|location| {
            location.lines.iter().map(|line| {
                let function = &functions[line.function];
                let is_code = function.kind != FunctionKind::Marker;
                json!({
                    "function": function.full_name(),
                    "address": is_code.then(|| format!("{:#x}", location.address)),
                    "file": line.file.as_deref(),
                    "line": line.number,
                })
            })
        });
        json!({
            "before_end_ns": self.is_timed.then_some(self.end_ns - row.time_ns),
            "ticks": row.ticks,
            "cpu": row.entry.cpu,
            "task": self.task(row),
            "tid": tasks[row.entry.task].tid,
            "masked": row.entry.masked,
            "stack": frames.collect::<Vec<_>>(),
        })
    }
}

/// The end of a name says the most.
fn shorten(text: &str, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        None | Some(0) => text.to_owned(),
        Some(excess) => CUT.chars().chain(text.chars().skip(excess + CUT.len())).collect(),
    }
}
