//! Makes a profile from what was collected: applies the filters, and names each stack once.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::advice::{self, Walks};
use super::collect::{Collector, Count, Key, Who};
use super::naming::{Callers, Depth, Namer};
use super::{Detail, Entry, Idle, LocationId, Moment, Profile, Selection, StackId, Task, TaskId};
use crate::exact::Settler;
use crate::failure::Failure;
use crate::input::Format;
use crate::record::{self, Space, Stack};
use crate::symbols::Library;

/// What a sample needs to know about its task.
#[derive(Clone, Copy)]
struct Owner {
    boot: usize,
    space: Option<u64>,
    /// `None` if the filters leave it out.
    task: Option<TaskId>,
}

impl Collector {
    /// The profile so far, which may have no samples.
    pub fn profile(&self, library: &mut Library, selection: &Selection) -> Result<Profile> {
        let mut notices = Vec::new();
        let event = selection.choose_event(&self.summary, &mut notices)?;
        let is_chosen: Vec<bool> = (self.summary.events.iter())
            .map(|of| selection.admits_section(of) && of.event.name == event.name)
            .collect();
        let (tasks, owners) = self.owners(selection);
        let mut raw_stacks: Vec<(&Stack, &u32)> = self.stacks.iter().collect();
        raw_stacks.sort_unstable_by_key(|(_, index)| **index);
        let mut counts: Vec<(&Key, &Count)> = self.counts.iter().collect();
        counts.sort_unstable_by_key(|(_, count)| count.index);

        if self.summary.format == Some(Format::Perf) {
            library.assume_host_root();
        }
        let namer = Namer::new(
            &self.boots,
            library,
            self.depth(selection),
            Settler::new(selection.plain_stacks),
        )?;
        let mut stacks = Stacks::new(namer, selection.idle);
        let (mut entries, mut hidden_idle_ticks) = (Vec::new(), 0);
        let mut walks = Walks::default();
        let mut entry_of_count = vec![None; counts.len()];
        for (key, &Count { index, samples, ticks }) in counts {
            let Key { cpu, idle, masked, late, .. } = *key;
            let (raw, owner) = (raw_stacks[key.stack as usize].0, owners[key.who as usize]);
            let space = raw.space();
            let admitted = is_chosen[key.event as usize] && selection.admits_place(cpu, space);
            let Some(task) = owner.task.filter(|_| admitted) else { continue };
            if idle && selection.idle == Idle::Hide {
                hidden_idle_ticks += ticks;
                continue;
            }
            let (stack, callers) = stacks.named(raw, key, owner)?;
            if !idle {
                walks.count(space, callers, ticks);
            }
            entry_of_count[index as usize] = Some(entries.len() as u32);
            entries.push(Entry { stack, task, cpu, space, idle, masked, late, samples, ticks });
        }
        let mut timeline: Vec<Moment> = (self.timeline.iter())
            .filter_map(|moment| {
                Some(Moment { entry: entry_of_count[moment.entry as usize]?, ..*moment })
            })
            .collect();
        timeline.sort_by_key(|moment| moment.time_ns);

        let Stacks { namer: Namer { tables, .. }, ids, .. } = stacks;
        let mut stacks = vec![Box::default(); ids.len()];
        for (locations, id) in ids {
            stacks[id] = locations;
        }
        let mut profile = Profile {
            summary: self.summary.clone(),
            duration_ns: self.duration_ns(selection),
            event,
            modules: tables.modules,
            functions: tables.functions,
            locations: tables.locations,
            stacks,
            tasks,
            entries,
            timeline,
            hidden_idle_ticks,
            notices,
        };
        profile.notices.extend(library.take_notices());
        profile.notices.extend(advice::notices(&profile, &walks));
        Ok(profile)
    }

    /// Fails with the likely cause if a profile has no samples.
    pub fn require_samples(&self, profile: &Profile, selection: &Selection) -> Result<()> {
        if !profile.entries.is_empty() {
            return Ok(());
        }
        if let Some(failure) = advice::no_samples(&self.summary) {
            bail!(failure);
        }
        let none = |has: fn(&Who) -> bool| !self.tasks.keys().any(has);
        let lacking = if selection.time.is_some() && self.summary.duration_ns().is_none() {
            "times in seconds"
        } else if !selection.cpu.is_empty() && self.summary.cpus.is_empty() {
            "CPU numbers"
        } else if !selection.comm.is_empty() && self.summary.task_records == 0 {
            "task names"
        } else if !(selection.pid.is_empty() && selection.tid.is_empty() || self.tasks.is_empty())
            && none(|who| who.tid.or(who.pid).is_some())
        {
            "task ids"
        } else {
            let total = self.summary.samples;
            bail!(
                Failure::new(format!(
                    "0 samples: none of the capture's {total} passes the filters"
                ))
                .help("prof info and prof ps show what there is to choose from")
            );
        };
        bail!(
            Failure::new(format!("0 samples: this capture has no {lacking} to filter by"))
                .help("leave that filter out, or record in the native format")
        )
    }

