//! The port, and true shares under the conditions that bend a profile.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::image::{Board, Image, TEXT};
use super::{BUSY, PLAIN, Run, Scenario, Settings};
use crate::prof::{self, Capture, Folded};
use crate::testing::Test;
use crate::{docs, paths, tests};

pub const TESTS: &[Test] = tests![
    split_is_found_under_each_tasks_name,
    every_stack_is_whole_and_none_is_lost,
    short_lived_tasks_keep_their_names_and_trace_macros_still_run,
    hog_that_starves_the_pump_keeps_its_share,
    line_that_carries_a_quarter_keeps_the_shares,
    interrupt_over_the_idle_task_is_its_own_root,
    console_that_another_task_splits_is_read,
    riscv_has_the_split_under_each_tasks_name,
    misspelt_handler_is_reported_after_the_link,
    manual_shows_the_files_that_are_built,
];

/// The functions whose instructions the firmware counts.
const COUNTED: [&str; 6] = ["work_60", "work_30", "work_10", "hog", "radio_receive", "[idle]"];

/// Fails unless each counted function's share of all ticks is within 3 points of the truth.
fn expect_true_shares(run: &Run, folded: &Folded) -> Result<()> {
    let share = |name| 100.0 * folded.under(name) as f64 / folded.total() as f64;
    let mut worst: f64 = 0.0;
    let mut table = String::new();
    for function in COUNTED {
        let (shown, truth) = (share(function), run.true_share(function)?);
        worst = worst.max((shown - truth).abs());
        if truth > 0.0 {
            table += &format!("{function} {shown:.1}% of a true {truth:.1}%, ");
        }
    }
    print!("{table}[lost] {:.1}% ", share("[lost]"));
    let (ticks, due) = (folded.total() as f64, run.number("milliseconds")?);
    ensure!((ticks / due - 1.0).abs() < 0.03, "{ticks} ticks in {due} ms");
    ensure!(worst <= 3.0, "a share is {worst:.1} points off: {table}");
    Ok(())
}

fn by_task(capture: &Capture) -> Result<Folded> {
    capture.folded(&["--task-names", "--no-inline"])
}

fn stacks(capture: &Capture) -> Result<Folded> {
    capture.folded(&["--no-inline"])
}

fn count(capture: &Capture, field: &str) -> Result<f64> {
    capture.info()?[field].as_f64().with_context(|| format!("prof info has no {field}"))
}

fn expect_split_by_task(run: &Run) -> Result<()> {
    expect_true_shares(run, &stacks(&run.capture)?)?;
    let folded = by_task(&run.capture)?;
    for (task, work) in [("filter", "work_60"), ("control", "work_30"), ("checksum", "work_10")] {
        let placed = folded.under_path(&[task, &format!("{task}_task"), work]);
        let all = folded.under(work);
        ensure!(placed == all, "only {placed} of {all} in {work} are under the task {task}");
    }
    Ok(())
}

fn split_is_found_under_each_tasks_name() -> Result<()> {
    let run = BUSY.get()?;
    ensure!(run.number("tasks")? >= 20.0, "the firmware has too few tasks");
    expect_split_by_task(run)
}

fn every_stack_is_whole_and_none_is_lost() -> Result<()> {
    let capture = &BUSY.get()?.capture;
    // The pump is the least urgent task, so the ring may thin out its samples now and then.
    let (lost, estimated) = (count(capture, "lost")?, count(capture, "estimated")?);
    ensure!(lost == estimated && lost < 50.0, "{lost} were skipped, and {estimated} estimated");
    ensure!(count(capture, "damaged")? == 0.0);
    for (frames, ticks) in stacks(capture)?.0 {
        let root = frames[0].as_str();
        let is_root = root.ends_with("_task")
            || ["[idle]", "[interrupt]", "[switch]", "prvTimerTask"].contains(&root);
        let is_whole = is_root && !frames.iter().any(|frame| frame == "[gap]");
        ensure!(is_whole, "{ticks} ticks have the stack {}", frames.join(";"));
    }
    Ok(())
}

fn short_lived_tasks_keep_their_names_and_trace_macros_still_run() -> Result<()> {
    let run = BUSY.get()?;
    let folded = by_task(&run.capture)?;
    let named = ["errand-odd", "errand-even"].map(|task| folded.under_path(&[task, "errand_task"]));
    let all = folded.under("errand_task");
    ensure!(
        !named.contains(&0) && named.iter().sum::<u64>() == all,
        "{named:?} of {all} have a name"
    );
    let (made, ended) = (run.number("traced-creations")?, run.number("traced-deletions")?);
    ensure!(ended >= 39.0 && made - ended == run.number("tasks")?, "{made} made, {ended} ended");
    Ok(())
}

fn hog_that_starves_the_pump_keeps_its_share() -> Result<()> {
    let settings = Settings { scenario: Scenario::Hog, seconds: 18, ..Settings::DEFAULT };
    let run = settings.run(PLAIN.get()?, "hog")?;
    ensure!(run.true_share("hog")? > 30.0, "the hog did not run for a third of the time");
    ensure!(count(&run.capture, "samples")? < 13_000.0, "the pump was not starved");
    expect_true_shares(&run, &stacks(&run.capture)?)
}

