//! What the port reports with `KERNEL_PROF_TRACE`.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::image::{Board, Image, TEXT, TRACE};
use super::{Run, Scenario, Settings, TRACED};
use crate::gcc::Gcc;
use crate::guests::lateness::{self, expect_blame, expect_ns};
use crate::process::Run as _;
use crate::prof::{self, Capture};
use crate::testing::{Shared, Test};
use crate::{docs, paths, tests};

pub const TESTS: &[Test] = tests![
    every_way_to_block_has_its_object_and_waker,
    riscv_has_every_way_to_block_too,
    waits_have_their_stacks_with_an_fpu_and_frame_pointers,
    hook_that_is_taken_is_named_by_the_build,
    inversion_and_missed_deadline_have_their_lengths_and_culprits,
    the_manuals_commands_lead_to_both_culprits,
    riscv_has_the_inversion_and_the_deadline_too,
    fine_clock_keeps_time_at_the_edge_of_a_tick,
    fine_clock_keeps_time_through_tickless_idle,
];

const BLOCKING: Settings =
    Settings { scenario: Scenario::Blocking, seconds: 1, ..Settings::DEFAULT };

static LATE: Shared<Run> = Shared::new(|| Settings::LATE.run(TRACED.get()?, "late"));

static RISCV: Shared<Image> =
    Shared::new(|| Image::build(Board::Virt, "riscv32-traced", &[TRACE, TEXT]));

/// A capture's events in short words, such as `wake waiter Task`. It fails if any were lost.
pub fn events(capture: &Capture) -> Result<Vec<String>> {
    let dump = Command::new(prof::binary()?).arg("dump").arg(&capture.path).read()?;
    let field = |line: &str, name: &str| {
        let (_, rest) = line.split_once(&format!(" {name}: ")).unwrap_or_default();
        rest.split(' ').next().unwrap_or_default().to_owned()
    };
    let tasks = dump.lines().filter(|line| line.starts_with("[TASK]"));
    let names: HashMap<_, _> = tasks.map(|it| (field(it, "serial"), field(it, "name"))).collect();
    let mut events = Vec::new();
    for line in dump.lines() {
        let task = names.get(&field(line, "serial")).map_or("?", String::as_str);
        let name = line.split_once(" name: ").map_or("-", |(_, name)| name);
        let kind =
            line.split(' ').next().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
        ensure!(kind != "gap" || field(line, "events") == "0", "events were lost: {line}");
        events.push(match kind.as_str() {
            "switch" => format!("{} to {task}@{}", field(line, "left"), field(line, "priority")),
            "wake" => format!("wake {task} {}", field(line, "by")),
            "wait" | "acquire" | "release" | "enter" | "exit" | "mark" | "begin" | "finish" => {
                format!("{kind} {name}")
            }
            _ => continue,
        });
    }
    Ok(events)
}

/// What each step of `qemu/freertos/blocking.c` must show, in this order. `enter -` is the doorbell.
const STEPS: &[(&str, &str)] = &[
    ("receive", "wait queue, Blocked to waker@2, wake waiter Task, Preempted to waiter@5"),
    ("send", "wait queue, Blocked to waker@2, wake waiter Task, Preempted to waiter@5"),
    ("semaphore", "wait semaphore, enter -, wake waiter Interrupt, Preempted to waiter@5"),
    (
        "mutex",
        "acquire mutex, wait mutex, Blocked to waker@5, release mutex, wake waiter Task, \
         Preempted to waiter@5, acquire mutex, release mutex",
    ),
    ("event-group", "wait group, Blocked to waker@2, wake waiter Task"),
    ("stream", "wait stream, Blocked to waker@2, wake waiter Task"),
    ("notification", "wait a notification, Blocked to waker@2, wake waiter Task"),
    ("delay", "wait -, Blocked to waker@2, enter tick, wake waiter Interrupt, exit -"),
    ("timeout", "wait queue, Blocked to waker@2, enter tick, wake waiter Interrupt, exit -"),
    ("suspension", "wait vTaskResume, Blocked to waker@2, wake waiter Task"),
    // A tick passes between each of these wake-ups and its switch.
    ("unscheduled-semaphore", "enter -, wake waiter Interrupt, enter tick, Preempted to waiter@5"),
    (
        "unscheduled-notification",
        "enter -, wake waiter Interrupt, enter tick, Preempted to waiter@5",
    ),
    ("unscheduled-receive", "wait queue, wake waiter Task, enter tick, Preempted to waiter@5"),
    ("unscheduled-delay", "wait -, wake waiter Interrupt, Preempted to waiter@5"),
    ("locked-queue", "wait queue, enter -, exit -, wake waiter Interrupt, Blocked to waiter@5"),
    ("suspend-another", "Yielded to waker@2, wait vTaskResume, Blocked to waiter@5"),
    (
        "turns",
        "wake peer Task, Yielded to peer@5, Yielded to waiter@5, Preempted to peer@5, \
         Preempted to waiter@5, Exited to waiter@5",
    ),
];

