//! Builds freestanding C programs that link the C library.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use crate::capi::Library;
use crate::process::Run;
use crate::provision;

/// The GCC for one processor family.
pub struct Gcc(PathBuf);

impl Gcc {
    /// The GCC that compiles for a Rust target's family.
    pub fn new(triple: &str) -> Result<Self> {
        let (program, package) = match triple {
            _ if triple.starts_with("thumb") => ("arm-none-eabi-gcc", "gcc-arm-none-eabi"),
            _ if triple.starts_with("riscv") => {
                ("riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf")
            }
            _ if triple.starts_with("x86_64") || triple.starts_with("i686") => ("gcc", "gcc"),
            _ => bail!("xtask knows no GCC for {triple}"),
        };
        provision::program(program, package).map(Self)
    }

    /// The compiler, with the flags that every C file of this project must pass.
    pub fn command(&self) -> Command {
        let mut gcc = Command::new(&self.0);
        gcc.args(["-std=gnu11", "-O2", "-g", "-Wall", "-Wextra", "-Werror"]);
        gcc
    }

    /// Compiles and links with no libc, no libgcc and no `--gc-sections`.
    pub fn link(
        &self,
        sources: &[PathBuf],
        script: &Path,
        library: &Library,
        flags: &[&str],
        output: &Path,
    ) -> Result<()> {
        let mut gcc = self.command();
        gcc.args(["-ffreestanding", "-nostdlib", "-Wl,--fatal-warnings"]).args(flags);
        gcc.arg("-I").arg(&library.directory).arg("-T").arg(script);
        gcc.args(sources).arg(library.archive()).arg("-o").arg(output).run()
    }
}
