//! Everything at once, for a long time.

use std::io::{self, ErrorKind};
use std::process::{Command, Stdio};
use std::time::Instant;

use kernel_prof::abi::{self, Format, Status};

use crate::device::Device;
use crate::system::{self, Child};
use crate::{abuse, loads, shared};

/// Runs until `samples` have been taken. Prints where they went.
pub fn run(samples: usize, period_us: u32) -> io::Result<()> {
    let device = Device::open(Format::Astral)?;
    device.configure(period_us)?;
    device.command(abi::START, 0)?;
    let children = [
        Child::looping(fork_and_exec)?,
        Child::looping(fork_and_exec)?,
        repeating(abuse::wild_frames)?,
        repeating(loads::find("split")?)?,
        Child::looping(kill_a_reader)?,
        Child::looping(|| restart(&device))?,
        Child::looping(|| drain(&device))?,
    ];
    let (goal, start) = (device.status()?.taken + samples as u64, Instant::now());
    while balanced(device.status()?).taken < goal {
        system::sleep_us(5000);
    }
    println!("per-second {:.0}", samples as f64 / start.elapsed().as_secs_f64());
    // The others would carry on without a CPU that has hung, so each must show that it still runs.
    let cpus = system::cpu_count()?;
    (0..cpus).try_for_each(system::pin_to)?;
    children.into_iter().try_for_each(Child::kill)?;
    device.command(abi::STOP, 0)?;

    let Status { taken, delivered, buffered, lost, filtered, drained, .. } =
        balanced(device.status()?);
    println!("taken {taken}\ndelivered {delivered}\nbuffered {buffered}");
    println!("lost {lost}\nfiltered {filtered}\ndrained {drained}");
    println!("interrupts {}", system::in_kernel(shared::COUNT_TIMER_INTERRUPTS, 0));
    let stops = system::in_kernel(shared::COUNT_TIMER_STOPS, 0) * cpus;
    println!("timer-stops {stops}");
    Ok(())
}

fn balanced(status: Status) -> Status {
    let Status { taken, delivered, buffered, lost, filtered, drained, .. } = status;
    assert_eq!(taken, delivered + buffered + lost + filtered + drained, "{status:?}");
    status
}

fn random(below: u64) -> u64 {
    (system::cycles().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % below
}

fn fork_and_exec() -> io::Result<()> {
    Child::fork(|| system::rename("brief"))?.join()?;
    let status =
        Command::new("work").args(["repeat", "3", "spin"]).stdout(Stdio::null()).status()?;
    status.success().then_some(()).ok_or_else(|| io::Error::other(format!("work: {status}")))
}

/// The reader takes odd pieces, so it is nearly always in the middle of a record when it dies.
fn kill_a_reader() -> io::Result<()> {
    let parent = std::process::id();
    let reader = Child::fork(|| {
        let formats = [Format::Astral, Format::Native, Format::Text, Format::LiteOs];
        let (device, mut buffer) = (Device::open(formats[random(4) as usize])?, [0; 4099]);
        while std::os::unix::process::parent_id() == parent {
            let length = 1 + random(buffer.len() as u64) as usize;
            if device.read(&mut buffer[..length])?.is_none() {
                system::sleep_us(1000);
            }
        }
        Ok(())
    })?;
    system::sleep_us(random(100_000));
    reader.kill()
}

/// Starting fails if the other side has left the rings full.
fn tolerating_races(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| match error.kind() {
        ErrorKind::ResourceBusy | ErrorKind::StorageFull => Ok(()),
        _ => Err(error),
    })
}

fn restart(device: &Device) -> io::Result<()> {
    system::sleep_us(random(40_000));
    device.command(abi::STOP, 0)?;
    tolerating_races(device.command(abi::START, random(100) as usize))
}

fn drain(device: &Device) -> io::Result<()> {
    system::sleep_us(random(400_000));
    if random(2) == 0 {
        device.command(abi::STOP, 0)?;
    }
    device.command(abi::DRAIN, 0)?;
    tolerating_races(device.command(abi::START, 0))
}

fn repeating(load: loads::Load) -> io::Result<Child> {
    Child::looping(|| {
        load();
        Ok(())
    })
}
