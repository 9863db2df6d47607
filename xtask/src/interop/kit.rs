//! C projects that build from `cargo xtask dist`'s archive, on a `PATH` that has no Rust.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::gcc::Gcc;
use crate::guests::freertos;
use crate::process::Run;
use crate::prof::Capture;
use crate::testing::{Shared, Test};
use crate::{capi, dist, paths, prof, provision, tests};

pub const TESTS: &[Test] = tests![
    makefile_example_gets_a_flame_graph,
    freertos_project_builds_with_cmake_and_gets_a_flame_graph,
    headers_compile_as_c99_and_as_cxx,
    compiler_flags_choose_a_library_that_is_built,
];

const CORTEX_M3: &str = "thumbv7m-none-eabi";

/// The unpacked archive. To save time it has one library, and the tests' build of `prof`.
static KIT: Shared<PathBuf> = Shared::new(|| {
    fs::remove_dir_all(paths::output("kit")?)?;
    let directory = paths::output("kit")?;
    let stripped = directory.join("prof");
    let mut strip = Command::new(provision::program("strip", "binutils")?);
    strip.arg(prof::binary()?).arg("-o").arg(&stripped).run()?;
    let archive = dist::write(&directory, &stripped, [CORTEX_M3].into_iter())?;
    Command::new("tar").arg("-xf").arg(archive).current_dir(&directory).run()?;
    Ok(directory.join(dist::FOLDER))
});

/// A program with an empty environment, and a `PATH` of links to all but Rust's programs.
fn without_rust(program: &Path) -> Result<Command> {
    Gcc::new(CORTEX_M3)?;
    provision::program("make", "make")?;
    provision::program("qemu-system-arm", "qemu-system-arm")?;
    let links = KIT.get()?.with_file_name("path");
    fs::create_dir_all(&links)?;
    let path = env::var_os("PATH").context("there is no PATH")?;
    for entry in env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_rust = name.starts_with("cargo") || name.starts_with("rust") || name == "prof";
        if !is_rust && !links.join(&name).is_symlink() {
            std::os::unix::fs::symlink(entry.path(), links.join(name))?;
        }
    }
    let mut command = Command::new(program);
    command.env_clear().env("PATH", links);
    Ok(command)
}

fn makefile_example_gets_a_flame_graph() -> Result<()> {
    let example = KIT.get()?.join("example");
    without_rust("make".as_ref())?.current_dir(&example).read()?;
    let graph = fs::read_to_string(example.join("flamegraph.svg"))?;
    ensure!(graph.contains("<title>filter (") && graph.contains("<title>control ("), "{graph}");
    let folded =
        Capture::new(example.join("console.log"), example.join("firmware.elf")).folded(&[])?;
    ensure!(
        folded.under_path(&["main", "filter"]) == folded.under("filter"),
        "callers are missing"
    );
    folded.expect_shares(&[("filter", 75.0), ("control", 25.0)])
}

fn freertos_project_builds_with_cmake_and_gets_a_flame_graph() -> Result<()> {
    let (cmake, kit) = (provision::program("cmake", "cmake")?, KIT.get()?);
    let build = kit.with_file_name("build");
    without_rust(&cmake)?
        .arg(format!("-DKERNEL_PROF_KIT={}", kit.display()))
        .arg(format!("-DFREERTOS_KERNEL={}", freertos::kernel_sources()?.display()))
        .args([Path::new("-S"), &paths::root().join("qemu/freertos"), Path::new("-B"), &build])
        .read()?;
    without_rust(&cmake)?.arg("--build").arg(&build).read()?;
    let capture = freertos::profile(&build.join("firmware"))?;
    let mut prof = without_rust(&kit.join("bin/prof"))?;
    let graph = prof.arg("flamegraph").arg(&capture.path).arg("--elf").arg(&capture.elf).read()?;
    for caller in ["filter_task", "sorter_task", "xQueueReceive"] {
        ensure!(graph.contains(&format!("<title>{caller} (")), "the graph lacks {caller}");
    }
    // The same project with the word TRACE.
    without_rust(&cmake)?.arg("-DTRACED=ON").arg(&build).read()?;
    without_rust(&cmake)?.arg("--build").arg(&build).read()?;
    let capture = freertos::profile(&build.join("firmware"))?;
    let records = without_rust(&kit.join("bin/prof"))?.arg("dump").arg(capture.path).read()?;
    for event in ["[SWITCH]", "[WAKE]", "[WAIT]", "name: ledger"] {
        ensure!(records.contains(event), "the traced capture has no {event}");
    }
    Ok(())
}

fn headers_compile_as_c99_and_as_cxx() -> Result<()> {
    let (kit, directory) = (KIT.get()?, tempfile::tempdir()?);
    let source = directory.path().join("user");
    fs::write(
        &source,
        "#include <kernel_prof_freertos.h>\nKERNEL_PROF_FREERTOS_HANDLER(handler)\n",
    )?;
    for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
        let assembly = without_rust("arm-none-eabi-gcc".as_ref())?
            .args(["-mcpu=cortex-m3", "-ffreestanding", "-pedantic", "-Wall", "-Wextra", "-Werror"])
            .args(["-Iinclude", "-Iports/freertos", "-S", "-o-"])
            .args(language)
            .arg(&source)
            .current_dir(kit)
            .read()?;
        ensure!(assembly.contains("\nhandler:"), "{language:?} renames the handler:\n{assembly}");
    }
    Ok(())
}

fn compiler_flags_choose_a_library_that_is_built() -> Result<()> {
    for (flags, triple) in [
        ("-mcpu=cortex-m0plus", "thumbv6m-none-eabi"),
        ("-mcpu=cortex-m23", "thumbv6m-none-eabi"),
        ("-mcpu=cortex-m4 -mfloat-abi=hard", CORTEX_M3),
        ("-mcpu=cortex-m33", CORTEX_M3),
        ("-march=rv32imc -mabi=ilp32", "riscv32imc-unknown-none-elf"),
        ("-march=rv32imac -mabi=ilp32", "riscv32imac-unknown-none-elf"),
        ("-march=rv32imafc -mabi=ilp32f", "riscv32imafc-unknown-none-elf"),
        ("-march=rv64imac -mabi=lp64", "riscv64imac-unknown-none-elf"),
        ("-march=rv64gc -mabi=lp64d", "riscv64gc-unknown-none-elf"),
        ("-m64 -ffreestanding", "x86_64-unknown-none"),
        ("-m64", capi::HOSTED),
        ("-m32", "i686-unknown-linux-gnu"),
    ] {
        let mut gcc = Gcc::new(triple)?.command();
        let chosen = gcc
            .args(flags.split(' '))
            .args(["-E", "-P"])
            .arg(KIT.get()?.join("lib/triple.h"))
            .read()?;
        ensure!(chosen.trim() == triple, "{flags} choose {chosen}");
        ensure!(capi::triples().any(|built| built == triple), "{triple} is not built");
    }
    Ok(())
}
