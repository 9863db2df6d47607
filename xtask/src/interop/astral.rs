//! Astral's own client, unchanged, in the x86_64 guest.

use anyhow::{Result, ensure};

use crate::guests::x86_64::image;
use crate::guests::x86_64::machine::Machine;
use crate::testing::Test;
use crate::{paths, tests};

pub(super) const TESTS: &[Test] = tests![unchanged_client_streams_to_the_terminal];

fn unchanged_client_streams_to_the_terminal() -> Result<()> {
    let client = image::compile_c(&paths::reference("astral-prof.c")?, "astral-prof", &["-w"])?;
    let machine = Machine { programs: vec![client], ..Machine::new(1, &[]) };
    let outcome =
        machine.run("astral-client", "set -e; work repeat 300 split | astral-prof /dev/ttyS1")?;
    for line in ["astral-prof: draining /dev/prof\n", " kernel hits    (", "astral-prof: done\n"] {
        ensure!(outcome.console.contains(line), "it did not print {line:?}");
    }
    let capture = outcome.capture("line")?;
    let info = capture.info()?;
    ensure!(info["format"] == "astral" && info["damaged"] == 0, "{info}");
    ensure!(info["samples"].as_u64() > Some(2900), "{info}");
    capture.folded(&[])?.expect_shares(&[("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)])
}
