//! What a reader should see first, as data and as sentences.

use super::{Actor, Cause, Interval, Inversion, Latency, Schedule, Subject, TrackId};
use crate::binary::symbols::base_name;
use crate::capture::Context;
use crate::model::tables::is_profiler;
use crate::model::{Entry, Line, marker, percent};
use crate::terminal::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    Inversion,
    MissedDeadline,
    /// The longest that any task but the profiler's took from a wake-up to running.
    Lateness,
}

impl FindingKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Inversion => "Priority inversion",
            Self::MissedDeadline => "Missed deadline",
            Self::Lateness => "Worst lateness",
        }
    }
}

#[derive(Debug)]
pub struct Finding {
    pub kind: FindingKind,
    /// The task or the span that suffered.
    pub subject: Subject,
    /// Its worst instance.
    pub during: Interval,
    /// What is most to blame. [`Samples::blame`](super::Samples::blame) finds the function.
    pub cause: Option<Cause>,
    /// Whole sentences, to follow the kind's title. The names in them are raw.
    pub text: String,
}

/// A time with three digits and its unit: `13.0 ms`.
pub fn duration(ns: u64) -> String {
    let (unit, name) = match ns {
        0..1000 => return format!("{ns} ns"),
        1000..999_500 => (1e3, "us"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = ns as f64 / unit;
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {name}")
}

impl Schedule {
    /// Inversions, missed deadlines and the worst lateness, in that order, and the worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let inversions = self.inversions();
        let inversions = inversions.iter().map(|inversion| self.finding_of(inversion));
        inversions.chain(self.findings_among(&self.latencies())).collect()
    }

    pub fn finding_of(&self, inversion: &Inversion) -> Finding {
        let &Inversion { lock, waiter, holder, count, worst: (wait, ns), .. } = inversion;
        let with_priority = |actor: Actor, priority: Option<u8>| match priority {
            Some(priority) => format!("{} (priority {priority})", self.name_of(actor)),
            None => self.name_of(actor),
        };
        let named = |actor| match actor {
            Actor::Task(track) => with_priority(actor, self.track(track).priority),
            _ => self.name_of(actor),
        };
        let (cause, lock) = (&inversion.causes[0], self.object(lock));
        let holds = wait.during.among(&lock.holds, |hold| hold.during);
        let is_direct = holds.iter().any(|hold| hold.holder == Actor::Task(holder));
        let text = format!(
            "{} waited {}{} for {}. For {} of that, {} {} was ready, but {} ran{}.{}",
            with_priority(wait.waiter, wait.priority),
            if wait.is_whole { "" } else { "at least " },
            duration(wait.during.ns()),
            lock.name,
            duration(ns),
            if is_direct { "its holder" } else { "its holder waited in turn, and" },
            named(Actor::Task(holder)),
            match inversion.causes.len() {
                1 => named(cause.actor),
                _ => format!("less urgent tasks, above all {},", named(cause.actor)),
            },
            self.place_of(cause),
            if count > 1 {
                format!(" That is the worst of {count} such waits.")
            } else {
                "".into()
            },
        );
        let (subject, cause) = (Subject::Wakeups(waiter), Some(cause.clone()));
        Finding { kind: FindingKind::Inversion, subject, during: wait.during, cause, text }
    }

    /// Each span that missed a deadline, and the task that ran latest.
    pub fn findings_among(&self, latencies: &[Latency]) -> Vec<Finding> {
        let tasks = (latencies.iter())
            .filter(|it| matches!(it.subject, Subject::Wakeups(track) if !self.is_pump(track)));
        let latest = tasks.take(1).filter(|latency| latency.longest.during.ns() > 0);
        let missed = latencies.iter().filter(|latency| latency.missed() > 0);
        missed.chain(latest).map(|latency| self.finding_in(latency)).collect()
    }

    /// Whether a task does hardly anything but the profiler's work. That one is meant to wait.
    fn is_pump(&self, track: TrackId) -> bool {
        const LEAST_TICKS: u64 = 10;
        let is_own = |line: &Line| {
            let function = &self.profile.functions[line.function];
            function.name == marker::PROFILER
                || is_profiler(&function.name, function.file.as_deref())
        };
        let is_its = |it: &Entry| it.context == Context::Task && self.track_of(it.task) == track;
        let all = self.profile.ticks_where(is_its);
        let own =
            self.profile.ticks_where(|it| is_its(it) && self.profile.lines(it.stack).any(is_own));
        all >= LEAST_TICKS && percent(own, all) >= 80.0
    }

    fn finding_in(&self, latency: &Latency) -> Finding {
        let (worst, name) = (latency.worst(), self.name_of_subject(latency.subject));
        let length = duration(worst.during.ns());
        let (kind, mut text) = match worst.deadline_ns() {
            Some(deadline) => (
                FindingKind::MissedDeadline,
                format!(
                    "{name} {} {length}, and its deadline is {}.",
                    if worst.is_whole { "took" } else { "had not ended after" },
                    duration(deadline),
                ),
            ),
            _ => {
                let ran = if worst.is_whole { "ran" } else { "had not yet run" };
                (FindingKind::Lateness, format!("{name} {ran} {length} after it was woken."))
            }
        };
        let cause = self.causes_of_worst(latency).into_iter().next();
        if let Some(cause) = &cause {
            let usual = cause.usual_ns.filter(|&usual| usual > 0);
            let usual = usual.map(|ns| format!(" (usually {})", duration(ns))).unwrap_or_default();
            let (who, ns) = (self.name_of(cause.actor), duration(cause.ns));
            text += &match (cause.blocked_at, cause.actor) {
                (Some(site), _) => {
                    let object = self.name_of_site(site);
                    format!(" For {ns} of that{usual}, {who} was blocked on {object}.")
                }
                (None, Actor::Idle(_)) => format!(" For {ns} of that{usual}, the CPU was idle."),
                (None, _) => {
                    format!(" For {ns} of that{usual}, {who} ran{}.", self.place_of(cause))
                }
            };
        }
        if let Some(all) = latency.deadlines {
            let deadlines = counted(all.met + all.missed, "deadline");
            text += &format!(" It missed {} of {deadlines}.", all.missed);
        }
        Finding { kind, subject: latency.subject, during: worst.during, cause, text }
    }

    /// The end of a sentence that says who ran.
    fn place_of(&self, cause: &Cause) -> String {
        let Some(blame) = cause.samples.blame(&self.profile) else {
            return "; no sample fell in that time".to_owned();
        };
        let caller = blame.lines.get(1).filter(|caller| caller.file.is_some());
        let caller = caller.map(|caller| format!(", called by {}", self.frame(caller)));
        format!(", in {}{}", self.frame(blame.lines[0]), caller.unwrap_or_default())
    }

    /// A function with its place: `crunch (main.c:42)`.
    pub fn frame(&self, line: &Line) -> String {
        let function = &self.profile.functions[line.function].name;
        match (&line.file, line.number) {
            (Some(file), Some(number)) => format!("{function} ({}:{number})", base_name(file)),
            _ => function.clone(),
        }
    }
}
