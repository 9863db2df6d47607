//! Time: the TSC tells it, and the HPET gives the scheduler's tick and the TSC's rate.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::memory::direct_map;

pub const TICK_NS: u64 = 1_000_000;

// IA-PC HPET specification 1.0a, section 2.3.
const HPET: usize = 0xfed0_0000;
const HPET_PERIOD_FS: usize = HPET + 0x04;
const HPET_CONFIGURATION: usize = HPET + 0x10;
const HPET_COUNTER: usize = HPET + 0xf0;
const TIMER_CONFIGURATION: usize = HPET + 0x100;
const TIMER_COMPARATOR: usize = HPET + 0x108;
const ENABLE_WITH_LEGACY_ROUTE: u32 = 0b11;
const PERIODIC_32_BIT_INTERRUPT: u32 = 1 << 2 | 1 << 3 | 1 << 6 | 1 << 8;

// Relaxed throughout: these are values on their own, and publish nothing.
static CYCLES_PER_US: AtomicU64 = AtomicU64::new(0);
static LAST_TICK_NS: AtomicU64 = AtomicU64::new(0);

fn read(register: usize) -> u32 {
    // SAFETY: every caller names one of the registers above.
    unsafe { direct_map(register).cast::<u32>().read_volatile() }
}

fn write(register: usize, value: u32) {
    // SAFETY: as in `read`.
    unsafe { direct_map(register).cast::<u32>().write_volatile(value) };
}

pub fn init() {
    let counts_per_tick = (TICK_NS * 1_000_000 / u64::from(read(HPET_PERIOD_FS))) as u32;
    write(TIMER_CONFIGURATION, PERIODIC_32_BIT_INTERRUPT);
    write(TIMER_COMPARATOR, counts_per_tick);
    write(HPET_CONFIGURATION, ENABLE_WITH_LEGACY_ROUTE);

    let (first_count, first_cycles) = read_both_clocks();
    while read(HPET_COUNTER).wrapping_sub(first_count) < 2 * counts_per_tick {
        crate::workload::spin(20);
    }
    let (last_count, last_cycles) = read_both_clocks();
    let ns = u64::from(last_count.wrapping_sub(first_count)) * TICK_NS / u64::from(counts_per_tick);
    CYCLES_PER_US.store(((last_cycles - first_cycles) * 1000 + ns / 2) / ns, Relaxed);
}

/// Takes the closest of several pairs, since the host may pause us between the two reads.
fn read_both_clocks() -> (u32, u64) {
    let attempts = (0..8).map(|_| (cycles(), read(HPET_COUNTER), cycles()));
    let closest = attempts.min_by_key(|(before, _, after)| after - before);
    closest.map(|(_, count, after)| (count, after)).unwrap_or_default()
}

#[inline]
pub fn cycles() -> u64 {
    // SAFETY: every x86_64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[inline]
pub fn cycles_per_us() -> u64 {
    CYCLES_PER_US.load(Relaxed)
}

pub fn now_ns() -> u64 {
    let (cycles, rate) = (cycles(), cycles_per_us());
    cycles / rate * 1000 + cycles % rate * 1000 / rate
}

pub fn tick() {
    LAST_TICK_NS.fetch_max(now_ns(), Relaxed);
}

/// The time by which sleepers wake. It moves only on a tick, so a sample never wakes anybody.
pub fn last_tick_ns() -> u64 {
    LAST_TICK_NS.load(Relaxed)
}
