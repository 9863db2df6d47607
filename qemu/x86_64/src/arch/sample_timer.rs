//! The interrupt that takes samples: each CPU's APIC timer, in one-shot mode.
//!
//! QEMU lets that timer raise an NMI. Intel's processors do not: on those, a performance counter's
//! overflow takes its place, and nothing else changes.

use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::{apic, clock, cpu, trap};
use crate::options;

/// An interval may be half as long again, and the timer counts 32 bits of nanoseconds.
pub const PERIODS_US: RangeInclusive<u32> = 20..=2_000_000;
/// What a CPU always gets for itself between two samples, however long they take.
const MIN_GAP_US: u64 = 5;

// Relaxed throughout: the interrupt that `start` sends orders the period, `init` runs alone,
// and the counts publish nothing.
static PERIOD_US: AtomicU32 = AtomicU32::new(0);
static STOPS: AtomicU32 = AtomicU32::new(0);
static DELIVERY: AtomicU32 = AtomicU32::new(0);
/// In units of 2^-20.
static NS_PER_CYCLE: AtomicU64 = AtomicU64::new(0);

pub fn init() {
    let delivery = match options::value("source") {
        None | Some("nmi") => apic::DELIVER_NMI,
        Some("maskable") => trap::SAMPLE.into(),
        Some("none") => apic::MASKED,
        Some(other) => panic!("source={other}: choose nmi, maskable or none"),
    };
    DELIVERY.store(delivery, Relaxed);
    NS_PER_CYCLE.store((1000 << 20) / clock::cycles_per_us(), Relaxed);
}

#[inline]
pub fn is_maskable() -> bool {
    DELIVERY.load(Relaxed) == trap::SAMPLE.into()
}

/// Makes every CPU take its next sample after this interval, or none.
pub fn start(interval_us: Option<u32>) {
    STOPS.fetch_add(interval_us.is_none().into(), Relaxed);
    PERIOD_US.store(interval_us.unwrap_or(0), Relaxed);
    restart();
    apic::interrupt_all(trap::RESTART_SAMPLE_TIMER);
}

/// This CPU's part of [`start`].
pub fn restart() {
    apic::set_timer_delivery(DELIVERY.load(Relaxed));
    cpu::current().sample_due.set(clock::cycles());
    match PERIOD_US.load(Relaxed) {
        0 => apic::arm_timer(0),
        interval_us => arm(interval_us),
    }
}

/// Handles the interrupt. `sample` is told how many microseconds it is late.
#[inline(always)]
pub fn serve(sample: impl FnOnce(u32), next_interval_us: impl FnOnce() -> u32) {
    let count = &cpu::current().timer_interrupts;
    count.store(count.load(Relaxed) + 1, Relaxed);
    sample(if is_maskable() { acknowledge() } else { 0 });
    if PERIOD_US.load(Relaxed) != 0 {
        arm(next_interval_us());
    }
}

/// How often the timer has interrupted, over all CPUs.
pub fn interrupts() -> usize {
    cpu::CPUS.iter().map(|cpu| cpu.timer_interrupts.load(Relaxed)).sum()
}

/// How often it has been stopped.
pub fn stops() -> usize {
    STOPS.load(Relaxed) as usize
}

/// Ends a maskable interrupt, and says how late it was. The next interval starts that much later.
#[inline(never)]
fn acknowledge() -> u32 {
    apic::end_of_interrupt();
    let (due, rate) = (&cpu::current().sample_due, clock::cycles_per_us());
    let late_us = clock::cycles().saturating_sub(due.get()) / rate;
    due.set(due.get() + late_us * rate);
    late_us as u32
}

/// Counts the interval from when the last sample was due, so that the rate does not drift, or from
/// now if the next one would be due already.
#[inline]
fn arm(interval_us: u32) {
    let (due, now, rate) = (&cpu::current().sample_due, clock::cycles(), clock::cycles_per_us());
    let interval = u64::from(interval_us) * rate;
    let mut wait = (due.get() + interval).saturating_sub(now);
    if wait < MIN_GAP_US * rate {
        wait = interval;
    }
    due.set(now + wait);
    apic::arm_timer(((wait * NS_PER_CYCLE.load(Relaxed)) >> 20) as u32);
}
