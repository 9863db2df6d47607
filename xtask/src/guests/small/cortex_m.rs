//! RTIC firmware on a Cortex-M3, with the profile in its console log.

use anyhow::{Result, ensure};

use super::footprint::profiler_links_without_a_panic;
use super::{Board, Language, Profiled, Variant, expect_split, guest};
use crate::guests::Guest;
use crate::testing::Shared;
use crate::tests;

pub(super) const TRIPLE: &str = "thumbv7m-none-eabi";

/// The board.
pub const BOARD: Board = Board {
    name: "cortex-m",
    language: Language::Rust(TRIPLE),
    architecture: "arm",
    cpus: 1,
    // An instruction takes 16 ns, as on a microcontroller.
    machine: &["-M", "lm3s6965evb", "-semihosting", "-icount", "shift=4"],
    has_profile_line: false,
};

/// The guest.
pub const GUEST: Guest = guest!(tests![
    split_is_found_in_a_handler_a_lock_and_a_task,
    log_and_profile_share_the_uart_without_loss,
    samples_inside_the_lock_are_flagged_as_masked,
    profiler_links_without_a_panic,
]);

static RUN: Shared<Profiled> = Shared::new(|| BOARD.profile(Variant::PLAIN));

fn split_is_found_in_a_handler_a_lock_and_a_task() -> Result<()> {
    let folded = RUN.get()?.capture.folded(&["--no-inline"])?;
    // The three interrupts are those that RTIC runs the tasks from.
    expect_split(&folded, [&["SSI0", "work_60"], &["QEI0", "work_30"], &["TIMER_0A", "work_10"]])
}

fn log_and_profile_share_the_uart_without_loss() -> Result<()> {
    let run = RUN.get()?;
    let logged = run.console.lines().filter(|&line| line == "another 100 rounds are done").count();
    ensure!(logged == 8, "the log has {logged} of its 8 lines");
    run.expect_no_loss()
}

fn samples_inside_the_lock_are_flagged_as_masked() -> Result<()> {
    let capture = &RUN.get()?.capture;
    let (masked, locked) =
        (capture.info()?["masked"].as_u64().unwrap_or(0), capture.folded(&[])?.under("work_30"));
    ensure!(
        masked.abs_diff(locked) <= locked / 50,
        "{masked} are masked, and {locked} in the lock"
    );
    Ok(())
}
