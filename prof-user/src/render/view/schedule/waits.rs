//! What each task waited for, and who held each lock.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::json::{self, merged};
use super::text::{Row, Text, share};
use super::{cell, write_csv};
use crate::model::schedule::{
    Actor, Finding, Inversion, LockTimes, Schedule, Sleeps, TaskTimes, Total, duration,
};
use crate::model::{StackId, percent};
use crate::render::view::report::csv_text;
use crate::terminal::{Colours, counted};

/// Of those who woke a task at one place, or waited for one lock.
const MAX_NAMED: usize = 3;

pub struct Waits<'a> {
    schedule: &'a Schedule,
    tasks: Vec<TaskTimes>,
    locks: Vec<LockTimes>,
    inversions: Vec<Inversion>,
    findings: Vec<Finding>,
}

impl<'a> Waits<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        let inversions = schedule.inversions();
        let findings = inversions.iter().map(|it| schedule.finding_of(it)).collect();
        let (tasks, locks) = (schedule.task_times(), schedule.lock_times());
        Self { schedule, tasks, locks, inversions, findings }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.locks.is_empty()
    }

    /// Keeps the first tasks and the first locks.
    pub fn truncate(&mut self, limit: usize) {
        self.tasks.truncate(limit);
        self.locks.truncate(limit);
    }

    pub fn write_text(
        &self,
        name: &str,
        limit: usize,
        colours: Colours,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let text = &mut Text::new(self.schedule, limit, colours, output);
        text.heading(name, &self.findings)?;
        if !self.schedule.has_switches {
            text.blank()?;
            text.sentence(0, "The kernel reports no switches, so the tasks' times are not known.")?;
        } else if !self.tasks.is_empty() {
            self.write_tasks(text)?;
            self.write_sleeps(text)?;
        }
        let (awaited, free): (Vec<_>, Vec<_>) =
            self.locks.iter().partition(|it| it.waited.count > 0);
        awaited.iter().take(limit).try_for_each(|lock| write_lock(text, lock))?;
        if let Some(more @ 1..) = awaited.len().checked_sub(limit) {
            text.title(&format!("and {}; -n shows more", counted(more as u64, "more lock")))?;
        }
        write_free_locks(text, &free)
    }

    fn write_tasks(&self, text: &mut Text<'_>) -> io::Result<()> {
        let rows = self.tasks.iter().take(text.limit).map(|task| {
            let times = [task.running_ns, task.ready.ns, task.blocked.ns];
            let [running, ready, blocked] =
                times.map(|ns| format!("{} {:>6}", duration(ns), share(ns, times.iter().sum())));
            let priority = self.schedule.track(task.track).priority;
            let priority = priority.map_or("-".to_owned(), |priority| priority.to_string());
            Row::from([running, ready, blocked, priority, text.name(Actor::Task(task.track))])
        });
        let rows = rows.collect();
        text.blank()?;
        text.table(0, &["running", "ready", "blocked", "priority", "task"], rows, self.tasks.len())
    }

    fn write_sleeps(&self, text: &mut Text<'_>) -> io::Result<()> {
        let schedule = self.schedule;
        let all = self.tasks.iter().flat_map(|task| task.sleeps.iter().map(|it| (task.track, it)));
        let mut all: Vec<_> = all.collect();
        // A task that sleeps for a time wants to, so those sleeps come last.
        let is_timed = |sleeps: &Sleeps| {
            schedule.sites[sleeps.site as usize]
                .object
                .is_some_and(|it| schedule.object(it).id == 0)
        };
        all.sort_by_key(|(_, sleeps)| (is_timed(sleeps), Reverse(sleeps.total.ns)));
        let rows = all.iter().take(text.limit).map(|&(track, sleeps)| {
            let (task, object) =
                (text.name(Actor::Task(track)), schedule.name_of_site(sleeps.site));
            let wakers = sleeps.wakers.iter().map(|&(waker, count)| match sleeps.wakers.len() {
                1 => text.name(waker),
                _ => format!("{} ({count})", text.name(waker)),
            });
            let what = match listed(wakers) {
                wakers if wakers.is_empty() => format!("{task} on {object}"),
                wakers => format!("{task} on {object}, woken by {wakers}"),
            };
            let [ns, count, longest] = cells(sleeps.total);
            let stack = schedule.sites[sleeps.site as usize].stack;
            let stack = stack.map(|stack| text.stack("in", schedule.profile.lines(stack)));
            // At the end most tasks sleep. It is worth a word if one has never slept for longer.
            let still =
                sleeps.still_ns.filter(|&ns| ns == sleeps.total.longest_ns && !is_timed(sleeps));
            let still =
                still.map(|ns| vec![format!("still blocked at the end, after {}", duration(ns))]);
            Row {
                cells: vec![ns, count, longest, what],
                details: stack.into_iter().chain(still).collect(),
            }
        });
        let rows: Vec<Row> = rows.collect();
        if rows.is_empty() {
            return Ok(());
        }
        text.blank()?;
        text.table(0, &["blocked", "times", "longest", "who, and on what"], rows, all.len())
    }

    pub fn write_json(&self, output: &mut dyn Write) -> io::Result<()> {
        let all = json!({
            "tasks": self.tasks.iter().map(|task| self.task_json(task)).collect::<Value>(),
            "locks": self.locks.iter().map(|lock| self.lock_json(lock)).collect::<Value>(),
            "inversions": self.inversions.iter().map(|it| self.inversion_json(it)).collect::<Value>(),
        });
        writeln!(output, "{:#}", merged(json::heading(self.schedule, &self.findings), all))
    }

    fn task_json(&self, task: &TaskTimes) -> Value {
        let schedule = self.schedule;
        let sleeps = task.sleeps.iter().map(|sleeps| {
            let site = schedule.sites[sleeps.site as usize];
            let wakers = (sleeps.wakers.iter()).map(|&(waker, count)| {
                merged(json::actor(schedule, waker), json!({ "count": count }))
            });
            json!({
                "object": site.object.map(|object| &schedule.object(object).name),
                "object_id": site.object.map(|object| format!("{:#x}", schedule.object(object).id)),
                "ns": sleeps.total.ns,
                "count": sleeps.total.count,
                "longest_ns": sleeps.total.longest_ns,
                "still_blocked_ns": sleeps.still_ns,
                "stack": json::stack(schedule, site.stack),
                "wakers": wakers.collect::<Value>(),
            })
        });
        let times = json!({
            "priority": schedule.track(task.track).priority,
            "running_ns": task.running_ns,
            "ready_ns": task.ready.ns,
            "blocked_ns": task.blocked.ns,
            "blocked": sleeps.collect::<Value>(),
        });
        merged(json::actor(schedule, Actor::Task(task.track)), times)
    }

    fn lock_json(&self, lock: &LockTimes) -> Value {
        let (schedule, object) = (self.schedule, self.schedule.object(lock.object));
        let holds = |it: Total| json!({ "holds": it.count, "held_ns": it.ns, "longest_hold_ns": it.longest_ns });
        let waits = |it: Total| json!({ "waits": it.count, "waited_ns": it.ns, "longest_wait_ns": it.longest_ns });
        let holders = lock.holders.iter().map(|holder| {
            let caused = json!({
                "kept_waiting_ns": holder.kept_waiting_ns,
                "kept_waiting_percent": percent(holder.kept_waiting_ns, lock.waited.ns - lock.unheld_ns),
            });
            let (who, samples) = (json::actor(schedule, holder.actor), json::samples(schedule, &holder.samples));
            [holds(holder.held), caused, samples].into_iter().fold(who, merged)
        });
        let waiters = (lock.waiters.iter())
            .map(|&(who, total)| merged(json::actor(schedule, who), waits(total)));
        let rest = json!({
            "name": object.name,
            "id": format!("{:#x}", object.id),
            "unheld_wait_ns": lock.unheld_ns,
            "longest_wait_stack": json::stack(schedule, longest_stack(schedule, lock)),
            "holders": holders.collect::<Value>(),
            "waiters": waiters.collect::<Value>(),
        });
        [holds(lock.held), waits(lock.waited)].into_iter().fold(rest, merged)
    }

    fn inversion_json(&self, inversion: &Inversion) -> Value {
        let (schedule, (wait, ns)) = (self.schedule, inversion.worst);
        json!({
            "lock": schedule.object(inversion.lock).name,
            "waiter": json::actor(schedule, Actor::Task(inversion.waiter)),
            "holder": json::actor(schedule, Actor::Task(inversion.holder)),
            "count": inversion.count,
            "ns": inversion.ns,
            "worst": {
                "at_seconds": schedule.seconds_at(wait.during.start),
                "waited_ns": wait.during.ns(),
                "ns": ns,
            },
            "causes": json::causes(schedule, &inversion.causes),
        })
    }

    /// One row for each kind of time, task and object.
    pub fn write_csv(&self, output: &mut dyn Write) -> io::Result<()> {
        let (schedule, mut rows) = (self.schedule, Vec::new());
        let mut row = |kind: &str, who, object: &str, ns, total: Option<Total>, lines: Vec<_>| {
            let frames: Vec<String> =
                lines.into_iter().rev().map(|it| schedule.frame(it).replace(';', ",")).collect();
            rows.push(vec![
                kind.to_owned(),
                csv_text(&schedule.name_of(who)),
                cell(json::tid(schedule, who)),
                csv_text(object),
                cell(Some(ns)),
                cell(total.map(|total| total.count)),
                cell(total.map(|total| total.longest_ns)),
                csv_text(&frames.join(";")),
            ]);
        };
        let blamed = |samples: &crate::model::schedule::Samples| {
            samples.blame(&schedule.profile).map(|blame| blame.lines).unwrap_or_default()
        };
        for task in &self.tasks {
            let who = Actor::Task(task.track);
            row("running", who, "", task.running_ns, None, Vec::new());
            row("ready", who, "", task.ready.ns, Some(task.ready), Vec::new());
            for &Sleeps { site, total, .. } in &task.sleeps {
                let stack = schedule.sites[site as usize].stack.into_iter();
                let lines = stack.flat_map(|stack| schedule.profile.lines(stack)).collect();
                row("blocked", who, schedule.name_of_site(site), total.ns, Some(total), lines);
            }
        }
        for lock in &self.locks {
            let name = &schedule.object(lock.object).name;
            for it in &lock.holders {
                row("held", it.actor, name, it.held.ns, Some(it.held), blamed(&it.samples));
                row("kept_waiting", it.actor, name, it.kept_waiting_ns, None, blamed(&it.samples));
            }
            for &(waiter, total) in &lock.waiters {
                row("waited", waiter, name, total.ns, Some(total), Vec::new());
            }
        }
        for inversion @ &Inversion { lock, waiter, count, ns, worst: (_, longest_ns), .. } in
            &self.inversions
        {
            let (total, lines) =
                (Total { count, ns, longest_ns }, blamed(&inversion.causes[0].samples));
            row(
                "inversion",
                Actor::Task(waiter),
                &schedule.object(lock).name,
                ns,
                Some(total),
                lines,
            );
        }
        let titles = ["kind", "name", "tid", "object", "ns", "count", "longest_ns", "stack"];
        write_csv(&titles, rows, output)
    }
}

