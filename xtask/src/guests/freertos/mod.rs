//! The real FreeRTOS kernel with kernel-prof's port, on a Cortex-M3 and on RISC-V.

mod crash;
pub mod figures;
mod image;
mod tests;
mod traced;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
pub use image::kernel_sources;
use image::{Board, Image, TRACE};

use super::x86_64::machine::number_after;
use super::{BootOptions, Guest};
use crate::prof::Capture;
use crate::qemu::Qemu;
use crate::testing::Shared;

const NAME: &str = "freertos";

/// Its entry in the list of guests. GCC's warnings are errors in every build.
pub const GUEST: Guest = Guest {
    name: NAME,
    boot,
    demo: |capture| Ok(Settings::LATE.run_into(TRACED.get()?, capture)?.capture),
    tests: &[tests::TESTS, traced::TESTS, crash::TESTS],
    lint: || Ok(()),
};

/// On the Cortex-M3, with the port's defaults.
static PLAIN: Shared<Image> = Shared::new(|| Image::build(Board::Mps2, "untraced", &[]));
static BUSY: Shared<Run> = Shared::new(|| Settings::DEFAULT.run(PLAIN.get()?, "busy"));
/// The demonstration's image.
static TRACED: Shared<Image> = Shared::new(|| Image::build(Board::Mps2, "kernel", &[TRACE]));

/// An instruction takes 32 ns.
const ICOUNT: &str = "shift=5,sleep=off";
const INSTRUCTIONS_PER_MILLISECOND: f64 = 31_250.0;

/// What the firmware is to do: see `qemu/freertos/board.h`.
#[derive(Clone, Copy)]
struct Settings {
    scenario: Scenario,
    seconds: u32,
    /// 0 for a line that is never in the way.
    line_bytes_per_second: u32,
}

#[derive(Clone, Copy)]
enum Scenario {
    Busy,
    Hog,
    Radio,
    SharedConsole,
    Light,
    Late,
    Blocking,
    ClockCheck,
}

impl Settings {
    const DEFAULT: Self = Self { scenario: Scenario::Busy, seconds: 10, line_bytes_per_second: 0 };
    const LATE: Self = Self { scenario: Scenario::Late, seconds: 3, ..Self::DEFAULT };

    fn qemu(self, image: &Image, capture: &Path) -> Result<Qemu> {
        let (mut qemu, settings_at) = match image.board {
            Board::Mps2 | Board::Mps2Fpu => {
                let machine = if image.board == Board::Mps2 { "mps2-an385" } else { "mps2-an386" };
                let line = format!("file:{}", capture.display());
                let board = ["-M", machine, "-semihosting", "-serial", &line];
                (Qemu::new("arm", 1)?.args(board), 0x2002_0000_u32)
            }
            Board::Virt => {
                let board = ["-M", "virt", "-bios", "none", "-rtc", "clock=vm,base=2000-01-01"];
                (Qemu::new("riscv32", 1)?.args(board), 0x8010_0000)
            }
        };
        let words = [self.scenario as u32, self.seconds, self.line_bytes_per_second];
        for (address, word) in (settings_at..).step_by(4).zip(words) {
            qemu = qemu.args(["-device", &format!("loader,addr={address},data={word},data-len=4")]);
        }
        Ok(qemu.args(["-icount", ICOUNT, "-kernel"]).arg(&image.elf))
    }

    /// Leaves `NAME.prof` and the console, `NAME.log`, beside the image.
    fn run(self, image: &Image, name: &str) -> Result<Run> {
        self.run_into(image, &image.elf.with_file_name(name).with_extension("prof"))
    }

    fn run_into(self, image: &Image, capture: &Path) -> Result<Run> {
        let finished = self.qemu(image, capture)?.run()?.success()?;
        let log = capture.with_extension("log");
        fs::write(&log, &finished.console)?;
        let capture = if image.board == Board::Virt { &log } else { capture };
        Ok(Run { capture: Capture::new(capture, &image.elf), console: finished.text() })
    }
}

/// Runs a Cortex-M image that was built elsewhere from the guest's sources.
pub fn profile(elf: &Path) -> Result<Capture> {
    let image = Image { board: Board::Mps2, elf: elf.to_owned() };
    Ok(Settings { seconds: 2, ..Settings::DEFAULT }.run(&image, "capture")?.capture)
}

/// A run that ended well.
struct Run {
    capture: Capture,
    console: String,
}

impl Run {
    fn number(&self, label: &str) -> Result<f64> {
        number_after(&self.console, label)
    }

    /// The time that a function ran for, by the firmware's own count of its instructions.
    fn milliseconds_in(&self, function: &str) -> Result<f64> {
        Ok(100.0 * self.number(function)? / INSTRUCTIONS_PER_MILLISECOND)
    }

    /// Its percentage of all that a profile can show, which is all but the sampling interrupt.
    fn true_share(&self, function: &str) -> Result<f64> {
        let all = self.number("milliseconds")? - self.number("sampler-nanoseconds")? / 1e6;
        Ok(100.0 * self.milliseconds_in(function)? / all)
    }
}

fn boot(options: &BootOptions) -> Result<u8> {
    ensure!(
        options.add.is_empty() && options.line.is_none() && options.append.is_empty(),
        "{NAME} has no user space and no command line: --add, -c and --append are for x86_64"
    );
    ensure!(options.smp.is_none_or(|smp| smp == 1), "{NAME} runs only with --smp 1");
    let image = TRACED.get()?;
    let capture = options.capture.clone().unwrap_or_else(|| image.elf.with_extension("prof"));
    let qemu = Settings::LATE.qemu(image, &capture)?.time_limit(options.time_limit);
    Ok(u8::try_from(qemu.echo().run()?.status)?)
}
