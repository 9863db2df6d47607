//! Stands in for user space: it knows only the device's write, ioctl and read.

use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Zeroable, bytes_of, bytes_of_mut};
use kernel_prof::abi::{self, ConfigAttr64, Counts, EventAttr, Format, Options};
use kernel_prof::abi::{KIND_HARDWARE, KIND_RAW, KIND_TIMED};
use kernel_prof::{Error, Handle, Hardware, Node};

use crate::board::{Console, println};
use crate::profiler::PROF;
use crate::workload;

const CYCLES: u32 = Hardware::Cycles as u32;
const INSTRUCTIONS: u32 = Hardware::Instructions as u32;
const RAW_INSTRUCTIONS: u32 = 0x08;
const RAW_CYCLES: u32 = 0x11;

/// Each session's first argument is its section id.
pub fn run_all() -> Result<(), Error> {
    let file = &PROF.open(Node::Prof, true);
    PROF.ioctl(file, abi::SET_FORMAT, Format::Text as usize, &mut [])?;
    let timed = config(KIND_TIMED, &[0], 10);
    let hardware = |ids, period| config(KIND_HARDWARE, ids, period);

    run(1, file, timed, 100)?;
    run(2, file, hardware(&[CYCLES], 100_000), 100)?;
    run(3, file, hardware(&[INSTRUCTIONS], 100_000), 100)?;
    run(4, file, hardware(&[CYCLES, INSTRUCTIONS], 100_000), 100)?;
    run(5, file, config(KIND_RAW, &[RAW_INSTRUCTIONS, RAW_CYCLES], 100_000), 100)?;
    run(6, file, hardware(&[CYCLES], 10_007), 100)?;
    run(7, file, ConfigAttr64 { predivided: 1, ..hardware(&[CYCLES], 10_007) }, 100)?;
    run(8, file, ConfigAttr64 { need_sample: 0, ..hardware(&[CYCLES, INSTRUCTIONS], 256) }, 100)?;
    run(9, file, hardware(&[CYCLES, INSTRUCTIONS], 256), 1)?;

    crate::IGNORES_TRAP_FRAME.store(true, Relaxed);
    run(10, file, timed, 100)?;
    crate::IGNORES_TRAP_FRAME.store(false, Relaxed);

    PROF.ioctl(file, abi::SET_OPTIONS, Options::HISTOGRAM.bits() as usize, &mut [])?;
    run(11, file, timed, 100)?;
    PROF.ioctl(file, abi::SET_OPTIONS, 0, &mut [])?;

    let cache_misses = hardware(&[Hardware::DataCacheMiss as u32], 1000);
    println!("cache misses: {:?}", PROF.write(file, bytes_of(&cache_misses)));
    let too_many = config(KIND_RAW, &[RAW_INSTRUCTIONS; 7], 1000);
    println!("seven counters: {:?}", PROF.write(file, bytes_of(&too_many)));
    PROF.close(file)
}

fn config(kind: u32, ids: &[u32], period: u32) -> ConfigAttr64 {
    ConfigAttr64 {
        kind,
        events: core::array::from_fn(|i| EventAttr { id: *ids.get(i).unwrap_or(&0), period }),
        event_count: ids.len() as u32,
        need_sample: 1,
        ..ConfigAttr64::zeroed()
    }
}

#[inline(never)]
fn run(section: usize, file: &Handle, config: ConfigAttr64, millions: usize) -> Result<(), Error> {
    PROF.write(file, bytes_of(&config))?;
    PROF.ioctl(file, abi::START, section, &mut [])?;
    workload::serve(millions);
    let running = counts(file)?;
    PROF.ioctl(file, abi::STOP, 0, &mut [])?;

    let stopped = counts(file)?;
    for event in 0..stopped.event_count as usize {
        println!("section {section} event {event} running: {}", running.counts[event]);
        println!("section {section} event {event}: {}", stopped.counts[event]);
    }
    let mut buffer = [0; 256];
    loop {
        match PROF.read(file, &mut buffer) {
            Ok(0) | Err(Error::WouldBlock) => return Ok(()),
            length => Console::write_bytes(&buffer[..length?]),
        }
    }
}

fn counts(file: &Handle) -> Result<Counts, Error> {
    let mut counts = Counts::default();
    PROF.ioctl(file, abi::COUNTS, 0, bytes_of_mut(&mut counts))?;
    Ok(counts)
}
