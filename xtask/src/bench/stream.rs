//! The native stream's size for a real kernel's stacks.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Benchmark, Figure, Peers};
use crate::process::Run;
use crate::prof::Capture;
use crate::{paths, prof};

pub(super) const BENCHMARK: Benchmark = Benchmark { name: "stream", deterministic: true, measure };

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let packed = paths::reference("linux-stacks.txt.gz")?;
    let stacks = Command::new("gzip").arg("-dc").arg(packed).read()?;
    let directory = paths::output("bench")?;
    let (input, capture) =
        (directory.join("linux-stacks.txt"), directory.join("linux-stacks.prof"));
    fs::write(&input, &stacks)?;
    let output = prof::companion("simulator")?.stdin(File::open(&input)?).output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the simulator failed:\n{stderr}");
    fs::write(&capture, &output.stdout)?;

    let samples = stacks.lines().count();
    let info = Capture::new(capture, "").info()?;
    ensure!(info["samples"] == samples && info["damaged"] == 0, "of {samples} samples: {info}");
    let bytes = output.stdout.len() as f64 / samples as f64;
    let state: f64 = stderr.lines().last().unwrap_or_default().parse()?;
    Ok(vec![
        Figure::new("a sample of Linux's stacks", bytes, "bytes").at_most(11.0),
        Figure::new("the encoder's cache for them", state, "bytes").at_most(16384.0),
    ])
}
