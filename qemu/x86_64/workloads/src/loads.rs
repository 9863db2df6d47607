//! Loads whose true profile is known.

use std::hint::black_box;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use kernel_prof::abi::Format;

use crate::device::Device;
use crate::shared::{self, spin};
use crate::system::{self, Child, in_kernel};

/// One round of a load.
pub type Load = fn();

pub fn find(name: &str) -> io::Result<Load> {
    Ok(match name {
        "split" => split,
        "masked" => masked,
        // A busy host runs parallel CPUs in bursts, each of which should see every phase.
        "brief-split" => || _ = in_kernel(shared::SPLIT, 1000),
        "brief-masked" => || _ = in_kernel(shared::MASKED_THEN_OPEN, 500),
        "quarter-user" => quarter_user,
        "mostly-idle" => mostly_idle,
        "after-each-tick" => after_each_tick,
        "short-calls" => short_calls,
        "mutex" => hold_mutex,
        "spin" => one_millisecond,
        "wild-frames" => crate::abuse::wild_frames,
        _ => return Err(io::Error::other(format!("no load is called {name}"))),
    })
}

#[inline(never)]
pub fn repeat(rounds: usize, load: Load) {
    (0..rounds).for_each(|_| load());
}

/// Keeps every CPU on one load, and prints a line. Closes stdout once the device has been drained
/// and enough samples have followed.
pub fn everywhere(samples: usize, load: Load) -> io::Result<()> {
    const WARM_UP_SAMPLES: usize = 100;
    let start = |cpu| Child::looping(|| system::pin_to(cpu).map(|()| repeat(usize::MAX, load)));
    let workers = (0..system::cpu_count()?).map(start).collect::<io::Result<Vec<_>>>()?;
    let device = Device::open(Format::Astral)?;
    device.await_samples(WARM_UP_SAMPLES)?;
    let drained = device.status()?.drained;
    println!("ready");
    while device.status()?.drained == drained {
        system::sleep_us(1000);
    }
    device.await_samples(samples)?;
    system::close_stdout();
    system::sleep_us(50_000);
    workers.into_iter().try_for_each(Child::kill)
}

/// 6, 3 and 1 ms in three kernel functions.
#[inline(never)]
fn split() {
    in_kernel(shared::SPLIT, 10_000);
}

#[inline(never)]
fn quarter_user() {
    spin(400);
    in_kernel(shared::SPIN, 1200);
}

/// 5 ms with interrupts off, then 5 ms with them on.
#[inline(never)]
fn masked() {
    in_kernel(shared::MASKED_THEN_OPEN, 5000);
}

/// Works for 1 ms in 10: the sleep ends at the first tick after it.
#[inline(never)]
fn mostly_idle() {
    system::sleep_us(8500);
    spin(1000);
}

#[inline(never)]
fn after_each_tick() {
    system::sleep_us(100);
    spin(300);
}

/// Spends much of its time entering and leaving the kernel.
#[inline(never)]
fn short_calls() {
    for round in 0..1000 {
        in_kernel(shared::SPIN, 0);
        // Intervals are whole microseconds, with which a loop of one length can fall into step.
        (0..round % 7).for_each(|step| _ = black_box(step));
    }
}

#[inline(never)]
fn hold_mutex() {
    in_kernel(shared::HOLD_MUTEX, 20_000);
}

#[inline(never)]
fn one_millisecond() {
    spin(1000);
    black_box(());
}

/// A process on each CPU takes one lock this often. Prints each one's name, and for how many
/// microseconds it kept the others waiting, at least and at most.
pub fn contend(rounds: usize) -> io::Result<()> {
    let start = |cpu| {
        Child::fork(|| {
            system::pin_to(cpu).and(system::rename(&format!("holder{cpu}")))?;
            repeat(rounds, || (in_kernel(shared::CONTEND, 0), spin(50)).1);
            Ok(())
        })
    };
    let cpus = 0..system::cpu_count()?;
    cpus.clone()
        .map(start)
        .collect::<io::Result<Vec<_>>>()?
        .into_iter()
        .try_for_each(Child::join)?;
    let blame = |index| in_kernel(shared::READ_BLAME, index);
    cpus.for_each(|cpu| println!("holder{cpu} {} {}", blame(2 * cpu), blame(2 * cpu + 1)));
    Ok(())
}

/// A parent (10%), a child that execs (50%), and one that does not (25%) but renames itself and has
/// a child of its own (15%). Each prints its role and id.
pub fn family() -> io::Result<()> {
    let announce = |role| println!("{role} {}", std::process::id());
    announce("parent");
    let executed = Child::fork(|| {
        announce("executed");
        Err(Command::new("work").args(["repeat", "500", "spin"]).exec())
    })?;
    let forked = Child::fork(|| {
        announce("forked");
        system::rename("renamed")?;
        let grandchild = Child::fork(|| {
            announce("grandchild");
            repeat(150, one_millisecond);
            Ok(())
        })?;
        repeat(250, one_millisecond);
        grandchild.join()
    })?;
    repeat(100, one_millisecond);
    executed.join().and(forked.join())
}
