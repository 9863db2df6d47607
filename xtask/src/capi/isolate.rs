//! Cuts an object file out of rustc's static library, so that it cannot change the kernel it joins.
//!
//! As rustc leaves it, the library would replace libgcc's helpers, export its own `memcpy`, bring
//! sections that the kernel's linker script does not expect, and insist on one float ABI.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use object::read::archive::ArchiveFile;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionKind};

use super::archive::Member;
use super::{HOSTED, patch};
use crate::process::Run;

/// The symbol by which `prof` places the image.
const ANCHOR: &str = "kernel_prof_anchor";

/// An object with those of `exports` that this target has, and all that they need.
pub fn member(library: &Path, name: &str, exports: &[String], triple: &str) -> Result<Member> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("member.o");
    let exports = defined_in(library, exports)?;
    rust_tool("rust-lld")?
        .args([
            "-flavor",
            "gnu",
            "--relocatable",
            "--gc-sections",
            "--force-group-allocation",
            "-o",
        ])
        .args([&path, library])
        .args(exports.iter().map(|export| format!("--undefined={export}")))
        .run()?;

    let mut object = fs::read(&path)?;
    patch::bypass_got(&mut object)?;
    patch::set_riscv_float_abi(&mut object, triple)?;
    fs::write(&path, &object)?;

    let mut objcopy = rust_tool("rust-objcopy")?;
    objcopy.args(exports.iter().map(|export| format!("--keep-global-symbol={export}")));
    // Several members hold the anchor, and all must agree on one.
    objcopy.args(["--keep-global-symbol", ANCHOR, "--weaken-symbol", ANCHOR]);
    objcopy.args(section_edits(&object, triple == HOSTED)?).arg(&path).run()?;

    let object = fs::read(&path)?;
    for symbol in object::File::parse(&*object)?.symbols().filter(ObjectSymbol::is_undefined) {
        ensure!(symbol.name()?.is_empty(), "{name} needs {} from outside", symbol.name()?);
    }
    Ok(Member { name: format!("{name}.o"), symbols: exports, object })
}

fn defined_in(library: &Path, names: &[String]) -> Result<Vec<String>> {
    let bytes = fs::read(library)?;
    let index = ArchiveFile::parse(&*bytes)?.symbols()?.context("rustc wrote no symbol index")?;
    let index: Vec<&[u8]> = index.flatten().map(|symbol| symbol.name()).collect();
    Ok(names.iter().filter(|name| index.contains(&name.as_bytes())).cloned().collect())
}

/// Leaves code and constants, under the two names that every linker script knows. The sections
/// stay apart, so `--gc-sections` still works. `.debug_frame` takes no room in an image, and lets
/// `prof` unwind through the library.
fn section_edits(object: &[u8], is_hosted: bool) -> Result<Vec<String>> {
    let mut edits = Vec::new();
    let object = object::File::parse(object)?;
    for section in object.sections() {
        let name = section.name()?;
        let is_under = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let edit = if is_under(&[".text"]) {
            format!("--rename-section={name}=.text")
        } else if is_hosted && is_under(&[".data.rel.ro"]) {
            continue;
        } else if name == ".note.GNU-stack" && object.architecture() != Architecture::Arm {
            // The linker warns unless all objects have this or none, and arm-none-eabi's have none.
            continue;
        } else if is_under(&[".rodata", ".srodata"]) {
            format!("--rename-section={name}=.rodata")
        } else if is_under(&[".data.rel.ro"]) {
            format!("--rename-section={name}=.rodata,alloc,load,readonly,data,contents")
        } else if matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData) {
            bail!("the C library must have no statics, and has {name}");
        } else if is_under(&[".debug_frame", ".rel", ".symtab", ".strtab", ".shstrtab"]) {
            continue;
        } else {
            format!("--remove-section={name}")
        };
        if !edits.contains(&edit) {
            edits.push(edit);
        }
    }
    Ok(edits)
}

/// One of the LLVM tools that come with rustc.
fn rust_tool(name: &str) -> Result<Command> {
    let libraries =
        PathBuf::from(Command::new("rustc").arg("--print=target-libdir").read()?.trim());
    let tool = libraries.with_file_name("bin").join(name);
    ensure!(tool.is_file(), "this Rust has no {}: install Rust with rustup", tool.display());
    let mut command = Command::new(tool);
    // For LLVM's shared library, three levels up from `lib/rustlib/HOST/lib`.
    command.env("LD_LIBRARY_PATH", libraries.join("../../.."));
    Ok(command)
}
