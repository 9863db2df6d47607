//! The x86_64 guest: a small Unix-like kernel with busybox, `prof` and the workloads.

pub mod image;
pub mod machine;
pub mod soak;
mod tests;

use std::path::Path;

use anyhow::{Result, ensure};

use super::{BootOptions, Guest};
use crate::prof::Capture;
use machine::Machine;

const NAME: &str = "x86_64";

/// Its entry in the list of guests.
pub const GUEST: Guest = Guest {
    name: NAME,
    boot,
    demo: |path| record_demo(path, true),
    tests: tests::ALL,
    lint: image::lint,
};

fn boot(options: &BootOptions) -> Result<u8> {
    for program in &options.add {
        ensure!(
            image::is_static(program)?,
            "{} is not a static x86_64 executable\n\
             help: link it with `gcc -static`, or `-C target-feature=+crt-static`",
            program.display()
        );
    }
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

/// Streams a mixed load out of the guest, at the 1 kHz that it has sampled at since boot.
pub fn record_demo(path: &Path, echo: bool) -> Result<Capture> {
    const SCRIPT: &str = "work demo 5000 | prof /dev/ttyS1 -n --format native";
    let machine = Machine::new(1, &[]);
    let (qemu, boot) = machine.prepare(Some(SCRIPT), &machine::line_to_file(Some(path)))?;
    // An instruction takes 16 ns, so that five seconds of the guest take the host about ten.
    let mut qemu = qemu.args(["-icount", "shift=4"]);
    if echo {
        eprintln!("xtask: booting the x86_64 guest to run `{SCRIPT}`");
        qemu = qemu.echo();
    }
    let (status, _) = boot.finish(qemu.run()?.status)?;
    ensure!(status == 0, "the guest's shell ended with status {status}");
    Ok(Capture { path: path.into(), elf: machine.kernel()?, root: Some(machine::root()?) })
}
