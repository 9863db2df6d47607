//! Which samples go into a profile, and how they are shown.

use std::str::FromStr;

use anyhow::{Result, bail};

use super::{EventSummary, Summary, Task};
use crate::capture::{Event, Space};
use crate::failure::Failure;
use crate::number;
use crate::terminal::Notice;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// Only these processes
    #[arg(long, value_name = "ID,..", value_delimiter = ',', value_parser = number::wide_integer)]
    pub pid: Vec<u64>,
    /// Only these tasks
    #[arg(long, value_name = "ID,..", value_delimiter = ',', value_parser = number::wide_integer)]
    pub tid: Vec<u64>,
    /// Only tasks with these names
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    pub comm: Vec<String>,
    /// Only these CPUs
    #[arg(long, value_name = "CPU,..", value_delimiter = ',', value_parser = number::integer)]
    pub cpu: Vec<u32>,
    /// The event to show, of several [default: the first with samples]
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,
    /// Only this section, as given to `prof start`
    #[arg(long, value_name = "ID", value_parser = number::wide_integer)]
    pub section: Option<u64>,
    /// Only this stretch, counted from the first sample: 1.5..3, 200ms.., ..10s; or back from the last: -50ms..
    #[arg(long, value_name = "START..END", allow_hyphen_values = true)]
    pub time: Option<TimeRange>,
    /// Only samples taken in user mode
    #[arg(long, conflicts_with = "kernel")]
    pub user: bool,
    /// Only samples taken in the kernel
    #[arg(long)]
    pub kernel: bool,
    /// What to do with the samples that the kernel flagged as idle
    #[arg(long, value_name = "HOW", default_value = "show")]
    pub idle: Idle,
    /// Where the time of interrupt handlers goes
    #[arg(long, value_name = "HOW", default_value = "apart")]
    pub interrupts: Interrupts,
    /// Leave out [lost], so that the shares are of what was kept
    #[arg(long)]
    pub hide_lost: bool,
    /// Show every inlined function: also those of Rust's library, and in a report on perf.data
    #[arg(long, overrides_with = "no_inline")]
    pub inline: bool,
    /// Charge inlined code to the function that holds it, as perf and gprof do
    #[arg(long)]
    pub no_inline: bool,
    /// Show names in full, as JSON, CSV and the exports always do
    #[arg(long)]
    pub full_names: bool,
    /// Show the profiler's own functions in place of [profiler], as JSON, CSV and the exports do
    #[arg(long)]
    pub profiler_frames: bool,
    /// Show frame-pointer stacks as they were walked, without restoring callers or marking gaps
    #[arg(long)]
    pub plain_stacks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Idle {
    /// As one function, [idle]
    #[default]
    Show,
    /// Leave them out
    Hide,
    /// With their stacks, under [idle]
    Stacks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Interrupts {
    /// Under [interrupt], to no task
    #[default]
    Apart,
    /// On top of the code that they preempted, to the task that the kernel named
    Nested,
}

/// Nanoseconds after the first sample. The end is excluded.
#[derive(Clone, Copy, Debug)]
pub struct TimeRange {
    pub start: u64,
    pub end: u64,
    /// Whether the start and the end count back from the last sample instead.
    backwards: [bool; 2],
}

impl TimeRange {
    /// Whether it means nothing until it has been through [`before_end_at`](Self::before_end_at).
    pub fn needs_end(&self) -> bool {
        self.backwards.contains(&true)
    }

    /// The same stretch of a capture whose last sample is this long after its first.
    #[must_use]
    pub fn before_end_at(self, last_ns: u64) -> Self {
        let forwards =
            |bound, is_backwards| if is_backwards { last_ns.saturating_sub(bound) } else { bound };
        let (start, end) =
            (forwards(self.start, self.backwards[0]), forwards(self.end, self.backwards[1]));
        Self { start, end: end.max(start), backwards: [false; 2] }
    }
}

impl FromStr for TimeRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bound = |text: &str, open: u64| {
            let number = text.trim_end_matches(char::is_alphabetic);
            let unit = match &text[number.len()..] {
                "" if text.is_empty() => return Ok(open),
                "" | "s" => 1e9,
                "ms" => 1e6,
                "us" => 1e3,
                "ns" => 1.0,
                _ => f64::NAN,
            };
            match number.parse::<f64>().map(|number| number * unit) {
                Ok(nanoseconds) if nanoseconds >= 0.0 => Ok(nanoseconds.round() as u64),
                _ => Err(format!("`{text}` is not a time such as 1.5, 200ms or 50us")),
            }
        };
        let bounds = text.split_once("..").or_else(|| text.split_once(','));
        let (start, end) = bounds.ok_or("write START..END, where either may be left out")?;
        let backwards = [start, end].map(|text| text.len() > 1 && text.starts_with('-'));
        let [start, end] = [(start, backwards[0]), (end, backwards[1])]
            .map(|(text, minus)| &text[usize::from(minus)..]);
        let (start, end) = (bound(start, 0)?, bound(end, u64::MAX)?);
        let is_empty = match backwards {
            [false, false] => start >= end,
            [true, true] => start <= end,
            _ => false,
        };
        if is_empty {
            Err("it ends before it starts".into())
        } else {
            Ok(Self { start, end, backwards })
        }
    }
}