    fn depth(&self, selection: &Selection) -> Depth {
        let functions_only = self.detail == Detail::Functions;
        // A report on perf's file has the rows of perf's own.
        let like_perf = functions_only && self.summary.format == Some(Format::Perf);
        match selection.no_inline || like_perf && !selection.inline {
            false if selection.inline => Depth::Inlined,
            false => Depth::OwnInlined,
            true if functions_only => Depth::Symbols,
            true => Depth::Lines,
        }
    }

    fn duration_ns(&self, selection: &Selection) -> Option<u64> {
        let whole = self.summary.duration_of(|event| selection.admits_section(event))?;
        Some(self.time.map_or(whole, |range| range.end.min(whole).saturating_sub(range.start)))
    }

    /// The admitted tasks, oldest first, and the owner of each task that samples name.
    fn owners(&self, selection: &Selection) -> (Vec<Task>, Vec<Owner>) {
        let by_serial = |boot, serial| Who { boot, serial: Some(serial), ..Who::default() };
        let identity = |who: &Who| who.serial.map_or(*who, |serial| by_serial(who.boot, serial));
        let mut all: BTreeMap<Who, (Task, Option<&record::Task>)> = BTreeMap::new();
        for who in self.tasks.keys() {
            all.insert(
                identity(who),
                (Task { tid: who.tid, pid: who.pid, ..Task::default() }, None),
            );
        }
        for (index, boot) in self.boots.iter().enumerate() {
            for record in boot.tasks.values() {
                let task = Task {
                    life: 0,
                    tid: Some(record.tid),
                    pid: record.pid,
                    parent: record.parent,
                    name: record.name.clone(),
                    arguments: boot.arguments.get(&record.serial).cloned().unwrap_or_default(),
                    executed: record.executed,
                    exited: record.exited,
                };
                all.insert(by_serial(index, record.serial), (task, Some(record)));
            }
        }
        let mut tasks = Vec::new();
        let mut by_identity = FxHashMap::default();
        let mut lives = FxHashMap::default();
        for (who, (task, record)) in all {
            let id = selection.admits_task(&task).then_some(tasks.len());
            if let Some(id) = id {
                let life = record.and_then(|record| record.life);
                let life = life.map_or(id, |life| *lives.entry((who.boot, life)).or_insert(id));
                tasks.push(Task { life, ..task });
            }
            let space = record.map(|record| record.space);
            by_identity.insert(who, Owner { boot: who.boot, space, task: id });
        }
        let mut owners = vec![Owner { boot: 0, space: None, task: None }; self.tasks.len()];
        for (who, &index) in &self.tasks {
            owners[index as usize] = by_identity[&identity(who)];
        }
        (tasks, owners)
    }
}

/// Interns named stacks.
struct Stacks<'a> {
    namer: Namer<'a>,
    idle: Idle,
    ids: FxHashMap<Box<[LocationId]>, StackId>,
    /// By raw stack, boot, address space and idleness.
    known: FxHashMap<(u32, u32, Option<u64>, bool), (u32, Callers)>,
    locations: Vec<LocationId>,
}

impl<'a> Stacks<'a> {
    fn new(namer: Namer<'a>, idle: Idle) -> Self {
        let (ids, known) = (FxHashMap::default(), FxHashMap::default());
        Self { namer, idle, ids, known, locations: Vec::new() }
    }

    fn named(&mut self, raw: &Stack, key: &Key, owner: Owner) -> Result<(StackId, Callers)> {
        let space = owner.space.filter(|_| raw.segments().any(|part| part.space == Space::User));
        let cache_key = (key.stack, owner.boot as u32, space, key.idle);
        if let Some(&(id, callers)) = self.known.get(&cache_key) {
            return Ok((id as StackId, callers));
        }
        self.locations.clear();
        let callers = match key.idle && self.idle == Idle::Show {
            true => Callers::Found,
            false => self.namer.stack(raw, owner.boot, space, &mut self.locations)?,
        };
        if key.idle {
            self.locations.push(self.namer.tables.marker(Space::Kernel, "[idle]"));
        }
        let next = self.ids.len();
        let id = *self.ids.entry(self.locations.as_slice().into()).or_insert(next);
        self.known.insert(cache_key, (id as u32, callers));
        Ok((id, callers))
    }
}
