//! The checks that need other people's programs or files.

mod astral;
pub mod browser;
mod install;
mod kit;
pub mod page;
mod perf;
mod perfdump;
mod perfetto;
pub mod qemu_plugin;
mod top;
mod viewers;
mod wine;

use anyhow::Result;

use crate::testing::{self, Test};

/// Every check, by the program that it needs.
#[rustfmt::skip]
const ALL: &[(&str, &[Test])] = &[
    ("astral", astral::TESTS),
    ("perf", perf::TESTS),
    ("qemu-plugin", qemu_plugin::TESTS),
    ("tmux", top::TESTS),
    ("perfdump", perfdump::TESTS),
    ("viewers", viewers::TESTS),
    ("perfetto", perfetto::TESTS),
    ("kit", kit::TESTS),
    ("page", page::TESTS),
    ("wine", wine::TESTS),
    ("install", install::TESTS),
];

/// Runs the checks whose name contains `filter`.
pub fn run(filter: Option<&str>) -> Result<()> {
    testing::run(ALL.iter().copied(), filter)
}