impl Selection {
    /// Whether any filter chooses among the tasks.
    pub fn names_tasks(&self) -> bool {
        !(self.pid.is_empty() && self.tid.is_empty() && self.comm.is_empty())
    }

    /// Whether any filter could leave out some of the events' intervals.
    pub fn narrows_events(&self) -> bool {
        self.names_tasks() || !self.cpu.is_empty() || self.time.is_some() || self.section.is_some()
    }

    /// Whether any filter could leave out some of a CPU's samples.
    pub fn narrows_samples(&self) -> bool {
        let by_kind = self.user || self.kernel || self.idle == Idle::Hide;
        self.names_tasks() || self.time.is_some() || self.section.is_some() || by_kind
    }

    /// A kernel without processes has only task ids, so `--pid` falls back on those.
    pub(super) fn admits_task(&self, task: &Task) -> bool {
        admits(&self.pid, task.pid.or(task.tid))
            && admits(&self.tid, task.tid)
            && (self.comm.is_empty() || self.comm.iter().any(|name| is_named(task, name)))
    }

    pub(super) fn admits_cpu(&self, cpu: Option<u32>) -> bool {
        admits(&self.cpu, cpu)
    }

    pub(super) fn admits_place(&self, cpu: Option<u32>, space: Space) -> bool {
        self.admits_cpu(cpu) && !if space == Space::User { self.kernel } else { self.user }
    }

    /// The mode of a lost tick is unknown, unless it was idle.
    pub(super) fn admits_loss(&self, cpu: Option<u32>, idle: bool) -> bool {
        !self.hide_lost && self.admits_cpu(cpu) && !self.user && (idle || !self.kernel)
    }

    /// perf's modifiers, as in `cycles:u`, may be left out.
    pub(super) fn admits_event(&self, name: &str) -> bool {
        self.event
            .as_deref()
            .is_none_or(|wanted| name == wanted || name.split(':').next() == Some(wanted))
    }

    pub(super) fn admits_section(&self, event: &EventSummary) -> bool {
        self.section.is_none_or(|id| id == u64::from(event.section))
    }

    /// Whether the event and the section that were asked for have appeared.
    pub fn has_appeared_in(&self, summary: &Summary) -> bool {
        let is_wanted =
            |of: &EventSummary| self.admits_section(of) && self.admits_event(&of.event.name);
        summary.events.iter().any(is_wanted)
    }

    /// The one event to show: ticks of different events measure different things.
    pub(super) fn choose_event(
        &self,
        summary: &Summary,
        notices: &mut Vec<Notice>,
    ) -> Result<Event> {
        let mut events: Vec<&EventSummary> =
            summary.events.iter().filter(|event| self.admits_section(event)).collect();
        if let (Some(id), true) = (self.section, events.is_empty()) {
            let known = listed(summary.events.iter().map(|event| event.section.to_string()));
            bail!(
                Failure::new(format!("the capture has no samples in section {id}"))
                    .help(format!("its sections are: {known}"))
            );
        }
        let names =
            |events: &[&EventSummary]| listed(events.iter().map(|of| of.event.name.clone()));
        if let Some(name) = &self.event {
            let known = names(&events);
            events.retain(|of| self.admits_event(&of.event.name));
            if events.is_empty() {
                bail!(
                    Failure::new(format!("the capture has no event `{name}`"))
                        .help(format!("its events are: {known}"))
                );
            }
        }
        let first = events.first().map_or_else(Event::clock, |of| of.event.clone());
        events.retain(|of| of.samples > 0);
        let chosen = events.first().map_or(first, |of| of.event.clone());
        if events.iter().any(|of| of.event.name != chosen.name) {
            notices.push(Notice::note(format!(
                "showing only the event {}; --event chooses among: {}",
                chosen.name,
                names(&events)
            )));
        }
        if events.iter().any(|of| of.event.name == chosen.name && of.event.period != chosen.period)
        {
            notices.push(Notice::warning(
                format!("{} has several periods here, so its ticks are not alike", chosen.name),
                "look at one capture, or one --section, at a time",
            ));
        }
        Ok(chosen)
    }
}

fn admits<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(&value))
}

/// A task that is named by its path also answers to the last part of it.
fn is_named(task: &Task, name: &str) -> bool {
    task.name == name
        || task.name.starts_with(['/', '.'])
            && crate::binary::symbols::base_name(&task.name) == name
}

/// The first few distinct items, for a message.
pub(super) fn listed(items: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let mut distinct: Vec<String> = Vec::new();
    for item in items {
        if distinct.contains(&item) {
            continue;
        }
        if distinct.len() == SHOWN {
            distinct.push("and more".to_owned());
            break;
        }
        distinct.push(item);
    }
    distinct.join(", ")
}
