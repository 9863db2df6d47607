//! Runs cargo, for the host or for a bare-metal target.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::paths;
use crate::process::Run;
use crate::provision::rust::{self, Need};

/// `cargo`, at the top of the checkout.
pub fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(paths::root());
    // `cargo run` describes xtask's own package in these. Build scripts that watch them would
    // run again each time that a build by xtask follows one by hand.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// A crate built for a bare-metal target.
#[derive(Clone)]
pub struct Cross {
    directory: PathBuf,
    triple: String,
    variant: String,
    rustflags: Vec<String>,
    arguments: Vec<String>,
}

impl Cross {
    /// The crate in `directory`, which is relative to the checkout or absolute.
    pub fn new(directory: impl Into<PathBuf>, triple: &str) -> Self {
        Self {
            directory: paths::root().join(directory.into()),
            triple: triple.to_owned(),
            variant: "default".to_owned(),
            rustflags: Vec::new(),
            arguments: Vec::new(),
        }
    }

    /// Adds compiler flags. They replace any in a `.cargo/config.toml`.
    #[must_use]
    pub fn rustflags(mut self, flags: &[&str]) -> Self {
        self.rustflags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// Adds arguments for cargo, such as `--features`.
    #[must_use]
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    /// Leaves the products in a directory of their own, apart from those of other flags.
    #[must_use]
    pub fn variant(mut self, name: &str) -> Self {
        name.clone_into(&mut self.variant);
        self
    }

    /// Builds with `--release`, and returns the directory that holds the products.
    pub fn build(&self) -> Result<PathBuf> {
        self.command("build", Need::Build)?.args(["--release", "--quiet"]).run()?;
        Ok(self.target_directory()?.join(&self.triple).join("release"))
    }

    /// Runs clippy, with warnings as errors.
    pub fn clippy(&self) -> Result<()> {
        self.command("clippy", Need::Check)?.args(["--quiet", "--", "-Dwarnings"]).run()
    }

    /// Checks the formatting, then runs clippy.
    pub fn lint(&self) -> Result<()> {
        command().current_dir(&self.directory).args(["fmt", "--check"]).run()?;
        self.clippy()
    }

    /// Any cargo subcommand, with the target provisioned.
    pub fn command(&self, subcommand: &str, need: Need) -> Result<Command> {
        let mut rustflags = self.rustflags.clone();
        if let Some(sysroot) = rust::target(&self.triple, need)? {
            rustflags.push(format!("--sysroot={}", sysroot.display()));
        }
        // Checks have a directory of their own, so that neither waits for the other's lock.
        let shared = if need == Need::Check { "lint/cross" } else { "cross/default" };
        let mut cargo = command();
        cargo
            .current_dir(&self.directory)
            .args([subcommand, "--target", &self.triple])
            .args(&self.arguments)
            .env("CARGO_TARGET_DIR", self.target_directory()?)
            .env("CARGO_BUILD_BUILD_DIR", paths::output(shared)?)
            // Otherwise macros follow each crate's own profile, and are compiled for each.
            .env("CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_DEBUG", "false")
            .env("CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_STRIP", "none")
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"));
        Ok(cargo)
    }

    /// Holds only the products. All builds share the rest, so that macros are compiled once.
    fn target_directory(&self) -> Result<PathBuf> {
        paths::output(format!("cross/{}", self.variant))
    }
}
