//! The project's tooling: set-up, builds, guest tests and benchmarks.

pub mod bench;
pub mod capi;
pub mod cargo;
pub mod compatibility;
pub mod demo;
pub mod dist;
pub mod docs;
pub mod fuzz;
pub mod gcc;
pub mod guests;
pub mod interop;
pub mod lint;
pub mod linux_perf;
pub mod oracle;
pub mod other_systems;
pub mod paths;
pub mod post_mortem;
pub mod process;
pub mod prof;
pub mod provision;
pub mod qemu;
pub mod testing;
