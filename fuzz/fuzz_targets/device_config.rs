//! What user space writes to the device.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| prof_fuzz::device::configure(bytes));
