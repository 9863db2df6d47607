//! What the profiler costs C firmware on a Cortex-M3, with an unwind table, tasks and a clock.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};

use super::{Benchmark, Figure, Peers};
use crate::capi::{self, Library};
use crate::gcc::Gcc;
use crate::guests::x86_64::machine::number_after;
use crate::prof::{self, Capture};
use crate::qemu::Qemu;
use crate::{guests, paths};

pub(super) const BENCHMARK: Benchmark = Benchmark { name: NAME, deterministic: true, measure };

const NAME: &str = "cortex-m-c";
pub(super) const TRIPLE: &str = "thumbv7m-none-eabi";
const FLAGS: &[&str] = &["-mcpu=cortex-m3", "-mthumb", "-ffunction-sections", "-fdata-sections"];
pub(super) const COLLECT: &str = "-Wl,--gc-sections";
const DEPTH: usize = 8;
/// The bytes that the processor itself pushes for an interrupt.
const EXCEPTION_FRAME: f64 = 32.0;

/// An instruction takes 32 ns, and a cycle of the board's counter 40.
const ICOUNT: &str = "shift=5";
const INSTRUCTIONS_PER_CYCLE: f64 = 40.0 / 32.0;

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let library = capi::build(TRIPLE)?;
    let run = |name, flags: &[&str]| {
        Run::new(&link(&library, name, "profiler.c", &[flags, &[COLLECT]].concat())?).context(name)
    };
    let steady = run("one-stack", &[])?;
    let varied = run("varied", &["-DVARIED"])?;
    let text = run("text", &["-DVARIED", "-DTEXT"])?;
    let events = run("events", &["-DVARIED", "-DEVENTS"])?;
    let all = [&steady, &varied, &text, &events];
    let most = |labels: &[&str]| {
        let mut numbers = all.iter().flat_map(|run| labels.iter().map(|label| run.number(label)));
        numbers.try_fold(0.0, |most: f64, number| anyhow::Ok(most.max(number?)))
    };

    for (call, meter) in [("tick", "sample"), ("event", "event"), ("start", "start")]
        .into_iter()
        .chain([("task_created", "created"), ("task_exited", "exited"), ("pump", "pump")])
    {
        expect_stated_stack(call, most(&[&format!("{meter}-stack")])?)?;
    }

    let bare = flash(&link(&library, "without", "no_profiler.c", &["-DVARIED", COLLECT])?)?;
    let added = |elf: &Path| anyhow::Ok(flash(elf)? - bare);
    let uncollected = |name, integration| flash(&link(&library, name, integration, &["-DVARIED"])?);
    let uncollected =
        uncollected("uncollected", "profiler.c")? - uncollected("without", "no_profiler.c")?;

    let instructions = |name, value| Figure::new(format!("C: {name}"), value, "instructions");
    let bytes = |name, value| Figure::new(format!("C: {name}"), value, "bytes");
    Ok(vec![
        instructions("a sample, one stack", steady.mean("sample")?).at_most(800.0),
        instructions("a sample, varied stacks", varied.mean("sample")?).aims_at(800.0),
        instructions("a sample, at worst", varied.worst("sample")?.max(steady.worst("sample")?)),
        instructions("pumping a sample, one stack", steady.pump_per_sample()?).at_most(600.0),
        instructions("pumping a sample, varied stacks", varied.pump_per_sample()?),
        instructions("pumping a sample as text, varied stacks", text.pump_per_sample()?),
        instructions("one call of the pump, at worst", varied.worst("pump")?),
        instructions("a pump with nothing to send", steady.mean("idle-pump")?),
        instructions("initialising and starting", varied.mean("start")?).at_most(50_000.0),
        instructions("a new task and its name", varied.mean("created")?).at_most(600.0),
        instructions("a new task and its name, at worst", varied.worst("created")?),
        instructions("an event that is sampled", events.mean("event")?),
        bytes("flash added, besides the table", added(&varied.capture.elf)?).aims_at(12_288.0),
        bytes("flash added, with the text pump", added(&text.capture.elf)?),
        bytes("flash added, without --gc-sections", uncollected),
        bytes("stack of the interrupt", most(&["sample-stack"])? + EXCEPTION_FRAME).aims_at(320.0),
        bytes("stack of a task call", most(&["created-stack", "exited-stack"])?).at_most(160.0),
        bytes("stack of an event call", events.number("event-stack")?).aims_at(160.0),
        bytes("stack of the pump", varied.pump_stack()?.max(steady.pump_stack()?)).aims_at(384.0),
        bytes("stack of the text pump", text.pump_stack()?),
        bytes("stack of a start or a stop", most(&["start-stack", "stop-stack"])?),
        bytes("a sample on the line, one stack", steady.bytes_per_sample()?),
        bytes("a sample on the line, varied stacks", varied.bytes_per_sample()?),
        bytes("a sample on the line as text, varied stacks", text.bytes_per_sample()?),
    ])
}

