//! A profiler's memory, behind checksums that hold.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::capture::read_memory(bytes));
