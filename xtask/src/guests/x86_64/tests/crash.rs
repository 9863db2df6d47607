//! The flight recorder: two CPUs that deadlock, and a program's last moments through the device.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::super::machine::{Machine, line_to_file};
use crate::post_mortem::{Inspected, functions, last};
use crate::prof::{Capture, is_named};
use crate::testing::Test;
use crate::tests;

pub(super) const TESTS: &[Test] = tests![
    deadlocked_cpus_are_both_named_from_a_dump_and_through_the_stub,
    overwriting_record_keeps_the_end_of_a_long_run,
];

const RAM: u64 = 128 << 20;

fn expect_deadlock(capture: &Capture) -> Result<()> {
    let json = last(capture, &[])?;
    for (cpu, holder) in ["write_back", "reclaim"].into_iter().enumerate() {
        let moment = json["cpus"][cpu]["moments"].as_array().and_then(|all| all.last());
        let is_stuck = moment.is_some_and(|moment| {
            matches!(functions(moment)[..], [inner, outer, _, ..] if is_named(inner, "wait_for") && is_named(outer, holder))
                && moment["masked"] == true
                && moment["ticks"].as_u64() >= Some(20)
        });
        ensure!(is_stuck, "CPU {cpu} ends in {moment:#?}");
    }
    Ok(())
}

fn deadlocked_cpus_are_both_named_from_a_dump_and_through_the_stub() -> Result<()> {
    let machine = Machine::new(2, &["period=0", "deadlock"]);
    let (kernel, directory) = (machine.kernel()?, tempfile::tempdir()?);
    let capture = |name| Capture::new(directory.path().join(name), &kernel);
    let (qemu, _boot) = machine.prepare(None, &line_to_file(None))?;
    let mut guest = Inspected::spawn(qemu.args(["-m", &format!("{RAM}B")]))?;
    guest.running.wait_for("CPU 1 goes for the locks")?;

    // The CPUs run in the host's time, so they are given as long as they need.
    let (stub, deadline) = (capture("stub"), Instant::now() + Duration::from_secs(120));
    while let Err(error) = guest.receive(&kernel, &stub.path).and_then(|()| expect_deadlock(&stub))
    {
        ensure!(Instant::now() < deadline, error);
        std::thread::sleep(Duration::from_millis(200));
    }
    let (raw, core) = (capture("raw"), capture("core"));
    guest.save(0, RAM, &raw.path)?;
    guest.save_core(&core.path)?;
    drop(guest);
    expect_deadlock(&raw).and_then(|()| expect_deadlock(&core))
}

/// The ring holds about 2,000 of the 10,000 samples.
fn overwriting_record_keeps_the_end_of_a_long_run() -> Result<()> {
    let load = "work repeat 15 split; work repeat 6 masked";
    let script = format!("set -e; prof record --overwrite -p 20 -o capture sh -c '{load}'");
    let capture = Machine::new(1, &[]).run("overwrite", &script)?.capture("capture")?;
    let (samples, lost) = super::expect_balance(&capture)?;
    let stacks = super::stacks(&capture, &[])?;
    let (early, late) = (stacks.under("workload::split"), stacks.under("masked_then_open"));
    ensure!(samples > 1000 && lost == 0, "{samples} samples, {lost} lost");
    ensure!(early == 0 && late > samples / 2, "{early} early and {late} late of {samples}");
    Ok(())
}
