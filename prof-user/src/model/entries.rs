//! Turns the tally into a profile's entries: decides whose each count is, and applies the filters.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::advice::Walks;
use super::collect::{Circumstances, Collector};
use super::evidence::{Attribution, Evidence};
use super::interner::Interner;
use super::naming::Callers;
use super::owners::Owners;
use super::resolve::Stacks;
use super::sight::Places;
use super::tally::{Count, Key};
use super::{Basis, Detail, Entry, Idle, Interrupts, Moment, Selection, marker};
use crate::capture::{Context, End, Space, Timer};

pub(super) struct Entries<'a> {
    pub stacks: Stacks<'a>,
    pub owners: Owners,
    pub entries: Vec<Entry>,
    pub hidden_idle_ticks: u64,
    pub walks: Walks,
    collector: &'a Collector,
    selection: &'a Selection,
    circumstances: Vec<&'a Circumstances>,
    evidence: Evidence,
    /// The sampled addresses, by boot, at which held-off interrupts piled up.
    piled: FxHashSet<(usize, u64)>,
    numbers: Interner<(usize, u32, Space, Context, bool)>,
    entry_of_key: FxHashMap<Key, u32>,
}

impl<'a> Entries<'a> {
    pub fn new(collector: &'a Collector, selection: &'a Selection, stacks: Stacks<'a>) -> Self {
        let circumstances = collector.circumstances.values();
        let pools = stacks.namer.placer.task_pools();
        let traced = collector.log.as_ref().map(|log| log.whos.values()).unwrap_or_default();
        let owners = Owners::new(&collector.boots, &pools, &circumstances, &traced, selection);
        let (entries, hidden_idle_ticks, walks) = Default::default();
        let (evidence, piled, numbers, entry_of_key) = Default::default();
        Self {
            stacks,
            owners,
            entries,
            hidden_idle_ticks,
            walks,
            collector,
            selection,
            circumstances,
            evidence,
            piled,
            numbers,
            entry_of_key,
        }
    }

    pub fn circumstances(&self, key: Key) -> &'a Circumstances {
        self.circumstances[key.circumstances as usize]
    }

    /// Looks at where all of the event's samples fell, whatever the filters, before any is added.
    pub fn survey(&mut self, counts: &[(Key, Count)], timer: Option<Timer>) -> Places {
        let mut places = Places::default();
        for &(key, count) in counts {
            let (of, path) = (self.circumstances(key), &self.collector.paths[key.path as usize]);
            if of.basis != Basis::Lost {
                places.add(
                    of.who.boot,
                    key.leaf,
                    path.space() == Space::User,
                    of.idle,
                    count.ticks,
                );
            }
        }
        let has_seen_masked = self.collector.summary.masked > 0;
        self.piled = places.pile_up(timer, has_seen_masked, |boot, pc| {
            let mut witness = self.evidence.about(&mut self.stacks.namer, boot, None);
            witness.follows_unmask(pc, has_seen_masked)
        });
        places
    }

    /// Keys must come sorted.
    pub fn add(&mut self, key: Key, Count { samples, ticks }: Count) -> Result<()> {
        let Circumstances { who, cpu, idle, masked, late, context, basis, .. } =
            *self.circumstances(key);
        let (path, owner) =
            (&self.collector.paths[key.path as usize], self.owners.of[key.circumstances as usize]);
        let (space, selection) = (path.space(), self.selection);
        let is_admitted = match basis {
            Basis::Lost => selection.admits_loss(cpu, idle),
            _ => selection.admits_place(cpu, space),
        };
        if !is_admitted {
            return Ok(());
        }
        let mut witness = self.evidence.about(&mut self.stacks.namer, owner.boot, owner.space);
        let mut attribution = witness.attribute(path, key.leaf, context, idle);
        // An interrupt executor runs its tasks in a handler, and the port says when one runs.
        let is_tasks = selection.interrupts == Interrupts::Nested
            || owner.is_embassy_task && context == Context::Task;
        if is_tasks && attribution.context == Context::Interrupt {
            attribution = Attribution::TASK;
        }
        let context = attribution.context;
        let nobody = match context {
            Context::Task => {
                (basis == Basis::Lost && who.tid.or(who.serial).is_none()).then_some(marker::LOST)
            }
            Context::Switch => Some(marker::SWITCH),
            _ => Some(marker::INTERRUPT),
        };
        let task = nobody.map_or(owner.task, |marker| self.owners.nobody(marker, selection));
        let Some(task) = task else { return Ok(()) };
        let idle = idle && context == Context::Task;
        if idle && selection.idle == Idle::Hide {
            self.hidden_idle_ticks += ticks;
            return Ok(());
        }

        let stack = match (basis, nobody) {
            (Basis::Lost, _) if idle => self.stacks.of_markers(&[marker::LOST, marker::IDLE]),
            (Basis::Lost, _) => self.stacks.of_markers(&[marker::LOST]),
            _ if self.collector.detail == Detail::Tasks => {
                self.stacks.of_markers(&[marker::NO_STACK])
            }
            (_, Some(root)) => {
                let own = attribution.own_part(path);
                self.stacks.under(root, own.as_ref().unwrap_or(path), key.leaf, owner)?
            }
            (_, None) => {
                let (stack, callers) = self.stacks.named(path, key, owner, idle)?;
                if !idle {
                    self.count_walk(key, callers, ticks);
                }
                stack
            }
        };
        let is_piled =
            !idle && space == Space::Kernel && self.piled.contains(&(who.boot, key.leaf));
        let number = self.numbers.number(&(stack, key.circumstances, space, context, is_piled));
        if number as usize == self.entries.len() {
            let (samples, ticks, squares) = Default::default();
            self.entries.push(Entry {
                stack,
                task,
                cpu,
                space,
                context,
                basis,
                idle,
                masked,
                late,
                is_piled,
                samples,
                ticks,
                squares,
            });
        }
        let entry = &mut self.entries[number as usize];
        entry.samples += samples;
        entry.ticks += ticks;
        entry.squares += ticks as f64 + self.collector.excess_squares.get(&key).unwrap_or(&0.0);
        if !self.collector.timeline.is_empty() {
            self.entry_of_key.insert(key, number);
        }
        Ok(())
    }

    fn count_walk(&mut self, key: Key, callers: Callers, ticks: u64) {
        let path = &self.collector.paths[key.path as usize];
        let owner = self.owners.of[key.circumstances as usize];
        let is_cut = callers == Callers::Cut;
        let looks_into = |end| is_cut || end == End::Unreadable;
        let first = path.segments().next().filter(|it| looks_into(it.end));
        // A bad table has a warning of its own.
        let first =
            first.filter(|it| !(it.by_table && self.stacks.namer.settler.has_found_bad_table()));
        let cause = first.filter(|_| self.collector.summary.origin.always_walks).map(|first| {
            let mut witness = self.evidence.about(&mut self.stacks.namer, owner.boot, owner.space);
            witness.cause_of_break(&first, key.leaf)
        });
        self.walks.count(path.space(), is_cut, cause, ticks);
    }

    /// In time order.
    pub fn timeline(&self) -> Vec<Moment> {
        let mut timeline: Vec<Moment> = (self.collector.timeline.iter())
            .filter_map(|&(key, time_ns, ticks)| {
                Some(Moment { time_ns, entry: *self.entry_of_key.get(&key)?, ticks })
            })
            .collect();
        timeline.sort_by_key(|moment| moment.time_ns);
        timeline
    }
}
