//! The timeline in slots, so that the page's size follows the stacks more than the samples.

use serde::Serialize;

use crate::model::Profile;
use crate::render::ticks;

/// About one for each pixel of a wide window.
const MOST_SLOTS: u64 = 1000;
/// A shorter slot would show the timer's rhythm instead of the load.
const FEWEST_PERIODS: u64 = 5;

#[derive(Serialize)]
pub struct Time {
    slot_ns: u64,
    /// Where each slot's cells start in `group` and `ticks`, and where the last one's end.
    starts: Vec<usize>,
    group: Vec<u32>,
    ticks: Vec<u64>,
}

/// The least of 1, 2, 5, 10, 20 and so on that is no less.
fn round_up(least: u64) -> u64 {
    let power = 10_u64.pow(least.max(1).ilog10());
    let round = [1, 2, 5, 10].into_iter().map(|step| power.saturating_mul(step));
    round.into_iter().find(|&round| round >= least).unwrap_or(least)
}

impl Time {
    /// `None` without times in seconds.
    pub fn new(profile: &Profile, group_of_entry: &[u32]) -> Option<Self> {
        let first = profile.timeline.first().filter(|_| !profile.summary.header.raw_times)?.time_ns;
        let (period_ns, spans) = (ticks::period_ns(profile), ticks::spans(profile, first));
        let end = spans.iter().map(|&(_, last)| last).max()?;
        let slot_ns =
            round_up((end / MOST_SLOTS + 1).max(period_ns.saturating_mul(FEWEST_PERIODS)));
        let mut slots = vec![Vec::new(); (end / slot_ns + 1) as usize];
        for (moment, (from, to)) in profile.timeline.iter().zip(spans) {
            let (group, mut left) =
                (group_of_entry[moment.entry as usize], u64::from(moment.ticks));
            for slot in from / slot_ns..=to / slot_ns {
                let later = match to.checked_sub((slot + 1).saturating_mul(slot_ns)) {
                    Some(beyond) => (beyond / period_ns.max(1) + 1).min(left),
                    None => 0,
                };
                slots[slot as usize].push((group, left - later));
                left = later;
            }
        }
        let mut time = Self { slot_ns, starts: vec![0], group: Vec::new(), ticks: Vec::new() };
        for mut cells in slots {
            cells.sort_unstable();
            for alike in cells.chunk_by(|a, b| a.0 == b.0) {
                time.group.push(alike[0].0);
                time.ticks.push(alike.iter().map(|&(_, ticks)| ticks).sum());
            }
            time.starts.push(time.group.len());
        }
        Some(time)
    }
}
