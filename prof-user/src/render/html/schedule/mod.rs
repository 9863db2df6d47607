//! The sections of a traced capture. They are plain HTML, whose rows open by themselves.

mod latency;
mod waits;

use super::findings::{Finding, Topic, joined};
use super::text;
use crate::model::schedule::{self, FindingKind, Interval, Samples, Schedule, Total, duration};
use crate::model::{Line, Profile, percent};
use crate::terminal::counted;

/// A list shows at most so many rows, and the findings at most so many sentences of a kind.
const MOST_ROWS: usize = 100;
const MOST_FINDINGS: usize = 3;
/// The rest of a stack opens on demand.
const NEAR_FRAMES: usize = 6;

pub struct Sections<'a> {
    schedule: &'a Schedule,
    /// Where the time strip begins, if the page has one.
    origin_ns: Option<u64>,
}

impl<'a> Sections<'a> {
    pub fn new(profile: &Profile, schedule: &'a Schedule) -> Self {
        let first = profile.timeline.first().filter(|_| !profile.summary.header.raw_times);
        Self { schedule, origin_ns: first.map(|moment| moment.time_ns) }
    }

    pub fn html(&self) -> String {
        format!("<div>\n{}{}</div>\n{}", self.locks(), self.tasks(), self.latency())
    }

    pub fn topic(&self) -> Topic {
        let all = self.schedule.findings();
        let kinds = all.chunk_by(|a, b| a.kind == b.kind);
        let of_kind = |kind: &[schedule::Finding]| {
            let shown = kind.iter().take(MOST_FINDINGS);
            let mut shown: Vec<_> = shown.map(|finding| self.finding(finding)).collect();
            let rest = kind.len() - shown.len();
            shown.extend(
                (rest > 0).then(|| Finding::plain(format!("There are {rest} more of these."))),
            );
            shown
        };
        let mut findings: Vec<Finding> = kinds.flat_map(of_kind).collect();
        findings.extend(self.contention());
        if findings.is_empty() {
            findings.push(Finding::plain(
                match self.schedule.has_switches {
                    true => {
                        "The events show no late task, no missed deadline and no wait for a lock."
                    }
                    false => "The kernel reports no switches, so the tasks' waits are unknown.",
                }
                .to_owned(),
            ));
        }
        Topic { id: "why", heading: "Why tasks wait", findings }
    }

    fn finding(&self, finding: &schedule::Finding) -> Finding {
        let (title, sentences) = (finding.kind.title(), text(&finding.text));
        Finding {
            html: format!("<strong>{title}.</strong> {sentences} {}", self.moment(finding.during)),
            is_warning: finding.kind != FindingKind::Lateness,
        }
    }

    /// The lock that was waited for most.
    fn contention(&self) -> Option<Finding> {
        let locks = self.schedule.lock_times();
        let lock = locks.first().filter(|lock| lock.waited.ns > 0)?;
        let holders = lock.holders.iter().filter(|holder| holder.kept_waiting_ns > 0);
        let holders = holders.take(MOST_FINDINGS).map(|holder| {
            let share = percent(holder.kept_waiting_ns, lock.waited.ns - lock.unheld_ns);
            format!("<code>{}</code> ({share:.1}%)", text(&self.schedule.name_of(holder.actor)))
        });
        let holders = joined(holders.collect()).map(|it| format!(", while it was held by {it}"));
        Some(Finding::plain(format!(
            "The lock most waited for is <code>{}</code>: {} in {}{}.",
            text(&self.schedule.object(lock.object).name),
            duration(lock.waited.ns),
            counted(lock.waited.count, "wait"),
            holders.unwrap_or_default(),
        )))
    }

    /// When something happened: a button that selects it in the time strip, if there is one.
    fn moment(&self, during: Interval) -> String {
        let Some(origin) = self.origin_ns else {
            return format!("At {:.3} s.", self.schedule.seconds_at(during.start));
        };
        let [from, to] = [during.start, during.end].map(|time| time.saturating_sub(origin));
        format!(
            "<button class=\"moment\" data-from=\"{from}\" data-to=\"{to}\">Show it, at {:.1} ms</button>",
            from as f64 / 1e6
        )
    }

    /// Innermost first.
    fn stack<'l>(&self, lines: impl Iterator<Item = &'l Line>) -> String {
        let frames: Vec<String> = lines.map(|line| text(&self.schedule.frame(line))).collect();
        let (near, far) = frames.split_at(frames.len().min(NEAR_FRAMES));
        let far = (!far.is_empty()).then(|| {
            let more = counted(far.len() as u64, "more caller");
            format!("<details><summary>{more}</summary>← {}</details>", far.join(" ← "))
        });
        format!("<div class=\"stack\">{}{}</div>", near.join(" ← "), far.unwrap_or_default())
    }

    /// The code that some samples point at.
    fn blame(&self, samples: &Samples) -> String {
        let Some(blame) = samples.blame(&self.schedule.profile) else {
            return " <span class=\"faint\">No sample fell in that time.</span>".to_owned();
        };
        let (count, all) = (blame.samples, counted(samples.count(), "sample"));
        format!(" <span class=\"faint\">In {count} of {all}:</span>")
            + &self.stack(blame.lines.into_iter())
    }
}

/// `3 waits of up to 2.00 ms`.
fn occasions(total: Total, noun: &str) -> String {
    match total.count {
        1 => counted(1, noun),
        count => format!("{} of up to {}", counted(count, noun), duration(total.longest_ns)),
    }
}

/// A row that opens. The name and the figures are text, and the rest is HTML.
fn row(name: &str, figures: &[String], more: &str) -> String {
    let figures: String = figures.iter().map(|it| format!("<span>{}</span>", text(it))).collect();
    format!("<details><summary><span>{}</span>{figures}</summary>\n{more}</details>\n", text(name))
}

/// Nothing if it has no rows.
fn list(id: &str, headings: &[&str], rows: impl ExactSizeIterator<Item = String>) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let headings: String = headings.iter().map(|it| format!("<span>{it}</span>")).collect();
    let rest = and_more(rows.len());
    let rows: String = rows.take(MOST_ROWS).collect();
    format!(
        "<div class=\"rows\" id=\"{id}\">\n<div class=\"faint\">{headings}</div>\n{rows}{rest}</div>\n"
    )
}

/// The inside of an open row.
fn items(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = and_more(items.len());
    let items: String = items.take(MOST_ROWS).map(|item| format!("<li>{item}</li>\n")).collect();
    format!("<ul>\n{items}</ul>\n{rest}")
}

fn and_more(count: usize) -> String {
    match count.saturating_sub(MOST_ROWS) {
        0 => String::new(),
        rest => format!("<p class=\"faint\">And {rest} more.</p>\n"),
    }
}

/// Nothing if it has no content.
fn section(id: &str, heading: &str, remark: &str, content: &str) -> String {
    if content.is_empty() {
        return String::new();
    }
    format!(
        "<section id=\"{id}\">\n<h2>{heading}</h2>\n<p class=\"faint\">{remark}</p>\n{content}</section>\n"
    )
}
