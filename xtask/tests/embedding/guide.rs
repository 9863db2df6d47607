//! The code in the embedding guides compiles, in a kernel crate of its own.

use std::fs;

use anyhow::Result;
use xtask::cargo::Cross;
use xtask::gcc::Gcc;
use xtask::process::Run;
use xtask::{capi, docs, paths};

/// What the guide takes a kernel to have already.
const KERNEL: &str = r#"
#![no_std]
#![allow(dead_code, unused_imports)]
#![deny(warnings)]
macro_rules! println { ($($argument:tt)*) => { _ = format_args!($($argument)*) } }
mod timer { pub fn acknowledge_and_fire_in(_microseconds: u32) {} }
mod cpu { pub fn index() -> usize { 0 } }
mod clock { pub fn nanoseconds() -> u64 { 0 } }
mod task {
    pub fn current_id() -> u64 { 0 }
    pub fn is_idle() -> bool { false }
    pub fn sleep_ms(_: u32) -> Result<(), i32> { Ok(()) }
    pub fn yield_now() {}
}
mod user {
    pub fn copy_in(_from: usize, _: &mut [u8]) -> Result<(), i32> { Ok(()) }
    pub fn copy_out(_to: usize, _: &[u8]) -> Result<(), i32> { Ok(()) }
}
"#;

const IMPL: &str = "impl Kernel for MyKernel {\n";

/// Does what a reader does with the next step: replaces the `static`, adds the methods to the one
/// `impl`, and appends the rest.
fn follow(file: &str, step: &str) -> String {
    let kept = file.split_inclusive('\n').filter(|line| !line.starts_with("static PROFILER"));
    let file: String = kept.collect();
    match step.split_once(IMPL).filter(|_| file.contains(IMPL)) {
        Some((before, rest)) => {
            let (methods, after) = rest.split_once("\n}\n").expect("the impl ends");
            file.replace(IMPL, &format!("{IMPL}{methods}\n")) + before + after
        }
        None => file + step,
    }
}

#[test]
fn each_step_of_the_rust_guide_compiles() -> Result<()> {
    let steps = docs::code_blocks("embedding.md", "rust")?;
    assert_eq!(steps.len(), 3);
    let (mut library, mut file) = (KERNEL.to_owned(), String::new());
    for (number, step) in steps.iter().enumerate() {
        file = follow(&file, step);
        library += &format!("pub mod step_{number} {{\n{file}}}\n");
    }
    let directory = paths::output("guide")?;
    let manifest = format!(
        "[package]\nname = 'guide'\nedition = '2024'\n[workspace]\n[lib]\npath = 'lib.rs'\n\
         [dependencies]\nkernel-prof = {{ path = {:?} }}\n",
        paths::root().join("kernel-prof")
    );
    fs::write(directory.join("Cargo.toml"), manifest)?;
    fs::copy(paths::root().join("Cargo.lock"), directory.join("Cargo.lock"))?;
    fs::write(directory.join("lib.rs"), library)?;
    let kernel = Cross::new(directory, "x86_64-unknown-none");
    kernel.rustflags(&["-Cforce-frame-pointers=yes"]).build().map(drop)
}

#[test]
fn the_c_guide_compiles() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let source = directory.path().join("profiler.c");
    fs::write(&source, docs::code_blocks("embedding-c.md", "c")?.concat())?;
    let mut gcc = Gcc::new("thumbv6m-none-eabi")?.command();
    gcc.args(["-mcpu=cortex-m0", "-ffreestanding", "-c", "-I"]);
    gcc.arg(capi::header().parent().unwrap()).arg(&source);
    gcc.arg("-o").arg(source.with_extension("o")).run()?;
    assert!(fs::read_to_string(source)?.contains("kernel_prof_init"));
    Ok(())
}

#[test]
fn the_c_guide_lists_every_triple() -> Result<()> {
    let guide = docs::page("embedding-c.md")?;
    assert_eq!(capi::triples().find(|triple| !guide.contains(&format!("`{triple}`"))), None);
    Ok(())
}
