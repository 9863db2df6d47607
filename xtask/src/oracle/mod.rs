//! Guest tests that check the shown stack at every instruction, through the program in
//! `xtask/oracle`.

mod shapes;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
pub use shapes::lint;

use crate::guests::small::{Board, Variant, aarch64, cortex_m, cortex_m4f, riscv64};
use crate::guests::x86_64::image;
use crate::guests::x86_64::machine::{Machine, Outcome};
use crate::testing::Test;
use crate::{prof, tests};

/// The oracle's tests.
pub const TESTS: &[Test] = tests![
    x86_64_stacks_are_exact_with_frame_pointers,
    x86_64_stacks_are_exact_by_table,
    cortex_m_stacks_are_exact,
    cortex_m4f_stacks_are_exact,
    aarch64_stacks_are_exact,
    riscv64_stacks_are_exact,
];

fn x86_64_stacks_are_exact_with_frame_pointers() -> Result<()> {
    judge_x86_64("frame pointers", image::KERNEL.get()?)
}

fn x86_64_stacks_are_exact_by_table() -> Result<()> {
    judge_x86_64("table", image::KERNEL_WITHOUT_FRAME_POINTERS.get()?)
}

fn cortex_m_stacks_are_exact() -> Result<()> {
    let board = &cortex_m::BOARD;
    run_together([step_shapes(board, &shapes::CORTEX_M, true)?])
}

fn cortex_m4f_stacks_are_exact() -> Result<()> {
    let board = &cortex_m4f::BOARD;
    run_together([
        step_shapes(board, &shapes::CORTEX_M4F, false)?,
        step_guest(board, &["kernel_prof_tick", "kernel_prof_pump", "choose_task"])?,
    ])
}

fn aarch64_stacks_are_exact() -> Result<()> {
    let board = &aarch64::BOARD;
    run_together([
        step_shapes(board, &shapes::AARCH64, true)?,
        step_shapes(board, &shapes::AARCH64, false)?,
    ])
}

fn riscv64_stacks_are_exact() -> Result<()> {
    let board = &riscv64::BOARD;
    run_together([
        step_shapes(board, &shapes::RISCV64, true)?,
        step_shapes(board, &shapes::RISCV64, false)?,
        step_guest(board, &["profiler_timer_interrupt", "kernel_prof_read"])?,
    ])
}

fn judge_x86_64(mode: &str, kernel: &Path) -> Result<()> {
    let (outcome, program) = step_x86_64(kernel)?;
    let mut oracle = oracle()?;
    oracle.args(["traced", &format!("x86_64, {mode}")]).arg(outcome.directory.join("line"));
    oracle.arg(kernel).arg(program);
    run_together([oracle])
}

/// Has the x86_64 guest step through the shapes, with its kernel above its link address.
pub fn step_x86_64(kernel: &Path) -> Result<(Outcome, PathBuf)> {
    let program = shapes::X86_64.build(true)?;
    let mut machine = Machine::new(1, &["step", "source=none", "slide"]);
    (machine.kernel, machine.programs) = (Some(kernel.into()), vec![program.clone()]);
    Ok((machine.run("oracle", "oracle")?, program))
}

/// The shapes on a guest's machine. A build with frame pointers is walked both ways.
fn step_shapes(board: &Board, target: &shapes::Target, frame_pointers: bool) -> Result<Command> {
    let build = if frame_pointers { "with" } else { "without" };
    let title = format!("{}, shapes built {build} frame pointers", board.name);
    let options = if frame_pointers { vec!["--frame-pointers"] } else { Vec::new() };
    step(board, &title, &target.build(frame_pointers)?, &options)
}

/// Calls of some of a guest's own functions.
fn step_guest(board: &Board, functions: &[&str]) -> Result<Command> {
    let options: Vec<&str> = functions.iter().flat_map(|name| ["--function", name]).collect();
    step(board, &format!("{}, the guest", board.name), &board.build(Variant::PLAIN)?, &options)
}

fn step(board: &Board, title: &str, elf: &Path, options: &[&str]) -> Result<Command> {
    let mut oracle = oracle()?;
    oracle.args(["stepped", title, board.name]).arg(elf).args(options);
    Ok(oracle)
}

fn oracle() -> Result<Command> {
    prof::companion("examples/oracle")
}

/// Runs oracles side by side. They print their scores; what QEMU says is shown only on failure.
fn run_together<const N: usize>(oracles: [Command; N]) -> Result<()> {
    let running = oracles.map(|mut oracle| oracle.stderr(Stdio::piped()).spawn());
    for output in running.map(|child| child?.wait_with_output()) {
        let output = output?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
