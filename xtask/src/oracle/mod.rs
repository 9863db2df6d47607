//! Guest tests that check the shown stack at every instruction, through the program in
//! `xtask/oracle`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, Cross};
use crate::process::Run;
use crate::testing::{Shared, Test};
use crate::{paths, provision, tests};

/// A machine that runs the program in `qemu/oracle`.
struct Machine {
    name: &'static str,
    triple: &'static str,
    /// QEMU's architecture, and then its arguments.
    qemu: &'static [&'static str],
    code_start: u64,
    stack_top: u64,
    /// GCC's flags, if we have a GCC for it.
    gcc: Option<&'static [&'static str]>,
}

const CORTEX_M: Machine = Machine {
    name: "cortex-m",
    triple: "thumbv7m-none-eabi",
    qemu: &["arm", "-M", "lm3s6965evb"],
    code_start: 0,
    stack_top: 0x2001_0000,
    gcc: Some(&["-mcpu=cortex-m3", "-mthumb"]),
};
const CORTEX_M4F: Machine = Machine {
    name: "cortex-m4f",
    triple: "thumbv7em-none-eabihf",
    qemu: &["arm", "-M", "mps2-an386"],
    gcc: Some(&["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]),
    ..CORTEX_M
};
const AARCH64: Machine = Machine {
    name: "aarch64",
    triple: "aarch64-unknown-none-softfloat",
    qemu: &["aarch64", "-M", "virt", "-cpu", "cortex-a53"],
    code_start: 0x4020_0000,
    stack_top: 0x4040_0000,
    gcc: None,
};
const RISCV64: Machine = Machine {
    name: "riscv64",
    triple: "riscv64gc-unknown-none-elf",
    qemu: &["riscv64", "-M", "virt", "-bios", "none"],
    code_start: 0x8000_0000,
    stack_top: 0x8010_0000,
    gcc: Some(&["-march=rv64gc", "-mabi=lp64d", "-mcmodel=medany"]),
};

/// The oracle's tests.
pub const TESTS: &[Test] = tests![
    cortex_m_stacks_are_exact_at_every_instruction,
    cortex_m4f_stacks_are_exact_at_every_instruction,
    aarch64_stacks_are_exact_at_every_instruction,
    riscv64_stacks_are_exact_at_every_instruction,
];

fn cortex_m_stacks_are_exact_at_every_instruction() -> Result<()> {
    CORTEX_M.step(true)?;
    CORTEX_M.step(false)
}

fn cortex_m4f_stacks_are_exact_at_every_instruction() -> Result<()> {
    CORTEX_M4F.step(false)
}

fn aarch64_stacks_are_exact_at_every_instruction() -> Result<()> {
    AARCH64.step(true)?;
    AARCH64.step(false)
}

fn riscv64_stacks_are_exact_at_every_instruction() -> Result<()> {
    RISCV64.step(true)?;
    RISCV64.step(false)
}

/// The oracle's program. It is built as `cargo test` builds it, so that the two share the work.
pub fn command() -> Result<Command> {
    static BINARY: Shared<PathBuf> = Shared::new(|| {
        let target = paths::output("")?;
        let arguments = ["build", "--quiet", "--workspace", "--example", "oracle", "--target-dir"];
        cargo::command().args(arguments).arg(&target).run()?;
        Ok(target.join("debug/examples/oracle"))
    });
    Ok(Command::new(BINARY.get()?))
}

impl Machine {
    fn step(&self, frame_pointers: bool) -> Result<()> {
        let elf = self.build(frame_pointers)?;
        let title = format!("{} {}", self.name, if frame_pointers { "with frame pointers" } else { "without" });
        let mut oracle = command()?;
        oracle.arg("stepped").arg(title).arg(elf);
        oracle.args(frame_pointers.then_some("--frame-pointers")).arg("--").args(self.qemu).run()
    }

    fn build(&self, frame_pointers: bool) -> Result<PathBuf> {
        let variant = format!("oracle-{}", if frame_pointers { "fp" } else { "plain" });
        let source = paths::root().join("qemu/oracle");
        let mut flags = vec![
            format!("-Cforce-frame-pointers={frame_pointers}"),
            format!("-Clink-arg=-T{}", source.join("link.ld").display()),
            format!("-Clink-arg=--defsym=code_start={:#x}", self.code_start),
            format!("-Clink-arg=--defsym=stack_top={:#x}", self.stack_top),
        ];
        let mut cross = Cross::new(&source, self.triple).variant(&variant);
        // GCC's Thumb code has no frame records.
        if let Some(gcc) = self.gcc.filter(|_| !(frame_pointers && self.qemu[0] == "arm")) {
            let object = paths::output("oracle")?.join(format!("{}-{variant}.o", self.name));
            self.compile(gcc, frame_pointers, &source.join("shapes.c"), &object)?;
            flags.push(format!("-Clink-arg={}", object.display()));
            cross = cross.args(&["--features", "c"]);
        }
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        Ok(cross.rustflags(&flags).build()?.join("oracle"))
    }

    fn compile(&self, flags: &[&str], frame_pointers: bool, source: &Path, object: &Path) -> Result<()> {
        let mut gcc = Command::new(provision::program(if self.qemu[0] == "arm" { "arm-none-eabi-gcc" } else {"riscv64-unknown-elf-gcc"}, "")?);
        gcc.args(["-O2", "-g", "-Wall"]);
        gcc.arg(if frame_pointers { "-fno-omit-frame-pointer" } else { "-fomit-frame-pointer" });
        gcc.args(flags).args(["-ffreestanding", "-c"]).arg(source).arg("-o").arg(object).run()
    }
}
