//! The native stream on one CPU, where every load has an exact true profile.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::super::machine::{Machine, Outcome};
use super::{count, expect_balance, expect_contains, expect_split, stacks};
use crate::process::Run;
use crate::prof::{self, expect_share, is_named};
use crate::testing::{Shared, Test};
use crate::tests;

pub(super) const TESTS: &[Test] = tests![
    boot_session_samples_at_one_kilohertz,
    kernel_stacks_sit_on_their_user_stacks,
    sample_in_system_call_entry_has_its_user_stack,
    idle_time_is_flagged_and_can_be_hidden,
    nmi_flags_the_samples_of_masked_code,
    task_woken_by_each_tick_gets_its_true_share,
    fixed_interval_falls_into_step_with_the_tick,
    process_tree_gives_the_true_ps_table,
    program_loaded_at_two_bases_has_the_same_stacks,
    wild_user_frames_reveal_no_kernel_memory,
];

static BOOT: Shared<Outcome> = Shared::new(|| {
    let script = "set -e
        work repeat 200 split | prof background --format native
        prof record -o calls -p 20 work repeat 300 short-calls
        prof record -o idle work repeat 300 mostly-idle
        prof record -o masked work repeat 300 masked
        prof record -o ticked work repeat 14000 after-each-tick
        prof record -o lockstep --fixed-interval work repeat 1000 after-each-tick
        prof record -o family -p 100 work family >ids
        prof record -o bases sh -c 'work repeat 100 spin; work repeat 100 spin; true'
        prof record -o wild -p 20 work repeat 1000 wild-frames";
    Machine::new(1, &[]).run("native", script)
});

fn boot_session_samples_at_one_kilohertz() -> Result<()> {
    // The load lasts 2 s.
    let (samples, lost) = expect_balance(&BOOT.get()?.capture("background")?)?;
    ensure!((1950..2050).contains(&samples) && lost == 0, "{samples} samples, {lost} lost");
    Ok(())
}

fn kernel_stacks_sit_on_their_user_stacks() -> Result<()> {
    let stacks = stacks(&BOOT.get()?.capture("background")?, &[])?;
    expect_split(&stacks, 100)?;
    let from_user = ["work::main", "loads::repeat", "loads::split", "trap_entry", "dispatch"];
    let joined = stacks.under_path(&from_user);
    ensure!(
        joined >= stacks.under("workload::split"),
        "only {joined} stacks cross the system call"
    );
    Ok(())
}

fn sample_in_system_call_entry_has_its_user_stack() -> Result<()> {
    let stacks = stacks(&BOOT.get()?.capture("calls")?, &["--comm", "work"])?;
    for stub in ["system_call_entry", "trap_entry"] {
        let in_stub = |frames: &[String]| frames.last().is_some_and(|frame| frame == stub);
        let all = stacks.weight(in_stub);
        let whole = stacks.weight(|frames| {
            matches!(frames, [.., a, b, _] if in_stub(frames) && is_named(a, "repeat") && is_named(b, "short_calls"))
        });
        // The others are the C library's calls at the start, and ticks.
        ensure!(
            all >= 30 && whole * 100 >= all * 97,
            "{whole} of {all} in {stub} have their callers"
        );
    }
    Ok(())
}

fn idle_time_is_flagged_and_can_be_hidden() -> Result<()> {
    let capture = BOOT.get()?.capture("idle")?;
    let (info, shown) = (capture.info()?, stacks(&capture, &[])?);
    expect_share("the idle flag", count(&info, "idle")?, count(&info, "samples")?, 90.0)?;
    expect_share("[idle]", shown.under("[idle]"), shown.total(), 90.0)?;
    for (options, top) in [(["--idle", "show"], "[idle]"), (["--idle", "hide"], "mostly_idle")] {
        let report = capture.report(&[options[0], options[1], "--no-inline"])?;
        let first = report["rows"][0]["name"].as_str().unwrap_or_default();
        ensure!(is_named(first, top), "with {options:?} the top function is {first}");
    }
    Ok(())
}

fn nmi_flags_the_samples_of_masked_code() -> Result<()> {
    let capture = BOOT.get()?.capture("masked")?;
    let (info, stacks) = (capture.info()?, stacks(&capture, &[])?);
    stacks.expect_shares(&[("workload::critical", 50.0), ("workload::open", 50.0)])?;
    ensure!(count(&info, "masked")?.abs_diff(stacks.under("workload::critical")) <= 10, "{info}");
    Ok(())
}

