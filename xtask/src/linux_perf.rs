//! The installed Linux perf, and a file that it records on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::{paths, provision};

/// `perf`, installed if need be.
pub fn command() -> Result<Command> {
    Ok(Command::new(provision::program("perf", "linux-perf")?))
}

/// Records a mixed load of this much CPU time, with call chains, into `directory/perf.data`.
pub fn record(directory: &Path, flags: &[&str], hz: u32, milliseconds: u32) -> Result<PathBuf> {
    let (load, data) = (directory.join("load"), directory.join("perf.data"));
    Command::new(provision::program("gcc", "gcc")?)
        .args(["-O2", "-fno-omit-frame-pointer", "-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .arg(paths::root().join("xtask/src/linux_perf_load.c"))
        .arg("-o")
        .arg(&load)
        .read()?;
    command()?
        .args([
            "record",
            "--no-buildid-cache",
            "-e",
            "cpu-clock",
            "-g",
            "-F",
            &hz.to_string(),
            "-o",
        ])
        .args([&data, &load])
        .arg(milliseconds.to_string())
        .read()
        .context("perf cannot record here; it needs kernel.perf_event_paranoid at 2 or less")?;
    Ok(data)
}