fn line_that_carries_a_quarter_keeps_the_shares() -> Result<()> {
    let needed = fs::metadata(&BUSY.get()?.capture.path)?.len() as u32 / Settings::DEFAULT.seconds;
    // Whether the samples fall into step with the work depends on the speed.
    for line_bytes_per_second in [needed * 3 / 10, needed / 4] {
        let settings = Settings { seconds: 40, line_bytes_per_second, ..Settings::DEFAULT };
        let run = settings.run(PLAIN.get()?, "slow-line")?;
        let carried = 100.0 * count(&run.capture, "samples")? / run.number("milliseconds")?;
        print!("{carried:.0}% of the samples carried, ");
        ensure!(carried < 30.0, "the line was not in the way");
        expect_true_shares(&run, &stacks(&run.capture)?)?;
    }
    Ok(())
}

fn interrupt_over_the_idle_task_is_its_own_root() -> Result<()> {
    let run =
        Settings { scenario: Scenario::Radio, ..Settings::DEFAULT }.run(PLAIN.get()?, "radio")?;
    ensure!(run.true_share("radio_receive")? > 19.0 && run.true_share("[idle]")? > 50.0);
    expect_true_shares(&run, &stacks(&run.capture)?)?;
    let folded = by_task(&run.capture)?;
    let is_handler =
        |frames: &[String]| frames == ["[interrupt]", "radio_handler", "radio_receive"];
    let (apart, all) = (folded.weight(is_handler), folded.under("radio_receive"));
    ensure!(apart == all, "only {apart} of the handler's {all} ticks are apart from every task");
    Ok(())
}

fn console_that_another_task_splits_is_read() -> Result<()> {
    let settings = Settings { scenario: Scenario::SharedConsole, ..Settings::DEFAULT };
    let run = settings.run(&Image::build(Board::Mps2, "text", &[TEXT])?, "console")?;
    // The firmware has also sent each line, whole, through its other serial port.
    let whole = &run.capture;
    let shared = Capture::new(whole.path.with_extension("log"), &whole.elf);
    let lines = fs::read_to_string(&whole.path)?;
    let split = lines.lines().filter(|line| !run.console.contains(line)).count();
    ensure!(split > 0 && split >= lines.lines().count() / 100, "only {split} lines were split");

    let read = 100.0 * count(&shared, "samples")? / count(whole, "samples")?;
    print!("{split} lines split, {read:.1}% of the samples read, ");
    ensure!((90.0..=100.0).contains(&read), "{read:.1}% of the samples were read");
    let sent: HashMap<_, _> = by_task(whole)?.0.into_iter().collect();
    for (frames, ticks) in shared.folded(&["--task-names", "--no-inline", "--hide-lost"])?.0 {
        let most = sent.get(&frames).copied().unwrap_or(0);
        ensure!(ticks <= most, "{} has {ticks} ticks, and {most} were sent", frames.join(";"));
    }
    expect_true_shares(&run, &stacks(&shared)?)
}

fn riscv_has_the_split_under_each_tasks_name() -> Result<()> {
    let image = Image::build(Board::Virt, "riscv32", &[TEXT])?;
    expect_split_by_task(&Settings::DEFAULT.run(&image, "riscv32")?)
}

fn misspelt_handler_is_reported_after_the_link() -> Result<()> {
    let misspelt = ["-DTIMER0_Handler=Timer0_Handler", "-Wl,--defsym=TIMER0_Handler=0"];
    let misspelt = Image::build(Board::Mps2, "misspelt", &misspelt)?;
    for (image, is_misspelt) in [(&misspelt, true), (PLAIN.get()?, false)] {
        let mut prof = Command::new(prof::binary()?);
        let output = prof.arg("unwind-table").arg(&image.elf).args(["-o", "/dev/null"]).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let has_warned = said.contains("nothing calls the FreeRTOS port's handler");
        ensure!(output.status.success() && has_warned == is_misspelt, "prof said:\n{said}");
    }
    Ok(())
}

fn manual_shows_the_files_that_are_built() -> Result<()> {
    let guest = paths::root().join("qemu/freertos");
    let mut built = String::new();
    for file in
        ["FreeRTOSConfig.h", "mps2/profiler.c", "virt/profiler.c", "CMakeLists.txt", "late.c"]
    {
        built += &fs::read_to_string(guest.join(file))?;
    }
    let blocks =
        [docs::code_blocks("freertos.md", "c")?, docs::code_blocks("freertos.md", "cmake")?]
            .concat();
    ensure!(blocks.len() == 6, "the manual has {} blocks of code", blocks.len());
    let unindented = |text: &str| text.lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
    for block in blocks {
        ensure!(
            unindented(&built).contains(&unindented(&block)),
            "this is not in {}:\n{block}",
            guest.display()
        );
    }
    Ok(())
}
