//! Four CPUs in parallel, and sessions that race.

use anyhow::{Result, ensure};

use super::super::machine::Machine;
use super::super::soak;
use super::{count, stacks};
use crate::testing::Test;
use crate::tests;

pub(super) const TESTS: &[Test] = tests![
    thousand_sessions_keep_each_loop_on_its_cpu,
    shortest_period_leaves_time_for_work,
    short_soak_accounts_for_every_tick,
];

fn thousand_sessions_keep_each_loop_on_its_cpu() -> Result<()> {
    let outcome = Machine::new(4, &["period=0"])
        .run("sessions", "set -e; work sessions 1000 capture >totals")?;
    let (capture, total) = (outcome.capture("capture")?, |label| outcome.number("totals", label));
    let info = capture.info()?;
    let (samples, lost) = (count(&info, "samples")? as f64, count(&info, "lost")? as f64);
    ensure!(samples >= 2000.0 && count(&info, "damaged")? == 0, "{info}");
    ensure!(
        [samples, lost, samples + lost] == [total("delivered")?, total("lost")?, total("taken")?],
        "{info}"
    );
    for cpu in 0..4 {
        let stacks = stacks(&capture, &["--cpu", &cpu.to_string()])?;
        for other in 0..4 {
            let weight = stacks.under(&format!("loop_{other}"));
            ensure!(
                (weight > 0) == (other == cpu),
                "loop {other} has {weight} samples on CPU {cpu}"
            );
        }
    }
    Ok(())
}

/// The host cannot take a sample in 20 us, so this ends only if the timer gives way.
fn shortest_period_leaves_time_for_work() -> Result<()> {
    let script = "set -e; prof record -p 20 -o capture work repeat 300 split";
    let capture = Machine::new(4, &[]).run("shortest", script)?.capture("capture")?;
    super::expect_balance(&capture).map(drop)
}

fn short_soak_accounts_for_every_tick() -> Result<()> {
    soak::run(&soak::Options { samples: 30_000, smp: 4, period: 100 }).map(drop)
}
