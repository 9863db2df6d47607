//! How long wake-ups, handlers and spans took, and what ran in the worst of each.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::json::{self, merged};
use super::text::{Row, Text, duration_or_dash, share};
use super::{ROWS, cell, write_csv};
use crate::model::percent;
use crate::model::schedule::{Actor, Cause, Finding, Latency, Schedule, Subject, duration};
use crate::render::view::report::csv_text;
use crate::terminal::Colours;

/// The length of a histogram's longest bar.
const BAR: u64 = 40;
/// Unless more rows are asked for, this many of each kind have their histogram and their causes.
const EXPLAINED: usize = 3;
const MAX_CAUSES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Task,
    Interrupt,
    Span,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Span, Self::Task, Self::Interrupt];

    fn of(latency: &Latency) -> Self {
        match latency.subject {
            Subject::Wakeups(_) => Self::Task,
            Subject::Interrupt(_) => Self::Interrupt,
            Subject::Span(_) => Self::Span,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Interrupt => "interrupt",
            Self::Span => "span",
        }
    }
}

pub struct Latencies<'a> {
    schedule: &'a Schedule,
    all: Vec<Latency>,
    findings: Vec<Finding>,
    limit: Option<usize>,
}

impl<'a> Latencies<'a> {
    /// With `names`, only the tasks, interrupts and spans that have one. `limit` is for each kind.
    pub fn new(schedule: &'a Schedule, names: &[String], limit: Option<usize>) -> Self {
        let mut all = schedule.latencies();
        all.retain(|it| names.is_empty() || names.contains(&schedule.name_of_subject(it.subject)));
        Self { schedule, findings: schedule.findings_among(&all), all, limit }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn of_kind(&self, kind: Kind, by_default: usize) -> impl Iterator<Item = &Latency> {
        self.all
            .iter()
            .filter(move |it| Kind::of(it) == kind)
            .take(self.limit.unwrap_or(by_default))
    }

    pub fn write_text(
        &self,
        name: &str,
        colours: Colours,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let rows = self.limit.unwrap_or(ROWS);
        let text = &mut Text::new(self.schedule, rows, colours, output);
        text.heading(name, &self.findings)?;
        for kind in Kind::ALL {
            let count = self.all.iter().filter(|it| Kind::of(it) == kind).count();
            let rows: Vec<Row> = self.of_kind(kind, rows).map(|it| row(text, it)).collect();
            let (missed, what) = match kind {
                Kind::Task => ("", "task, from wake-up to running"),
                Kind::Interrupt => ("", "interrupt"),
                Kind::Span => ("missed", "span"),
            };
            if count > 0 {
                text.blank()?;
                let titles = ["   count", " median", "    99%", "     worst", missed, what];
                text.table(0, &titles, rows, count)?;
            }
        }
        let explained = Kind::ALL.into_iter().flat_map(|kind| self.of_kind(kind, EXPLAINED));
        explained.into_iter().try_for_each(|latency| explain(text, latency))
    }

    pub fn write_json(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut all = json::heading(self.schedule, &self.findings);
        for kind in Kind::ALL {
            let latencies = self.of_kind(kind, usize::MAX).map(|latency| self.json(latency));
            all[format!("{}s", kind.name())] = latencies.collect();
        }
        writeln!(output, "{all:#}")
    }

    fn json(&self, latency: &Latency) -> Value {
        let (schedule, worst) = (self.schedule, latency.worst());
        let buckets = latency.histogram().into_iter().map(|bucket| {
            json!({ "from_ns": bucket.from_ns, "below_ns": bucket.below_ns, "count": bucket.count })
        });
        let id = match latency.subject {
            Subject::Wakeups(_) => json!({ "tid": self.id(latency) }),
            Subject::Interrupt(_) => json!({ "number": self.id(latency) }),
            Subject::Span(_) => json!({}),
        };
        let figures = json!({
            "name": schedule.name_of_subject(latency.subject),
            "count": latency.lengths_ns.len(),
            "cut": latency.cut,
            "min_ns": latency.lengths_ns.first(),
            "median_ns": latency.percentile_ns(50),
            "p99_ns": latency.percentile_ns(99),
            "worst_ns": latency.longest.during.ns(),
            "met": latency.deadlines.map(|deadlines| deadlines.met),
            "missed": latency.deadlines.map(|deadlines| deadlines.missed),
            "histogram": buckets.collect::<Value>(),
            "worst": {
                "at_seconds": schedule.seconds_at(worst.during.start),
                "ns": worst.during.ns(),
                "cpu": schedule.cpu(worst.cpu).number,
                "is_whole": worst.is_whole,
                "deadline_ns": worst.deadline_ns(),
                "causes": json::causes(schedule, &schedule.causes_of_worst(latency)),
            },
        });
        merged(figures, id)
    }

    /// A task's id or an interrupt's number.
    fn id(&self, latency: &Latency) -> Option<u64> {
        match latency.subject {
            Subject::Wakeups(track) => json::tid(self.schedule, Actor::Task(track)),
            Subject::Interrupt(id) => self.schedule.interrupts[id as usize].number,
            Subject::Span(_) => None,
        }
    }

    pub fn write_csv(&self, output: &mut dyn Write) -> io::Result<()> {
        let schedule = self.schedule;
        let all = Kind::ALL.into_iter().flat_map(|kind| self.of_kind(kind, usize::MAX));
        let rows = all.map(|latency| {
            let cause = schedule.causes_of_worst(latency).into_iter().next();
            let blame = cause.as_ref().and_then(|cause| cause.samples.blame(&schedule.profile));
            let line = blame.map(|blame| blame.lines[0]);
            vec![
                Kind::of(latency).name().to_owned(),
                csv_text(&schedule.name_of_subject(latency.subject)),
                cell(self.id(latency)),
                latency.lengths_ns.len().to_string(),
                cell(latency.percentile_ns(50)),
                cell(latency.percentile_ns(99)),
                latency.longest.during.ns().to_string(),
                cell(latency.deadlines.map(|deadlines| deadlines.missed)),
                format!("{:.9}", schedule.seconds_at(latency.worst().during.start)),
                csv_text(&cause.as_ref().map(|it| schedule.name_of(it.actor)).unwrap_or_default()),
                cell(cause.as_ref().map(|cause| cause.ns)),
                csv_text(line.map_or("", |line| &schedule.profile.functions[line.function].name)),
                csv_text(line.and_then(|line| line.file.as_deref()).unwrap_or_default()),
                cell(line.and_then(|line| line.number).map(u64::from)),
            ]
        });
        let titles = "kind name id count median_ns p99_ns worst_ns missed worst_at_seconds cause \
                      cause_ns function file line";
        write_csv(&titles.split(' ').collect::<Vec<_>>(), rows, output)
    }
}

fn name(text: &Text<'_>, latency: &Latency) -> String {
    match latency.subject {
        Subject::Wakeups(track) => text.name(Actor::Task(track)),
        subject => text.schedule.name_of_subject(subject),
    }
}

fn row(text: &Text<'_>, latency: &Latency) -> Row {
    let at_least = if latency.longest.is_whole { "" } else { ">= " };
    let missed = match latency.deadlines {
        Some(deadlines) => deadlines.missed.to_string(),
        None if Kind::of(latency) == Kind::Span => "-".to_owned(),
        None => String::new(),
    };
    Row::from([
        latency.lengths_ns.len().to_string(),
        duration_or_dash(latency.percentile_ns(50)),
        duration_or_dash(latency.percentile_ns(99)),
        format!("{at_least}{}", duration(latency.longest.during.ns())),
        missed,
        name(text, latency),
    ])
}

fn explain(text: &mut Text<'_>, latency: &Latency) -> io::Result<()> {
    let (schedule, worst, name) = (text.schedule, latency.worst(), name(text, latency));
    text.title(&match Kind::of(latency) {
        Kind::Task => format!("Wake-ups of {name}"),
        Kind::Interrupt => format!("Interrupt {name}"),
        Kind::Span => format!("Span {name}"),
    })?;
    let buckets = if latency.lengths_ns.len() > 1 { latency.histogram() } else { Vec::new() };
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    for bucket in buckets {
        let bar = "#".repeat((bucket.count * BAR).div_ceil(most) as usize);
        let below = duration(bucket.below_ns).replace(".00 ", " ").replace(".0 ", " ");
        let digits = most.to_string().len();
        let line = format!("< {below:>6}  {:digits$}  {bar}", bucket.count);
        text.wrapped([2; 2], [line.trim_end()])?;
    }
    let mut sentence = format!(
        "The worst began {} and took {}{}",
        schedule.moment(worst.during.start),
        if worst.is_whole { "" } else { "at least " },
        duration(worst.during.ns()),
    );
    sentence.extend(worst.deadline_ns().map(|ns| format!(", with a deadline of {}", duration(ns))));
    if schedule.cpus.len() > 1 {
        sentence += &format!(", on CPU {}", schedule.cpu(worst.cpu).number);
    }
    let (causes, whole) = (schedule.causes_of_worst(latency), worst.during.ns());
    let unknown = whole.saturating_sub(causes.iter().map(|cause| cause.ns).sum());
    if percent(unknown, whole) >= 1.0 {
        sentence += &format!(". The events do not say where {} of it went", duration(unknown));
    }
    text.sentence(2, &(sentence + "."))?;
    let has_usual = causes.iter().any(|cause| cause.usual_ns.is_some());
    let rows = causes.iter().take(MAX_CAUSES).enumerate();
    let rows = rows.map(|(index, cause)| cause_row(text, cause, whole, index == 0));
    let rows: Vec<Row> = rows.collect();
    let (shown, rest) = (rows.len(), &causes[rows.len()..]);
    if shown > 0 {
        text.table(2, &["time", if has_usual { "usually" } else { "" }, "went to"], rows, shown)?;
    }
    match rest.iter().map(|cause| cause.ns).sum() {
        0 => Ok(()),
        ns => text.sentence(2, &format!("and {} to {} more", duration(ns), rest.len())),
    }
}

fn cause_row(text: &Text<'_>, cause: &Cause, whole: u64, is_first: bool) -> Row {
    let (schedule, mut who) = (text.schedule, text.name(cause.actor));
    let details = match (cause.blocked_at, cause.samples.count()) {
        (Some(site), _) => {
            who += &format!(", blocked on {}", schedule.name_of_site(site));
            let stack = schedule.sites[site as usize].stack;
            Vec::from_iter(stack.map(|stack| text.stack("in", schedule.profile.lines(stack))))
        }
        _ if matches!(cause.actor, Actor::Idle(_)) => Vec::new(),
        (None, 0) if is_first => vec![vec!["no sample fell in that time".to_owned()]],
        (None, _) => text.samples(&cause.samples),
    };
    let time = format!("{} {:>6}", duration(cause.ns), share(cause.ns, whole));
    Row { cells: vec![time, cause.usual_ns.map(duration).unwrap_or_default(), who], details }
}
