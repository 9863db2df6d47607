//! `prof dump` against what the real perfdump printed for a real recording.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::testing::Test;
use crate::{paths, prof, tests};

pub const TESTS: &[Test] = tests![dump_reproduces_all_three_outputs];

fn dump_reproduces_all_three_outputs() -> Result<()> {
    let recording = paths::reference("perfrecord.dat")?;
    for (options, expected) in [
        (&[][..], "perfrecord.dump.txt"),
        (&["-f", "csv"], "perfrecord.csv"),
        (&["-f", "csv", "-d"], "perfrecord.delta.csv"),
    ] {
        let original = fs::read_to_string(paths::reference(expected)?)?;
        let dump = || prof::binary().map(Command::new);
        let named = dump()?.arg("dump").args(options).arg(&recording).read()?;
        let piped = dump()?.arg("dump").args(options).stdin(File::open(&recording)?).read()?;
        ensure!(named == original && piped == original, "we differ from {expected}:\n{named}");
    }
    Ok(())
}
