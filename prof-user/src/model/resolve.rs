//! Makes a profile from what was collected: applies the filters, and names each stack once.

use anyhow::{Result, bail};

use super::collect::Collector;
use super::entries::Entries;
use super::interner::Interner;
use super::naming::{Callers, Namer};
use super::owners::Owner;
use super::schedule::Log;
use super::sight::{Places, is_timed};
use super::tables::{Depth, Tables};
use super::tally::Key;
use super::{Detail, Idle, LocationId, Profile, Selection, Sight, StackId, TaskId, advice, marker};
use super::{doubts, namesakes};
use crate::binary::callers::Settler;
use crate::binary::symbols::{Library, Placed};
use crate::capture::{Space, Stack};
use crate::failure::Failure;

impl Collector {
    /// The profile so far, which may have no samples.
    pub fn profile(&mut self, library: &mut Library, selection: &Selection) -> Result<Profile> {
        self.resolve(library, selection, false).map(|(profile, _)| profile)
    }

    /// With `for_events`, the filters must admit every task.
    pub(super) fn resolve(
        &mut self,
        library: &mut Library,
        selection: &Selection,
        for_events: bool,
    ) -> Result<(Profile, Traced)> {
        self.close_stream();
        let (mut counts, mut notices) = (self.tally.sorted(), Vec::new());
        let event = selection.choose_event(&self.summary, &mut notices)?;
        let is_chosen: Vec<bool> = (self.summary.events.iter())
            .map(|of| selection.admits_section(of) && of.event.name == event.name)
            .collect();
        if self.summary.origin.has_host_paths {
            library.assume_host_root();
        }
        let keeps_addresses = matches!(self.detail, Detail::Stacks | Detail::Timeline);
        let tables = Tables::new(self.depth(selection), keeps_addresses);
        let namer = Namer::new(&self.boots, library, tables, Settler::new(selection.plain_stacks))?;
        let mut all = Entries::new(self, selection, Stacks::new(namer, selection.idle));
        counts.retain(|&(key, _)| is_chosen[all.circumstances(key).event]);
        let mut sight = Sight {
            timer: self.summary.header.timer.filter(|_| is_timed(&event)),
            drift: self.summary.drift(|event| is_chosen[event]),
            is_fixed: (self.summary.events.iter().zip(&is_chosen))
                .any(|(of, &is_chosen)| is_chosen && of.randomised == Some(false)),
            concentration_percent: 0.0,
        };
        if self.detail != Detail::Tasks && Places::matter_for(&self.summary, &event) {
            sight.concentration_percent = all.survey(&counts, sight.timer).concentration_percent();
        }
        counts.into_iter().try_for_each(|(key, count)| all.add(key, count))?;
        let timeline = all.timeline();
        let traced = match self.log.as_ref().filter(|_| for_events) {
            Some(log) => Traced::new(log, &mut all, self.detail)?,
            None => Traced::default(),
        };

        let Entries { stacks, owners, entries, hidden_idle_ticks, walks, .. } = all;
        let Stacks { namer: Namer { mut tables, evidence, mut settler, .. }, ids, .. } = stacks;
        namesakes::tell_apart(&mut tables);
        let stacks = ids.into_values().into_iter().map(Vec::into_boxed_slice).collect();
        let mut profile = Profile {
            summary: self.summary.clone(),
            duration_ns: self.summary.duration_of(|event| is_chosen[event], self.time),
            event,
            modules: tables.modules,
            functions: tables.functions,
            locations: tables.locations,
            stacks,
            tasks: owners.tasks,
            entries,
            timeline,
            hidden_idle_ticks,
            sight,
            notices,
        };
        if self.detail != Detail::Tasks && !profile.entries.is_empty() {
            library.note_unused(profile.modules.iter().filter_map(|module| module.image.as_ref()));
        }
        profile.notices.extend(library.take_notices());
        profile.notices.extend(settler.take_notices());
        profile.notices.extend(doubts::notices(&profile, &evidence, library));
        profile.notices.extend(advice::notices(&profile, &walks));
        Ok((profile, traced))
    }

    /// Fails with the likely cause if a profile has no samples.
    pub fn require_samples(&self, profile: &Profile, selection: &Selection) -> Result<()> {
        if let Some(failure) = advice::no_samples(&self.summary) {
            bail!(failure);
        }
        if !profile.entries.is_empty() {
            return Ok(());
        }
        let circumstances = self.circumstances.values();
        let lacking = if selection.time.is_some() && self.summary.duration_ns().is_none() {
            "times in seconds"
        } else if !selection.cpu.is_empty() && self.summary.cpus.is_empty() {
            "CPU numbers"
        } else if !selection.comm.is_empty() && self.summary.task_records == 0 {
            "task names"
        } else if !(selection.pid.is_empty() && selection.tid.is_empty()
            || circumstances.is_empty())
            && circumstances.iter().all(|of| of.who.tid.or(of.who.pid).is_none())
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
        let functions_only = matches!(self.detail, Detail::Functions | Detail::Frames);
        let like_perf = self.detail == Detail::Functions && self.summary.origin.has_own_report;
        match selection.no_inline || like_perf && !selection.inline {
            false if selection.inline => Depth::Inlined,
            false => Depth::OwnInlined,
            true if like_perf && !selection.no_inline => Depth::RawSymbols,
            true if functions_only => Depth::Symbols,
            true => Depth::Lines,
        }
    }
}

