//! What got better and what got worse between two sets of runs.

mod judge;
mod write;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use self::judge::{Judge, Judged, Run, Ticks};
use super::rows::{self, By};
use crate::capture::{Period, Space};
use crate::failure::Failure;
use crate::model::{Entry, FunctionKind, Profile, marker, percent};

/// With this much of the time spread over bare addresses, finding no change proves nothing.
const MOST_UNNAMED_PERCENT: f64 = 5.0;

pub struct Comparison<'a> {
    /// The runs from before, and those from after.
    sides: [&'a [Profile]; 2],
    judge: Judge,
    unit: &'static str,
    /// The smallest change that counts, in the unit.
    threshold: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Noise,
    /// More than chance, and less than the threshold.
    Small,
    Better,
    Worse,
    /// Of the whole only: nothing counts, but too much of the code has no name to be sure.
    Unsure,
}

pub struct Change {
    name: String,
    space: Option<Space>,
    /// The sums over each side's runs.
    ticks: [u64; 2],
    judged: Judged,
    verdict: Verdict,
}

pub struct Changes {
    /// The largest first.
    pub functions: Vec<Change>,
    /// Of all the time that is not idle, unless that is 100% by definition.
    busy: Option<Change>,
    /// `Noise` or `Unsure` if nothing counts.
    pub verdict: Verdict,
    /// The change that decides it, in words.
    pub reason: String,
}

impl Change {
    fn difference(&self) -> f64 {
        self.judged.amounts[1] - self.judged.amounts[0]
    }

    fn counts(&self) -> bool {
        matches!(self.verdict, Verdict::Better | Verdict::Worse)
    }
}

fn ticks_of<'a>(entries: impl Iterator<Item = &'a Entry>) -> Ticks {
    entries.fold(Ticks::default(), |sum, entry| Ticks {
        count: sum.count + entry.ticks,
        squares: sum.squares + entry.squares,
    })
}

impl<'a> Comparison<'a> {
    /// Compares shares, or with `absolute` the time or the events that the ticks stand for. Each
    /// side has at least one run. The threshold is a percentage of a whole run from before.
    pub fn new(sides: [&'a [Profile]; 2], absolute: bool, threshold: f64) -> Result<Self> {
        let (first, profiles) = (&sides[0][0].event, || sides.iter().copied().flatten());
        if let Some(other) = profiles().find(|profile| profile.event.name != first.name) {
            let (one, other) = (&first.name, &other.event.name);
            bail!(
                Failure::new(format!("one capture is of {one}, and the other of {other}"))
                    .help("compare captures of one event, or choose it with --event")
            );
        }
        let period = |profile: &Profile| match profile.event.period {
            Period::Nanoseconds(nanoseconds) => ("ms", nanoseconds as f64 / 1e6),
            Period::Events(events) => ("events", events as f64),
            Period::Unknown => ("ticks", 1.0),
        };
        let unit = match period(&sides[0][0]).0 {
            _ if !absolute => "%",
            unit if profiles().all(|profile| period(profile).0 == unit) => unit,
            _ => "ticks",
        };
        let run = |side: usize, profile: &Profile| {
            let all = ticks_of(profile.entries.iter());
            let per_tick = match unit {
                "%" => 100.0 / all.count as f64,
                "ticks" => 1.0,
                _ => period(profile).1,
            };
            Run { side, all, per_tick }
        };
        let runs = (0..2).flat_map(|side| sides[side].iter().map(move |it| run(side, it)));
        let runs: Vec<Run> = runs.collect();
        let wholes = runs[..sides[0].len()].iter().map(|run| run.all.count as f64 * run.per_tick);
        let threshold = threshold / 100.0 * wholes.sum::<f64>() / sides[0].len() as f64;
        Ok(Self { sides, judge: Judge { runs, absolute }, unit, threshold })
    }

    pub fn has_repeats(&self) -> bool {
        self.judge.has_repeats()
    }

    /// In the order of the judge's runs.
    fn profiles(&self) -> impl Iterator<Item = &'a Profile> {
        self.sides.into_iter().flatten()
    }

    /// Judges the amounts together.
    fn changes(&self, amounts: Vec<(String, Option<Space>, Vec<Ticks>)>) -> Vec<Change> {
        let ticks: Vec<&[Ticks]> = amounts.iter().map(|amount| amount.2.as_slice()).collect();
        let judged = self.judge.judge(&ticks);
        let change = |((name, space, ticks), judged): ((String, _, Vec<Ticks>), Judged)| {
            let (before, after) = ticks.split_at(self.sides[0].len());
            let ticks = [before, after].map(|runs| runs.iter().map(|it| it.count).sum());
            let growth = judged.amounts[1] - judged.amounts[0];
            let is_time_to_spare = name == marker::IDLE && !self.judge.absolute;
            let verdict = match (growth > 0.0) != is_time_to_spare {
                _ if judged.is_chance => Verdict::Noise,
                _ if growth.abs() < self.threshold => Verdict::Small,
                true => Verdict::Worse,
                false => Verdict::Better,
            };
            Change { name, space, ticks, judged, verdict }
        };
        amounts.into_iter().zip(judged).map(change).collect()
    }

