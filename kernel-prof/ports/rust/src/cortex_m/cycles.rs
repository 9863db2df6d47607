//! A clock that is fine enough for a trace: SysTick's cycles, summed over its intervals.

use core::cell::Cell;

use cortex_m::interrupt::{self, CriticalSection, Mutex};
use cortex_m::peripheral::SYST;

use super::systick::MAX_RELOAD;

/// The cycles before this interval, and its length. That is 0 while the timer is off.
static INTERVAL: Mutex<Cell<(u64, u32)>> = Mutex::new(Cell::new((0, 0)));

fn read(masked: &CriticalSection) -> u64 {
    let (before, length) = INTERVAL.borrow(masked).get();
    let passed = match SYST::get_current() {
        _ if length == 0 => 0,
        left if left <= length => length - left,
        // The interval has run out, and the counter has gone on from its top.
        left => length + (MAX_RELOAD + 1 - left),
    };
    before + u64::from(passed)
}

pub(super) fn now() -> u64 {
    interrupt::free(read)
}

/// Runs `restart`, which gives SysTick an interval of this length, so that no reader comes between.
pub(super) fn begin_interval(length: u32, restart: impl FnOnce()) {
    interrupt::free(|masked| {
        let before = read(masked);
        restart();
        INTERVAL.borrow(masked).set((before, length));
    });
}
