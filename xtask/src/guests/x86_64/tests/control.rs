//! LiteOS-style control: sessions, events, filters, and `/dev/perf`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::super::image;
use super::super::machine::{Machine, Outcome};
use super::{count, expect_balance, expect_contains, expect_split, stacks};
use crate::testing::{Shared, Test};
use crate::tests;

pub(super) const TESTS: &[Test] = tests![
    c_program_sees_every_result_of_dev_perf,
    dev_perf_prints_its_summary_on_the_console,
    list_names_only_the_events_that_exist,
    stat_counts_allocations_exactly,
    stat_counts_switches_interrupts_and_mutex_waits,
    record_shows_the_allocating_stacks,
    allow_lists_keep_only_the_named_tasks,
    command_only_follows_children_and_leaves_out_the_rest,
    two_sections_come_apart_on_the_host,
    liteos_file_is_read_on_the_host,
    histogram_shows_the_known_split,
    stop_from_a_second_process_ends_the_stream,
    record_returns_the_status_and_never_leaves_a_session,
    refusals_name_their_cause,
    bad_pointers_lengths_and_requests_give_an_errno,
];

static BOOT: Shared<Outcome> = Shared::new(|| {
    let script = r"
        dev-perf >conformance; echo status $? >>conformance
        work abuse >abuse
        prof list >list
        prof stat -e mem-alloc work allocate 0000 >stat-0
        prof stat -e mem-alloc work allocate 1234 >stat-1234
        prof stat -e irq-in work repeat 100 spin >stat-ticks
        prof stat -e task-switch,mux-pend sh -c \
            'work repeat 1 mutex & work repeat 1 mutex & work repeat 1 mutex & wait' >stat-waits
        prof record -e mem-alloc -p 1 -o allocations work allocate 500
        prof record --histogram -o histogram work repeat 300 split
        prof record --format liteos -o liteos work repeat 300 split

        prof /dev/null -n </dev/null
        prof start -e clock 1; work repeat 20 split; prof stop
        prof start 2; work repeat 200 spin; prof stop
        prof sections -n --format native </dev/null

        work repeat 1000000 spin & user=$!
        work repeat 1000000 split & kernel=$!
        prof record -P $user -o by-process sleep 0.5
        prof record -t $kernel -o by-task sleep 0.5
        prof record -c -o by-command sh -c 'work repeat 20 masked; true'
        kill $user $kernel; wait

        prof start -e clock
        prof stopped -n --format native --duration 1000 & reader=$!
        work repeat 30 split
        prof record -o /dev/null true 2>busy
        prof stop; wait $reader; echo status $? >stop-status

        is_free() { prof stat true >/dev/null; echo $1 $?; }
        { prof record -o /dev/null sh -c 'exit 42'; echo status $?
          prof record -o /dev/null no-such-command; echo missing $?; is_free after-missing
          prof record -o /dev/null sh -c 'kill -9 $PPID'; is_free after-kill
        } >statuses
        prof record -p 1 true 2>too-short
        prof record -e cycles true 2>no-counters
        true";
    let source = Path::new("qemu/x86_64/conformance/dev-perf.c");
    let program = image::compile_c(source, "dev-perf", &["-O1", "-Wall", "-Wextra", "-Werror"])?;
    Machine { programs: vec![program], ..Machine::new(1, &[]) }.run("control", script)
});

fn c_program_sees_every_result_of_dev_perf() -> Result<()> {
    expect_contains(&BOOT.get()?.text("conformance")?, "all 256 field masks decode\nstatus 0\n")
}

fn dev_perf_prints_its_summary_on_the_console() -> Result<()> {
    let lines = [
        "[mem alloc] eventType: 0x3 [core 0]: 77\n",
        "dump perf data, length: 0x",
        "time used: 0.",
    ];
    lines.iter().try_for_each(|line| expect_contains(&BOOT.get()?.console, line))
}

fn list_names_only_the_events_that_exist() -> Result<()> {
    let list = BOOT.get()?.text("list")?;
    let names: Vec<_> = list.lines().filter_map(|line| line.split_whitespace().next()).collect();
    ensure!(names == ["clock", "task-switch", "irq-in", "mem-alloc", "mux-pend"], "{list}");
    Ok(())
}

fn stat_counts_allocations_exactly() -> Result<()> {
    let outcome = BOOT.get()?;
    let more = outcome.number("stat-1234", "mem-alloc")? - outcome.number("stat-0", "mem-alloc")?;
    ensure!(more == 1234.0, "1234 allocations were counted as {more}");
    Ok(())
}