    /// The change in each function's own or total ticks.
    ///
    /// Functions are matched by name, since two builds share neither addresses nor file names.
    pub fn functions(&self, total: bool) -> Result<Changes> {
        let mut table: BTreeMap<(String, Option<Space>), Vec<Ticks>> = BTreeMap::new();
        for (run, profile) in self.profiles().enumerate() {
            for row in rows::rows(profile, By::Function)? {
                let count = if total { row.total } else { row.own };
                if count > 0 {
                    let runs = table.entry((row.label.name, row.label.space)).or_default();
                    runs.resize(self.judge.runs.len(), Ticks::default());
                    runs[run].count += count;
                    runs[run].squares += row.squares[usize::from(total)];
                }
            }
        }
        let mut amounts: Vec<_> =
            table.into_iter().map(|((name, space), ticks)| (name, space, ticks)).collect();
        let has_idle = self.profiles().any(|it| it.entries.iter().any(|entry| entry.idle));
        let has_busy = self.judge.absolute || has_idle;
        if has_busy {
            let busy = self.profiles().map(|it| ticks_of(it.entries.iter().filter(|it| !it.idle)));
            amounts.push(("the busy time".to_owned(), None, busy.collect()));
        }
        let mut functions = self.changes(amounts);
        let busy = functions.pop_if(|_| has_busy);
        functions.sort_by(|a, b| b.difference().abs().total_cmp(&a.difference().abs()));

        // Where one share grows the others shrink, and the cause is the clearest of those changes.
        // Two that mirror each other are equally clear but for rounding, and the worse one wins.
        let clarity = |it: &Change| {
            it.judged.strength * if it.verdict == Verdict::Worse { 1.0 + 1e-9 } else { 1.0 }
        };
        let is_work = |it: &&Change| ![marker::IDLE, marker::LOST].contains(&it.name.as_str());
        let clearest = (functions.iter().filter(|it| it.counts()).filter(is_work))
            .max_by(|a, b| clarity(a).total_cmp(&clarity(b)));
        // Idle time is the least steady of all, so without repeats a function has to bear it out.
        let is_borne_out = self.has_repeats() || clearest.is_some();
        let of_busy = busy.as_ref().filter(|it| it.counts() && is_borne_out);
        let unnamed = self.unnamed_percent();
        let (verdict, reason) = match of_busy.or(clearest) {
            Some(change) => (change.verdict, self.describe(change)),
            None if unnamed >= MOST_UNNAMED_PERCENT => (
                Verdict::Unsure,
                format!(
                    "{unnamed:.0}% of the busy time is in code without names, where a change can \
                     pass as noise; give its files with --elf or --root"
                ),
            ),
            None if self.threshold > 0.0 => {
                (Verdict::Noise, "nothing is beyond both the noise and the threshold".to_owned())
            }
            None => (Verdict::Noise, "every difference is within the noise".to_owned()),
        };
        Ok(Changes { functions, busy, verdict, reason })
    }

    /// The share of the busy ticks that no function claims, on the side where it is larger.
    fn unnamed_percent(&self) -> f64 {
        let of_side = |runs: &[Profile]| {
            let (mut unnamed, mut busy) = (0, 0);
            for profile in runs {
                for entry in profile.entries.iter().filter(|entry| !entry.idle) {
                    let function = &profile.functions[profile.leaf(entry.stack).lines[0].function];
                    unnamed += if function.kind == FunctionKind::Unnamed { entry.ticks } else { 0 };
                    busy += entry.ticks;
                }
            }
            percent(unnamed, busy)
        };
        of_side(self.sides[0]).max(of_side(self.sides[1]))
    }

    fn describe(&self, change: &Change) -> String {
        let [before, after] = change.judged.amounts;
        let unit = if self.unit == "%" { "%".to_owned() } else { format!(" {}", self.unit) };
        let relative =
            (before > 0.0).then(|| format!(" ({:+.1}%)", 100.0 * (after / before - 1.0)));
        let relative = relative.unwrap_or_default();
        format!("{} went from {before:.2}{unit} to {after:.2}{unit}{relative}", change.name)
    }

    /// Each stack with its ticks before, scaled to those after, and its ticks after. A change that
    /// does not count is no change.
    pub fn stacks(
        &self,
        fold: impl Fn(&Profile) -> BTreeMap<String, u64>,
    ) -> impl Iterator<Item = (String, u64, u64)> {
        let mut table: BTreeMap<String, Vec<Ticks>> = BTreeMap::new();
        for (index, (profile, run)) in self.profiles().zip(&self.judge.runs).enumerate() {
            for (stack, count) in fold(profile) {
                let runs = table.entry(stack).or_default();
                runs.resize(self.judge.runs.len(), Ticks::default());
                let squares = run.all.squares * count as f64 / run.all.count as f64;
                runs[index] = Ticks { count, squares };
            }
        }
        let changes = self.changes(table.into_iter().map(|(it, runs)| (it, None, runs)).collect());
        changes.into_iter().filter(|change| change.ticks[1] > 0).map(|change| {
            let (now, [before, after]) = (change.ticks[1], change.judged.amounts);
            let earlier = ((now as f64 * before / after).round() as u64).min(1 << 48);
            let earlier = if change.counts() { earlier } else { now };
            (change.name, earlier, now)
        })
    }
}
