//! `prof diff` as a guard, on runs of one load.

use std::process::Command;

use anyhow::{Result, ensure};

use super::super::machine::{Machine, Outcome};
use crate::testing::{Shared, Test};
use crate::{prof, tests};

pub(super) const TESTS: &[Test] =
    tests![build_is_no_different_from_itself, load_that_is_5_percent_slower_fails_the_check];

static BOOT: Shared<Outcome> = Shared::new(|| {
    let script = "set -e
        for run in 0 1 2 3 4 5 6; do prof record -o same$run -p 100 work repeat 60 split; done
        for run in 0 1 2; do prof record -o slow$run -p 100 work repeat 63 split; done";
    Machine::new(1, &[]).run("diff", script)
});

/// The exit status and the last line of a check.
fn check(before: [usize; 3], after: &[String], has_names: bool) -> Result<(Option<i32>, String)> {
    let (boot, mut command) = (BOOT.get()?, Command::new(prof::binary()?));
    command.args(["diff", "--absolute", "--check", "--no-inline", "--plain-stacks"]);
    for (side, runs) in
        [("--before", &before.map(|run| format!("same{run}"))[..]), ("--after", after)]
    {
        command.arg(side);
        for run in runs {
            command.arg(boot.capture(run)?.path);
        }
    }
    // Without the kernel's file each of its addresses is a row, so there are many to allow for.
    if has_names {
        command.arg("--elf").arg(boot.capture("same0")?.elf);
    }
    let output = command.arg("--root").args(boot.capture("same0")?.root).output()?;
    let table = String::from_utf8_lossy(&output.stdout);
    Ok((output.status.code(), table.lines().last().unwrap_or_default().to_owned()))
}

fn build_is_no_different_from_itself() -> Result<()> {
    // Twenty ways to take three runs for each side, out of seven.
    let mut verdicts = Vec::new();
    for index in 0..20 {
        let run = |place: usize| (index % 7 + place * (1 + index / 7)) % 7;
        let after = [3, 4, 5].map(|at| format!("same{}", run(at)));
        verdicts.push(check([0, 1, 2].map(run), &after, false)?);
    }
    let has_none = |line: &str| line.starts_with("verdict: un"); // Unchanged, or unsure.
    verdicts.retain(|(status, line)| *status != Some(0) || !has_none(line));
    ensure!(verdicts.len() <= 1, "{verdicts:?}");
    Ok(())
}

fn load_that_is_5_percent_slower_fails_the_check() -> Result<()> {
    let slow = [0, 1, 2].map(|run| format!("slow{run}"));
    let (_, line) = check([0, 1, 2], &slow, false)?;
    ensure!(line.starts_with("verdict: unsure") || line.starts_with("verdict: worse"), "{line}");
    let (status, line) = check([0, 1, 2], &slow, true)?;
    ensure!(status == Some(3) && line.starts_with("verdict: worse: the busy time"), "{line}");
    Ok(())
}
