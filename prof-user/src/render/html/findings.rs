//! What the profile shows and how far to trust it, in sentences.

use super::text;
use crate::capture::Space;
use crate::model::schedule::Schedule;
use crate::model::{Basis, Entry, Measured, Profile, marker, percent};
use crate::render::view::rows::{self, By, Row};
use crate::render::view::statistics;
use crate::terminal::{Notice, counted};

/// A sentence names at most so many, each with at least this share.
const MOST_NAMED: usize = 3;
const LEAST_PERCENT: f64 = 1.0;

/// A heading and its sentences.
pub struct Topic {
    pub id: &'static str,
    pub heading: &'static str,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub html: String,
    pub is_warning: bool,
}

impl Finding {
    pub fn plain(html: String) -> Self {
        Self { html, is_warning: false }
    }
}

impl Topic {
    pub fn html(&self) -> String {
        let items = self.findings.iter().map(|Finding { html, is_warning }| match is_warning {
            true => format!("<li class=\"warning\">{html}</li>\n"),
            false => format!("<li>{html}</li>\n"),
        });
        let (id, heading, items) = (self.id, self.heading, items.collect::<String>());
        format!("<section id=\"{id}\">\n<h2>{heading}</h2>\n<ul>\n{items}</ul>\n</section>\n")
    }
}

pub fn subtitle(profile: &Profile) -> String {
    let samples = counted(profile.samples(), "sample");
    let duration = profile.duration_seconds().map(|seconds| format!(" in {seconds:.3} s"));
    let cpus = profile.summary.cpus.len();
    let cpus = if cpus > 1 { format!(", on {cpus} CPUs") } else { String::new() };
    format!("{samples} of {}{}{cpus}", profile.event.name, duration.unwrap_or_default())
}

pub fn topics(profile: &Profile, schedule: Option<&Schedule>) -> Vec<Topic> {
    let of_events = schedule.iter().flat_map(|schedule| &schedule.notices);
    let mut doubts: Vec<Finding> = profile.notices.iter().chain(of_events).map(notice).collect();
    doubts.sort_by_key(|finding| !finding.is_warning);
    let mut shares = vec![Finding::plain("There are no samples.".to_owned())];
    if profile.ticks() > 0 {
        shares = time(profile);
        doubts.extend(trust(profile));
    }
    if schedule.is_some_and(|schedule| schedule.gaps.is_empty()) {
        doubts.push(Finding::plain("The events have no gap.".to_owned()));
    }
    vec![
        Topic { id: "where", heading: "Where the time goes", findings: shares },
        Topic { id: "trust", heading: "How far to trust it", findings: doubts },
    ]
}

