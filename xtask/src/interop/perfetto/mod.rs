//! Our Perfetto traces of guests' captures, against `prof`'s other views.

mod import;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use self::import::{Slice, export, list};
use super::viewers::{CAPTURE, TRACED};
use crate::guests::lateness::answer;
use crate::testing::Test;
use crate::tests;

pub const TESTS: &[Test] =
    tests![samples_have_every_stack_and_count_of_the_report, slices_have_the_times_of_the_waits];

impl Slice {
    fn name(&self) -> &str {
        self.event["name"].as_str().unwrap_or_default()
    }

    /// A thread's name, without the id that did not fit.
    fn owner(&self) -> &str {
        self.track.split(" (").next().unwrap_or_default()
    }
}

fn samples_have_every_stack_and_count_of_the_report() -> Result<()> {
    let capture = CAPTURE.get()?;
    let trace = export(capture, "samples.pftrace")?;
    let (mut ours, mut theirs) = (BTreeMap::<String, u64>::new(), BTreeMap::new());
    for (frames, ticks) in capture.folded(&[])?.0 {
        *ours.entry(frames.join(";")).or_default() += ticks;
    }
    for ((_, stack), count) in &trace.samples {
        *theirs.entry(stack.clone()).or_default() += count;
    }
    ensure!(ours.len() > 100 && ours == theirs, "{} stacks are {} there", ours.len(), theirs.len());

    let busiest = &capture.report(&["--by", "task-name"])?["rows"][0];
    let name = busiest["name"].as_str().context("the report has no task")?;
    let of_task =
        trace.samples.iter().filter(|((thread, _), _)| thread.split(" (").next() == Some(name));
    let count: u64 = of_task.map(|(_, count)| count).sum();
    ensure!(busiest["self"] == count, "{name} has {count} samples: {busiest}");
    let instants = trace.slices.iter().filter(|slice| slice.track == "CPU 0 samples").count();
    ensure!(capture.info()?["samples"] == instants, "the CPU has {instants} samples");
    Ok(())
}

fn slices_have_the_times_of_the_waits() -> Result<()> {
    let slices = export(TRACED.get()?, "traced.pftrace")?.slices;
    let of = |category: &'static str| {
        slices.iter().filter(move |it| it.event["categories"][0] == category)
    };
    let length = |slice: &Slice| slice.end.map_or(0, |end| end - slice.start);
    let (waits, latency) = (answer(TRACED.get()?, "waits")?, answer(TRACED.get()?, "latency")?);
    ensure!(list(&waits["tasks"]).len() > 3, "too few tasks: {waits}");
    for task in list(&waits["tasks"]) {
        let on_cpu = of("cpu").filter(|it| task["name"] == it.name());
        let in_states = |states: &[&str]| -> u64 {
            let own = of("task").filter(|it| task["name"] == it.owner());
            own.filter(|it| states.iter().any(|state| it.name().starts_with(state)))
                .map(length)
                .sum()
        };
        let theirs =
            [on_cpu.map(length).sum(), in_states(&["ready"]), in_states(&["blocked", "asleep"])];
        let namesakes = || list(&waits["tasks"]).iter().filter(|it| it["name"] == task["name"]);
        let sum = |key| namesakes().filter_map(|it| it[key].as_u64()).sum::<u64>();
        let ours = ["running_ns", "ready_ns", "blocked_ns"].map(sum);
        ensure!(ours == theirs, "{} has {theirs:?}, not {ours:?}", task["name"]);
    }
    for (category, kind) in [("span", "spans"), ("interrupt", "interrupts")] {
        ensure!(!list(&latency[kind]).is_empty(), "the capture has no {kind}");
        for ours in list(&latency[kind]) {
            let name = ours["name"].as_str().context("it has no name")?;
            let theirs =
                || of(category).filter(|it| it.name().split(" (missed").next() == Some(name));
            let missed = theirs().filter(|it| it.name().ends_with("deadline)")).count() as u64;
            ensure!(
                ours["worst_ns"] == theirs().map(length).max().unwrap_or(0),
                "{name}'s worst differs"
            );
            ensure!(ours["missed"].as_u64().unwrap_or(0) == missed, "{name} missed {missed}");
        }
    }
    let lock = &waits["locks"][0];
    let held: u64 = of("lock").filter(|it| lock["name"] == it.track).map(length).sum();
    ensure!(lock["held_ns"] == held, "{} is held for {held} ns", lock["name"]);

    let ends =
        slices.iter().filter_map(|it| Some((it.event["terminatingFlowIds"][0].as_str()?, it)));
    let (ends, mut arrows) = (ends.collect::<BTreeMap<_, _>>(), 0);
    for (id, wake) in slices.iter().filter_map(|it| Some((it.event["flowIds"][0].as_str()?, it))) {
        let run =
            ends.get(id).with_context(|| format!("the arrow of {} has no end", wake.event))?;
        let is_its_run = wake.name() == format!("wakes {}", run.owner()) && run.name() == "running";
        ensure!(is_its_run && wake.start <= run.start, "{} leads to {}", wake.event, run.event);
        arrows += 1;
    }
    let woken: u64 = list(&latency["tasks"]).iter().filter_map(|task| task["count"].as_u64()).sum();
    ensure!(woken > 100 && arrows == woken, "{woken} wake-ups have {arrows} arrows");
    Ok(())
}
