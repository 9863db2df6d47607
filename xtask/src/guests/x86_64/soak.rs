//! The soak: four CPUs at 10 kHz, while processes, readers and sessions come and go.

use anyhow::{Result, ensure};

use super::machine::Machine;

const PERIOD_US: u32 = 100;

/// Runs until this many samples have been taken, and returns the table of where they went.
pub fn run(samples: u64) -> Result<String> {
    let machine = Machine { time_limit: 300 + samples / 300, ..Machine::new(4, &["period=100"]) };
    let outcome =
        machine.run("soak", &format!("set -e; work soak {samples} {PERIOD_US} >totals"))?;
    let (table, number) = (outcome.text("totals")?, |label| outcome.number("totals", label));
    ensure!(!outcome.console.contains("exception"), "a program faulted");

    let fates = ["delivered", "buffered", "lost", "filtered", "drained"].map(number);
    let (taken, accounted) = (number("taken")?, fates.into_iter().sum::<Result<f64>>()?);
    ensure!(taken >= samples as f64 && taken == accounted && number("delivered")? > 0.0, "{table}");
    // The kernel counts its timer's interrupts itself. One can be on its way as a CPU's timer stops.
    let strays = number("interrupts")? - taken;
    ensure!((0.0..=number("timer-stops")?).contains(&strays), "{table}");
    Ok(table)
}
