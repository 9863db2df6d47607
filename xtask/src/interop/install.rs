//! Both crates as people get them: from the packages, and from a git URL.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::Cross;
use crate::process::Run;
use crate::testing::Test;
use crate::{cargo, docs, paths, provision, tests};

pub const TESTS: &[Test] = tests![
    prof_installs_from_the_packages,
    prof_installs_from_a_git_url,
    a_new_kernel_builds_by_the_guide_from_a_git_url
];

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PACKAGES: [(&str, &[&str]); 2] = [
    ("kernel-prof", &["README.md", "LICENSE-APACHE", "LICENSE-MIT"]),
    ("prof-user", &["README.md", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"]),
];

/// Installs into `outside`, from there, and uses the result.
fn install(outside: &Path, source: &[&str]) -> Result<()> {
    // With the checkout's profile and build directory, the dependencies are built already.
    cargo::command()
        .args(["install", "--quiet", "--locked", "--debug", "--root", "."])
        .args(["--config", "profile.dev.package.'*'.debug=false", "--target-dir", "target"])
        .env("CARGO_BUILD_BUILD_DIR", paths::output("")?)
        .args(source)
        .current_dir(outside)
        .read()?;
    let address = 0xFFFF_FFFF_8000_1000u64;
    fs::write(outside.join("capture"), [&[1][..], &address.to_le_bytes()].concat().repeat(20))?;
    fs::write(outside.join("System.map"), format!("{address:x} T schedule\n"))?;
    let mut prof = Command::new(outside.join("bin/prof"));
    let graph =
        prof.args(["flamegraph", "capture", "--elf", "System.map"]).current_dir(outside).read()?;
    ensure!(graph.contains("schedule (20 ticks"), "the installed prof drew:\n{graph}");
    let version = Command::new(outside.join("bin/prof")).arg("--version").read()?;
    ensure!(version.contains("CDDL"), "the binary lacks inferno's notice:\n{version}");
    Ok(())
}

fn prof_installs_from_the_packages() -> Result<()> {
    let outside = tempfile::tempdir()?;
    // Installing below compiles both, which is all that verifying would do.
    let mut package = cargo::command();
    package.args(["package", "--quiet", "--no-verify", "--allow-dirty", "--target-dir"]);
    package.arg(outside.path()).args(PACKAGES.map(|(name, _)| format!("-p{name}"))).read()?;
    for (name, files) in PACKAGES {
        let archive = format!("package/{name}-{VERSION}.crate");
        Command::new("tar").args(["-xf", &archive]).current_dir(&outside).run()?;
        for file in files {
            let size = fs::metadata(outside.path().join(format!("{name}-{VERSION}/{file}")));
            ensure!(size.is_ok_and(|file| file.len() > 100), "{name}'s package lacks {file}");
        }
    }
    // The unpacked library stands in for the one on crates.io.
    let library = outside.path().join(format!("kernel-prof-{VERSION}"));
    let patch = format!("--config=patch.crates-io.kernel-prof.path='{}'", library.display());
    let tool = format!("prof-user-{VERSION}");
    let mut update = cargo::command();
    update
        .args(["update", "kernel-prof", &patch])
        .current_dir(outside.path().join(&tool))
        .read()?;
    install(outside.path(), &["--path", &tool, &patch])
}

/// It gives the last commit, not the files as they are now.
fn git_url() -> String {
    format!("file://{}", paths::root().display())
}

fn prof_installs_from_a_git_url() -> Result<()> {
    install(tempfile::tempdir()?.path(), &["--git", &git_url(), "prof-user"])
}

fn a_new_kernel_builds_by_the_guide_from_a_git_url() -> Result<()> {
    const MAIN: &str = r#"#![no_std]
        #![no_main]
        macro_rules! println { ($($a:tt)*) => { _ = core::hint::black_box(format_args!($($a)*)) } }
        mod profiler;
        mod timer { pub fn acknowledge_and_fire_in(_microseconds: u32) {} }
        core::arch::global_asm!(".data; data_start: data_end: .text; text_start: text_end:");
        core::arch::global_asm!(".globl data_start, data_end, text_start, text_end");
        #[unsafe(no_mangle)]
        extern "C" fn _start() {
            core::hint::black_box(profiler::timer_entry as *const ());
            profiler::start();
            profiler::pump();
        }
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }"#;
    let outside = tempfile::tempdir()?;
    let kernel = outside.path().join("new-kernel");
    cargo::command().args(["new", "--vcs=none", "new-kernel"]).current_dir(&outside).read()?;
    fs::write(kernel.join("src/main.rs"), MAIN)?;
    let steps = docs::code_blocks("embedding.md", "rust")?;
    fs::write(kernel.join("src/profiler.rs"), steps.first().context("the guide has no code")?)?;
    // The same versions of the dependencies, which are therefore built already.
    fs::copy(paths::root().join("Cargo.lock"), kernel.join("Cargo.lock"))?;
    cargo::command()
        .args(["add", "kernel-prof", "--git", &git_url()])
        .current_dir(&kernel)
        .read()?;
    let built = Cross::new(kernel, "x86_64-unknown-none")
        .rustflags(&["-Cforce-frame-pointers=yes"])
        .build()?;
    let symbols =
        Command::new(provision::program("nm", "binutils")?).arg(built.join("new-kernel")).read()?;
    ensure!(symbols.contains("kernel_prof_anchor"), "the image has no profiler:\n{symbols}");
    Ok(())
}
