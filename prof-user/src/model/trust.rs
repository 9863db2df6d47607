//! How far a profile can be trusted, in the few words that every view and export carries along.

use std::fmt;

use rustc_hash::FxHashMap;

use super::pace::Drift;
use super::{Basis, Entry, Profile, percent};
use crate::capture::{Arch, Context, Period, Space, Timer};

/// One line of a heading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    /// `blind`, `slow`, `fast`, `late` or `estimated`.
    pub kind: &'static str,
    pub text: String,
}

impl fmt::Display for Caveat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.text)
    }
}

/// A share that the source may be unable to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measured {
    Exactly(f64),
    AtLeast(f64),
    Not,
}

impl Measured {
    pub fn percent(self) -> Option<f64> {
        match self {
            Self::Exactly(percent) | Self::AtLeast(percent) => Some(percent),
            Self::Not => None,
        }
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(percent) => write!(formatter, "{percent:.1}%"),
            Self::AtLeast(percent) => write!(formatter, "at least {percent:.1}%"),
            Self::Not => formatter.write_str("not measured"),
        }
    }
}

impl Profile {
    pub fn ticks_where(&self, keep: impl Fn(&Entry) -> bool) -> u64 {
        self.entries.iter().filter(|entry| keep(entry)).map(|entry| entry.ticks).sum()
    }

    pub fn lost_ticks(&self) -> u64 {
        self.ticks_where(|entry| entry.basis == Basis::Lost)
    }

    pub fn estimated_ticks(&self) -> u64 {
        self.ticks_where(|entry| entry.basis == Basis::Estimated)
    }

    /// A share of the ticks that have a stack, since nothing of the kind is known of the lost.
    fn percent_of_known(&self, keep: impl Fn(&Entry) -> bool) -> f64 {
        let is_known = |entry: &Entry| entry.basis != Basis::Lost;
        percent(self.ticks_where(|it| is_known(it) && keep(it)), self.ticks_where(is_known))
    }

    /// Hidden idle time counts, so that the share is the same whether it is shown or not.
    pub fn idle_share(&self) -> Measured {
        let hidden = self.hidden_idle_ticks;
        let idle = self.ticks_where(|entry| entry.idle) + hidden;
        match idle > 0 || self.summary.knows_idle() {
            true => Measured::Exactly(percent(idle, self.ticks() + hidden)),
            false => Measured::Not,
        }
    }

    pub fn masked_share(&self) -> Measured {
        let masked = self.percent_of_known(|entry| entry.masked);
        let sees = self.sight.timer == Some(Timer::Unmaskable) && self.pile_up().is_none();
        match masked > 0.0 {
            _ if sees && self.summary.has_flags() => Measured::Exactly(masked),
            true => Measured::AtLeast(masked),
            false => Measured::Not,
        }
    }

    pub fn user_percent(&self) -> f64 {
        self.percent_of_known(|entry| entry.space == Space::User)
    }

    /// Zero would prove nothing: a timer may be unable to interrupt a handler.
    pub fn interrupt_percent(&self) -> Option<f64> {
        let ticks = self.ticks_where(|entry| entry.context == Context::Interrupt);
        (ticks > 0).then(|| percent(ticks, self.ticks()))
    }

    /// The share of the ticks that piled up after an unmask, and the function that has most.
    pub fn pile_up(&self) -> Option<(f64, &str)> {
        let mut ticks = FxHashMap::default();
        for entry in self.entries.iter().filter(|entry| entry.is_piled) {
            let function = self.leaf(entry.stack).lines.last()?.function;
            *ticks.entry(function).or_insert(0) += entry.ticks;
        }
        let (&function, _) = ticks.iter().max_by_key(|&(&function, &ticks)| (ticks, function))?;
        Some((percent(ticks.values().sum(), self.ticks()), &self.functions[function].name))
    }

    /// Whether this is a Cortex-M whose timer has interrupted masked code.
    pub(super) fn outranks_locks(&self) -> bool {
        self.summary.header.arch == Some(Arch::Arm) && self.summary.masked > 0
    }

    pub fn blindness(&self) -> Option<Caveat> {
        let text = match (self.pile_up(), self.sight.timer) {
            (Some((share, function)), _) => format!(
                "the timer cannot interrupt masked code, so {share:.0}% of the ticks pile up \
                 where {function} unmasks"
            ),
            (None, Some(Timer::Maskable)) if self.outranks_locks() => {
                "the timer sees code that raises BASEPRI, but not code that masks all interrupts"
                    .into()
            }
            (None, Some(Timer::Maskable)) => {
                "the timer cannot interrupt code that masks interrupts, so that code is not seen"
                    .into()
            }
            (None, Some(Timer::SchedulerTick)) => {
                "the scheduler's tick sees neither masked code nor work between two ticks".into()
            }
            _ => return None,
        };
        Some(Caveat { kind: "blind", text })
    }

    pub(super) fn drift(&self) -> Option<Caveat> {
        let Period::Nanoseconds(period) = self.event.period else { return None };
        let asked = 1e9 / period as f64;
        Some(match self.sight.drift? {
            Drift::Rate(factor) => Caveat {
                kind: if factor < 1.0 { "slow" } else { "fast" },
                text: format!(
                    "by the clock the timer ticked {:.0} times a second, and {asked:.0} were asked for",
                    asked * factor
                ),
            },
            Drift::Stalls(fraction) => Caveat {
                kind: "late",
                text: format!(
                    "by the clock the ticks stayed away for {:.0}% of the time, which no share has",
                    100.0 * fraction
                ),
            },
        })
    }

    /// What whoever sees the profile must know, also without the warnings.
    pub fn caveats(&self) -> Vec<Caveat> {
        let estimated = percent(self.estimated_ticks(), self.ticks());
        let estimate = (estimated > 0.0).then(|| Caveat {
            kind: "estimated",
            text: format!(
                "a filling ring skipped {estimated:.1}% of the ticks, and their neighbours stand \
                 in for them"
            ),
        });
        [self.blindness(), self.drift(), estimate].into_iter().flatten().collect()
    }

    /// The event's name with the caveats, for a format that has room only for a title.
    pub fn title(&self) -> String {
        let caveats = self.caveats().into_iter().map(|caveat| format!("; {caveat}"));
        [self.event.name.clone()].into_iter().chain(caveats).collect()
    }
}
