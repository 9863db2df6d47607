//! System.map and kallsyms files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::symbols::read_map(bytes));
