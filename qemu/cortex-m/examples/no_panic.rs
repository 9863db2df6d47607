//! The firmware's profiler, without RTIC. It links only if nothing in it can panic.
#![no_std]
#![no_main]

#[path = "../src/profiler.rs"]
mod profiler;

use core::hint::black_box;

use lm3s6965 as _;
use profiler::PROFILER;

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        let _ = PROFILER.start(black_box(&kernel_prof::Config::timed(1000)));
        _ = PROFILER.pump_text(|line| _ = black_box(line));
        let _ = black_box((PROFILER.stop(), PROFILER.stats()));
        // Shows that the link can fail.
        #[cfg(feature = "measure")]
        assert!(black_box(true));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn something_can_panic() -> !;
    }
    something_can_panic()
}
