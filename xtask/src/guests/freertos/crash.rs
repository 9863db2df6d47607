//! A HardFault, and each way of reading what led to it.

use std::fs;

use anyhow::{Result, ensure};

use super::Settings;
use super::image::{Board, CRASH, Image};
use crate::post_mortem::{Inspected, functions, last};
use crate::prof::Capture;
use crate::testing::Test;
use crate::tests;

pub const TESTS: &[Test] = tests![path_to_a_hard_fault_is_shown_by_every_way_out];

fn path_to_a_hard_fault_is_shown_by_every_way_out() -> Result<()> {
    let image = Image::build(Board::Mps2, "crash", &CRASH)?;
    let file = |extension| image.elf.with_extension(extension);
    let qemu = Settings::DEFAULT.qemu(&image, &file("line"))?.args(["-action", "reboot=reset"]);
    let mut guest = Inspected::spawn(qemu.time_limit(120))?;
    guest.running.wait_for("faulted\n")?;
    guest.save(0x2000_0000, 128 << 10, &file("ram"))?;
    guest.save_core(&file("core"))?;
    guest.receive(&image.elf, &file("gdb"))?;
    // It reads the key only if `prof` has let it go on.
    guest.running.send("k")?;
    fs::write(file("log"), guest.running.finish()?.success()?.console)?;

    let ways: [(_, &[&str]); 5] =
        [("ram", &[]), ("core", &[]), ("gdb", &[]), ("log", &[]), ("log", &["--run=1"])];
    let mut shown = Vec::new();
    for (extension, options) in ways {
        let json = last(&Capture::new(file(extension), &image.elf), options)?;
        let moments = json["cpus"][0]["moments"].as_array().map_or(&[][..], Vec::as_slice);
        let path: Vec<_> = moments.iter().map(|it| (it["task"].as_str(), functions(it))).collect();
        let expected = [
            (Some("parser"), vec!["check_packet", "parser_task"]),
            (Some("parser"), vec!["store_field", "apply_packet", "parser_task"]),
        ];
        ensure!(path.ends_with(&expected), "{extension} {options:?} shows {path:#?}");
        ensure!(json["tasks"].as_array().is_some_and(|tasks| tasks.len() > 3), "{json}");
        shown.push((json["samples"].clone(), path.len()));
    }
    // The last is of the first boot, whose ticks fell differently.
    ensure!(shown[..4].iter().all(|way| *way == shown[0]), "the ways disagree: {shown:?}");

    let other = Capture::new(file("ram"), &super::PLAIN.get()?.elf);
    let refusal = last(&other, &[]).err().map(|error| format!("{error:#}")).unwrap_or_default();
    ensure!(
        refusal.contains("not the kernel that was recorded"),
        "another build gives {refusal:?}"
    );
    Ok(())
}
