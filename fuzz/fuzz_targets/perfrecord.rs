//! perfrecord files, as a profile and as perfdump prints them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::capture::read_perfrecord(bytes));
