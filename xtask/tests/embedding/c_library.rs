//! The C library works, and does not change the kernel that it joins.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags};
use xtask::capi::{self, Library};
use xtask::gcc::Gcc;
use xtask::process::Run;
use xtask::prof::Capture;
use xtask::testing::Shared;

use crate::c_file;

const ARM: &str = "thumbv7em-none-eabihf";
const RISCV: &str = "riscv64gc-unknown-none-elf";
const X86: &str = "x86_64-unknown-none";
const BARE_METAL: [&str; 4] = [ARM, RISCV, X86, "aarch64-unknown-none"];

static LIBRARIES: Shared<Vec<Library>> =
    Shared::new(|| BARE_METAL.into_iter().map(capi::build).collect());

fn library(triple: &str) -> Result<&'static Library> {
    Ok(LIBRARIES.get()?.iter().find(|library| library.directory.ends_with(triple)).unwrap())
}

fn for_each_member(check: impl Fn(&str, &object::File)) -> Result<()> {
    for triple in BARE_METAL {
        let archive = fs::read(library(triple)?.archive())?;
        for member in ArchiveFile::parse(&*archive)?.members() {
            let member = member?;
            // Members are aligned to two bytes only.
            let bytes = member.data(&*archive)?.to_vec();
            check(
                &format!("{triple}'s {}", member.name().escape_ascii()),
                &object::File::parse(&*bytes)?,
            );
        }
    }
    Ok(())
}

/// The names and sizes of the sections that take room in memory.
fn loaded_sections(object: &object::File) -> Vec<(String, u64)> {
    let is_loaded = |section: &object::Section| matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_ALLOC));
    let sections = object.sections().filter(is_loaded).filter(|section| section.size() != 0);
    sections.map(|section| (section.name().unwrap().to_owned(), section.size())).collect()
}

/// Links `host_kernel.c` at `origin`, checks that it gained no section, and gives its size and map.
fn link(triple: &str, origin: &str, flags: &[&str]) -> Result<(u64, String)> {
    link_with(library(triple)?, triple, origin, flags)
}

fn link_with(
    library: &Library,
    triple: &str,
    origin: &str,
    flags: &[&str],
) -> Result<(u64, String)> {
    let directory = tempfile::tempdir()?;
    let image = directory.path().join("image");
    let map = Gcc::new(triple)?
        .command()
        .args([
            "-ffreestanding",
            "-nostdlib",
            "-static",
            "-fno-pie",
            "-no-pie",
            "-fno-asynchronous-unwind-tables",
        ])
        .args([
            "-Wl,--fatal-warnings,--build-id=none,--cref",
            &format!("-Wl,--defsym=ORIGIN_OF_IMAGE={origin}"),
        ])
        .args([
            Path::new("-T"),
            &c_file("strict.ld"),
            Path::new("-I"),
            &library.directory,
            Path::new("-o"),
            &image,
        ])
        .arg(c_file("host_kernel.c"))
        .args(flags)
        .arg(library.archive())
        .arg("-Wl,--no-whole-archive")
        // Only the Arm kernel divides, and a 32-bit libgcc for x86 may not be installed.
        .args(triple.starts_with("thumb").then_some("-lgcc"))
        .read()?;
    let sections = loaded_sections(&object::File::parse(&*fs::read(image)?)?);
    // libgcc brings the last of these itself.
    let is_known = |name: &str| matches!(name, ".text" | ".rodata" | ".ARM.exidx");
    assert!(sections.iter().all(|(name, _)| is_known(name)), "{triple}: {sections:?}");
    Ok((sections.iter().map(|(_, size)| size).sum(), map))
}

const CORTEX_M4: [&str; 3] = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16"];
const EVERYTHING: &str = "-Wl,--whole-archive";

#[test]
fn it_exports_only_its_own_names() -> Result<()> {
    for_each_member(|member, object| {
        for symbol in object.symbols().filter(ObjectSymbol::is_global) {
            let name = symbol.name().unwrap();
            let is_hidden = symbol.is_undefined() || symbol.scope() == object::SymbolScope::Linkage;
            let is_private = name.starts_with("_ZN11kernel_prof") && is_hidden;
            assert!(name.starts_with("kernel_prof_") || is_private, "{member}: {name}");
        }
    })
}

