//! Builds `libkernel_prof.a` and `kernel_prof.h`, for kernels written in C.

mod frames;
mod member;
mod merge;
mod names;

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};

use crate::cargo::Cross;
use crate::paths;

/// The library's source.
pub const CRATE: &str = "kernel-prof/capi";
const HEADER: &str = "kernel_prof.h";

/// For ordinary programs, such as a kernel's unit tests.
pub const HOSTED: &str = "x86_64-unknown-linux-gnu";

/// Every target that can be asked for, and the one that is compiled for it.
///
/// No call passes a float, so a target's twin without an FPU serves for it, and cannot touch the
/// registers that an interrupt has not saved.
const TARGETS: &[(&str, &str)] = &[
    (HOSTED, "x86_64-unknown-none"),
    ("x86_64-unknown-none", "x86_64-unknown-none"),
    ("i686-unknown-linux-gnu", "i586-unknown-linux-gnu"),
    ("aarch64-unknown-none", "aarch64-unknown-none-softfloat"),
    ("aarch64-unknown-none-softfloat", "aarch64-unknown-none-softfloat"),
    ("thumbv6m-none-eabi", "thumbv6m-none-eabi"),
    ("thumbv7m-none-eabi", "thumbv7m-none-eabi"),
    ("thumbv7em-none-eabi", "thumbv7m-none-eabi"),
    ("thumbv7em-none-eabihf", "thumbv7m-none-eabi"),
    ("thumbv8m.base-none-eabi", "thumbv6m-none-eabi"),
    ("thumbv8m.main-none-eabi", "thumbv7m-none-eabi"),
    ("thumbv8m.main-none-eabihf", "thumbv7m-none-eabi"),
    ("riscv32imc-unknown-none-elf", "riscv32imc-unknown-none-elf"),
    ("riscv32imac-unknown-none-elf", "riscv32imac-unknown-none-elf"),
    ("riscv32imafc-unknown-none-elf", "riscv32imac-unknown-none-elf"),
    ("riscv64imac-unknown-none-elf", "riscv64imac-unknown-none-elf"),
    ("riscv64gc-unknown-none-elf", "riscv64imac-unknown-none-elf"),
];

/// Every target that can be asked for.
pub fn triples() -> impl Iterator<Item = &'static str> {
    TARGETS.iter().map(|&(triple, _)| triple)
}

/// A built library.
pub struct Library {
    /// Holds the archive and the header.
    pub directory: PathBuf,
}

impl Library {
    /// The path of `libkernel_prof.a`.
    pub fn archive(&self) -> PathBuf {
        self.directory.join("libkernel_prof.a")
    }
}

/// The committed header, which a test keeps up to date.
pub fn header() -> PathBuf {
    paths::root().join(CRATE).join("include").join(HEADER)
}

/// `cargo xtask capi`.
pub fn run(triple: &str) -> Result<()> {
    let library = build(triple)?;
    println!("{}\n{}", library.archive().display(), library.directory.join(HEADER).display());
    Ok(())
}

/// Builds the library into `target/capi/TRIPLE`.
pub fn build(triple: &str) -> Result<Library> {
    let built = cross(triple)?.build()?.join("libkernel_prof_capi.a");
    let members = member::split(&merge::object(&built)?, triple)?;
    let library = Library { directory: paths::output(Path::new("capi").join(triple))? };
    replace(&library.archive(), &archive(members)?)?;
    replace(&library.directory.join(HEADER), &fs::read(header())?)?;
    Ok(library)
}

/// Checks the crate's formatting and warnings, for each architecture that has code of its own.
pub fn lint() -> Result<()> {
    for triple in [
        HOSTED,
        "i686-unknown-linux-gnu",
        "aarch64-unknown-none",
        "thumbv7m-none-eabi",
        "riscv64gc-unknown-none-elf",
    ] {
        cross(triple)?.lint()?;
    }
    Ok(())
}

fn cross(triple: &str) -> Result<Cross> {
    let known = TARGETS.iter().find(|(asked, _)| *asked == triple);
    let &(_, compiled) =
        known.with_context(|| format!("the C library is not built for {triple}"))?;
    let mut flags = vec!["-Cforce-frame-pointers=yes", "-Cforce-unwind-tables=no"];
    // Where `core` asks for `.eh_frame`, which is dropped, LLVM would write no `.debug_frame`.
    flags.push("-Cllvm-args=--force-dwarf-frame-section");
    if compiled.starts_with("thumbv6m") || compiled.starts_with("riscv32imc") {
        flags.push("--cfg=portable_atomic_unsafe_assume_single_core");
    }
    if compiled.starts_with("riscv") || compiled.starts_with("thumb") {
        // Outlining saves a few dozen bytes, and puts calls into the hottest loops. On RISC-V such
        // code also returns through t0, which a sample does not hold.
        flags.push("-Cllvm-args=-enable-machine-outliner=never");
    }
    if compiled.starts_with("i586") {
        flags.push("-Crelocation-model=static");
    }
    if compiled.starts_with("x86_64") {
        // Reaches everything relative to rip, and so links at any address.
        flags.push("-Crelocation-model=pie");
    }
    let cross = Cross::new(CRATE, compiled).variant("capi").rustflags(&flags);
    // The last bytes of flash matter only on a microcontroller, and they cost much speed.
    let is_large = compiled.contains("64");
    Ok(cross.args(if is_large { &["--config=profile.release.opt-level='s'"] } else { &[] }))
}

/// The bytes of an `ar` archive. They depend on nothing but the members.
fn archive(members: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let named = |(number, object)| {
        NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("{number}.o"))
    };
    let members: Vec<_> = members.into_iter().enumerate().map(named).collect();
    let mut bytes = Cursor::new(Vec::new());
    write_archive_to_stream(&mut bytes, &members, ArchiveKind::Gnu, false, None)?;
    Ok(bytes.into_inner())
}

/// Writes a file whole, even while a linker reads the old one.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut staged = tempfile::Builder::new();
    staged.permissions(fs::metadata(header())?.permissions());
    let mut staged = staged.tempfile_in(path.parent().context("no directory")?)?;
    staged.write_all(bytes)?;
    staged.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}
