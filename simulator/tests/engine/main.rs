//! The real engine and the real decoder, joined by a pretend kernel.

mod control;
mod decoded;
mod device;
mod ending;
mod flight;
mod format;
mod line;
mod memory;
mod model;
mod parallel;
mod pressure;
mod released;
mod round_trip;
mod soundness;
#[cfg(all(target_os = "linux", any(target_arch = "x86", target_arch = "x86_64")))]
mod stepping;
mod tasks;
mod trace;
mod walk;

use kernel_prof::{Config, Kernel, Memory, Profiler, Storage};
use proptest::test_runner::{Config as Runs, RngSeed};
use simulator::Sim;

use crate::decoded::Decoded;

/// Room for everything that a test does not mean to overflow.
type Roomy = Profiler<Sim, Memory<4, 4096, 256, 32, 32>>;

fn started() -> Roomy {
    let profiler = Roomy::new(Sim::default());
    profiler.start(&Config::timed(1000)).unwrap();
    profiler
}

/// Stops, and gives the rest of the stream.
fn capture<K: Kernel, S: Storage>(profiler: &Profiler<K, S>) -> Vec<u8> {
    let mut bytes = Vec::new();
    profiler.stop().unwrap();
    simulator::pump(profiler, &mut bytes);
    bytes
}

fn finish<K: Kernel, S: Storage>(profiler: &Profiler<K, S>) -> Decoded {
    Decoded::clean(&capture(profiler))
}

fn assert_accounted<K: Kernel, S: Storage>(profiler: &Profiler<K, S>, taken: u64) {
    let stats = profiler.stats().unwrap();
    let sum = stats.delivered + stats.buffered + stats.lost + stats.filtered + stats.drained;
    assert_eq!((stats.taken, sum), (taken, taken), "{stats:?}");
}

fn seeded(cases: u32) -> Runs {
    Runs { cases, rng_seed: RngSeed::Fixed(0x6B70), failure_persistence: None, ..Runs::default() }
}
