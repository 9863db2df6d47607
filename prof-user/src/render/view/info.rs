//! What a capture holds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;

use crate::binary::symbols::hex;
use crate::capture::{Period, Timer};
use crate::model::{EventSummary, Summary};
use crate::terminal::{counted, printable};

fn timer_name(timer: Timer) -> &'static str {
    match timer {
        Timer::Unmaskable => "unmaskable",
        Timer::Maskable => "maskable",
        Timer::SchedulerTick => "scheduler tick",
        _ => "unknown",
    }
}

pub fn write_json(summary: &Summary, output: &mut dyn Write) -> io::Result<()> {
    let header = &summary.header;
    let events = summary.events.iter().map(|of| {
        let (period_ns, period) = match of.event.period {
            Period::Nanoseconds(nanoseconds) => (Some(nanoseconds), None),
            Period::Events(events) => (None, Some(events)),
            Period::Unknown => (None, None),
        };
        json!({
            "section": of.section,
            "name": of.event.name,
            "period_ns": period_ns,
            "period": period,
            "randomised": of.randomised,
            "samples": of.samples,
        })
    });
    let damage = summary.damage.iter().map(|damage| {
        json!({ "offset": damage.offset, "cause": damage.cause, "samples": damage.samples })
    });
    let broken: BTreeMap<String, u64> =
        summary.broken.iter().map(|(end, &count)| (end.to_string(), count)).collect();
    let totals = summary.totals;
    let info = json!({
        "format": summary.origin.name,
        "arch": header.arch.map(|arch| arch.to_string()),
        "build_id": Some(hex(&header.build_id)).filter(|id| !id.is_empty()),
        "code_checksum": header.code.as_ref().map(|code| format!("{:08x}", code.crc32)),
        "anchor": header.anchor.as_ref().map(|anchor| format!("{:#x}", anchor.address)),
        "clock_hz": header.clock_hz,
        "timer": header.timer.map(timer_name),
        "cpus": summary.cpus,
        "duration_seconds": summary.duration_ns().map(|nanoseconds| nanoseconds as f64 / 1e9),
        "events": events.collect::<Vec<_>>(),
        "samples": summary.samples,
        "user": summary.user,
        "kernel": summary.samples - summary.user,
        "idle": summary.idle,
        "masked": summary.masked,
        "late": summary.late,
        "missed": summary.missed,
        "truncated": summary.truncated,
        "broken": broken,
        "lost": summary.lost,
        "estimated": summary.estimated,
        "damaged": summary.damaged,
        "damage": damage.collect::<Vec<_>>(),
        "taken": totals.map(|totals| totals.taken),
        "delivered": totals.map(|totals| totals.delivered),
        "filtered": totals.map(|totals| totals.filtered),
        "drained": totals.map(|totals| totals.drained),
        "trace_events": summary.trace_events,
        "lost_events": summary.lost_events,
        "bins": summary.bins,
        "task_records": summary.task_records,
        "mapping_records": summary.mapping_records,
        "task_bytes": totals.map(|totals| totals.task_bytes),
        "unknown_records": summary.unknown_records,
        "console_bytes": summary.console_bytes,
    });
    writeln!(output, "{info:#}")
}

fn describe(of: &EventSummary) -> String {
    let period = match of.event.period {
        Period::Nanoseconds(nanoseconds) => format!(" every {} us", nanoseconds as f64 / 1e3),
        Period::Events(events) => format!(" every {}", counted(events, "event")),
        Period::Unknown => String::new(),
    };
    let randomised = if of.randomised == Some(true) { ", randomised" } else { "" };
    format!("{}{period}{randomised}: {}", of.event.name, counted(of.samples, "sample"))
}

pub fn write_text(summary: &Summary, output: &mut dyn Write) -> io::Result<()> {
    let Summary { header, samples, user, idle, masked, late, missed, .. } = summary;
    let mut line = |label: &str, value: Option<String>| match value {
        Some(value) => writeln!(output, "{label:<13} {}", printable(&value)),
        None => Ok(()),
    };
    let unless_zero = |count: u64| (count > 0).then(|| count.to_string());
    line("format", Some(summary.origin.name.clone()))?;
    line("architecture", header.arch.map(|arch| arch.to_string()))?;
    line("build id", Some(hex(&header.build_id)).filter(|id| !id.is_empty()))?;
    let code = header.code.as_ref();
    line("code", code.map(|code| format!("{:#x?}, checksum {:08x}", code.range, code.crc32)))?;
    line("anchor", header.anchor.as_ref().map(|at| format!("{} at {:#x}", at.symbol, at.address)))?;
    line("clock", header.clock_hz.map(|hz| format!("{hz} Hz")))?;
    line("timer", header.timer.map(|timer| timer_name(timer).to_owned()))?;
    line("CPUs sampled", unless_zero(summary.cpus.len() as u64))?;
    line("duration", summary.duration_ns().map(|span| format!("{:.3} s", span as f64 / 1e9)))?;
    for event in &summary.events {
        line(&format!("section {}", event.section), Some(describe(event)))?;
    }
    line("samples", Some(format!("{samples} ({user} user, {} kernel)", samples - user)))?;
    let flag = |count: &u64, name: &str, is_known: bool| match is_known || *count > 0 {
        true => format!("{count} {name}"),
        false => format!("{name} not measured"),
    };
    let idle = flag(idle, "idle", summary.knows_idle());
    let masked = flag(masked, "masked", header.timer == Some(Timer::Unmaskable));
    let flags = format!("{idle}, {masked}, {late} late, {missed} missed");
    line("ticks", summary.has_flags().then_some(flags))?;
    line(
        "lost",
        Some(match (summary.lost, summary.estimated) {
            _ if !summary.knows_losses() => "not measured".to_owned(),
            (lost, 0) => lost.to_string(),
            (lost, estimated) => format!("{lost}, of which neighbours stand in for {estimated}"),
        }),
    )?;
    line("damaged", Some(summary.damaged.to_string()))?;
    line("truncated", Some(summary.truncated.to_string()))?;
    for (end, count) in &summary.broken {
        line("walk ended", Some(format!("{end}: {count}")))?;
    }
    let account = summary.totals.map(|totals| {
        let drained = unless_zero(totals.drained).map(|count| format!(" + {count} drained"));
        let (taken, delivered, lost) = (totals.taken, totals.delivered, totals.lost);
        let (filtered, drained) = (totals.filtered, drained.unwrap_or_default());
        format!("{taken} = {delivered} delivered + {lost} lost + {filtered} filtered{drained}")
    });
    line("taken", account)?;
    let Summary { trace_events, lost_events, .. } = *summary;
    let events = format!("{trace_events}, and {lost_events} lost");
    line("trace events", (trace_events > 0 || lost_events > 0).then_some(events))?;
    line("bins", unless_zero(summary.bins))?;
    line("task records", unless_zero(summary.task_records))?;
    line("mappings", unless_zero(summary.mapping_records))?;
    line("unknown kinds", unless_zero(summary.unknown_records))?;
    line("console bytes", unless_zero(summary.console_bytes))
}
