//! The host's time and memory for ten million trace events, and how they grow.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::analysis::best_costs;
use super::{Benchmark, Figure, Peers};
use crate::process::Run;
use crate::{cargo, paths, prof};

pub const BENCHMARK: Benchmark = Benchmark { name: "schedule", deterministic: false, measure };

const EVENTS: u64 = 10_000_000;
/// How many times shorter the capture is with which the growth is compared.
const FACTOR: u64 = 10;

fn write_capture(events: u64, prof: &Path) -> Result<tempfile::NamedTempFile> {
    let file = tempfile::NamedTempFile::new_in(paths::output("bench")?)?;
    let run = ["run", "--quiet", "--package=xtask", "--example=busy-trace", "--"];
    cargo::command().args(run).arg(events.to_string()).arg(file.path()).run()?;
    let waits = Command::new(prof).args(["waits", "--json"]).arg(file.path()).read()?;
    let waits: serde_json::Value = serde_json::from_str(&waits)?;
    ensure!(waits["events"].as_u64() >= Some(events), "the capture has too few events");
    ensure!(waits["inversions"][0]["count"].as_u64() > Some(0), "it has no inversion to find");
    Ok(file)
}

fn measure(_: Peers) -> Result<Vec<Figure>> {
    const WAITS: &str = r#""$0" waits "$1""#;
    let prof = prof::release_binary()?;
    let (long, short) = (write_capture(EVENTS, prof)?, write_capture(EVENTS / FACTOR, prof)?);
    let [waits, latency, short] = best_costs(
        3,
        [
            (WAITS, prof, long.path()),
            (r#""$0" latency "$1""#, prof, long.path()),
            (WAITS, prof, short.path()),
        ],
    )?;
    Ok(vec![
        Figure::new("waits, 10M events", waits.seconds, "s").at_most(5.0),
        Figure::new("latency, 10M events", latency.seconds, "s").at_most(5.0),
        Figure::new("waits, 10M events: CPU time", waits.cpu_seconds, "s"),
        Figure::new("waits, 10M events: memory", waits.mebibytes, "MiB"),
        Figure::new("waits, 1M events: CPU time", short.cpu_seconds, "s"),
        Figure::new("waits, 1M events: memory", short.mebibytes, "MiB"),
    ])
}
