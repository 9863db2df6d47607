//! Puts recorded stacks through the real engine and encoder, to measure the stream's size.
//!
//! Each line of standard input is `cpu pid tid time_ns`, then hexadecimal addresses, innermost
//! first. The capture goes to standard output, and the size of the encoder's cache to standard
//! error.

use std::error::Error;
use std::io::{self, Write};

use kernel_prof::{Config, Memory, Profiler, Sizes, Task};
use simulator::{Scene, Sim, pump};

const PATHS: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let profiler: Profiler<Sim, Memory<4, 8192, PATHS>> = Profiler::new(Sim::default());
    profiler.start(&Config::timed(1000))?;
    let mut capture = Vec::new();
    for line in io::stdin().lines() {
        let line = line?;
        let words: Vec<&str> = line.split_whitespace().collect();
        let [cpu, pid, tid, time, addresses @ ..] = words.as_slice() else {
            return Err(format!("not a sample: {line}").into());
        };
        let frames = addresses.iter().map(|address| usize::from_str_radix(address, 16));
        let task = Task::new(tid.parse()?).in_process(pid.parse()?);
        let scene = Scene::kernel(&frames.collect::<Result<Vec<_>, _>>()?);
        let scene = scene.on(cpu.parse()?).of(task).at(time.parse()?);
        scene.tick(&profiler);
        scene.during(|| pump(&profiler, &mut capture));
    }
    profiler.stop()?;
    pump(&profiler, &mut capture);
    io::stdout().write_all(&capture)?;

    let without = Sizes::new(1, 64);
    let mut with = without;
    with.paths = PATHS;
    eprintln!("{}", with.bytes().zip(without.bytes()).map_or(0, |(with, without)| with - without));
    Ok(())
}
