//! Builds the program in `qemu/oracle` for each guest's machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::cargo::Cross;
use crate::gcc::Gcc;
use crate::paths;
use crate::process::Run;

const DIRECTORY: &str = "qemu/oracle";

/// Where and how the program runs.
pub struct Target {
    triple: &'static str,
    code_start: u64,
    stack_top: u64,
    /// GCC's flags, if there is a GCC for it.
    gcc: Option<&'static [&'static str]>,
}

/// Only LLVM's Thumb code has frame records, so GCC's is left to the Cortex-M4F.
pub const CORTEX_M: Target =
    Target { triple: "thumbv7m-none-eabi", code_start: 0, stack_top: 0x2001_0000, gcc: None };
pub const CORTEX_M4F: Target = Target {
    triple: "thumbv7em-none-eabihf",
    gcc: Some(&["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]),
    ..CORTEX_M
};
pub const AARCH64: Target = Target {
    triple: "aarch64-unknown-none-softfloat",
    code_start: 0x4020_0000,
    stack_top: 0x4040_0000,
    gcc: None,
};
pub const RISCV64: Target = Target {
    triple: "riscv64gc-unknown-none-elf",
    code_start: 0x8000_0000,
    stack_top: 0x8010_0000,
    gcc: Some(&["-march=rv64gc", "-mabi=lp64d", "-mcmodel=medany"]),
};
/// Here it is a user program, and the guest gives it a stack.
pub const X86_64: Target = Target {
    triple: "x86_64-unknown-none",
    code_start: 0x40_0000,
    stack_top: 0,
    gcc: Some(&["-fno-pic"]),
};

impl Target {
    /// Builds the program, and returns its path.
    pub fn build(&self, frame_pointers: bool) -> Result<PathBuf> {
        let source = paths::root().join(DIRECTORY);
        let variant = if frame_pointers { "oracle" } else { "oracle-no-frame-pointers" };
        let mut flags = vec![
            "-Crelocation-model=static".to_owned(),
            format!("-Cforce-frame-pointers={frame_pointers}"),
            format!("-Clink-arg=-T{}", source.join("link.ld").display()),
            format!("-Clink-arg=--defsym=code_start={:#x}", self.code_start),
            format!("-Clink-arg=--defsym=stack_top={:#x}", self.stack_top),
        ];
        let mut cross = Cross::new(&source, self.triple).variant(variant);
        if let Some(gcc) = self.gcc {
            let object = self.compile(gcc, frame_pointers, &source.join("shapes.c"))?;
            flags.push(format!("-Clink-arg={}", object.display()));
            cross = cross.args(&["--features", "c"]);
        }
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        Ok(cross.rustflags(&flags).build()?.join("oracle"))
    }

    fn compile(&self, flags: &[&str], frame_pointers: bool, source: &Path) -> Result<PathBuf> {
        let flag = if frame_pointers { "-fno-omit-frame-pointer" } else { "-fomit-frame-pointer" };
        let object = paths::output("oracle")?.join(format!("{}{flag}.o", self.triple));
        let mut gcc = Gcc::new(self.triple)?.command();
        gcc.args(flags)
            .args([flag, "-ffreestanding", "-c"])
            .arg(source)
            .arg("-o")
            .arg(&object)
            .run()?;
        Ok(object)
    }
}

/// Checks the program's formatting and warnings.
pub fn lint() -> Result<()> {
    [CORTEX_M, X86_64].iter().try_for_each(|target| Cross::new(DIRECTORY, target.triple).lint())
}
