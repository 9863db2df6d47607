//! `prof` as people get it: installed from the packages, and from a git URL.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::testing::Test;
use crate::{cargo, paths, tests};

pub const TESTS: &[Test] = tests![prof_installs_from_the_packages, prof_installs_from_a_git_url];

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
    ensure!(graph.contains("schedule (20 samples"), "the installed prof drew:\n{graph}");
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

/// It takes the last commit, not the files as they are now.
fn prof_installs_from_a_git_url() -> Result<()> {
    let url = format!("file://{}", paths::root().display());
    install(tempfile::tempdir()?.path(), &["--git", &url, "prof-user"])
}
