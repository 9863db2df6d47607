//! The time that tasks spent off the CPU, as a profile, so that it can be drawn like one.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Schedule, SiteId, State, TrackId};
use crate::capture::{Context, Space};
use crate::model::{Basis, Entry, Profile};

/// Why a task is not running.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Blocked(SiteId),
    /// It has been woken there, and has not run yet.
    Woken(SiteId),
    Preempted,
}

impl Schedule {
    fn off_cpu_ns(&self) -> BTreeMap<(TrackId, Reason), u64> {
        let mut times = BTreeMap::new();
        for (id, track) in (0..).zip(&self.tracks).filter(|(_, track)| track.is_chosen) {
            let mut asleep = None;
            for stretch in &track.stretches {
                let last = asleep.take().filter(|&(_, end)| end == stretch.during.start);
                let reason = match stretch.state {
                    State::Running { .. } => continue,
                    State::Blocked { site, .. } => {
                        asleep = Some((site, stretch.during.end));
                        Reason::Blocked(site)
                    }
                    State::Ready { was_woken: true } => Reason::Woken(last.map_or(0, |it| it.0)),
                    State::Ready { was_woken: false } => Reason::Preempted,
                };
                if self.cpu(stretch.cpu).is_chosen {
                    *times.entry((id, reason)).or_default() += stretch.during.ns();
                }
            }
        }
        times
    }

    /// A profile whose ticks are microseconds. Each stack is that of a wait, if it came with one,
    /// and ends in a marker that says why the task did not run.
    pub fn into_off_cpu(self) -> Profile {
        let parts = self.off_cpu_ns().into_iter().map(|((track, reason), ns)| {
            let (site, marker) = match reason {
                Reason::Blocked(site) => {
                    let object = self.name_of_site(site).trim_matches(['[', ']']);
                    (site, format!("[blocked on {object}]"))
                }
                Reason::Woken(site) => (site, "[woken, not yet running]".to_owned()),
                Reason::Preempted => (0, "[preempted]".to_owned()),
            };
            (track, self.sites[site as usize].stack, marker, (ns + 500) / 1000)
        });
        let parts: Vec<_> = parts.filter(|&(.., microseconds)| microseconds > 0).collect();
        let (mut profile, mut markers) = (self.profile, FxHashMap::default());
        (profile.entries, profile.timeline) = Default::default();
        for (track, stack, marker, ticks) in parts {
            let leaf = *markers.entry(marker).or_insert_with_key(|name| profile.add_marker(name));
            let callers = stack.map_or(&[][..], |stack| &profile.stacks[stack]);
            profile.stacks.push([&[leaf], callers].concat().into());
            let (cpu, idle, masked, late, is_piled, samples, squares) = Default::default();
            profile.entries.push(Entry {
                stack: profile.stacks.len() - 1,
                task: track as usize,
                space: Space::Kernel,
                context: Context::Task,
                basis: Basis::Sampled,
                ticks,
                cpu,
                idle,
                masked,
                late,
                is_piled,
                samples,
                squares,
            });
        }
        profile
    }
}