/// Objects, and a function that blocks on each.
const CALLERS: &[(&str, &str)] = &[
    ("queue", "receive"),
    ("queue", "send_too_much"),
    ("semaphore", "take_semaphore"),
    ("mutex", "take_mutex"),
    ("group", "await_bits"),
    ("stream", "read_stream"),
    ("a notification", "take_notification"),
    ("vTaskResume", "suspend"),
];

fn expect_every_step(run: &Run) -> Result<()> {
    let events = events(&run.capture)?;
    for (step, expected) in STEPS {
        let first = events.iter().position(|event| *event == format!("mark {step}"));
        let rest = events[first.with_context(|| format!("{step} has no mark"))?..].iter();
        let shown: Vec<&str> =
            rest.map(String::as_str).take_while(|&it| it != "mark done").collect();
        let mut remaining = shown.iter();
        let is_in_order = expected.split(", ").all(|event| remaining.any(|&it| it == event));
        ensure!(is_in_order, "{step} should have\n  {expected}\nbut has\n  {}", shown.join(", "));

        let count = |prefix| shown.iter().filter(|event| event.starts_with(prefix)).count();
        let wakes = expected.matches("wake waiter").count() + usize::from(*step == "mutex");
        ensure!(
            (count("wake waiter"), count("wake waker"), count("enter"))
                == (wakes, 0, count("exit")),
            "{step} has an event too many: {}",
            shown.join(", ")
        );
    }
    let waits = lateness::answer(&run.capture, "waits")?;
    let blocked = lateness::named(&waits["tasks"], "waiter")?["blocked"].as_array();
    for (object, caller) in CALLERS {
        let is_there = blocked.into_iter().flatten().any(|wait| {
            wait["object"] == *object
                && lateness::functions(&wait["stack"]).ends_with(&[caller, "waiter_task"])
        });
        ensure!(is_there, "no wait for {object} is under {caller}: {blocked:?}");
    }
    let taken = events.iter().any(|event| event == "acquire semaphore");
    ensure!(!taken, "a semaphore that only signals was reported as a lock");
    Ok(())
}

fn every_way_to_block_has_its_object_and_waker() -> Result<()> {
    expect_every_step(&BLOCKING.run(TRACED.get()?, "blocking")?)
}

fn riscv_has_every_way_to_block_too() -> Result<()> {
    expect_every_step(&BLOCKING.run(RISCV.get()?, "riscv32-blocking")?)
}

/// Such a task's frame is longer, and its callers are found from the `r7` that the kernel saved.
fn waits_have_their_stacks_with_an_fpu_and_frame_pointers() -> Result<()> {
    let image = Image::build(Board::Mps2Fpu, "fpu", &[TRACE, "-fno-omit-frame-pointer"])?;
    expect_every_step(&BLOCKING.run(&image, "fpu-blocking")?)
}

fn hook_that_is_taken_is_named_by_the_build() -> Result<()> {
    let (root, kernel) = (paths::root(), super::kernel_sources()?);
    for (hook, builds, words) in [
        ("-DtraceENTER_xQueueReceive(...)=", false, "needs a hook of the list above"),
        ("-DtraceISR_ENTER()=", true, "no interrupt but the tick"),
    ] {
        let mut gcc = Gcc::new("thumbv7m-none-eabi")?.command();
        gcc.args(["-mcpu=cortex-m3", "-ffreestanding", "-fsyntax-only", TRACE, hook]);
        let own = ["qemu/freertos", "kernel-prof/capi/include", "kernel-prof/ports/freertos"];
        let kernels = ["include", "portable/GCC/ARM_CM3"].map(|folder| kernel.join(folder));
        for folder in own.map(|folder| root.join(folder)).iter().chain(&kernels) {
            gcc.arg("-I").arg(folder);
        }
        let output = gcc.arg(root.join(own[2]).join("kernel_prof_freertos.c")).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() == builds && said.contains(words), "{hook} gives:\n{said}");
    }
    Ok(())
}

