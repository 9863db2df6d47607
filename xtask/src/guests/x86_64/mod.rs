//! The x86_64 guest: a small Unix-like kernel with busybox, `prof` and the workloads.

pub mod image;
pub mod machine;

use std::path::Path;

use anyhow::{Result, ensure};

use super::{BootOptions, Guest};
use crate::prof::Capture;
use machine::Machine;

const NAME: &str = "x86_64";

/// Its entry in the list of guests.
pub const GUEST: Guest = Guest { name: NAME, boot, demo, tests: &[], lint: image::lint };

fn boot(options: &BootOptions) -> Result<u8> {
    let machine = Machine {
        options: options.append.clone(),
        programs: options.add.clone(),
        time_limit: options.time_limit,
        ..Machine::new(options.smp.unwrap_or(1), &[])
    };
    let line = machine::line_to_file(options.capture.as_deref());
    let (qemu, boot) = machine.prepare(options.line.as_deref(), &line)?;
    Ok(boot.finish(qemu.interactive().run()?.status)?.0)
}

/// Two CPUs, since they run in real time: under icount a second of samples takes ten.
fn demo(path: &Path) -> Result<Capture> {
    const SCRIPT: &str = "work demo 8000 | prof /dev/ttyS1 -n --format native";
    let machine = Machine::new(2, &[]);
    let (qemu, boot) = machine.prepare(Some(SCRIPT), &machine::line_to_file(Some(path)))?;
    eprintln!("xtask: booting the x86_64 guest to run `{SCRIPT}`");
    let (status, _) = boot.finish(qemu.echo().run()?.status)?;
    ensure!(status == 0, "the guest's shell ended with status {status}");
    Ok(Capture { path: path.into(), elf: machine.kernel()?, root: Some(machine::root()?) })
}
