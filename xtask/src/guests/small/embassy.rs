//! The Rust ports on a Cortex-M3: Embassy, the cortex-m-rt preset, and the transports.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::cortex_m::TRIPLE;
use super::{Board, Language, Profiled, Variant, guest};
use crate::guests::lateness::{self, expect_blame, expect_ns};
use crate::guests::{self, Guest};
use crate::prof::{Folded, expect_share};
use crate::provision::rust::Need;
use crate::testing::Shared;
use crate::{docs, tests};

/// The board.
pub const BOARD: Board = Board {
    name: "embassy",
    language: Language::Rust(TRIPLE),
    architecture: "arm",
    cpus: 1,
    // An instruction takes 64 ns, which is about a cycle of this chip.
    machine: &["-M", "lm3s6965evb", "-semihosting", "-icount", "shift=6"],
    has_profile_line: false,
};

/// The guest.
pub const GUEST: Guest = Guest {
    demo: |capture| Ok(TRACED_BOARD.run(&traced_image()?, capture)?.capture),
    lint: || {
        BOARD.cross(TRIPLE).args(&["--features=trace"]).lint()?;
        super::ports::lint(TRIPLE, &["cortex-m-rt", "embassy,rtt", "embassy,trace"])
    },
    ..guest!(tests![
        tasks_have_their_names_and_shares_though_one_starves_the_pump,
        a_handler_is_neither_a_task_nor_idle,
        the_defaults_fit_a_console,
        the_preset_finds_the_split_and_counts_masked_time,
        a_reader_that_cannot_work_refuses_and_loses_nothing,
        rtt_carries_whole_stacks_beside_defmt_with_the_stack_below_the_data,
        a_poll_that_blocks_is_named_as_the_cause_of_lateness,
        a_misspelt_handler_does_not_compile,
        the_recipes_are_these_firmwares_code,
    ])
};

const SPLIT: &[(&str, f64)] = &[("work_60", 60.0), ("work_30", 30.0), ("work_10", 10.0)];
/// Each firmware works for 24 seconds, at 250 Hz.
const WORK_TICKS: u64 = 6000;

static RUN: Shared<Profiled> =
    Shared::new(|| BOARD.profile(Variant { name: "untraced", ..Variant::PLAIN }));
static BARE: Shared<Profiled> = Shared::new(|| profile("bare", false));

const TRACED_BOARD: Board = Board { has_profile_line: true, ..BOARD };

/// The demonstration's firmware.
fn traced_image() -> Result<PathBuf> {
    let built = BOARD.cross(TRIPLE).args(&["--features=trace", "--bin=late"]).build()?;
    guests::publish(BOARD.name, &built.join("late"), "kernel.elf")
}

/// Runs one of the guest's other programs.
fn profile(program: &str, has_profile_line: bool) -> Result<Profiled> {
    let built = BOARD.cross(TRIPLE).build()?.join(program);
    let elf = guests::publish(BOARD.name, &built, &format!("{program}.elf"))?;
    Board { has_profile_line, ..BOARD }.run(&elf, &elf.with_extension("prof"))
}

fn expect_all_work(ticks: u64) -> Result<()> {
    ensure!(ticks.abs_diff(WORK_TICKS) < WORK_TICKS / 20, "the work has {ticks} ticks");
    Ok(())
}

/// Fails unless the ring did fill, and yet a sample stands for every tick.
fn expect_only_skipped_ticks(run: &Profiled) -> Result<()> {
    let info = run.capture.info()?;
    ensure!(info["estimated"].as_u64() > Some(0), "the ring never filled: {info}");
    ensure!(info["lost"] == info["estimated"] && info["damaged"] == 0, "ticks are missing: {info}");
    Ok(())
}

/// Fails unless each function's stacks all begin with its root.
fn expect_roots(folded: &Folded, roots: &[(&str, &str)]) -> Result<()> {
    for (function, root) in roots {
        let rooted = Folded(folded.0.iter().filter(|(it, _)| it[0] == *root).cloned().collect());
        let (all, placed) = (folded.under(function), rooted.under(function));
        ensure!(all > 0 && placed == all, "{placed} of {function}'s {all} ticks are under {root}");
    }
    Ok(())
}

fn tasks_have_their_names_and_shares_though_one_starves_the_pump() -> Result<()> {
    let run = RUN.get()?;
    let folded = run.capture.folded(&["--task-names"])?;
    folded.expect_shares(SPLIT)?;
    expect_all_work(SPLIT.iter().map(|(name, _)| folded.under(name)).sum())?;
    expect_roots(&folded, &[("work_60", "blocker"), ("work_30", "filter"), ("work_10", "sensor")])?;
    expect_only_skipped_ticks(run)
}

