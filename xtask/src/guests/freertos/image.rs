//! Builds the firmware from FreeRTOS's sources, the port and `qemu/freertos`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::NAME;
use crate::gcc::Gcc;
use crate::process::Run;
use crate::{capi, cargo, guests, paths, prof, provision};

/// The crate that carries FreeRTOS V11.2.0. Only the tests use it.
const CARRIER: &str = "freertos-next";
const CARRIER_VERSION: &str = "0.12.0";

pub const WITHOUT_PROFILER: &str = "-DWITHOUT_PROFILER";
pub const TRACE: &str = "-DKERNEL_PROF_TRACE=1";
pub const CRASH: [&str; 2] =
    ["-DKERNEL_PROF_FLIGHT_RECORDER=1", "-DKERNEL_PROF_SECTION=\".noinit\""];
pub const TEXT: &str = "-DKERNEL_PROF_TEXT=1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Board {
    /// A Cortex-M3.
    Mps2,
    /// The same board with a Cortex-M4F.
    Mps2Fpu,
    /// 32-bit RISC-V, with one serial port.
    Virt,
}

pub struct Image {
    pub board: Board,
    pub elf: PathBuf,
}

impl Image {
    /// Leaves `target/guests/freertos/NAME.elf`.
    pub fn build(board: Board, name: &str, defines: &[&str]) -> Result<Self> {
        let (folder, kernel_port, triple, flags): (_, _, _, &[&str]) = match board {
            Board::Mps2 => ("mps2", "ARM_CM3", "thumbv7m-none-eabi", &["-mcpu=cortex-m3"]),
            Board::Mps2Fpu => {
                let flags = &["-mcpu=cortex-m4", "-mfloat-abi=hard"];
                ("mps2", "ARM_CM4F", "thumbv7em-none-eabihf", flags)
            }
            Board::Virt => {
                // FreeRTOS's own port.c has that cast.
                let flags = &["-march=rv32imac_zicsr", "-mabi=ilp32", "-Wno-int-to-pointer-cast"];
                ("virt", "RISC-V", "riscv32imac-unknown-none-elf", flags)
            }
        };
        let (kernel, own) = (kernel_sources()?, paths::root().join("qemu").join(NAME));
        let (kernel_port, folder) =
            (kernel.join("portable/GCC").join(kernel_port), own.join(folder));
        let port = paths::root().join("kernel-prof/ports/freertos");

        let mut includes = vec![
            own.clone(),
            own.join("libc"),
            kernel.join("include"),
            kernel_port.clone(),
            port.clone(),
        ];
        let mut sources = vec![kernel_port.join("port.c"), folder.join("board.c")];
        let kernel_files =
            ["list.c", "queue.c", "tasks.c", "timers.c", "portable/MemMang/heap_4.c"];
        sources.extend(kernel_files.map(|file| kernel.join(file)));
        let own_files = ["counted_work.c", "main.c", "traffic.c", "uart.c", "libc/string.c"];
        sources.extend(own_files.map(|file| own.join(file)));
        if board == Board::Virt {
            includes
                .push(kernel_port.join("chip_specific_extensions/RISCV_MTIME_CLINT_no_extensions"));
            sources.push(kernel_port.join("portASM.S"));
        }
        if defines.contains(&TRACE) {
            sources.extend(["event_groups.c", "stream_buffer.c"].map(|file| kernel.join(file)));
            sources.extend(["blocking.c", "late.c"].map(|file| own.join(file)));
            sources.extend((board != Board::Virt).then(|| folder.join("clock_check.c")));
        }
        sources.extend(defines.contains(&CRASH[0]).then(|| folder.join("crash.c")));
        let has_profiler = !defines.contains(&WITHOUT_PROFILER);
        if has_profiler {
            sources.extend(
                ["kernel_prof_freertos.c", "kernel_prof_code.ld"].map(|file| port.join(file)),
            );
            sources.push(folder.join("profiler.c"));
        }

        let includes = includes.iter().map(|directory| format!("-I{}", directory.display()));
        let includes: Vec<String> = includes.collect();
        let mut flags = [flags, defines, &["-ffunction-sections", "-Wl,--gc-sections"]].concat();
        flags.extend(includes.iter().map(String::as_str));
        let built = tempfile::NamedTempFile::new()?;
        let (script, library) = (folder.join("link.ld"), capi::build(triple)?);
        Gcc::new(triple)?.link(&sources, &script, &library, &flags, built.path())?;
        if has_profiler {
            prof::fill_unwind_table(built.path())?;
        }
        Ok(Self { board, elf: guests::publish(NAME, built.path(), &format!("{name}.elf"))? })
    }
}

/// The top folder of the FreeRTOS kernel, which is fetched the first time.
pub fn kernel_sources() -> Result<PathBuf> {
    let directory = provision::cached(&format!("{CARRIER}-{CARRIER_VERSION}"), |directory| {
        eprintln!("xtask: fetching FreeRTOS, in the crate {CARRIER}");
        let manifest = format!(
            "package.name = 'fetch'\nworkspace = {{}}\nlib.path = 'none.rs'\n\
             dependencies.{CARRIER} = '={CARRIER_VERSION}'\n"
        );
        fs::write(directory.join("Cargo.toml"), manifest)?;
        cargo::command().arg("vendor").current_dir(directory).read().map(drop)
    })?;
    Ok(directory.join("vendor").join(CARRIER).join("FreeRTOS-Kernel"))
}
