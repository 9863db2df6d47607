//! The `prof` binary, run as a user runs it.
#![cfg(all(feature = "flamegraph", feature = "disassembly", feature = "top"))]

mod annotate;
mod capture;
mod clock;
mod desk;
mod diff;
mod dump;
mod dumps;
mod exports;
mod filters;
mod firmware;
mod folder;
mod foreign;
mod gdb;
mod habits;
mod honesty;
mod html;
mod libbmon;
mod limits;
mod live;
mod native;
mod perf;
mod program;
mod schedule;
mod several;
mod shared_console;
mod stacks;
mod symbols;
mod tasks;
mod timeline;
mod tiny_elf;
mod trust;
mod views;
