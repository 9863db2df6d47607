//! Formatting, warnings and licences, for the workspace, every guest and every supported target.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, Cross};
use crate::process::Run;
use crate::{guests, paths, provision};

/// The targets for which kernel-prof promises to compile.
const TARGETS: &[&str] = &[
    "x86_64-unknown-none",
    "i686-unknown-linux-gnu",
    "aarch64-unknown-none-softfloat",
    "thumbv6m-none-eabi",
    "thumbv7m-none-eabi",
    "thumbv7em-none-eabihf",
    "riscv32imc-unknown-none-elf",
    "riscv64gc-unknown-none-elf",
];

/// Runs every check.
pub fn run() -> Result<()> {
    eprintln!("xtask: checking the workspace");
    cargo::command().args(["fmt", "--all", "--check"]).run()?;
    for selection in [["--workspace", "--all-targets"], ["-pprof-user", "--no-default-features"]] {
        cargo::command()
            .arg("clippy")
            .args(selection)
            .args(["--quiet", "--", "-Dwarnings"])
            .run()?;
    }
    fuzz_targets()?;
    licences()?;
    for guest in guests::ALL {
        eprintln!("xtask: checking the {} guest", guest.name);
        (guest.lint)()?;
    }
    eprintln!("xtask: checking the C library");
    crate::capi::lint()?;
    crate::oracle::lint()?;
    for triple in TARGETS {
        eprintln!("xtask: checking kernel-prof for {triple}");
        let library = Cross::new("kernel-prof", triple).variant("lint");
        // A core without compare-and-swap leaves this choice to the final binary.
        let has_cas = !matches!(*triple, "thumbv6m-none-eabi" | "riscv32imc-unknown-none-elf");
        let flags: &[&str] =
            if has_cas { &[] } else { &["--cfg=portable_atomic_unsafe_assume_single_core"] };
        library.rustflags(flags).clippy()?;
    }
    Ok(())
}

fn fuzz_targets() -> Result<()> {
    eprintln!("xtask: checking the fuzz targets");
    let directory = paths::root().join("fuzz");
    cargo::command().current_dir(&directory).args(["fmt", "--check"]).run()?;
    cargo::command()
        .current_dir(&directory)
        .args(["clippy", "--no-default-features", "--quiet", "--", "-Dwarnings"])
        .env("CARGO_TARGET_DIR", paths::output("")?)
        .run()
}

/// Checks every dependency against `deny.toml`.
fn licences() -> Result<()> {
    eprintln!("xtask: checking licences");
    let deny = match crate::process::find("cargo-deny") {
        Some(installed) => installed,
        None => provision::conda("cargo-deny=0.19")?.join("bin/cargo-deny"),
    };
    cargo::command().args(["fetch", "--quiet"]).run()?;
    Command::new(deny)
        .args(["--offline", "check", "licenses", "bans", "sources"])
        .current_dir(paths::root())
        .run()
}