/// The truths are the firmware's own measurements, by a counter that the profiler does not use.
fn expect_planted_faults(run: &Run) -> Result<()> {
    let waits = lateness::answer(&run.capture, "waits")?;
    let inversion = &waits["inversions"][0];
    let parties = [&inversion["lock"], &inversion["waiter"]["name"], &inversion["holder"]["name"]];
    ensure!(parties == ["spi bus", "motor", "storage"], "the worst inversion is {inversion}");
    ensure!(inversion["count"] == 6, "6 were planted: {inversion}");
    expect_blame(&inversion["causes"][0], "telemetry", "compress_log")?;
    let bus = lateness::named(&waits["locks"], "spi bus")?;
    expect_ns("the longest wait", &bus["longest_wait_ns"], run.number("longest-bus-wait")?)?;
    expect_ns("the inversion", &inversion["worst"]["ns"], run.number("longest-compression")?)?;

    let latency = lateness::answer(&run.capture, "latency")?;
    let step = lateness::named(&latency["spans"], "steering step")?;
    ensure!(step["missed"] == 6 && run.number("missed-steps")? == 6.0, "6 were planted: {step}");
    expect_ns("the longest step", &step["worst_ns"], run.number("longest-step")?)?;
    expect_blame(&step["worst"]["causes"][0], "radio", "verify_signature")?;
    print!("{} bytes of a stack never used ", run.number("least-free-stack")?);
    Ok(())
}

fn inversion_and_missed_deadline_have_their_lengths_and_culprits() -> Result<()> {
    expect_planted_faults(LATE.get()?)
}

fn the_manuals_commands_lead_to_both_culprits() -> Result<()> {
    let (capture, directory) = (&LATE.get()?.capture, tempfile::tempdir()?);
    fs::copy(&capture.path, directory.path().join("run.prof"))?;
    fs::copy(&capture.elf, directory.path().join("firmware.elf"))?;
    let mut shown = Vec::new();
    for block in docs::code_blocks("late.md", "sh")? {
        let mut shell = Command::new("sh");
        shell.arg("-ec").arg(format!("prof() {{ \"$0\" \"$@\"; }}\n{block}")).arg(prof::binary()?);
        shown.push(shell.current_dir(&directory).read()?);
    }
    let answers =
        ["Missed deadline", "in verify_signature", "in compress_log", "SPIN(2500", "exact"];
    ensure!(shown.len() == answers.len(), "the page has {} steps", shown.len());
    for (shown, answer) in shown.iter().zip(answers) {
        ensure!(shown.contains(answer), "{answer:?} is not in:\n{shown}");
    }
    Ok(())
}

fn riscv_has_the_inversion_and_the_deadline_too() -> Result<()> {
    expect_planted_faults(&Settings::LATE.run(RISCV.get()?, "riscv32-late")?)
}

/// A miscounted tick would be an error of 1,000,000 ns.
fn check_clock(image: &Image, name: &str, most_ns: f64) -> Result<Run> {
    let settings = Settings { scenario: Scenario::ClockCheck, seconds: 4, ..Settings::DEFAULT };
    let run = settings.run(image, name)?;
    ensure!(run.number("readings-in-tick")? >= 100.0, "too few readings preempted the tick");
    let worst = run.number("worst-error")?;
    print!("off by at most {worst} ns in 3 ms ");
    ensure!(worst <= most_ns, "a step of the clock is {worst} ns off");
    Ok(run)
}

fn fine_clock_keeps_time_at_the_edge_of_a_tick() -> Result<()> {
    check_clock(TRACED.get()?, "clock", 1000.0).map(drop)
}

/// The kernel stops SysTick around each sleep, and under QEMU does not make up for that.
fn fine_clock_keeps_time_through_tickless_idle() -> Result<()> {
    let image = Image::build(Board::Mps2, "tickless", &[TRACE, "-DconfigUSE_TICKLESS_IDLE=1"])?;
    let sleeps = check_clock(&image, "tickless", 300_000.0)?.number("sleeps")?;
    ensure!(sleeps >= 500.0, "the kernel slept only {sleeps} times");
    Ok(())
}