#[test]
fn it_has_only_code_and_constants() -> Result<()> {
    for_each_member(|member, object| {
        for (name, _) in loaded_sections(object) {
            assert!(name == ".text" || name == ".rodata", "{member} has {name}");
        }
    })
}

#[test]
fn nothing_in_it_can_panic() -> Result<()> {
    for_each_member(|member, object| {
        let can_panic = object.symbols().any(|s| s.name().unwrap().contains("rust_begin_unwind"));
        assert!(!can_panic, "{member} can panic");
    })
}

#[test]
fn it_touches_no_floating_point_register() -> Result<()> {
    let arm: fn(&str) -> bool = |instruction| instruction.starts_with('v');
    let riscv: fn(&str) -> bool = |i| i.starts_with('f') && !i.starts_with("fence");
    let x86: fn(&str) -> bool = |i| i.contains("%xmm") || i.contains("%st");
    for (triple, tools, is_float) in
        [(ARM, "arm-none-eabi-", arm), (RISCV, "riscv64-unknown-elf-", riscv), (X86, "", x86)]
    {
        Gcc::new(triple)?;
        // Merged first: objdump mixes up the labels of sections that share a name.
        let merged = tempfile::NamedTempFile::new()?;
        Command::new(format!("{tools}ld"))
            .args(["-r", "--whole-archive"])
            .arg(library(triple)?.archive())
            .arg("-o")
            .arg(merged.path())
            .run()?;
        let listing = Command::new(format!("{tools}objdump"))
            .args(["-d", "--no-show-raw-insn"])
            .arg(merged.path())
            .read()?;
        let instructions: Vec<_> =
            listing.lines().filter_map(|line| Some(line.split_once(":\t")?.1)).collect();
        assert!(instructions.len() > 1000, "{triple} was not disassembled");
        assert_eq!(instructions.into_iter().find(|instruction| is_float(instruction)), None);
    }
    Ok(())
}

#[test]
fn one_arm_library_links_with_every_float_abi_and_leaves_libgcc_alone() -> Result<()> {
    for abi in ["-mfloat-abi=soft", "-mfloat-abi=softfp", "-mfloat-abi=hard"] {
        let (_, map) = link(ARM, "0", &[&CORTEX_M4[..], &[abi, EVERYTHING]].concat())?;
        for helper in ["__aeabi_ddiv ", "__aeabi_uldivmod "] {
            let definition = map.lines().find(|line| line.starts_with(helper));
            assert!(definition.is_some_and(|line| line.contains("libgcc.a")), "{definition:?}");
        }
    }
    Ok(())
}

#[test]
fn it_links_under_the_kernel_code_models() -> Result<()> {
    link(
        X86,
        "0xffffffff80000000",
        &["-mcmodel=kernel", "-mno-red-zone", "-mgeneral-regs-only", EVERYTHING],
    )?;
    link(X86, "0xffff800000100000", &["-mcmodel=large", EVERYTHING])?;
    for origin in ["0x80000000", "0xffffffc000000000"] {
        link(RISCV, origin, &["-march=rv64gc", "-mabi=lp64d", "-mcmodel=medany", EVERYTHING])?;
    }
    Ok(())
}

#[test]
fn every_other_triple_links_with_the_flags_of_the_guide() -> Result<()> {
    for (triple, flags) in [
        ("thumbv6m-none-eabi", "-mcpu=cortex-m0"),
        ("thumbv7m-none-eabi", "-mcpu=cortex-m3"),
        ("thumbv7em-none-eabi", "-mcpu=cortex-m7"),
        ("thumbv8m.base-none-eabi", "-mcpu=cortex-m23"),
        ("thumbv8m.main-none-eabi", "-mcpu=cortex-m33"),
        ("thumbv8m.main-none-eabihf", "-mcpu=cortex-m33 -mfloat-abi=hard"),
        ("riscv32imc-unknown-none-elf", "-march=rv32imc -mabi=ilp32"),
        ("riscv32imac-unknown-none-elf", "-march=rv32imac -mabi=ilp32"),
        ("riscv32imafc-unknown-none-elf", "-march=rv32imafc -mabi=ilp32f"),
        ("riscv64imac-unknown-none-elf", "-march=rv64imac -mabi=lp64"),
    ] {
        let flags: Vec<&str> = flags.split(' ').chain([EVERYTHING]).collect();
        link_with(&capi::build(triple)?, triple, "0x10000", &flags)?;
    }
    Ok(())
}

