//! What the profiler adds to the RTIC firmware.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};

use super::cortex_m::{BOARD, TRIPLE};
use super::{Variant, with_frame_pointers};
use crate::bench::{Benchmark, Figure, Peers};
use crate::process::Run;
use crate::provision::rust::Need;
use crate::{guests, paths};

/// Flash, RAM and stack.
pub const BENCHMARK: Benchmark = Benchmark { name: "cortex-m-size", deterministic: true, measure };

/// The instructions that a build without optimisation takes.
pub const DEVELOPMENT: Benchmark =
    Benchmark { name: "cortex-m-development", deterministic: true, measure: development };

const MEASURING: [&str; 2] = ["--features", "measure"];

/// Whether a line outside `profiler.rs` is part of the integration.
fn is_integration(line: &str) -> bool {
    line.contains("profiler") || line.contains("kernel-prof")
}

fn measure(_: Peers) -> Result<Vec<Figure>> {
    let (with, without) = (sizes(&BOARD.build(Variant::PLAIN)?)?, sizes(&without_profiler()?)?);
    let inputs = &["--features", "profiler-tasks"];
    let with_tasks = sizes(&BOARD.build(Variant { name: "tasks", flags: &[], inputs })?)?;
    let dumped = sizes(&only_dumped()?)?;
    let painted = BOARD.profile(Variant { name: "measure", flags: &[], inputs: &MEASURING })?;
    profiler_links_without_a_panic()?;
    println!("RTIC firmware: the link shows that sampling, control and the pump hold no panic");
    let bytes = |name: &str, value: u64| {
        Figure::new(format!("RTIC firmware: {name}"), value as f64, "bytes")
    };
    Ok(vec![
        bytes("flash added", with.0 - without.0).aims_at(6144.0),
        bytes("flash added, with tasks and a clock", with_tasks.0 - without.0).aims_at(8192.0),
        bytes("flash added, as a flight recorder that is only dumped", dumped.0 - without.0)
            .at_most(4096.0),
        bytes("RAM added, with the ring", with.1 - without.1).at_most(2048.0),
        bytes("interrupt stack", painted.count("tick stack")?).at_most(256.0),
        bytes("stack of the pump", painted.count("pump stack")?),
    ])
}

fn development(_: Peers) -> Result<Vec<Figure>> {
    // Cargo's `dev` settings, put on `release` so that the macros are not compiled again.
    const UNOPTIMISED: &[&str] = &[
        "--config=profile.release.opt-level=0",
        "--config=profile.release.lto=false",
        "--config=profile.release.debug-assertions=true",
        "--config=profile.release.overflow-checks=true",
        "--config=profile.release.build-override.debug-assertions=false",
        "--config=profile.release.build-override.overflow-checks=false",
    ];
    const OUR_CRATE_OPTIMISED: &[&str] =
        &["--config=profile.release.package.kernel-prof.opt-level=3"];
    let builds: [(&str, &str, &[&[&str]]); 3] = [
        ("release", "release build", &[]),
        ("development", "development build", &[UNOPTIMISED]),
        ("mixed", "development build, kernel-prof optimised", &[UNOPTIMISED, OUR_CRATE_OPTIMISED]),
    ];
    let mut figures = Vec::new();
    for (name, title, settings) in builds {
        let example = BOARD.cross(TRIPLE).args(&["--example", "cost"]).args(&settings.concat());
        let built = example.build()?.join("examples/cost");
        let elf = guests::publish(BOARD.name, &built, &format!("cost-{name}.elf"))?;
        let run = BOARD.run(&elf, &elf.with_extension("log"))?;
        for (label, what) in [("sample", "a sample"), ("pump", "pumping it as text")] {
            let count = run.count(label)? as f64;
            figures.push(Figure::new(format!("Rust, {title}: {what}"), count, "instructions"));
        }
    }
    Ok(figures)
}

/// An image's flash and RAM.
fn sizes(elf: &Path) -> Result<(u64, u64)> {
    let bytes = fs::read(elf)?;
    let image = object::File::parse(&*bytes)?;
    let sum = |names: &[&str]| {
        names.iter().filter_map(|name| Some(image.section_by_name(name)?.size())).sum()
    };
    Ok((sum(&[".vector_table", ".text", ".rodata", ".data"]), sum(&[".data", ".bss", ".uninit"])))
}

/// Builds a copy of the firmware that lacks `profiler.rs`, every line that names it, and the
/// dependency. That it builds shows that those lines are the whole integration.
fn without_profiler() -> Result<PathBuf> {
    edited("guest-without", &[], |line| (!is_integration(line)).then(|| line.to_owned()))
}

/// Builds a copy that starts a flight recorder, and has no pump.
fn only_dumped() -> Result<PathBuf> {
    let elf = edited("guest-dumped", &["src/profiler.rs"], |line| {
        let manifest = format!("{}/kernel-prof", paths::root().display());
        let line = line.replace("../../kernel-prof", &manifest);
        (!line.contains(".pump_text("))
            .then(|| line.replace("PROFILER.start(", "PROFILER.start_overwriting("))
    })?;
    let bytes = fs::read(&elf)?;
    let image = object::File::parse(&*bytes)?;
    let has = |part| image.symbols().any(|it| it.name().is_ok_and(|name| name.contains(part)));
    ensure!(has("make_room") && !has("Frame"), "it must link the recorder, and not the encoder");
    Ok(elf)
}

/// Builds a copy of the firmware and of `more` files, with what `edit` makes of each line.
fn edited(name: &str, more: &[&str], edit: impl Fn(&str) -> Option<String>) -> Result<PathBuf> {
    let copy = paths::output(format!("guests/cortex-m/{name}"))?;
    fs::create_dir_all(copy.join("src"))?;
    fs::copy(BOARD.directory().join("Cargo.lock"), copy.join("Cargo.lock"))?;
    let files = ["Cargo.toml", "build.rs", "src/main.rs", "src/board.rs", "src/workload.rs"];
    for file in files.iter().chain(more) {
        let text = fs::read_to_string(BOARD.directory().join(file))?;
        let kept: String = text.split_inclusive('\n').filter_map(&edit).collect();
        fs::write(copy.join(file), kept.replace("guest-cortex-m", name))?;
    }
    Ok(with_frame_pointers(copy, TRIPLE).build()?.join(name))
}

/// Links the example whose panic handler calls a function that does not exist.
pub(super) fn profiler_links_without_a_panic() -> Result<()> {
    let example = BOARD.cross(TRIPLE).args(&["--example", "no_panic"]);
    example.build()?;
    let control = example.args(&MEASURING).command("build", Need::Build)?.arg("--release").read();
    let is_refused = control
        .is_err_and(|error| error.to_string().contains("undefined symbol: something_can_panic"));
    ensure!(is_refused, "the link does not notice a panic");
    Ok(())
}
