//! SysTick as the sampling timer.

use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::SYST;

use super::SampleTimer;

/// Long enough to see that the counter has loaded it.
const MIN_RELOAD: u32 = 64;
pub(super) const MAX_RELOAD: u32 = 0xFF_FFFF;
/// A period of fewer cycles would leave the firmware little time.
const MIN_PERIOD: u32 = 4000;
/// Cycles are counted for this many microseconds, which is exact for any multiple of 125 kHz and
/// needs no 64-bit division.
const UNIT_US: u32 = 64;

/// Zero until SysTick is claimed. Relaxed: there is one core.
static CYCLES_PER_UNIT: AtomicU32 = AtomicU32::new(0);
#[cfg(feature = "trace")]
static CORE_HZ: AtomicU32 = AtomicU32::new(0);

/// The presets' usual timer. It keeps its priority, which after a reset is the highest.
pub struct SysTick;

impl SysTick {
    /// Takes the peripheral for good. It counts the core's clock, of `core_hz`.
    pub fn claim(_systick: SYST, core_hz: u32) {
        CYCLES_PER_UNIT.store((core_hz / (1_000_000 / UNIT_US)).max(1), Relaxed);
        #[cfg(feature = "trace")]
        CORE_HZ.store(core_hz, Relaxed);
    }
}

/// Starts an interval of this many cycles, or stops the timer for 0.
#[inline(always)]
fn restart(cycles: u32) {
    const COUNT_CORE_CLOCK_AND_INTERRUPT: u32 = 0b111;
    // SAFETY: `claim` has taken the peripheral, and none of its settings can harm memory.
    unsafe {
        let systick = &*SYST::PTR;
        if cycles == 0 {
            return systick.csr.write(0);
        }
        systick.rvr.write(cycles);
        systick.cvr.write(0);
        systick.csr.write(COUNT_CORE_CLOCK_AND_INTERRUPT);
        // The counter loads the interval at its next cycle. Once that has run out, let it
        // count from the top, so that it can time a delay of many intervals.
        if (0..8).any(|_| systick.cvr.read() != 0) {
            systick.rvr.write(MAX_RELOAD);
        }
    }
}

fn to_microseconds(cycles: u32) -> Option<u32> {
    (cycles * UNIT_US).checked_div(CYCLES_PER_UNIT.load(Relaxed))
}

impl SampleTimer for SysTick {
    fn fire_in(microseconds: Option<u32>) {
        let rate = CYCLES_PER_UNIT.load(Relaxed);
        if rate == 0 {
            return;
        }
        let cycles = microseconds
            .map_or(0, |us| (us.saturating_mul(rate) / UNIT_US).clamp(MIN_RELOAD, MAX_RELOAD));
        cfg_select! {
            feature = "trace" => super::cycles::begin_interval(cycles, || restart(cycles)),
            _ => restart(cycles),
        }
    }

    #[cfg(feature = "trace")]
    fn clock_hz() -> Option<u64> {
        Some(CORE_HZ.load(Relaxed).into())
    }

    #[cfg(feature = "trace")]
    fn clock() -> u64 {
        super::cycles::now()
    }

    fn late_us() -> u32 {
        // At zero it has only just run out.
        let count = Some(SYST::get_current()).filter(|&count| count != 0);
        count
            .and_then(|count| to_microseconds(SYST::get_reload().saturating_sub(count)))
            .unwrap_or(0)
    }

    /// None, until SysTick is claimed.
    fn periods() -> RangeInclusive<u32> {
        to_microseconds(MIN_PERIOD).unwrap_or(1)..=to_microseconds(MAX_RELOAD / 3 * 2).unwrap_or(0)
    }
}
