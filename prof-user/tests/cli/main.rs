//! The `prof` binary, run as a user runs it.
#![cfg(all(feature = "flamegraph", feature = "disassembly", feature = "top"))]

mod annotate;
mod dump;
mod exports;
mod folder;
mod libbmon;
mod live;
mod native;
mod tiny_elf;
