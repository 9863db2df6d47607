//! How many lines an integration takes: `profiler.rs`, and every line elsewhere that names it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use xtask::guests::small::footprint::is_integration;
use xtask::paths;

/// Files that are there to test and measure the profiler, and that no port would have.
const HARNESS: [&str; 2] = ["measure.rs", "stepping.rs"];

/// Lines of code, as rustfmt lays them out: not blank ones, and not comments.
fn count(path: &Path) -> Result<usize> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| count(&entry?.path())).sum();
    }
    if HARNESS.iter().any(|name| path.ends_with(name)) {
        return Ok(0);
    }
    let text = fs::read_to_string(path)?;
    let code =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
    let names_the_library = |line: &str| is_integration(line) || line.contains("kernel_prof");
    Ok(code.filter(|line| path.ends_with("profiler.rs") || names_the_library(line)).count())
}

fn expect_at_most(guest: &str, limit: usize) -> Result<()> {
    let lines = count(&paths::root().join("qemu").join(guest).join("src"))?;
    println!("{guest}: {lines} lines");
    assert!((10..=limit).contains(&lines), "the integration takes {lines} lines");
    Ok(())
}

#[test]
fn console_only_integration_takes_at_most_25_lines() -> Result<()> {
    expect_at_most("cortex-m", 25)
}

#[test]
fn full_x86_64_integration_takes_at_most_150_lines() -> Result<()> {
    expect_at_most("x86_64", 150)
}
