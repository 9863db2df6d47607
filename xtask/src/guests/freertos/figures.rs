//! What the whole profiler costs FreeRTOS firmware, at 1 kHz on a Cortex-M3 of 31 MIPS.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};

use super::image::{Board, Image, TRACE, WITHOUT_PROFILER};
use super::{BUSY, NAME, Scenario, Settings, TRACED, traced};
use crate::bench::{Benchmark, Figure, Peers};

/// The processor's time, the line, and memory.
pub const BENCHMARK: Benchmark = Benchmark { name: NAME, deterministic: true, measure };

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let with = BUSY.get()?;
    let bare = Image::build(Board::Mps2, "without", &[WITHOUT_PROFILER])?;
    let without = Settings::DEFAULT.run(&bare, "without")?;
    // The other tasks do the same work in both, so what the profiler takes is missing from idle.
    let taken = without.milliseconds_in("[idle]")? - with.milliseconds_in("[idle]")?;

    let info = with.capture.info()?;
    let samples = info["samples"].as_f64().context("prof info has no samples")?;
    let due = with.number("milliseconds")?;
    ensure!(samples > 0.97 * due, "only {samples} samples were sent in {due} ms");
    let sampling = with.number("sampler-nanoseconds")? / 1e6;
    let sent = with.capture.path.metadata()?.len() as f64;
    let ((flash, ram), (bare_flash, bare_ram)) = (sizes(&with.capture.elf)?, sizes(&bare.elf)?);
    let bytes = |name, value| Figure::new(format!("FreeRTOS: {name}"), value, "bytes");
    Ok(vec![
        Figure::new("FreeRTOS: the whole profiler at 1 kHz", 100.0 * taken / due, "% of the CPU")
            .at_most(6.0),
        Figure::new("FreeRTOS: its interrupt alone", 100.0 * sampling / due, "% of the CPU"),
        bytes("a sample on the line, with all else", sent / samples).at_most(11.0),
        bytes("flash added, besides the table", flash - bare_flash),
        bytes("RAM added, besides the pump task", ram - bare_ram),
        bytes("stack of the pump task", with.number("pump-stack")?),
    ]
    .into_iter()
    .chain(traced(&bare)?)
    .collect())
}

/// The same tasks and traffic, with less periodic work: BUSY would leave no time for a trace.
fn traced(bare: &Image) -> Result<Vec<Figure>> {
    let light = Settings { scenario: Scenario::Light, seconds: 3, ..Settings::DEFAULT };
    let without = light.run(bare, "light-without")?;
    let lean = ["-DKERNEL_PROF_TRACE_TICK=0", "-DKERNEL_PROF_WAIT_STACKS=0", TRACE];
    let lean = Image::build(Board::Mps2, "traced-lean", &lean)?;
    let mut figures = Vec::new();
    for (what, image) in [("traced", TRACED.get()?), ("traced without ticks or stacks", &lean)] {
        let with = light.run(image, "light")?;
        let (events, due) = (traced::events(&with.capture)?, with.number("milliseconds")?);
        let taken = without.milliseconds_in("[idle]")? - with.milliseconds_in("[idle]")?;
        let sent = with.capture.path.metadata()?.len() as f64;
        let figure =
            |name, value, unit| Figure::new(format!("FreeRTOS, {what}: {name}"), value, unit);
        figures.extend([
            figure("the whole profiler", 100.0 * taken / due, "% of the CPU"),
            figure("events", 1000.0 * events.len() as f64 / due, "a second"),
            figure("the line", 1000.0 * sent / due, "bytes a second"),
        ]);
    }
    Ok(figures)
}

/// An image's flash without the unwind table, and its RAM.
fn sizes(elf: &Path) -> Result<(f64, f64)> {
    let bytes = fs::read(elf)?;
    let image = object::File::parse(&*bytes)?;
    let size = |name| image.section_by_name(name).map_or(0, |section| section.size());
    let table = image.symbol_by_name("kernel_prof_unwind_table").map_or(0, |table| table.size());
    Ok(((size(".text") + size(".data") - table) as f64, (size(".data") + size(".bss")) as f64))
}
