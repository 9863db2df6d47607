//! The guests under `qemu/`: how each is built, booted, shown off and tested.

pub mod freertos;
pub mod lateness;
pub mod small;
pub mod x86_64;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::prof::Capture;
use crate::testing::{self, Test};
use crate::{paths, qemu};

/// Every guest.
#[rustfmt::skip]
pub const ALL: &[&Guest] = &[
    &x86_64::GUEST,
    &freertos::GUEST,
    &small::cortex_m::GUEST,
    &small::cortex_m4f::GUEST,
    &small::embassy::GUEST,
    &small::pc::GUEST,
    &small::aarch64::GUEST,
    &small::riscv64::GUEST,
    &small::riscv64_supervisor::GUEST,
    &small::firmware::cortex_m0::GUEST,
    &small::firmware::cortex_m33::GUEST,
    &small::firmware::armv7a::GUEST,
    &small::firmware::riscv32::GUEST,
    &small::firmware::i686::GUEST,
];

/// The guest of a command that names none.
pub const DEFAULT: &str = "x86_64";

/// What xtask can do with a guest.
pub struct Guest {
    /// Its folder under `qemu/`.
    pub name: &'static str,
    /// Boots it with the console on stdout, and returns its exit status.
    pub boot: fn(&BootOptions) -> Result<u8>,
    /// Profiles its demonstration load into the given file.
    pub demo: fn(&Path) -> Result<Capture>,
    /// Its tests, in as many lists as suit it.
    pub tests: &'static [&'static [Test]],
    /// Checks its formatting and warnings.
    pub lint: fn() -> Result<()>,
}

/// The options of `cargo xtask qemu`.
#[derive(clap::Args)]
pub struct BootOptions {
    /// How many CPUs. One runs under icount, several run in parallel threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4))]
    pub smp: Option<u32>,
    /// Put a static executable into /bin (x86_64)
    #[arg(long, value_name = "FILE")]
    pub add: Vec<PathBuf>,
    /// Run a shell line, power off, and exit with its status (x86_64)
    #[arg(short = 'c', value_name = "LINE")]
    pub line: Option<String>,
    /// Add a word to the kernel's command line (x86_64)
    #[arg(long, value_name = "WORD")]
    pub append: Vec<String>,
    /// Save what the guest sends on its profile line
    #[arg(long, value_name = "FILE")]
    pub capture: Option<PathBuf>,
    /// Kill the guest after this long
    #[arg(long, value_name = "SECONDS", default_value_t = qemu::DEFAULT_TIME_LIMIT)]
    pub time_limit: u64,
}

/// The guest of this name.
pub fn find(name: &str) -> Result<&'static Guest> {
    ALL.iter().copied().find(|guest| guest.name == name).with_context(|| {
        let names: Vec<_> = ALL.iter().map(|guest| guest.name).collect();
        format!("there is no guest {name:?}; choose one of {}", names.join(", "))
    })
}

/// Runs the guests' tests. A filter that is a guest's name selects exactly that guest.
pub fn test(filter: Option<&str>) -> Result<()> {
    let filter = filter.map(|f| find(f).map_or(f.to_owned(), |guest| format!("{}::", guest.name)));
    let groups = ALL.iter().flat_map(|guest| guest.tests.iter().map(|&tests| (guest.name, tests)));
    testing::run(groups.chain([("oracle", crate::oracle::TESTS)]), filter.as_deref())
}

/// `target/guests/GUEST`, which holds a guest's image and its tests' captures.
pub fn directory(guest: &str) -> Result<PathBuf> {
    paths::output(Path::new("guests").join(guest))
}

/// Copies a built image to `target/guests/GUEST/NAME`, safely even while QEMU reads the old one.
pub fn publish(guest: &str, built: &Path, name: &str) -> Result<PathBuf> {
    let directory = directory(guest)?;
    let staged = tempfile::NamedTempFile::new_in(&directory)?;
    fs::copy(built, staged.path()).with_context(|| format!("cannot copy {}", built.display()))?;
    staged.persist(directory.join(name))?;
    Ok(directory.join(name))
}