#[test]
fn the_i686_library_samples_a_real_stack() -> Result<()> {
    const I686: &str = "i686-unknown-linux-gnu";
    let (library, directory) = (capi::build(I686)?, tempfile::tempdir()?);
    let capture = Capture::new(directory.path().join("capture"), directory.path().join("program"));
    Gcc::new(I686)?
        .command()
        .args(["-m32", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie"])
        .args(["-fno-omit-frame-pointer", "-Wl,--fatal-warnings", "-I"])
        .args([&library.directory, &c_file("i686.c"), &library.archive()])
        .arg("-o")
        .arg(&capture.elf)
        .run()?;
    Command::new(&capture.elf).stdout(fs::File::create(&capture.path)?).run()?;
    assert_eq!(capture.folded(&[])?.under_path(&["_start", "caller", "sampled"]), 10);
    Ok(())
}

#[test]
fn a_link_takes_only_what_it_calls_even_without_gc_sections() -> Result<()> {
    let size = |flags: &[&str]| anyhow::Ok(link(ARM, "0", &[&CORTEX_M4, flags].concat())?.0);
    // The flag is not to find anything in the kernel itself.
    let collected = size(&["-Wl,--gc-sections,--undefined=divide"])?;
    let (plain, everything) = (size(&[])?, size(&[EVERYTHING])?);
    assert!(plain <= collected + 64, "{plain} bytes, and {collected} with the flag");
    assert!(plain < everything * 3 / 4, "{plain} bytes of {everything}");
    Ok(())
}

#[test]
fn every_call_works_and_refuses_bad_pointers() -> Result<()> {
    let (library, directory) = (capi::build(capi::HOSTED)?, tempfile::tempdir()?);
    let capture = Capture::new(directory.path().join("log"), directory.path().join("program"));
    Gcc::new(capi::HOSTED)?
        .command()
        .args(["-fno-omit-frame-pointer", "-mno-red-zone", "-Wl,--fatal-warnings", "-I"])
        .args([&library.directory, &c_file("every_call.c"), &library.archive()])
        .arg("-o")
        .arg(&capture.elf)
        .run()?;
    fs::write(&capture.path, Command::new(&capture.elf).read()?)?;
    let folded = capture.folded(&["--event", "clock", "--comm", "worker", "--no-inline"])?;
    assert_eq!(folded.under_path(&["main", "interrupted"]), 10);
    let dump = Command::new(xtask::prof::binary()?).arg("dump").arg(&capture.path).read()?;
    let mut rest = dump.as_str();
    for expected in [
        "[RUNNING]",
        "deadline: 250000 name: job",
        "name: number\n  kernel:",
        "id: 0x0\n  kernel: 0x1234",
        "tid: 8 priority: 3 left: Blocked",
        "id: 0xf name: timer",
        "tid: 7 by: Interrupt",
        "[EXIT]",
        "tid: 7 left: Preempted",
        "[ACQUIRE]",
        "[RELEASE]",
        "name: done",
        "[FINISH]",
    ] {
        rest = rest.split_once(expected).with_context(|| format!("no {expected} in {dump}"))?.1;
    }
    assert!(!dump.contains("too early") && !dump.contains("forgotten"), "{dump}");

    let (header, test) =
        (fs::read_to_string(capi::header())?, fs::read_to_string(c_file("every_call.c"))?);
    let declared = header.split([' ', '\n']).filter_map(|word| Some(word.split_once('(')?.0));
    for name in declared.filter(|name| name.starts_with("kernel_prof_")) {
        let is_for_one_architecture = name.ends_with("_registers") || name.ends_with("_stub");
        let is_inner = name.starts_with("kernel_prof_record") || name.ends_with('_');
        assert!(test.contains(name) || is_for_one_architecture || is_inner, "{name} is not tested");
    }
    Ok(())
}
