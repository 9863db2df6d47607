//! Waits and locks, from `prof record --trace`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::super::machine::{Machine, Outcome};
use super::count;
use crate::process::Run;
use crate::prof::{Capture, is_named};
use crate::testing::{Shared, Test};
use crate::tests;

pub(super) const TESTS: &[Test] = tests![
    contended_locks_waiting_is_split_rightly_between_its_holders,
    sleeper_has_its_exact_time_its_waker_and_the_stack_of_its_wait,
];

static FOUR_CPUS: Shared<Outcome> = Shared::new(|| {
    Machine::new(4, &[]).run("trace-4", "prof record --trace -o lock work contend 1200 >blame")
});

static ONE_CPU: Shared<Outcome> = Shared::new(|| {
    Machine::new(1, &[]).run("trace-1", "prof record --trace -o idle work repeat 100 mostly-idle")
});

fn json(capture: &Capture, command: &str) -> Result<Value> {
    let answer: Value = serde_json::from_str(&capture.command(&[command, "--json"])?.read()?)?;
    ensure!(answer["lost_events"].as_u64().unwrap_or(0) == 0, "events were lost: {answer}");
    Ok(answer)
}

fn named<'a>(list: &'a Value, name: &str) -> Result<&'a Value> {
    let has_name = |item: &&Value| item["name"].as_str().is_some_and(|it| it.ends_with(name));
    list.as_array()
        .into_iter()
        .flatten()
        .find(has_name)
        .with_context(|| format!("no {name} in {list}"))
}

fn has_frame(stack: &Value, function: &str) -> bool {
    let mut functions =
        stack.as_array().into_iter().flatten().filter_map(|it| it["function"].as_str());
    functions.any(|frame| is_named(frame, function))
}

/// The truth is the lock's own account, which it keeps by the cycle counter.
fn contended_locks_waiting_is_split_rightly_between_its_holders() -> Result<()> {
    let outcome = FOUR_CPUS.get()?;
    let waits = json(&outcome.capture("lock")?, "waits")?;
    let lock = named(&waits["locks"], "contention::TABLE_LOCK")?;
    ensure!(count(lock, "holds")? == 4 * 1200, "{lock}");
    ensure!(count(lock, "waited_ns")? > 5_000_000, "the lock was hardly contended: {lock}");
    let blame = outcome.text("blame")?;
    ensure!(blame.lines().count() == 4, "{blame}");
    for line in blame.lines() {
        let [name, least, most] = line.split(' ').collect::<Vec<_>>()[..] else { bail!("{line}") };
        let holder = named(&lock["holders"], name)?;
        let found_us = count(holder, "kept_waiting_ns")? as f64 / 1000.0;
        // The ten microseconds are for the rounding of a holder whom hardly anyone waited for.
        let allowed = 0.98 * least.parse::<f64>()? - 10.0..=1.02 * most.parse::<f64>()? + 10.0;
        ensure!(allowed.contains(&found_us), "the truth is {line}, and prof says {found_us}");
    }
    let stacks = lock["holders"].as_array().into_iter().flatten().map(|holder| &holder["stack"]);
    ensure!(stacks.into_iter().any(|stack| has_frame(stack, "update_table")), "{lock}");
    Ok(())
}

/// Each of 100 rounds works for 1 ms, and sleeps until the tick that ends its tenth.
fn sleeper_has_its_exact_time_its_waker_and_the_stack_of_its_wait() -> Result<()> {
    let waits = json(&ONE_CPU.get()?.capture("idle")?, "waits")?;
    let task = named(&waits["tasks"], "work")?;
    let (running, sleep) = (count(task, "running_ns")? as f64, &task["blocked"][0]);
    ensure!((running / 100e6 - 1.0).abs() < 0.02, "{task}");
    ensure!((count(sleep, "ns")? as f64 / 900e6 - 1.0).abs() < 0.02, "{task}");
    ensure!(count(named(&sleep["wakers"], "tick")?, "count")? >= 100, "{task}");
    ensure!(has_frame(&sleep["stack"], "time::sleep"), "{task}");
    Ok(())
}