/// Fails if a call took more stack than the top of the header gives for it.
fn expect_stated_stack(call: &str, bytes: f64) -> Result<()> {
    let header = fs::read_to_string(capi::header())?;
    let (_, table) = header.split_once("deepest stack").context("the header gives no stacks")?;
    let words = table.split_whitespace().map(|word| word.replace(',', ""));
    let stated = words.skip_while(|word| word != call).find_map(|word| word.parse::<f64>().ok());
    ensure!(
        stated >= Some(bytes),
        "{call} took {bytes} bytes of stack; the header says {stated:?}"
    );
    Ok(())
}

fn link(library: &Library, name: &str, integration: &str, flags: &[&str]) -> Result<PathBuf> {
    link_sources(library, name, &["main.c", "workload.c", integration], flags)
}

/// Leaves `target/guests/cortex-m-c/NAME.elf`.
pub(super) fn link_sources(
    library: &Library,
    name: &str,
    sources: &[&str],
    flags: &[&str],
) -> Result<PathBuf> {
    let directory = paths::root().join("qemu").join(NAME);
    let sources = ["board.c", "meter.c"].iter().chain(sources);
    let elf = guests::directory(NAME)?.join(name).with_extension("elf");
    Gcc::new(TRIPLE)?.link(
        &sources.map(|source| directory.join(source)).collect::<Vec<_>>(),
        &directory.join("link.ld"),
        library,
        &[FLAGS, flags].concat(),
        &elf,
    )?;
    Ok(elf)
}

/// The bytes of code and constants, without the unwind table.
pub(super) fn flash(elf: &Path) -> Result<f64> {
    let bytes = fs::read(elf)?;
    let image = object::File::parse(&*bytes)?;
    let sections = [".text", ".rodata"].into_iter().filter_map(|name| image.section_by_name(name));
    let table = image.symbol_by_name("kernel_prof_unwind_table").map_or(0, |table| table.size());
    Ok((sections.map(|section| section.size()).sum::<u64>() - table) as f64)
}

/// What one build of the firmware printed and sent.
pub(super) struct Run {
    pub(super) capture: Capture,
    console: String,
}

impl Run {
    fn new(elf: &Path) -> Result<Self> {
        let run = Self::boot(elf)?;
        run.check()?;
        Ok(run)
    }

    /// Fails unless the counter counts instructions.
    pub(super) fn boot(elf: &Path) -> Result<Self> {
        prof::fill_unwind_table(elf)?;
        let capture = Capture::new(elf.with_extension("prof"), elf);
        let finished = Qemu::new("arm", 1)?
            .args(["-M", "mps2-an385", "-semihosting", "-icount", ICOUNT, "-kernel"])
            .arg(elf)
            .arg("-serial")
            .arg(format!("file:{}", capture.path.display()))
            .run()?;
        let run = Self { capture, console: finished.success()?.text() };
        fs::write(elf.with_extension("log"), &run.console)?;
        let thousand = run.mean("thousand")?;
        ensure!((thousand - 1000.0).abs() <= 3.0, "1000 instructions were counted as {thousand}");
        Ok(run)
    }

    /// Fails unless the profiler did all of its work.
    fn check(&self) -> Result<()> {
        let (info, taken) = (self.capture.info()?, self.samples()?);
        let is_whole = info["samples"].as_f64() == Some(taken) && info["damaged"] == 0;
        ensure!(is_whole, "the firmware took {taken} samples, and the capture has {info}");
        let folded = self.capture.folded(&["--no-inline"])?;
        let whole = folded.weight(|frames| frames.len() == DEPTH && frames[0] == "task_main");
        let ticks = taken - self.number("event-calls")?;
        ensure!(whole as f64 >= 0.95 * ticks, "only {whole} of {ticks} stacks are {DEPTH} deep");
        Ok(())
    }

    pub(super) fn number(&self, label: &str) -> Result<f64> {
        number_after(&self.console, label)
    }

    fn samples(&self) -> Result<f64> {
        Ok(self.number("unmeasured")?
            + self.number("sample-calls")?
            + self.number("event-calls")?)
    }

    pub(super) fn instructions(&self, meter: &str) -> Result<f64> {
        Ok(self.number(&format!("{meter}-cycles"))? * INSTRUCTIONS_PER_CYCLE)
    }

    pub(super) fn mean(&self, meter: &str) -> Result<f64> {
        Ok(self.instructions(meter)? / self.number(&format!("{meter}-calls"))?)
    }

    pub(super) fn worst(&self, meter: &str) -> Result<f64> {
        self.instructions(&format!("{meter}-most"))
    }

    fn pump_per_sample(&self) -> Result<f64> {
        Ok(self.instructions("pump")? / self.number("sample-calls")?)
    }

    fn pump_stack(&self) -> Result<f64> {
        Ok(self.number("pump-stack")?.max(self.number("last-pump-stack")?))
    }

    fn bytes_per_sample(&self) -> Result<f64> {
        Ok(self.capture.path.metadata()?.len() as f64 / self.samples()?)
    }
}