fn cells(total: Total) -> [String; 3] {
    [duration(total.ns), total.count.to_string(), duration(total.longest_ns)]
}

/// The first few.
fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let more = (more > 0).then(|| format!("and {more} more"));
    names.take(MAX_NAMED).chain(more).collect::<Vec<_>>().join(", ")
}

fn longest_stack(schedule: &Schedule, lock: &LockTimes) -> Option<StackId> {
    schedule.sites[lock.longest_at? as usize].stack
}

fn write_free_locks(text: &mut Text<'_>, locks: &[&LockTimes]) -> io::Result<()> {
    let rows = locks.iter().take(text.limit).map(|lock| {
        let (name, [ns, count, longest]) =
            (&text.schedule.object(lock.object).name, cells(lock.held));
        let holders = listed(lock.holders.iter().map(|holder| text.name(holder.actor)));
        Row::from([ns, count, longest, format!("{name}, held by {holders}")])
    });
    let rows: Vec<Row> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    text.blank()?;
    text.table(
        0,
        &["held", "times", "longest", "lock that was never waited for"],
        rows,
        locks.len(),
    )
}

fn write_lock(text: &mut Text<'_>, lock: &LockTimes) -> io::Result<()> {
    let name = &text.schedule.object(lock.object).name;
    let Total { count, ns, longest_ns } = lock.waited;
    let (count, ns, longest) = (counted(count, "wait"), duration(ns), duration(longest_ns));
    text.title(&format!("Lock {name}: {count} took {ns}, the longest {longest}"))?;
    let waiters =
        lock.waiters.iter().map(|&(who, it)| format!("{} ({})", text.name(who), duration(it.ns)));
    let mut sentence = format!("Waited for by {}.", listed(waiters));
    if percent(lock.unheld_ns, lock.waited.ns) >= 1.0 {
        let unheld = duration(lock.unheld_ns);
        sentence += &format!(" For {unheld} of that it had no known holder.");
    }
    text.sentence(2, &sentence)?;
    if let Some(stack) = longest_stack(text.schedule, lock) {
        let pieces = text.stack("The longest wait was in", text.schedule.profile.lines(stack));
        text.wrapped([2, 4], pieces)?;
    }
    let rows = lock.holders.iter().take(text.limit).map(|holder| {
        let kept = holder.kept_waiting_ns;
        let caused =
            format!("{} {:>6}", duration(kept), share(kept, lock.waited.ns - lock.unheld_ns));
        let [ns, count, longest] = cells(holder.held);
        let details = match holder.samples.count() {
            _ if kept == 0 => Vec::new(),
            0 => vec![vec!["no sample fell in its holds".to_owned()]],
            _ => text.samples(&holder.samples),
        };
        Row { cells: vec![caused, ns, count, longest, text.name(holder.actor)], details }
    });
    let (titles, rows) = (["kept waiting", "held", "times", "longest", "holder"], rows.collect());
    if lock.holders.is_empty() { Ok(()) } else { text.table(2, &titles, rows, lock.holders.len()) }
}