pub fn joined(mut parts: Vec<String>) -> Option<String> {
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// A phrase that starts with the name of a file or a command keeps its small letter.
fn sentence(phrase: &str) -> String {
    let mut sentence = format!("{phrase}.");
    let first = phrase.split([' ', ',']).next().unwrap_or_default();
    if first != "prof" && first.bytes().all(|byte| byte.is_ascii_lowercase()) {
        sentence[..first.len().min(1)].make_ascii_uppercase();
    }
    text(&sentence)
}

fn time(profile: &Profile) -> Vec<Finding> {
    let all = profile.ticks();
    let named = |rows: &mut dyn Iterator<Item = &Row>, ticks: fn(&Row) -> u64| {
        let shares = rows.map(|row| (text(&row.label.name), percent(ticks(row), all)));
        let notable = shares.filter(|&(_, share)| share >= LEAST_PERCENT).take(MOST_NAMED);
        joined(notable.map(|(name, share)| format!("<code>{name}</code> ({share:.1}%)")).collect())
    };
    let mut findings = Vec::new();
    let functions = rows::rows(profile, By::Function).unwrap_or_default();
    let code = || functions.iter().filter(|row| row.label.space.is_some());
    findings.push(match (named(&mut code(), |row| row.own), profile.pile_up()) {
        (_, Some((share, function))) => Finding {
            html: format!(
                "{share:.0}% went to code that masks interrupts, which this timer cannot see. That \
                 time shows where the mask is lifted, most in <code>{}</code>, so look at the callers.",
                text(function)
            ),
            is_warning: true,
        },
        (Some(hottest), None) => Finding::plain(format!("The hottest code is {hottest}.")),
        (None, None) => Finding::plain(format!("No function has as much as {LEAST_PERCENT}% of its own.")),
    });

    let own_work = functions.iter().find(|row| row.label.name == marker::PROFILER);
    let own_work = own_work.map(|row| percent(row.total, all)).filter(|&it| it >= LEAST_PERCENT);
    findings.extend(
        own_work.map(|share| Finding::plain(format!("The profiler's own work takes {share:.1}%."))),
    );

    let share = |keep: &dyn Fn(&Entry) -> bool| percent(profile.ticks_where(keep), all);
    let is_known = |entry: &Entry| entry.basis != Basis::Lost && !entry.idle;
    let interrupts = profile.interrupt_percent().unwrap_or(0.0);
    let user = share(&|it| is_known(it) && it.space == Space::User);
    let kernel = share(&is_known) - user - interrupts;
    let parts = [
        (user, "in programs"),
        (kernel, if user > 0.0 { "in the kernel" } else { "outside interrupt handlers" }),
        (interrupts, "in interrupt handlers"),
        (share(&|entry| entry.idle), "idle"),
    ];
    let parts = parts.iter().filter(|(share, _)| *share >= 0.05);
    let parts: Vec<String> = parts.map(|(share, what)| format!("{share:.1}% {what}")).collect();
    if parts.len() > 1 {
        findings.extend(joined(parts).map(|parts| Finding::plain(format!("The time is {parts}."))));
    }

    let tasks = rows::rows(profile, By::Task).unwrap_or_default();
    let markers = [marker::INTERRUPT, marker::SWITCH, marker::LOST];
    let real: Vec<&Row> = tasks.iter().filter(|it| !markers.contains(&&*it.label.name)).collect();
    if real.len() > 1 {
        let tasks = named(&mut real.into_iter(), |row| row.own);
        findings
            .extend(tasks.map(|tasks| Finding::plain(format!("The largest tasks are {tasks}."))));
    }
    findings
}

fn notice(Notice { is_warning, message, help }: &Notice) -> Finding {
    let help = help.as_ref().map(|help| format!(" <span class=\"help\">{}</span>", sentence(help)));
    Finding { html: sentence(message) + &help.unwrap_or_default(), is_warning: *is_warning }
}

fn trust(profile: &Profile) -> Vec<Finding> {
    let (summary, mut findings) = (&profile.summary, Vec::new());
    let gone = summary.lost.saturating_sub(summary.estimated);
    let counts = [
        (gone, "lost by the kernel"),
        (summary.estimated, "skipped by a filling ring and estimated"),
        (summary.damaged, "damaged on the way"),
    ];
    let missing = counts.iter().filter(|(count, _)| *count > 0);
    let missing = missing.map(|(count, how)| format!("{} {how}", counted(*count, "tick")));
    findings.push(Finding::plain(match joined(missing.collect()) {
        Some(missing) => format!("The capture has {missing}."),
        None if summary.knows_losses() => "No sample was lost or damaged.".to_owned(),
        None => "This format does not say whether samples were lost.".to_owned(),
    }));
    if let Measured::Exactly(masked) = profile.masked_share() {
        findings.push(Finding::plain(format!(
            "The timer sees code that masks interrupts, which has {masked:.1}% of the time."
        )));
    }

    let functions = rows::rows(profile, By::Function).unwrap_or_default();
    let under = |marker| functions.iter().find(|row| row.label.name == marker).map(|it| it.total);
    let flaws = [("[gap]", "have a gap"), ("[truncated]", "reached the depth limit")];
    let flaws = flaws.into_iter().filter_map(|(marker, what)| {
        Some(format!("{:.1}% {what}", percent(under(marker)?, profile.ticks())))
    });
    findings.extend(match joined(flaws.collect()) {
        Some(flaws) => {
            Some(Finding::plain(format!("Of the stacks, {flaws}, so some callers are missing.")))
        }
        None if summary.has_flags() => Some(Finding::plain("No stack has a known gap.".to_owned())),
        None => None,
    });

    let squares: f64 = profile.entries.iter().map(|entry| entry.squares).sum();
    let (low, high) = statistics::interval(0.5, (profile.ticks() as f64).powi(2) / squares);
    findings.push(Finding::plain(format!(
        "Sampling alone moves a large share by up to {:.1} points, 19 times in 20.",
        50.0 * (high - low)
    )));
    findings
}
