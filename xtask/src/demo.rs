//! The main job, end to end: boot, profile, print the top functions, draw a flame graph.

use std::thread;

use anyhow::Result;

use crate::guests::Guest;
use crate::process::Run;
use crate::{paths, prof};

const REPORT_LINES: usize = 30;

/// Runs the demonstration of one guest.
pub fn run(guest: &Guest) -> Result<()> {
    let directory = paths::output("demo")?;
    prof::choose_lean_binary();
    let capture = thread::scope(|scope| {
        // The guest's builds often keep only one core busy. An error shows when `prof` is used.
        scope.spawn(prof::binary);
        (guest.demo)(&directory.join("capture.prof"))
    })?;
    println!();
    for line in capture.command(&["report", "--no-inline"])?.read()?.lines().take(REPORT_LINES) {
        println!("{line}");
    }
    let title = format!("kernel-prof: the {} guest", guest.name);
    let graph = directory.join("flamegraph.svg");
    capture
        .command(&["flamegraph", "--no-inline", "--title", &title])?
        .arg("-o")
        .arg(&graph)
        .run()?;
    println!("\ncapture:     {}\nflame graph: {}", capture.path.display(), graph.display());
    Ok(())
}
