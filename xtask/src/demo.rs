//! The main job, end to end: boot, profile, print the top functions, draw a flame graph.

use anyhow::Result;

use crate::guests::Guest;
use crate::paths;
use crate::process::Run;

const REPORT_LINES: usize = 30;

/// Runs the demonstration of one guest.
pub fn run(guest: &Guest) -> Result<()> {
    let directory = paths::output("demo")?;
    let capture = (guest.demo)(&directory.join("capture.prof"))?;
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
