//! The table that the interrupt walks by.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::table::walk(bytes));