fn stat_counts_switches_interrupts_and_mutex_waits() -> Result<()> {
    let number = |label| BOOT.get()?.number("stat-waits", label);
    let table = BOOT.get()?.text("stat-waits")?;
    // The first of three takes the mutex at once, and the only interrupt is the 1 ms tick.
    ensure!(number("mux-pend")? == 2.0 && number("task-switch")? >= 8.0, "{table}");
    let [ticks, seconds] = ["irq-in", "elapsed"].map(|row| BOOT.get()?.number("stat-ticks", row));
    let (ticks, seconds) = (ticks?, seconds?);
    // QEMU's HPET fires a second time for a tick that it serves at the very count that was due.
    let due = 1000.0 * seconds;
    ensure!((due - 1.0..=2.0 * due + 2.0).contains(&ticks), "{ticks} interrupts in {seconds} s");
    Ok(())
}

fn record_shows_the_allocating_stacks() -> Result<()> {
    let capture = BOOT.get()?.capture("allocations")?;
    let stacks = stacks(&capture, &[])?;
    ensure!(
        stacks.under("allocate_blocks") == 500,
        "{} allocations",
        stacks.under("allocate_blocks")
    );
    ensure!(stacks.under_path(&["work::main", "trap_entry"]) == 500, "they lack their user stacks");
    expect_balance(&capture).map(drop)
}

fn allow_lists_keep_only_the_named_tasks() -> Result<()> {
    for (file, kept, left_out) in
        [("by-process", "one_millisecond", "sixty"), ("by-task", "sixty", "one_millisecond")]
    {
        let capture = BOOT.get()?.capture(file)?;
        let (stacks, tasks) = (stacks(&capture, &[])?, capture.report(&["--by", "task"])?);
        ensure!(
            stacks.under(kept) >= 20 && stacks.under(left_out) == 0,
            "{file} has the wrong samples"
        );
        ensure!(tasks["rows"].as_array().is_some_and(|rows| rows.len() == 1), "{tasks}");
        ensure!(count(&capture.info()?, "filtered")? >= 20, "{file} counts nothing as filtered");
        expect_balance(&capture)?;
    }
    Ok(())
}

fn command_only_follows_children_and_leaves_out_the_rest() -> Result<()> {
    let stacks = stacks(&BOOT.get()?.capture("by-command")?, &[])?;
    ensure!(stacks.under("masked_then_open") >= 180);
    ensure!(stacks.under("sixty") + stacks.under("one_millisecond") == 0);
    Ok(())
}

fn two_sections_come_apart_on_the_host() -> Result<()> {
    let capture = BOOT.get()?.capture("sections")?;
    for (id, own, other) in
        [("1", "workload::split", "one_millisecond"), ("2", "one_millisecond", "workload::split")]
    {
        let stacks = stacks(&capture, &["--section", id])?;
        ensure!(
            stacks.under(own) >= 180 && stacks.under(other) == 0,
            "section {id} has the wrong samples"
        );
    }
    Ok(())
}

fn liteos_file_is_read_on_the_host() -> Result<()> {
    let capture = BOOT.get()?.capture("liteos")?;
    ensure!(capture.info()?["format"] == "liteos");
    expect_split(&stacks(&capture, &[])?, 98)
}

fn histogram_shows_the_known_split() -> Result<()> {
    let capture = BOOT.get()?.capture("histogram")?;
    ensure!(count(&capture.info()?, "bins")? > 0, "it holds no histogram");
    stacks(&capture, &[])?.expect_shares(&[("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)])
}

fn stop_from_a_second_process_ends_the_stream() -> Result<()> {
    let outcome = BOOT.get()?;
    let (samples, lost) = expect_balance(&outcome.capture("stopped")?)?;
    ensure!((265..400).contains(&samples) && lost == 0, "{samples} samples, {lost} lost");
    ensure!(outcome.number("stop-status", "status")? == 0.0);
    Ok(())
}

fn record_returns_the_status_and_never_leaves_a_session() -> Result<()> {
    let statuses = BOOT.get()?.text("statuses")?;
    ensure!(statuses == "status 42\nmissing 127\nafter-missing 0\nafter-kill 0\n", "{statuses}");
    Ok(())
}

fn refusals_name_their_cause() -> Result<()> {
    let causes = [("busy", "busy"), ("too-short", "period"), ("no-counters", "cycles")];
    causes.iter().try_for_each(|(file, cause)| expect_contains(&BOOT.get()?.text(file)?, cause))
}

fn bad_pointers_lengths_and_requests_give_an_errno() -> Result<()> {
    expect_contains(&BOOT.get()?.text("abuse")?, "every bad call was refused")
}
