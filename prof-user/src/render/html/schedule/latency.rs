//! How long wake-ups, handlers and spans took, and what made the worst of each so long.

use super::{Sections, items, list, row, section};
use crate::model::percent;
use crate::model::schedule::{Actor, Bucket, Cause, Latency, Subject, duration};
use crate::render::html::text;
use crate::terminal::counted;

const MOST_CAUSES: usize = 5;

impl Sections<'_> {
    pub(super) fn latency(&self) -> String {
        let all = self.schedule.latencies();
        let kind = |latency: &Latency| match latency.subject {
            Subject::Wakeups(_) => ("wake-ups", "wake-up to running"),
            Subject::Interrupt(_) => ("interrupts", "interrupt"),
            Subject::Span(_) => ("spans", "span"),
        };
        // Spans first: they are few, and have the deadlines.
        let lists = all.chunk_by(|a, b| kind(a) == kind(b)).rev().map(|alike| {
            let (id, heading) = kind(&alike[0]);
            let rows = alike.iter().map(|latency| self.subject(latency));
            list(id, &[heading, "count", "median", "99%", "worst"], rows)
        });
        let remark = "Open a row for its histogram, and for where the time of its worst case went.";
        section("latency", "Latency", remark, &lists.collect::<String>())
    }

    fn subject(&self, latency: &Latency) -> String {
        let percentile = |percent| latency.percentile_ns(percent).map_or("-".into(), duration);
        let at_least = |is_whole: bool| if is_whole { "" } else { "≥" };
        let (longest, worst) = (latency.longest, latency.worst());
        let figures = [
            latency.lengths_ns.len().to_string(),
            percentile(50),
            percentile(99),
            at_least(longest.is_whole).to_owned() + &duration(longest.during.ns()),
        ];
        let mut name = self.schedule.name_of_subject(latency.subject);
        if latency.missed() > 0 {
            name += &format!(", missed {}", counted(latency.missed(), "deadline"));
        }
        let cut = (latency.cut > 0).then(|| {
            format!(
                "<p class=\"faint\">{} more began or ended outside the events.</p>",
                latency.cut
            )
        });
        let deadline =
            worst.deadline_ns().map(|ns| format!(", against a deadline of {}", duration(ns)));
        let causes = self.schedule.causes_of_worst(latency);
        let more = format!(
            "{}{}<p>The worst took {}{}{}. {}</p>{}",
            histogram(&latency.histogram()),
            cut.unwrap_or_default(),
            at_least(worst.is_whole),
            duration(worst.during.ns()),
            deadline.unwrap_or_default(),
            self.moment(worst.during),
            items(causes.iter().take(MOST_CAUSES).map(|cause| self.cause(cause))),
        );
        row(&name, &figures, &more)
    }

    fn cause(&self, cause: &Cause) -> String {
        let schedule = self.schedule;
        let usual =
            cause.usual_ns.filter(|&ns| ns > 0).map(|ns| format!(" (usually {})", duration(ns)));
        let time = duration(cause.ns) + &usual.unwrap_or_default();
        let name = text(&schedule.name_of(cause.actor));
        match (cause.blocked_at, cause.actor) {
            (Some(site), _) => {
                let (object, stack) =
                    (text(schedule.name_of_site(site)), schedule.sites[site as usize].stack);
                let stack =
                    stack.map(|it| self.stack(schedule.profile.lines(it))).unwrap_or_default();
                format!(
                    "<code>{name}</code> was blocked on <code>{object}</code> for {time}.{stack}"
                )
            }
            (None, Actor::Idle(_)) => format!("The CPU was idle for {time}."),
            (None, _) => {
                format!("<code>{name}</code> ran for {time}.{}", self.blame(&cause.samples))
            }
        }
    }
}

fn histogram(buckets: &[Bucket]) -> String {
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(0);
    let rows = buckets.iter().map(|&Bucket { below_ns, count, .. }| {
        format!(
            "<tr><th scope=\"row\">below {}</th><td style=\"--share: {:.1}%\">{count}</td></tr>\n",
            duration(below_ns),
            percent(count, most),
        )
    });
    format!("<table class=\"histogram\">\n{}</table>\n", rows.collect::<String>())
}
