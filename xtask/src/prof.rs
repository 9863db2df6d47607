//! Reads captures through the real `prof` binary, as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::Run;
use crate::testing::Shared;
use crate::{cargo, paths};

/// Without `top` and the disassembler, `prof` compiles in half the time.
const LEAN: &[&str] = &["-pprof-user", "--no-default-features", "--features=flamegraph"];

static BINARY: OnceLock<&Shared<PathBuf>> = OnceLock::new();

/// The host's `prof`, in the build that `cargo test` also uses.
pub fn binary() -> Result<&'static Path> {
    // An example brings in the features of the tests' dependencies.
    const AS_FOR_TESTS: &[&str] = &["--workspace", "--example=oracle", "--bin=simulator"];
    static WHOLE: Shared<PathBuf> = Shared::new(|| build("", AS_FOR_TESTS, "debug"));
    Ok(BINARY.get_or_init(|| &WHOLE).get()?)
}

/// A program that is built with [`binary`]: `simulator` or `examples/oracle`.
pub fn companion(name: &str) -> Result<Command> {
    Ok(Command::new(binary()?.with_file_name(name)))
}

/// Makes [`binary`] a lean build, which has no companions.
pub fn choose_lean_binary() {
    static QUICK: Shared<PathBuf> = Shared::new(|| build("lean", LEAN, "debug"));
    BINARY.get_or_init(|| &QUICK);
}

/// The host's `prof`, optimised, for timing.
pub fn release_binary() -> Result<&'static Path> {
    static RELEASE: Shared<PathBuf> =
        Shared::new(|| build("lean", &[LEAN, &["--release"]].concat(), "release"));
    Ok(RELEASE.get()?)
}

/// Leaves `target/VARIANT/PROFILE/prof`.
fn build(variant: &str, arguments: &[&str], profile: &str) -> Result<PathBuf> {
    eprintln!("xtask: building prof");
    let target = paths::output(variant)?;
    cargo::command()
        .args(["build", "--quiet", "--bin=prof"])
        .args(arguments)
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_BUILD_BUILD_DIR", paths::output("")?)
        .run()?;
    Ok(target.join(profile).join("prof"))
}

/// Fills the space that an image reserves for its unwind table.
pub fn fill_unwind_table(elf: &Path) -> Result<()> {
    Command::new(binary()?).arg("unwind-table").arg(elf).read().map(drop)
}

/// A capture, and where its symbols are.
#[derive(Clone)]
pub struct Capture {
    /// The file.
    pub path: PathBuf,
    /// The kernel.
    pub elf: PathBuf,
    /// The guest's files, if it has a user space.
    pub root: Option<PathBuf>,
}

impl Capture {
    /// A capture of a guest with no user space.
    pub fn new(path: impl Into<PathBuf>, elf: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), elf: elf.into(), root: None }
    }

    /// `prof ARGUMENTS… CAPTURE --elf KERNEL [--root FILES]`.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(binary()?);
        command.args(arguments).arg(&self.path).arg("--elf").arg(&self.elf);
        if let Some(root) = &self.root {
            command.arg("--root").arg(root);
        }
        Ok(command)
    }

    /// What `prof info --json` says.
    pub fn info(&self) -> Result<Value> {
        let text = Command::new(binary()?).args(["info", "--json"]).arg(&self.path).read()?;
        serde_json::from_str(&text).context("prof info printed no JSON")
    }

    /// What `prof report --json OPTIONS…` says.
    pub fn report(&self, options: &[&str]) -> Result<Value> {
        let text = self.command(&["report", "--json"])?.args(options).read()?;
        serde_json::from_str(&text).context("prof report printed no JSON")
    }

    /// The stacks of `prof export -f folded OPTIONS…`.
    pub fn folded(&self, options: &[&str]) -> Result<Folded> {
        let text = self.command(&["export", "-f", "folded"])?.args(options).read()?;
        let stacks = text.lines().map(|line| {
            let (frames, weight) = line.rsplit_once(' ').context("a folded line has no weight")?;
            Ok((frames.split(';').map(str::to_owned).collect(), weight.parse()?))
        });
        stacks.collect::<Result<_>>().map(Folded)
    }
}

/// Stacks, outermost frame first, each with its weight.
///
/// In the methods, `name` stands for a frame that is `name` or ends in `::name`.
pub struct Folded(pub Vec<(Vec<String>, u64)>);

impl Folded {
    /// The weight of all stacks.
    pub fn total(&self) -> u64 {
        self.weight(|_| true)
    }

    /// The weight of the stacks that `keep` accepts.
    pub fn weight(&self, keep: impl Fn(&[String]) -> bool) -> u64 {
        self.0.iter().filter(|(frames, _)| keep(frames)).map(|(_, weight)| weight).sum()
    }

    /// The weight of the stacks in which `name` appears.
    pub fn under(&self, name: &str) -> u64 {
        self.under_path(&[name])
    }

    /// The weight of the stacks in which each of `names` directly calls the next.
    pub fn under_path(&self, names: &[&str]) -> u64 {
        let is_path = |run: &[String]| run.iter().zip(names).all(|(f, name)| is_named(f, name));
        self.weight(|frames| frames.windows(names.len()).any(is_path))
    }

    /// Fails unless the functions share their joint weight in these percentages, within 2 points.
    pub fn expect_shares(&self, expected: &[(&str, f64)]) -> Result<()> {
        let joint: u64 = expected.iter().map(|(name, _)| self.under(name)).sum();
        for &(name, percent) in expected {
            expect_share(name, self.under(name), joint, percent)?;
        }
        Ok(())
    }
}

/// Whether a frame is `name` or ends in `::name`.
pub fn is_named(frame: &str, name: &str) -> bool {
    frame.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"))
}

/// Fails unless `part` is `percent` of `whole`, within 2 points.
pub fn expect_share(what: &str, part: u64, whole: u64, percent: f64) -> Result<()> {
    let share = 100.0 * part as f64 / whole as f64;
    ensure!(
        (share - percent).abs() <= 2.0,
        "{what} has {share:.1}% ({part} of {whole}), and should have {percent:.1}%"
    );
    Ok(())
}
