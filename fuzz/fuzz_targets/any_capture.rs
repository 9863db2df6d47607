//! Format detection, and the native stream's framing, lines and repairs.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::capture::read(bytes, None));
