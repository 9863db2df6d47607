//! Where things are.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::testing::Skipped;

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the checkout")
}

/// The directory `target/RELATIVE`, created if need be.
pub fn output(relative: impl AsRef<Path>) -> Result<PathBuf> {
    created(root().join("target").join(relative))
}

/// Where sysroots and downloaded tools are kept. Several checkouts may share it.
pub fn tools() -> Result<PathBuf> {
    match env::var_os("KERNEL_PROF_TOOLS") {
        Some(directory) => created(std::path::absolute(directory)?),
        None => output("tools"),
    }
}

/// A file of other projects' material. Fails with [`Skipped`] if the user has named none.
pub fn reference(name: &str) -> Result<PathBuf> {
    let directory = env::var_os("KERNEL_PROF_REFERENCE").ok_or_else(|| {
        Skipped(format!("set KERNEL_PROF_REFERENCE to a directory that holds {name}"))
    })?;
    let path = Path::new(&directory).join(name);
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

fn created(directory: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}
