//! What trace events cost C firmware on a Cortex-M3.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cortex_m_c::{COLLECT, Run, TRIPLE, flash, link_sources};
use super::{Benchmark, Figure, Peers};
use crate::process::Run as _;
use crate::{capi, prof};

pub(super) const BENCHMARK: Benchmark = Benchmark { name: "trace", deterministic: true, measure };

/// The firmware's meters of events, each with any number of calls.
const METERS: [&str; 4] = ["switch", "wake", "other", "wait"];

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let library = capi::build(TRIPLE)?;
    let link = |name, flag| link_sources(&library, name, &["trace.c"], &[flag, COLLECT]);
    let run = |name, flag| checked(Run::boot(&link(name, flag)?)?).context(name);
    let (plain, stacks) = (run("trace", "-DNO_STACKS")?, run("trace-stacks", "-DSTACKS")?);
    let untraced = flash(&link("untraced", "-DUNTRACED")?)?;

    let events = events(&plain)?;
    let all_instructions = ["switch", "wake", "other"].map(|meter| plain.instructions(meter));
    let mean = all_instructions.into_iter().sum::<Result<f64>>()? / events;
    let line = |run: &Run| anyhow::Ok(run.capture.path.metadata()?.len() as f64);
    let per_event = line(&plain)? / events;
    let per_stack = (line(&stacks)? - line(&plain)?) / stacks.number("wait-calls")?;
    let stack = plain.number("switch-stack")?.max(plain.number("other-stack")?);

    let instructions = |name, value| Figure::new(format!("trace: {name}"), value, "instructions");
    let bytes = |name, value| Figure::new(format!("trace: {name}"), value, "bytes");
    Ok(vec![
        instructions("an event", mean).at_most(120.0),
        instructions("a switch", plain.mean("switch")?).at_most(120.0),
        instructions("a wake-up", plain.mean("wake")?).at_most(120.0),
        instructions("an event while switched off", plain.mean("off")? / 10.0).at_most(10.0),
        instructions("a wait with its stack", stacks.mean("wait")?),
        instructions("pumping an event", plain.instructions("pump")? / events),
        bytes("an event on the line", per_event).at_most(6.0),
        bytes("a wait's stack on the line", per_stack),
        bytes("stack of an event", stack),
        bytes("stack of a wait with its stack", stacks.number("wait-stack")?),
        bytes("flash added", flash(&plain.capture.elf)? - untraced),
        bytes("flash added, with stacks", flash(&stacks.capture.elf)? - untraced),
    ])
}

fn events(run: &Run) -> Result<f64> {
    METERS.iter().map(|meter| run.number(&format!("{meter}-calls"))).sum()
}

/// Fails unless every event that was timed is in the capture, and every stack is whole.
fn checked(run: Run) -> Result<Run> {
    let dump = Command::new(prof::binary()?).arg("dump").arg(&run.capture.path).read()?;
    let count = |part: &str| dump.lines().filter(|line| line.contains(part)).count() as f64;
    // The engine adds one that says which task runs.
    let (found, made) = (count(" time: ") - 1.0, events(&run)?);
    ensure!(found == made, "the firmware made {made} events, and the capture has {found}");
    let (whole, walked) = (count("end: complete"), run.number("wait-calls")?);
    ensure!(whole == walked, "only {whole} of {walked} waits have a whole stack");
    let latency = run.capture.command(&["latency"])?.read()?;
    ensure!(latency.contains("before_sample"), "the interrupt lacks its handler's name: {latency}");
    Ok(run)
}
