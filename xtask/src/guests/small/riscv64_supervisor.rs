//! A RISC-V supervisor kernel that masks its interrupts, with each source of `ports/riscv`.

use anyhow::{Context, Result, ensure};

use super::{Board, Language, Profiled, Variant, expect_split, guest};
use crate::guests::Guest;
use crate::provision::{self, backports};
use crate::tests;

/// The board.
pub const BOARD: Board = Board {
    name: "riscv64-supervisor",
    language: Language::C(
        "riscv64gc-unknown-none-elf",
        &["-march=rv64gc", "-mabi=lp64d", "-mcmodel=medany"],
    ),
    architecture: "riscv64",
    cpus: 1,
    machine: &["-M", "virt", "-bios", "none", "-icount", "shift=5"],
    has_profile_line: false,
};

/// The guest.
pub const GUEST: Guest = guest!(tests![
    the_preset_finds_stacks_and_code_by_the_page_table,
    machine_timer_sees_masked_code,
    sbi_events_see_masked_code
]);

fn the_preset_finds_stacks_and_code_by_the_page_table() -> Result<()> {
    let flags = &["-DPRESET", "-DKERNEL_PROF_RISCV_HZ=1000", "-fno-omit-frame-pointer"];
    expect_known_profile(&BOARD.profile(Variant { name: "preset", flags, inputs: &[] })?)
}

fn machine_timer_sees_masked_code() -> Result<()> {
    expect_known_profile(&BOARD.profile(Variant::PLAIN)?)
}

fn sbi_events_see_masked_code() -> Result<()> {
    let flags = &["-DUNDER_SBI", "-Wl,--defsym=load_address=0x80200000"];
    let elf = BOARD.build(Variant { name: "under-sbi", flags, inputs: &[] })?;
    let firmware =
        backports::opensbi(&provision::program("qemu-system-riscv64", "qemu-system-misc")?)?;
    let machine = &["-M", "virt", "-cpu", "rv64,sscofpmf=true", "-icount", "shift=5"];
    let board = Board { machine, ..BOARD };
    let qemu = board.qemu(&elf)?.arg("-bios").arg(firmware);
    expect_known_profile(&board.run_in(qemu, &elf, &elf.with_extension("prof"))?)
}

fn expect_known_profile(run: &Profiled) -> Result<()> {
    let (folded, path) = (run.capture.folded(&[])?, |caller, work| ["main", caller, work]);
    expect_split(
        &folded,
        [&path("parse", "work_60"), &path("route", "work_30"), &path("reply", "work_10")],
    )?;
    let report = run.capture.report(&[])?;
    let masked = report["masked_percent"].as_f64().context("the masked share is not given")?;
    let truth = 100.0 - 100.0 * folded.under("work_30") as f64 / folded.total() as f64;
    ensure!((masked - truth).abs() < 0.5, "{masked:.1}% is masked, and should be {truth:.1}%");
    run.expect_whole_stacks(&["supervisor"], &[])?;
    run.expect_no_loss()
}
