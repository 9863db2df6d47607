//! `prof stat`: counts events while a command runs.

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use kernel_prof::abi::{self, Counts, Options};

use super::child::Held;
use super::device::{Device, DevicePath};
use super::selection::{Event, Selection};
use super::session::{self, Session};
use crate::{signals, terminal};

#[derive(Debug, Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  prof stat -e task-switch,mem-alloc make
  prof stat -e cycles,instruction ./benchmark"
)]
pub(crate) struct Stat {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pub(super) device: DevicePath,
    /// The command, found on PATH, and its arguments. `prof` exits with its status
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Stat {
    pub(super) fn run(&self, device: &impl Device, out: &mut impl Write) -> Result<u8> {
        let capabilities = device.capabilities()?;
        let mut plan = self.selection.plan(&capabilities)?;
        plan.config.need_sample = 0;
        plan.config.fields = 0;
        if self.selection.has_filter() {
            terminal::warning("-t and -P limit samples; counts are system-wide");
        }
        session::ensure_free(device)?;
        session::set_options(device, plan.options | Options::STOP_ON_CLOSE)?;
        let held = Held::fork(&self.command)?;
        signals::catch();

        let start = Instant::now();
        let session = Session::start(device, &plan, 0)?;
        let mut child = match held.release() {
            Ok(child) => child,
            Err(status) => return Ok(status),
        };
        child.wait_or_signal()?;
        session.stop()?;
        let elapsed = match device.status()?.elapsed_ns {
            0 => start.elapsed(),
            nanoseconds => Duration::from_nanos(nanoseconds),
        };

        let counts = (0..capabilities.cpus).map(|cpu| {
            let counts = device.query(abi::COUNTS, Counts { cpu, ..Counts::default() });
            counts.map_err(|errno| device.failure("read the counts of", errno))
        });
        let counts = counts.collect::<Result<Vec<Counts>>>()?;
        let status = child.finish()?;
        print(out, &plan.events, &counts, elapsed)?;
        Ok(status)
    }
}

fn print(
    out: &mut impl Write,
    events: &[Event],
    cpus: &[Counts],
    elapsed: Duration,
) -> io::Result<()> {
    // The profiler may have room for many more CPUs than the machine has.
    let last_used = cpus.iter().rposition(|cpu| cpu.counts.iter().any(|&count| count != 0));
    let cpus = &cpus[..cpus.len().min(last_used.unwrap_or(0) + 1)];
    write!(out, "{:<12} {:>14}", "event", "total")?;
    for cpu in 0..cpus.len() {
        write!(out, " {:>14}", format!("cpu{cpu}"))?;
    }
    writeln!(out)?;
    for (index, event) in events.iter().enumerate() {
        let total: u128 = cpus.iter().map(|cpu| u128::from(cpu.counts[index])).sum();
        write!(out, "{event:<12} {total:>14}")?;
        for cpu in cpus {
            write!(out, " {:>14}", cpu.counts[index])?;
        }
        writeln!(out)?;
    }
    writeln!(out, "elapsed {:.6} s", elapsed.as_secs_f64())
}
