//! Checks the stack that the host shows against a shadow call stack, at every instruction.
//!
//! `cargo xtask qemu-test` runs this. It is a program of its own because it links `prof-user`,
//! which xtask should not have to wait for.

mod gdb;
mod sampler;
mod score;
mod shadow;
mod stepped;
mod traced;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Step a guest through QEMU's GDB stub
    Stepped(stepped::Options),
    /// Judge a capture in which the x86_64 guest sampled each of its instructions
    Traced(traced::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Stepped(options) => stepped::judge(&options),
        Command::Traced(options) => traced::judge(&options),
    }
}
