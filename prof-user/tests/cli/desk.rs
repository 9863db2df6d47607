//! A folder that holds a capture and its kernel, and shell lines that run in it.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::folder::{Folder, Ran};
use crate::program::KERNEL;

/// It has the files `capture` and `kernel.elf`.
pub struct Desk(Folder);

impl Deref for Desk {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Desk {
    pub fn new(capture: &[u8]) -> Self {
        let folder = Folder::new();
        KERNEL.install(folder.write("capture", capture), "kernel.elf");
        Self(folder)
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// A line for the shell, in which `prof` is the one under test.
    pub fn shell(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_prof")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = self.command("sh", "-c");
        command.arg(line).env("PATH", path);
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.shell(line))
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> Ran {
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
