//! The soak: fast sampling, while processes, readers and sessions come and go.

use anyhow::{Result, ensure};

use super::machine::Machine;

/// The options of `cargo xtask soak`.
#[derive(clap::Args)]
pub struct Options {
    /// How many samples to take
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub samples: u64,
    /// How many CPUs. One runs under icount, and so gets every tick however slow the host
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=4))]
    pub smp: u32,
    /// The timer's period
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 100)]
    pub period: u32,
}

/// Runs until the samples have been taken, and returns the table of where they went.
pub fn run(&Options { samples, smp, period }: &Options) -> Result<String> {
    let machine = Machine::new(smp, &[&format!("period={period}")]);
    let machine = Machine { time_limit: 300 + samples / 300, ..machine };
    let outcome = machine.run("soak", &format!("set -e; work soak {samples} {period} >totals"))?;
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
