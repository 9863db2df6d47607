//! Runs `prof` in a directory of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::program::KERNEL;

/// A directory with the files `capture` and `kernel.elf`.
pub struct Desk(TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    pub fn new(capture: &[u8]) -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("capture", capture);
        KERNEL.install(desk.path(), "kernel.elf");
        desk
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path().join(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path().join(name)).unwrap()).into_owned()
    }

    /// A line for the shell, in which `prof` is the one under test.
    pub fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_prof")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.path()).env("PATH", path);
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.stderr);
        outcome
    }

    /// Checks that the command fails with status 1 and a message with all these words.
    #[track_caller]
    pub fn fail(&self, line: &str, words: &[&str]) {
        let outcome = self.run(line);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(1), ""), "{}", outcome.stderr);
        outcome.says(words);
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeed(line).stdout).unwrap()
    }

    /// The folded stacks of `capture`, with `kernel.elf` and these options.
    #[track_caller]
    pub fn folded(&self, options: &str) -> String {
        self.succeed(&format!("prof export -f folded capture --elf kernel.elf {options}")).stdout
    }

    /// The name, self and total of each row of a report.
    #[track_caller]
    pub fn rows(&self, options: &str) -> Vec<String> {
        let report = self.json(&format!("prof report --json capture --elf kernel.elf {options}"));
        let describe = |row: &Value| {
            let indent = " ".repeat(row["depth"].as_u64().unwrap() as usize);
            format!("{indent}{} {} {}", row["name"].as_str().unwrap(), row["self"], row["total"])
        };
        report["rows"].as_array().unwrap().iter().map(describe).collect()
    }
}

impl Outcome {
    /// Checks that standard error has all these words.
    #[track_caller]
    pub fn says(&self, words: &[&str]) {
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in: {}", self.stderr);
        }
    }
}
