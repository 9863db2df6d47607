//! A sampling profiler to embed in a kernel or firmware.
#![no_std]

pub mod abi;
