//! Reads `prof waits` and `prof latency`, for the tests of faults that a firmware has planted.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Run;
use crate::prof::{Capture, is_named};

/// The JSON of one of the two commands. It fails if any events were lost.
pub fn answer(capture: &Capture, command: &str) -> Result<Value> {
    let answer: Value = serde_json::from_str(&capture.command(&[command, "--json"])?.read()?)?;
    ensure!(answer["lost_events"] == 0, "{} events were lost", answer["lost_events"]);
    Ok(answer)
}

/// The entry of a list that has this name.
pub fn named<'a>(list: &'a Value, name: &str) -> Result<&'a Value> {
    let mut entries = list.as_array().into_iter().flatten();
    entries.find(|entry| entry["name"] == name).with_context(|| format!("no {name} in {list}"))
}

/// A stack's functions, the innermost first.
pub fn functions(stack: &Value) -> Vec<&str> {
    stack.as_array().into_iter().flatten().filter_map(|frame| frame["function"].as_str()).collect()
}

/// Fails unless a time is within 2% of the truth.
pub fn expect_ns(what: &str, shown: &Value, truth: f64) -> Result<()> {
    let shown = shown.as_f64().with_context(|| format!("{what} is missing"))?;
    print!("{what} {:.3} ms of a true {:.3}, ", shown / 1e6, truth / 1e6);
    ensure!((shown / truth - 1.0).abs() <= 0.02, "{what} is {shown} ns, and truly {truth}");
    Ok(())
}

/// Fails unless a cause is this function, in this task.
pub fn expect_blame(cause: &Value, task: &str, function: &str) -> Result<()> {
    let blamed = cause["function"].as_str().unwrap_or_default();
    ensure!(cause["name"] == task && is_named(blamed, function), "the cause is {cause}");
    Ok(())
}
