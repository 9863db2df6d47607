//! An aarch64 kernel with hardware counters. Each of its sessions is a section of one capture.

use std::fs;

use anyhow::{Result, ensure};
use object::{Object, ObjectSymbol};

use super::{Board, Language, Profiled, Variant, expect_split, guest};
use crate::guests::Guest;
use crate::prof::Folded;
use crate::testing::Shared;
use crate::tests;

/// The board.
pub const BOARD: Board = Board {
    name: "aarch64",
    language: Language::Rust("aarch64-unknown-none-softfloat"),
    architecture: "aarch64",
    cpus: 1,
    machine: &["-M", "virt,gic-version=2", "-cpu", "cortex-a53", "-semihosting"],
    has_profile_line: false,
};

/// The guest.
pub const GUEST: Guest = guest!(tests![
    timer_finds_the_split_under_the_true_callers,
    cycle_counter_finds_the_split_under_the_true_callers,
    plain_handler_finds_the_split_from_its_own_frame,
    hundred_million_events_give_a_thousand_samples,
    prescaler_divides_the_cycle_samples_by_64,
    counting_mode_counts_and_takes_no_samples,
    shortest_period_leaves_time_for_work,
    what_the_counters_lack_is_refused,
    histogram_resolves_two_far_apart_ranges,
]);

static RUN: Shared<Profiled> = Shared::new(|| BOARD.profile(Variant::PLAIN));

/// What each session of `sessions.rs` runs, in instructions. Under icount, also in cycles.
const LOAD: u64 = 100_000_000;
const PATHS: [&[&str]; 3] = [
    &["main", "run_all", "run", "serve", "parse", "work_60"],
    &["main", "run_all", "run", "serve", "route", "work_30"],
    &["main", "run_all", "run", "serve", "reply", "work_10"],
];

fn section(id: u32, event: &str) -> Result<Folded> {
    RUN.get()?.capture.folded(&["--section", &id.to_string(), "--event", event])
}

fn expect_within_1_percent(what: &str, found: u64, expected: u64) -> Result<()> {
    ensure!(found.abs_diff(expected) <= expected / 100, "{what}: {found}, and not {expected}");
    Ok(())
}

fn timer_finds_the_split_under_the_true_callers() -> Result<()> {
    expect_split(&section(1, "clock")?, PATHS)?;
    RUN.get()?.expect_no_loss()
}

fn cycle_counter_finds_the_split_under_the_true_callers() -> Result<()> {
    expect_split(&section(6, "cycles")?, PATHS)
}

fn plain_handler_finds_the_split_from_its_own_frame() -> Result<()> {
    let folded = section(10, "clock")?;
    expect_split(&folded, [&["work_60"], &["work_30"], &["work_10"]])?;
    // Without the link register, the rare sample in a prologue or an epilogue lacks its caller.
    for path in PATHS {
        let all = folded.under(path[path.len() - 1]);
        expect_within_1_percent(&path.join(";"), folded.under_path(path), all)?;
    }
    Ok(())
}

fn hundred_million_events_give_a_thousand_samples() -> Result<()> {
    let alone = [(2, "cycles"), (3, "instruction")];
    let together = [(4, "cycles"), (4, "instruction")];
    let raw = [(5, "r8"), (5, "r11")];
    for (id, event) in [alone, together, raw].concat() {
        expect_within_1_percent(
            &format!("{event} in section {id}"),
            section(id, event)?.total(),
            1000,
        )?;
    }
    Ok(())
}

fn prescaler_divides_the_cycle_samples_by_64() -> Result<()> {
    let (plain, prescaled) = (section(6, "cycles")?.total(), section(7, "cycles")?.total());
    // So many samples add to the cycles: each interrupt's way in and out is counted.
    let cycles = RUN.get()?.count("section 6 event 0")?;
    ensure!(cycles.abs_diff(LOAD) < LOAD / 50, "the load took {cycles} cycles");
    expect_within_1_percent("samples without the prescaler", plain, cycles / 10_007)?;
    expect_within_1_percent("prescaled samples", prescaled, LOAD / 10_007 / 64)?;
    expect_within_1_percent("the prescaled count", RUN.get()?.count("section 7 event 0")?, LOAD)
}

fn counting_mode_counts_and_takes_no_samples() -> Result<()> {
    let run = RUN.get()?;
    for label in ["event 0 running", "event 0", "event 1 running", "event 1"] {
        expect_within_1_percent(label, run.count(&format!("section 8 {label}"))?, LOAD)?;
    }
    let refusal = section(8, "cycles").err().map(|error| format!("{error:#}")).unwrap_or_default();
    ensure!(refusal.contains("no samples in section 8"), "the counting session: {refusal:?}");
    Ok(())
}

fn shortest_period_leaves_time_for_work() -> Result<()> {
    let (samples, count) = (section(9, "instruction")?, RUN.get()?.count("section 9 event 1")?);
    ensure!(count < 3_000_000, "a million instructions of work took {count}");
    expect_within_1_percent("samples", samples.total(), count / 256)
}

fn what_the_counters_lack_is_refused() -> Result<()> {
    for line in ["cache misses: Err(Unsupported)", "seven counters: Err(BadEventCount)"] {
        ensure!(RUN.get()?.console.contains(line), "the guest did not print {line:?}");
    }
    Ok(())
}

fn histogram_resolves_two_far_apart_ranges() -> Result<()> {
    let image = fs::read(&RUN.get()?.capture.elf)?;
    let image = object::File::parse(&*image)?;
    let address = |name: &str| {
        image.symbols().find(|s| s.name().is_ok_and(|n| n.contains(name))).map(|s| s.address())
    };
    ensure!(address("work_30") == Some(0x1000) && address("work_60") >= Some(0x4200_0000));

    let hits = section(11, "clock")?;
    expect_split(&hits, [&["work_60"], &["work_30"], &["work_10"]])?;
    ensure!(hits.under_path(&["parse", "work_60"]) == 0, "a histogram has no callers");
    let in_the_load = ["work_60", "work_30", "work_10"].map(|work| hits.under(work)).iter().sum();
    expect_within_1_percent(
        "hits in the load",
        in_the_load,
        RUN.get()?.count("section 11 event 0")?,
    )
}