fn a_handler_is_neither_a_task_nor_idle() -> Result<()> {
    let folded = RUN.get()?.capture.folded(&["--task-names"])?;
    expect_roots(&folded, &[("handler_work", "[interrupt]")])?;
    // Of the session's 31.2 seconds, the work takes 24, and the handler and the profiler about 1.4.
    expect_share("idle", folded.under("[idle]"), folded.total(), 18.5)
}

fn the_defaults_fit_a_console() -> Result<()> {
    const HALF_THE_LINE: u64 = 115_200 / 10 / 2;
    let run = RUN.get()?;
    let samples = run.capture.info()?["samples"].as_u64().unwrap_or(0).max(1);
    let rate = std::fs::metadata(&run.capture.path)?.len() * 250 / samples;
    ensure!(rate <= HALF_THE_LINE, "250 samples take {rate} bytes");
    Ok(())
}

fn the_preset_finds_the_split_and_counts_masked_time() -> Result<()> {
    let run = BARE.get()?;
    let folded = run.capture.folded(&["--no-inline"])?;
    // Masked time goes to the code that unmasks.
    folded.expect_shares(&[("work_60", 60.0), ("masked", 30.0), ("work_10", 10.0)])?;
    let parts = ["work_60", "masked", "work_10"];
    expect_all_work(parts.iter().map(|part| folded.under_path(&["round", part])).sum())?;
    run.expect_no_loss()
}

fn a_reader_that_cannot_work_refuses_and_loses_nothing() -> Result<()> {
    let run = BARE.get()?;
    ensure!(run.count("refusals")? == 3);
    run.expect_no_loss()
}

fn rtt_carries_whole_stacks_beside_defmt_with_the_stack_below_the_data() -> Result<()> {
    let run = profile("rtt", true)?;
    let folded = run.capture.folded(&["--no-inline"])?;
    folded.expect_shares(SPLIT)?;
    let whole = |(work, _): &(&str, f64)| folded.under_path(&["__cortex_m_rt_main", "round", work]);
    expect_all_work(SPLIT.iter().map(whole).sum())?;
    // defmt ends each message with a zero.
    let messages = run.console.split('\0').filter(|message| !message.is_empty()).count();
    ensure!(messages == 1000, "the log has {messages} of its 1000 messages");
    expect_only_skipped_ticks(&run)
}

fn a_poll_that_blocks_is_named_as_the_cause_of_lateness() -> Result<()> {
    let elf = traced_image()?;
    let capture = TRACED_BOARD.run(&elf, &elf.with_file_name("late.prof"))?.capture;
    let latency = lateness::answer(&capture, "latency")?;
    let control = lateness::named(&latency["tasks"], "control")?;
    expect_ns("control's worst lateness", &control["worst_ns"], 13e6)?;
    expect_blame(&control["worst"]["causes"][0], "logger", "erase_flash")?;
    ensure!(control["median_ns"].as_u64() < Some(200_000), "control is mostly late: {control}");

    // It preempts that poll, and is woken every 20 ms of the 10.1 seconds.
    let sensor = lateness::named(&latency["tasks"], "sensor")?;
    let wakes = sensor["count"].as_u64().unwrap_or(0);
    ensure!((504..=507).contains(&wakes), "sensor was woken {wakes} times");
    ensure!(sensor["worst_ns"].as_u64() < Some(500_000), "sensor is late: {sensor}");

    let step = lateness::named(&latency["spans"], "control step")?;
    ensure!(step["met"].as_u64() >= Some(500) && step["missed"] == 0, "the steps are {step}");
    Ok(())
}

fn a_misspelt_handler_does_not_compile() -> Result<()> {
    let mut cargo = BOARD.cross(TRIPLE).command("build", Need::Build)?;
    let output = cargo.args(["--release", "--example=misspelt"]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(errors.contains("named `TIMER1A` found"), "the compiler said:\n{errors}");
    Ok(())
}

fn the_recipes_are_these_firmwares_code() -> Result<()> {
    let sources = ["src/main.rs", "src/bin/bare.rs", "src/bin/rtt/main.rs", "src/bin/late.rs"];
    docs::expect_code_from("firmware.md", &sources.map(|file| BOARD.directory().join(file)))
}
