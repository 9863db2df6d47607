//! Linux perf's files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::capture::read_perf_data(bytes));
