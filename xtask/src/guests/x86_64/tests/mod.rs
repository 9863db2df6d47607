//! The x86_64 guest's tests. The tests of one file share one boot, or a few.

mod astral;
mod builds;
mod control;
mod crash;
mod diff;
mod lines;
mod native;
mod stress;
mod trace;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::prof::{Capture, Folded};
use crate::testing::Test;

pub(super) const ALL: &[&[Test]] = &[
    astral::TESTS,
    native::TESTS,
    lines::TESTS,
    control::TESTS,
    builds::TESTS,
    crash::TESTS,
    diff::TESTS,
    stress::TESTS,
    trace::TESTS,
];

/// A capture's stacks, without inlined frames, so that each frame is a real call.
fn stacks(capture: &Capture, options: &[&str]) -> Result<Folded> {
    capture.folded(&[options, &["--no-inline"]].concat())
}

fn count(json: &Value, field: &str) -> Result<u64> {
    json[field].as_u64().with_context(|| format!("no {field} in {json}"))
}

fn expect_contains(text: &str, part: &str) -> Result<()> {
    ensure!(text.contains(part), "{part:?} is not in:\n{text}");
    Ok(())
}

/// The `split` load: 60/30/10, and at least `percent_whole` of each under its true callers.
fn expect_split(stacks: &Folded, percent_whole: u64) -> Result<()> {
    stacks.expect_shares(&[("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)])?;
    for (caller, worker) in
        [("call_sixty", "sixty"), ("call_thirty", "thirty"), ("call_ten", "ten")]
    {
        let (whole, all) =
            (stacks.under_path(&["workload::split", caller, worker]), stacks.under(worker));
        ensure!(
            whole * 100 >= all * percent_whole,
            "{whole} of {all} in {worker} are under {caller}"
        );
    }
    Ok(())
}

/// Every sample of a native capture arrived or was counted. Gives how many arrived and were lost.
fn expect_balance(capture: &Capture) -> Result<(u64, u64)> {
    let info = capture.info()?;
    let (samples, lost) = (count(&info, "samples")?, count(&info, "lost")?);
    ensure!(count(&info, "damaged")? == 0 && count(&info, "delivered")? == samples, "{info}");
    ensure!(count(&info, "taken")? == samples + lost + count(&info, "filtered")?, "{info}");
    Ok((samples, lost))
}