fn task_woken_by_each_tick_gets_its_true_share() -> Result<()> {
    let stacks = stacks(&BOOT.get()?.capture("ticked")?, &[])?;
    expect_share("the task", stacks.under("after_each_tick"), stacks.total(), 30.0)
}

fn fixed_interval_falls_into_step_with_the_tick() -> Result<()> {
    let capture = BOOT.get()?.capture("lockstep")?;
    let stacks = stacks(&capture, &[])?;
    let percent = 100 * stacks.under("after_each_tick") / stacks.total();
    ensure!(!(5..95).contains(&percent), "the task has {percent}%, so the test shows no bias");
    expect_contains(&capture.report(&[])?["warnings"].to_string(), "not randomised")
}

fn process_tree_gives_the_true_ps_table() -> Result<()> {
    let outcome = BOOT.get()?;
    let table = outcome.capture("family")?.command(&["ps"])?.read()?;
    ensure!(table.starts_with("  pid parent   cpu_time      %      % flags argv\n"), "{table}");
    let id = |role| outcome.number("ids", role);
    let expected = [
        (id("executed")?, id("parent")?, 50.0, "      work repeat 500 spin"),
        (id("forked")?, id("parent")?, 25.0, "    T renamed"),
        (id("grandchild")?, id("forked")?, 15.0, "    T renamed"),
        // prof forks the command, and has the id before it.
        (id("parent")?, id("parent")? - 1.0, 10.0, "      work family"),
    ];
    let (mut rows, mut cumulative) = (table.lines().skip(1), 0.0);
    for (pid, parent, percent, rest) in expected {
        let (numbers, text) =
            rows.next().and_then(|row| row.split_at_checked(38)).context(table.clone())?;
        let numbers =
            numbers.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        cumulative += percent;
        ensure!(
            numbers[..2] == [pid, parent] && text == rest,
            "{pid} should be {rest:?}:\n{table}"
        );
        // The whole run lasts a second.
        let errors =
            [numbers[2] / 10_000.0 - percent, numbers[3] - percent, numbers[4] - cumulative];
        ensure!(
            errors.iter().all(|error| error.abs() <= 2.0),
            "{pid} should have {percent}%:\n{table}"
        );
    }
    ensure!(rows.any(|row| row.starts_with("    0 ")), "pid 0 is not listed:\n{table}");
    Ok(())
}

fn program_loaded_at_two_bases_has_the_same_stacks() -> Result<()> {
    let capture = BOOT.get()?.capture("bases")?;
    let dump = Command::new(prof::binary()?).arg("dump").arg(&capture.path).read()?;
    let mappings: BTreeSet<_> = dump.lines().filter(|line| line.contains("/bin/work")).collect();
    ensure!(mappings.len() >= 2, "the program was mapped once: {mappings:?}");
    let stacks = stacks(&capture, &[])?;
    let is_leaf =
        |frames: &[String]| frames.last().is_some_and(|frame| is_named(frame, "one_millisecond"));
    // Each run has about 100.
    let heaviest =
        stacks.0.iter().filter(|(frames, _)| is_leaf(frames)).map(|&(_, weight)| weight).max();
    ensure!(
        heaviest.is_some_and(|weight| weight >= 150),
        "the two runs give {heaviest:?} in one stack"
    );
    Ok(())
}

fn wild_user_frames_reveal_no_kernel_memory() -> Result<()> {
    /// A return address that the program writes into its own memory.
    const PLANTED: &str = "0x1234";
    let capture = BOOT.get()?.capture("wild")?;
    expect_balance(&capture)?;
    let stacks = stacks(&capture, &["--plain-stacks"])?;
    ensure!(
        stacks.under_path(&["with_frame", "trap_entry"]) > 100 && stacks.under("with_frame") > 1000
    );
    for (frames, _) in &stacks.0 {
        if let Some(innermost) = frames.iter().rposition(|frame| is_named(frame, "with_frame")) {
            let is_own = |frame: &String| {
                ["[gap]", PLANTED].contains(&frame.as_str()) || is_named(frame, "with_frame")
            };
            let is_sound =
                frames[..innermost].iter().all(is_own) || frames.iter().any(|f| f == "work::main");
            ensure!(is_sound, "the walk followed a wild pointer: {frames:?}");
        }
    }
    Ok(())
}
