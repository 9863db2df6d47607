//! Guest tests that check the shown stack at every instruction, through the program in
//! `xtask/oracle`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, Cross};
use crate::guests::x86_64::image;
use crate::guests::x86_64::machine::{self, Outcome};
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

/// Here the program runs in user mode.
const X86_64: Machine = Machine {
    name: "x86_64",
    triple: "x86_64-unknown-none",
    qemu: &["x86_64"],
    code_start: 0x40_0000,
    stack_top: 0,
    gcc: Some(&["-fno-pic"]),
};

/// The oracle's tests.
pub const TESTS: &[Test] = tests![
    x86_64_stacks_are_exact_with_frame_pointers,
    x86_64_stacks_are_exact_by_table,
    cortex_m_stacks_are_exact_at_every_instruction,
    cortex_m4f_stacks_are_exact_at_every_instruction,
    aarch64_stacks_are_exact_at_every_instruction,
    riscv64_stacks_are_exact_at_every_instruction,
];

fn x86_64_stacks_are_exact_with_frame_pointers() -> Result<()> {
    judge_x86_64("frame pointers", image::KERNEL.get()?)
}

fn x86_64_stacks_are_exact_by_table() -> Result<()> {
    judge_x86_64("table", image::KERNEL_WITHOUT_FRAME_POINTERS.get()?)
}

fn judge_x86_64(mode: &str, kernel: &Path) -> Result<()> {
    let (outcome, program) = step_x86_64(kernel)?;
    let mut oracle = command()?;
    oracle.args(["traced", &format!("x86_64, {mode}")]).arg(outcome.directory.join("line"));
    oracle.arg(kernel).arg(program).run()
}

/// Has the guest step through the program, above its link address.
fn step_x86_64(kernel: &Path) -> Result<(Outcome, PathBuf)> {
    let program = X86_64.build(true)?;
    let mut machine = machine::Machine::new(1, &["step", "source=none", "slide"]);
    (machine.kernel, machine.programs) = (Some(kernel.into()), vec![program.clone()]);
    Ok((machine.run("oracle", "oracle")?, program))
}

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
            "-Crelocation-model=static".into(),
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
        let mut gcc = Command::new(provision::program(if self.qemu[0] == "arm" { "arm-none-eabi-gcc" } else if self.qemu[0] == "x86_64" { "gcc" } else {"riscv64-unknown-elf-gcc"}, "")?);
        gcc.args(["-O2", "-g", "-Wall"]);
        gcc.arg(if frame_pointers { "-fno-omit-frame-pointer" } else { "-fomit-frame-pointer" });
        gcc.args(flags).args(["-ffreestanding", "-c"]).arg(source).arg("-o").arg(object).run()
    }
}
