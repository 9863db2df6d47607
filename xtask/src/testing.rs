//! The runner for guest tests and interoperability checks, and the host tests' command lines.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Instant;
use std::{fmt, panic};

use anyhow::{Result, anyhow, ensure};

use crate::cargo;
use crate::process::Run;

/// One check. It fails by returning an error or by panicking.
pub struct Test {
    /// The behaviour that it shows.
    pub name: &'static str,
    /// The check itself.
    pub run: fn() -> Result<()>,
}

/// Makes a `&[Test]` of functions, each under its own name.
#[macro_export]
macro_rules! tests {
    ($($function:path),* $(,)?) => {
        &[$($crate::testing::Test { name: stringify!($function), run: $function }),*]
    };
}

/// The error of a check whose optional input was not given. It holds the way to give it.
#[derive(Debug)]
pub struct Skipped(pub String);

impl fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "skipped: {}", self.0)
    }
}

impl std::error::Error for Skipped {}

thread_local! {
    static LAST_CONSOLE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Keeps a console, to be shown if the running test fails.
pub fn remember_console(console: String) {
    LAST_CONSOLE.set(console);
}

/// A build or a boot that is done once, for every test that asks for it.
pub struct Shared<T> {
    make: fn() -> Result<T>,
    made: OnceLock<(Result<T, String>, String)>,
}

impl<T> Shared<T> {
    /// For use in a `static`.
    pub const fn new(make: fn() -> Result<T>) -> Self {
        Self { make, made: OnceLock::new() }
    }

    /// The value, or the error that making it gave.
    pub fn get(&self) -> Result<&T> {
        let (result, console) = self.made.get_or_init(|| {
            let earlier = LAST_CONSOLE.take();
            let result = (self.make)().map_err(|error| format!("{error:#}"));
            (result, LAST_CONSOLE.replace(earlier))
        });
        if !console.is_empty() {
            remember_console(console.clone());
        }
        result.as_ref().map_err(|error| anyhow!("{error}"))
    }
}

/// Runs the tests of every group whose `GROUP::NAME` contains `filter`.
pub fn run<'a>(
    groups: impl IntoIterator<Item = (&'a str, &'a [Test])>,
    filter: Option<&str>,
) -> Result<()> {
    let (mut passed, mut skipped, mut failures) = (0, 0, Vec::new());
    for (group, tests) in groups {
        for test in tests {
            let name = format!("{group}::{}", test.name);
            if !name.contains(filter.unwrap_or_default()) {
                continue;
            }
            LAST_CONSOLE.take();
            let start = Instant::now();
            let result = panic::catch_unwind(test.run).unwrap_or_else(|_| Err(anyhow!("panicked")));
            let seconds = start.elapsed().as_secs_f64();
            match result {
                Ok(()) => {
                    println!("ok      {name} ({seconds:.1} s)");
                    passed += 1;
                }
                Err(error) if error.is::<Skipped>() => {
                    println!("skip    {name} ({error})");
                    skipped += 1;
                }
                Err(error) => {
                    let (error, console) = (format!("{error:#}"), LAST_CONSOLE.take());
                    let console = if error.contains(&console) { "" } else { &console };
                    println!("FAILED  {name} ({seconds:.1} s)\n{error}{console}\n");
                    failures.push(name);
                }
            }
            io::stdout().flush()?;
        }
    }
    ensure!(
        passed + skipped + failures.len() > 0,
        "no test matches {:?}",
        filter.unwrap_or_default()
    );
    if skipped > 0 {
        println!("{skipped} skipped");
    }
    println!("{passed} passed, {} failed", failures.len());
    ensure!(failures.is_empty(), "failed: {}", failures.join(", "));
    Ok(())
}

/// The workspace's tests, which include the loom models.
pub fn host_tests() -> Result<()> {
    cargo::command().args(["test", "--workspace"]).run()
}
