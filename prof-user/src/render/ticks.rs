//! When the ticks fell that a sample, a stand-in or a loss stands for.

use rustc_hash::FxHashMap;

use crate::capture::Period;
use crate::model::{Basis, Profile};

/// 0 for an event that is not the clock.
pub fn period_ns(profile: &Profile) -> u64 {
    match profile.event.period {
        Period::Nanoseconds(period) => period,
        Period::Events(_) | Period::Unknown => 0,
    }
}

/// The times of each moment's first and last tick, counted from `origin`.
pub fn spans(profile: &Profile, origin: u64) -> Vec<(u64, u64)> {
    let period_ns = period_ns(profile);
    // For each CPU: its latest tick, and how long there was none before its latest sample.
    let mut cpus: FxHashMap<Option<u32>, (u64, u64)> = FxHashMap::default();
    let spans = profile.timeline.iter().map(|moment| {
        let (entry, time) = (&profile.entries[moment.entry as usize], moment.time_ns - origin);
        let length = period_ns.saturating_mul(u64::from(moment.ticks).saturating_sub(1));
        let (latest, hole) = cpus.entry(entry.cpu).or_default();
        let start = match entry.basis {
            Basis::Lost => time,
            Basis::Sampled => {
                *hole = time.saturating_sub(*latest).saturating_sub(period_ns);
                time.saturating_sub(length)
            }
            // A stand-in has its neighbour's time, and belongs on the side where ticks are missing.
            Basis::Estimated if std::mem::take(hole) > length.midpoint(period_ns) => {
                time.saturating_sub(length).saturating_sub(period_ns)
            }
            Basis::Estimated => time.saturating_add(period_ns),
        };
        *latest = start.saturating_add(length).max(time);
        (start, start.saturating_add(length))
    });
    spans.collect()
}
