//! Builds the kernel and the programs that run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::NAME;
use crate::cargo::Cross;
use crate::process::Run;
use crate::testing::Shared;
use crate::{guests, paths, provision};

const DIRECTORY: &str = "qemu/x86_64";
const USER_TARGET: &str = "x86_64-unknown-linux-gnu";

/// The kernel as the demonstration uses it.
pub static KERNEL: Shared<PathBuf> = Shared::new(|| publish(&kernel(), "kernel.elf"));

/// The kernel built without frame pointers, which walks its stacks by table.
pub static KERNEL_WITHOUT_FRAME_POINTERS: Shared<PathBuf> = Shared::new(|| {
    let cross = without_frame_pointers().args(&["--features", "unwind-table"]);
    let elf = publish(&cross, "kernel-no-frame-pointers.elf")?;
    crate::prof::fill_unwind_table(&elf)?;
    Ok(elf)
});

/// The kernel built with neither frame pointers nor a table, as by mistake.
pub static KERNEL_WITHOUT_CALLERS: Shared<PathBuf> =
    Shared::new(|| publish(&without_frame_pointers(), "kernel-no-callers.elf"));

fn without_frame_pointers() -> Cross {
    let flags = ["-Cforce-frame-pointers=no", "-Cforce-unwind-tables=yes"];
    Cross::new(DIRECTORY, "x86_64-unknown-none").rustflags(&flags).variant("no-frame-pointers")
}

/// `prof` with only its guest-side commands.
pub static PROF: Shared<PathBuf> = Shared::new(|| {
    eprintln!("xtask: building prof for the guest");
    Ok(prof().build()?.join("prof"))
});

/// The workloads.
pub static WORK: Shared<PathBuf> = Shared::new(|| Ok(work().build()?.join("work")));

fn kernel() -> Cross {
    Cross::new(DIRECTORY, "x86_64-unknown-none")
        .rustflags(&["-Cforce-frame-pointers=yes", "-Cforce-unwind-tables=yes"])
}

fn publish(kernel: &Cross, name: &str) -> Result<PathBuf> {
    eprintln!("xtask: building the x86_64 guest's {name}");
    guests::publish(NAME, &kernel.build()?.join("guest-x86_64"), name)
}

fn program(directory: &str) -> Cross {
    Cross::new(directory, USER_TARGET)
        .rustflags(&["-Ctarget-feature=+crt-static", "-Cforce-frame-pointers=yes"])
}

fn prof() -> Cross {
    // Optimising clap would double the build's time, to save a millisecond at each start.
    let quick = "--config=profile.release.package.clap_builder.opt-level=0";
    program("prof-user").args(&["--no-default-features", "--bin", "prof", quick])
}

fn work() -> Cross {
    program("qemu/x86_64/workloads")
}

/// Whether a file is an x86_64 executable that names no dynamic loader.
pub fn is_static(path: &Path) -> Result<bool> {
    const X86_64: [u8; 2] = [62, 0];
    const LOADER: &[u8] = b"/ld-";
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The loader's path comes right after the program headers.
    let names_loader = bytes.windows(LOADER.len()).take(4096).any(|text| text == LOADER);
    Ok(bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&X86_64) && !names_loader)
}

/// Debian's static busybox.
pub fn busybox() -> Result<PathBuf> {
    let path = provision::program("busybox", "busybox-static")?;
    if !is_static(&path)? {
        provision::install("busybox-static", "a static busybox")?;
    }
    ensure!(
        is_static(&path)?,
        "{} is not static; the guest needs busybox-static's",
        path.display()
    );
    Ok(path)
}

/// Compiles one C file into a static program for the guest.
pub fn compile_c(source: &Path, name: &str, flags: &[&str]) -> Result<PathBuf> {
    let program = paths::output("guests/x86_64/c")?.join(name);
    let mut gcc = Command::new(provision::program("gcc", "gcc")?);
    gcc.arg("-static").args(flags).arg(paths::root().join(source)).arg("-o").arg(&program).run()?;
    Ok(program)
}

pub(super) fn lint() -> Result<()> {
    kernel().lint()?;
    prof().clippy()?;
    work().lint()
}
