//! Measures the project's figures, and keeps the deterministic ones from creeping up.

mod analysis;
mod baseline;
mod cortex_m_c;
mod page;
mod qemu_plugin;
mod schedule;
mod stream;
mod trace;
mod unwind;
mod x86_64;

use anyhow::{Result, ensure};

use crate::testing::Skipped;
use baseline::Baseline;

/// Every benchmark.
#[rustfmt::skip]
const ALL: &[&Benchmark] = &[
    &cortex_m_c::BENCHMARK,
    &trace::BENCHMARK,
    &crate::guests::freertos::figures::BENCHMARK,
    &x86_64::KERNEL_MODE,
    &x86_64::SAMPLING,
    &x86_64::DEMO,
    &stream::BENCHMARK,
    &crate::guests::small::footprint::BENCHMARK,
    &crate::guests::small::footprint::DEVELOPMENT,
    &unwind::WALK,
    &unwind::SIZES,
    &analysis::BENCHMARK,
    &schedule::BENCHMARK,
    &page::BENCHMARK,
    &qemu_plugin::BENCHMARK,
];

/// One measurement, which may yield several figures.
pub struct Benchmark {
    /// What a filter matches.
    pub name: &'static str,
    /// Whether it counts instructions or bytes, so that every run gives the same figures.
    pub deterministic: bool,
    /// Takes the measurement.
    pub measure: fn(Peers) -> Result<Vec<Figure>>,
}

/// Whether the peer is to be measured too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peers {
    /// Run the peer on the same work.
    Measure,
    /// Only our own figures are wanted.
    Skip,
}

/// A measured number. Less is better.
pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    peer: Option<f64>,
    target: Option<f64>,
    /// Whether the target has ever been met. Until then the gate holds the figure to its record.
    is_promised: bool,
}

impl Figure {
    /// A figure, under a name that no other has.
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, peer: None, target: None, is_promised: false }
    }

    /// Sets what the peer took for the same work.
    #[must_use]
    pub fn peer(self, peer: impl Into<Option<f64>>) -> Self {
        Self { peer: peer.into(), ..self }
    }

    /// Sets the most that we want it to be.
    #[must_use]
    pub fn at_most(self, target: impl Into<Option<f64>>) -> Self {
        Self { target: target.into(), is_promised: true, ..self }
    }

    /// The same for a target that has not been met yet. It is shown as missed, and fails no gate.
    #[must_use]
    pub fn aims_at(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// The options of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Options {
    /// Only the benchmarks whose name contains this
    filter: Option<String>,
    /// Measure only counts and sizes, and fail if one misses its target or rises by more than 5%
    #[arg(long)]
    gate: bool,
    /// Measure only counts and sizes, and record them for --gate
    #[arg(long, conflicts_with = "gate")]
    save: bool,
}

/// Measures, prints the table, and checks or records the baseline.
pub fn run(options: &Options) -> Result<()> {
    let counts_only = options.gate || options.save;
    let filter = options.filter.as_deref().unwrap_or_default();
    let is_chosen = |b: &&&Benchmark| b.name.contains(filter) && (b.deterministic || !counts_only);
    let chosen: Vec<_> = ALL.iter().filter(is_chosen).collect();
    ensure!(!chosen.is_empty(), "no benchmark matches {filter:?}");

    let mut is_whole = filter.is_empty();
    let (mut figures, mut failures) = (Vec::new(), Vec::new());
    for Benchmark { name, measure, .. } in chosen {
        eprintln!("xtask: measuring {name}");
        match measure(if counts_only { Peers::Skip } else { Peers::Measure }) {
            Ok(measured) => figures.extend(measured),
            Err(error) if error.is::<Skipped>() => {
                println!("{name} is {error}");
                is_whole = false;
            }
            Err(error) => failures.push(format!("cannot measure {name}: {error:#}")),
        }
    }
    print_table(&figures);
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    if options.gate {
        Baseline::load()?.check(&figures, is_whole)?;
    } else if options.save {
        // A whole run also drops the figures that are no longer measured.
        if is_whole { Baseline::default() } else { Baseline::load()? }.save_with(&figures)?;
    }
    Ok(())
}

fn print_table(figures: &[Figure]) {
    let width = figures.iter().map(|figure| figure.name.len()).max().unwrap_or_default();
    println!("{:width$} {:>10} {:>10} {:>10}  unit", "figure", "ours", "peer", "at most");
    for Figure { name, value, unit, peer, target, .. } in figures {
        let [ours, peer, most] =
            [Some(*value), *peer, *target].map(|v| v.map_or("-".into(), number));
        let verdict = if target.is_some_and(|target| *value > target) { "  MISSED" } else { "" };
        println!("{name:width$} {ours:>10} {peer:>10} {most:>10}  {unit}{verdict}");
    }
    println!("Instructions are counted under emulation; they are not cycles on silicon.");
}

fn number(value: f64) -> String {
    if value >= 100.0 || value.fract() == 0.0 {
        format!("{value:.0}")
    } else {
        format!("{value:.2}")
    }
}
