//! `work LOAD [NUMBER]...`: loads of known size and shape, for the x86_64 guest's tests.

mod abuse;
mod bench;
mod demo;
mod device;
mod linux_perf;
mod loads;
mod sessions;
mod shared;
mod soak;
mod system;

use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let number = |word: &str| word.parse::<usize>().map_err(io::Error::other);
    match words[..] {
        ["everywhere", samples, load] => loads::everywhere(number(samples)?, loads::find(load)?)?,
        ["repeat", rounds, load] => loads::repeat(number(rounds)?, loads::find(load)?),
        ["allocate", count] => _ = system::in_kernel(shared::ALLOCATE, number(count)?),
        ["contend", rounds] => loads::contend(number(rounds)?)?,
        ["family"] => loads::family()?,
        ["bytes"] => io::stdout().write_all(&Vec::from_iter(0..=u8::MAX))?,
        ["demo", samples] => demo::run(number(samples)?)?,
        ["sessions", cycles, file] => sessions::run(number(cycles)?, file)?,
        ["abuse"] => abuse::run()?,
        ["soak", samples, period_us] => soak::run(number(samples)?, number(period_us)? as u32)?,
        ["bench"] => bench::sampling()?,
        ["bench-bare"] => bench::bare_timer(),
        ["bench-linux"] => linux_perf::run()?,
        _ => {
            eprintln!("work: unknown arguments; see qemu/x86_64/workloads/src/main.rs");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
