//! The host's time and memory, beside Linux perf's on the same file.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{Benchmark, Figure, Peers};
use crate::process::Run;
use crate::{cargo, linux_perf, paths, prof, provision};

pub const BENCHMARK: Benchmark = Benchmark { name: "analysis", deterministic: false, measure };

const SAMPLES: u64 = 1_000_000;
const HZ: u32 = 25_000;
const MILLISECONDS: u32 = 42_000;
/// How often the samples are repeated in the long file.
const REPEATS: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub seconds: f64,
    /// User and system time, of all threads.
    pub cpu_seconds: f64,
    pub mebibytes: f64,
}

/// A shell line, the program that is its `$0`, and the file that is its `$1`.
type Job<'a> = (&'a str, &'a Path, &'a Path);

fn cost((line, program, data): Job<'_>) -> Result<Cost> {
    let log = paths::output("bench")?.join("time");
    Command::new(provision::program("time", "time")?)
        .args(["-f", "%e %U %S %M", "-o"])
        .arg(&log)
        .args(["bash", "-o", "pipefail", "-c", &format!("{line} > /dev/null")])
        .args([program, data])
        .read()?;
    let text = fs::read_to_string(&log)?;
    let figures = text.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [seconds, user, system, kibibytes] = figures[..] else { bail!("time printed {text:?}") };
    Ok(Cost { seconds, cpu_seconds: user + system, mebibytes: kibibytes / 1024.0 })
}

/// Each job's quickest run. They take turns, since a shared machine's speed drifts.
pub(super) fn best_costs<const N: usize>(rounds: usize, jobs: [Job<'_>; N]) -> Result<[Cost; N]> {
    let mut best = [Cost { seconds: f64::MAX, cpu_seconds: 0.0, mebibytes: 0.0 }; N];
    for _ in 0..rounds {
        for (best, job) in best.iter_mut().zip(jobs) {
            let run = cost(job)?;
            if run.seconds < best.seconds {
                *best = run;
            }
        }
    }
    Ok(best)
}

fn samples(prof: &Path, data: &Path) -> Result<u64> {
    let info = Command::new(prof).args(["info", "--json"]).arg(data).read()?;
    serde_json::from_str::<serde_json::Value>(&info)?["samples"].as_u64().context("no samples")
}

/// Copies a `perf.data` file with its data section repeated: more samples of the same stacks.
fn repeat(data: &Path, copy: &mut File) -> Result<()> {
    const DATA_SECTION: usize = 40;
    const FEATURES: std::ops::Range<usize> = 72..104;
    let mut bytes = fs::read(data)?;
    let word = |bytes: &[u8], at: usize| bytes[at..at + 8].try_into().map(usize::from_le_bytes);
    let (start, size) = (word(&bytes, DATA_SECTION)?, word(&bytes, DATA_SECTION + 8)?);
    let features: u32 = bytes[FEATURES].iter().map(|byte| byte.count_ones()).sum();
    let offsets = (0..features as usize).map(|feature| start + size + 16 * feature);
    for at in offsets.chain([DATA_SECTION + 8]) {
        let moved = word(&bytes, at)? + (REPEATS - 1) * size;
        bytes[at..at + 8].copy_from_slice(&moved.to_le_bytes());
    }
    copy.write_all(&bytes[..start])?;
    (0..REPEATS).try_for_each(|_| copy.write_all(&bytes[start..start + size]))?;
    copy.write_all(&bytes[start + size..])?;
    Ok(copy.sync_all()?)
}

/// A `perf.data` file with a million samples, or a few more.
pub fn million_samples() -> Result<PathBuf> {
    let prof = prof::release_binary()?;
    let recording = provision::cached("perf-data-million", |directory| {
        eprintln!("xtask: recording a million samples with perf");
        let mut milliseconds = MILLISECONDS;
        // The kernel may throttle perf, so a short recording is made again, longer.
        for _ in 0..3 {
            // Without debug information, or `perf script` would spend its time in addr2line.
            let count = samples(prof, &linux_perf::record(directory, &[], HZ, milliseconds)?)?;
            if count >= SAMPLES {
                return Ok(());
            } else if count < SAMPLES / 4 {
                break;
            }
            milliseconds = (f64::from(milliseconds) * 1.05 * SAMPLES as f64 / count as f64) as u32;
        }
        bail!("the kernel throttled perf: raise kernel.perf_event_max_sample_rate")
    })?;
    let data = recording.join("perf.data");
    let (count, megabytes) = (samples(prof, &data)?, fs::metadata(&data)?.len() / 1_000_000);
    eprintln!("xtask: {count} samples in {megabytes} MB");
    Ok(data)
}

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let inferno = provision::cached("inferno", |directory| {
        eprintln!("xtask: building inferno-collapse-perf");
        let install = ["install", "inferno@0.12.8", "--bin", "inferno-collapse-perf", "--root"];
        cargo::command().args(install).arg(directory).read().map(drop)
    })?;
    let (data, prof) = (million_samples()?, prof::release_binary()?);
    let count = samples(prof, &data)?;

    let mut long = tempfile::NamedTempFile::new_in(paths::output("bench")?)?;
    repeat(&data, long.as_file_mut())?;
    ensure!(samples(prof, long.path())? == REPEATS as u64 * count, "the long file is wrong");

    const REPORT: &str = r#""$0" report "$1""#;
    const PERF_REPORT: &str = r#""$0" report --stdio --no-children -g none -i "$1""#;
    let perf = provision::program("perf", "linux-perf")?;
    let [our_report, report, long] = best_costs(
        5,
        [(REPORT, prof, &data), (PERF_REPORT, &perf, &data), (REPORT, prof, long.path())],
    )?;
    let collapse = inferno.join("bin/inferno-collapse-perf");
    let [our_folded, folded] = best_costs(
        2,
        [
            (r#""$0" export -f folded "$1""#, prof, &data),
            (r#"perf script -i "$1" | "$0""#, &collapse, &data),
        ],
    )?;

    let beside = |name: &str, ours: f64, peer: f64, unit, divisor: Option<f64>| {
        Figure::new(name, ours, unit).peer(peer).at_most(divisor.map(|divisor| peer / divisor))
    };
    Ok(vec![
        beside("flat report, 1M samples", our_report.seconds, report.seconds, "s", Some(3.0)),
        beside("its CPU time", our_report.cpu_seconds, report.cpu_seconds, "s", None),
        beside("its peak memory", our_report.mebibytes, report.mebibytes, "MiB", Some(2.0)),
        beside("folded stacks, 1M samples", our_folded.seconds, folded.seconds, "s", Some(15.0)),
        beside("their CPU time", our_folded.cpu_seconds, folded.cpu_seconds, "s", None),
        Figure::new("flat report, 10M samples", long.seconds, "s")
            .at_most(REPEATS as f64 * our_report.seconds),
        Figure::new("peak memory, 10M samples of the same stacks", long.mebibytes, "MiB")
            .at_most(1.1 * our_report.mebibytes),
    ])
}
