//! The parts that the JSON of `waits` and of `latency` have in common.

use serde_json::{Value, json};

use crate::model::schedule::{Actor, Cause, Finding, FindingKind, Samples, Schedule};
use crate::model::{Line, StackId};

/// The members of both objects in one.
pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

pub fn tid(schedule: &Schedule, actor: Actor) -> Option<u64> {
    let (Actor::Task(track) | Actor::Idle(track)) = actor else { return None };
    schedule.profile.tasks[track as usize].tid
}

pub fn actor(schedule: &Schedule, actor: Actor) -> Value {
    let kind = match actor {
        Actor::Task(_) => "task",
        Actor::Idle(_) => "idle",
        Actor::Interrupt(_) => "interrupt",
        Actor::Scheduler => "scheduler",
        Actor::Unknown => "unknown",
    };
    json!({ "name": schedule.name_of(actor), "tid": tid(schedule, actor), "kind": kind })
}

fn frame(schedule: &Schedule, line: Option<&Line>) -> Value {
    json!({
        "function": line.map(|line| &schedule.profile.functions[line.function].name),
        "file": line.and_then(|line| line.file.as_deref()),
        "line": line.and_then(|line| line.number),
    })
}

pub fn stack(schedule: &Schedule, stack: Option<StackId>) -> Value {
    let lines = stack.into_iter().flat_map(|stack| schedule.profile.lines(stack));
    lines.map(|line| frame(schedule, Some(line))).collect()
}

/// The function that they point at, with its callers, and then all of them.
pub fn samples(schedule: &Schedule, samples: &Samples) -> Value {
    let blamed = samples.blame(&schedule.profile).map(|blame| blame.lines).unwrap_or_default();
    let stacks = (samples.0.iter())
        .map(|&(id, count)| json!({ "samples": count, "stack": stack(schedule, Some(id)) }));
    let all = json!({
        "samples": samples.count(),
        "stack": blamed.iter().map(|line| frame(schedule, Some(line))).collect::<Value>(),
        "stacks": stacks.collect::<Value>(),
    });
    merged(frame(schedule, blamed.first().copied()), all)
}

pub fn cause(schedule: &Schedule, cause: &Cause) -> Value {
    let times = json!({
        "ns": cause.ns,
        "usual_ns": cause.usual_ns,
        "blocked_on": cause.blocked_at.map(|site| schedule.name_of_site(site)),
    });
    let mut all = merged(actor(schedule, cause.actor), samples(schedule, &cause.samples));
    if let Some(site) = cause.blocked_at {
        all["stack"] = stack(schedule, schedule.sites[site as usize].stack);
    }
    merged(all, times)
}

pub fn causes(schedule: &Schedule, causes: &[Cause]) -> Value {
    causes.iter().map(|it| cause(schedule, it)).collect()
}

fn finding(schedule: &Schedule, finding: &Finding) -> Value {
    json!({
        "kind": match finding.kind {
            FindingKind::Inversion => "inversion",
            FindingKind::MissedDeadline => "missed_deadline",
            FindingKind::Lateness => "lateness",
        },
        "subject": schedule.name_of_subject(finding.subject),
        "at_seconds": schedule.seconds_at(finding.during.start),
        "ns": finding.during.ns(),
        "text": finding.text,
        "cause": finding.cause.as_ref().map(|it| cause(schedule, it)),
    })
}

pub fn heading(schedule: &Schedule, findings: &[Finding]) -> Value {
    let (profile, summary) = (&schedule.profile, &schedule.profile.summary);
    let notices = profile.notices.iter().chain(&schedule.notices);
    json!({
        "events": schedule.events,
        "lost_events": summary.lost_events,
        "gaps": schedule.gaps.iter().filter(|gap| gap.lost != Some(0)).count(),
        "duration_ns": schedule.extent.ns(),
        "seen_ns": schedule.seen_ns(),
        "cpus": schedule.cpus.len(),
        "has_switches": schedule.has_switches,
        "caveats": profile.blindness().iter().map(ToString::to_string).collect::<Value>(),
        "warnings": notices.map(|notice| notice.message.as_str()).collect::<Value>(),
        "findings": findings.iter().map(|it| finding(schedule, it)).collect::<Value>(),
    })
}
