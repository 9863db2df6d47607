//! The main job, end to end: boot, profile, print the top functions, draw a flame graph.

use std::thread;

use anyhow::Result;

use crate::guests::Guest;
use crate::process::Run;
use crate::{paths, prof};

const REPORT_LINES: usize = 30;
const TRACE_ROWS: &str = "5";

/// Runs the demonstration of one guest.
pub fn run(guest: &Guest) -> Result<()> {
    let directory = paths::output("demo")?;
    prof::choose_lean_binary();
    let capture = thread::scope(|scope| {
        // The guest's builds often keep only one core busy. An error shows when `prof` is used.
        scope.spawn(prof::binary);
        (guest.demo)(&directory.join("capture.prof"))
    })?;
    let info = capture.info()?;
    // A guest may go on to sessions of other kinds, such as a histogram, which has no stacks.
    let section = info["events"][0]["section"].to_string();
    let options = ["--no-inline", "--section", &section];
    let report = capture.command(&["report"])?.args(options).read()?;
    println!();
    for line in report.lines().take(REPORT_LINES) {
        println!("{line}");
    }
    if info["trace_events"].as_u64() > Some(0) {
        for command in ["waits", "latency"] {
            let answer = capture.command(&[command, "-n", TRACE_ROWS])?.read()?;
            println!("\n$ prof {command}\n{}", answer.trim_end());
        }
    }
    let title = format!("kernel-prof: the {} guest", guest.name);
    let graph = directory.join("flamegraph.svg");
    // Some ports announce no tasks, and `prof` names them from the image.
    let tasks = capture.report(&["--by", "task-name", "--section", &section]).unwrap_or_default();
    let mut names = tasks["rows"].as_array().into_iter().flatten().map(|row| row["name"].as_str());
    let task_names = names.any(|name| name.is_some_and(|name| !name.starts_with('[')));
    let task_names = task_names.then_some("--task-names");
    let mut draw = capture.command(&["flamegraph", "--title", &title])?;
    draw.args(options).args(task_names).arg("-o").arg(&graph).run()?;
    println!("\ncapture:     {}\nflame graph: {}", capture.path.display(), graph.display());
    Ok(())
}