/// What the numbers in a log of events stand for in a profile.
#[derive(Default)]
pub(super) struct Traced {
    pub tasks: Vec<TaskId>,
    /// Of each site.
    pub stacks: Vec<Option<StackId>>,
    /// Of each boot.
    pub kernels: Vec<Option<Placed>>,
}

impl Traced {
    fn new(log: &Log, all: &mut Entries<'_>, detail: Detail) -> Result<Self> {
        let (owners, raw) = (&all.owners.of_traced, log.stacks.values());
        let stacks = log.sites.values().into_iter().map(|site| {
            let space = site.who.and_then(|who| owners[who as usize].space);
            let stack = site.stack.filter(|_| detail != Detail::Tasks);
            stack.map(|stack| all.stacks.whole(raw[stack as usize], site.boot, space)).transpose()
        });
        let stacks = stacks.collect::<Result<_>>()?;
        let tasks = owners.iter().filter_map(|owner| owner.task).collect();
        Ok(Self { tasks, stacks, kernels: all.stacks.namer.placer.kernels() })
    }
}

/// Interns named stacks.
pub(super) struct Stacks<'a> {
    pub namer: Namer<'a>,
    idle: Idle,
    ids: Interner<Vec<LocationId>>,
    /// The stack in `locations`. Keys come sorted, so the next is mostly like it.
    last: Option<(Sampled, (StackId, Callers))>,
    raw: Stack,
    locations: Vec<LocationId>,
}

/// All that decides what a stack is named.
#[derive(Clone, Copy, PartialEq)]
struct Sampled {
    path: u32,
    leaf: u64,
    boot: usize,
    space: Option<u64>,
    idle: bool,
}

impl<'a> Stacks<'a> {
    fn new(namer: Namer<'a>, idle: Idle) -> Self {
        let (ids, raw, locations) = Default::default();
        Self { namer, idle, ids, last: None, raw, locations }
    }

    /// A stack of these markers alone, innermost first.
    pub fn of_markers(&mut self, names: &[&'static str]) -> StackId {
        let markers = names.iter().map(|name| self.namer.tables.marker(Space::Kernel, name));
        self.ids.number(&markers.collect()) as StackId
    }

    /// A stack that is no sample's.
    fn whole(&mut self, stack: &Stack, boot: usize, space: Option<u64>) -> Result<StackId> {
        self.last = None;
        self.locations.clear();
        self.namer.stack(stack, boot, space, &mut self.locations)?;
        Ok(self.ids.number(&self.locations) as StackId)
    }

    /// A stack that belongs to no task, under the marker that says whose it is.
    pub fn under(
        &mut self,
        root: &'static str,
        path: &Stack,
        leaf: u64,
        owner: Owner,
    ) -> Result<StackId> {
        self.last = None;
        self.locations.clear();
        self.raw.copy_with_leaf(path, leaf);
        self.namer.stack(&self.raw, owner.boot, owner.space, &mut self.locations)?;
        self.locations.push(self.namer.tables.marker(Space::Kernel, root));
        Ok(self.ids.number(&self.locations) as StackId)
    }

    pub fn named(
        &mut self,
        path: &Stack,
        key: Key,
        owner: Owner,
        idle: bool,
    ) -> Result<(StackId, Callers)> {
        let space = owner.space.filter(|_| path.segments().any(|part| part.space == Space::User));
        let sampled = Sampled { path: key.path, leaf: key.leaf, boot: owner.boot, space, idle };
        if let Some((last, (id, callers))) = self.last
            && last == (Sampled { leaf: last.leaf, ..sampled })
        {
            if last.leaf == key.leaf || idle && self.idle == Idle::Show {
                return Ok((id, callers));
            }
            // Most stacks need only a new leaf, and most of those lie in the same function.
            let leaves = [last.leaf, key.leaf];
            if let Some(leaf) = self.namer.independent_leaf(path, leaves, owner.boot, space)? {
                let is_same = std::mem::replace(&mut self.locations[0], leaf) == leaf;
                let id = if is_same { id } else { self.ids.number(&self.locations) as StackId };
                return Ok(self.last.insert((sampled, (id, callers))).1);
            }
        }
        self.locations.clear();
        self.raw.copy_with_leaf(path, key.leaf);
        let callers = match idle && self.idle == Idle::Show {
            true => Callers::Found,
            false => self.namer.stack(&self.raw, owner.boot, space, &mut self.locations)?,
        };
        if idle {
            self.locations.push(self.namer.tables.marker(Space::Kernel, marker::IDLE));
        }
        let named = (self.ids.number(&self.locations) as StackId, callers);
        self.last = Some((sampled, named));
        Ok(named)
    }
}
