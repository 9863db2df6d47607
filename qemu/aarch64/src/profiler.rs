//! All contact with the profiler: the timer, the hardware counters, histograms and the device.

use core::sync::atomic::AtomicU32;

use aarch64_cpu::registers::{
    CNTFRQ_EL0, CNTV_CTL_EL0, CNTV_CVAL_EL0, CNTVCT_EL0, ELR_EL1, Readable, SPSR_EL1, Writeable,
};
use kernel_prof::arch::aarch64::{self, Pmu};
use kernel_prof::{
    CounterUnit, Device, Histogram, Kernel, Memory, Registers, Space, Window, linker_window,
};

use crate::boot::TrapFrame;

pub static PROF: Device<Board, Memory<1, { 1 << 18 }, 256>> = Device::new(Board);

// SAFETY: this kernel runs at EL1, and nothing else in it touches the counters.
static PMU: Pmu = unsafe { Pmu::new(|| 0, |work| work()) };

// One counter for each instruction, in the two places that hold code (see link.ld).
static ROM_HITS: [AtomicU32; 1 << 6] = [const { AtomicU32::new(0) }; _];
static TEXT_HITS: [AtomicU32; 1 << 15] = [const { AtomicU32::new(0) }; _];
static HISTOGRAMS: [Histogram; 2] =
    [Histogram::new(0x1000, 2, &ROM_HITS), Histogram::new(0x4200_0000, 2, &TEXT_HITS)];

pub struct Board;

impl Kernel for Board {
    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        // SAFETY: the one stack is always there.
        Some(unsafe { linker_window!(stack_bottom..stack_top) })
    }

    fn code(&self) -> Option<Window> {
        // SAFETY: so is the code.
        Some(unsafe { linker_window!(text_start..text_end) })
    }

    fn now(&self) -> u64 {
        CNTVCT_EL0.get()
    }

    fn clock_hz(&self) -> u64 {
        CNTFRQ_EL0.get()
    }

    fn set_timer(&self, period_us: Option<u32>) {
        let clocks = u64::from(period_us.unwrap_or(0)) * self.clock_hz() / 1_000_000;
        CNTV_CVAL_EL0.set(self.now() + clocks);
        CNTV_CTL_EL0.set(period_us.is_some().into());
    }

    fn counters(&self) -> Option<&dyn CounterUnit> {
        Some(&PMU)
    }

    fn histograms(&self, _cpu: usize) -> &[Histogram<'_>] {
        &HISTOGRAMS
    }
}

pub fn saved_registers(frame: &TrapFrame) -> Registers {
    let sp = core::ptr::from_ref(frame).wrapping_add(1) as u64;
    aarch64::registers(ELR_EL1.get(), SPSR_EL1.get(), sp, frame.fp, frame.lr)
}

pub fn timer_interrupt(registers: &Registers) {
    let overdue = Board.now().saturating_sub(CNTV_CVAL_EL0.get());
    PROF.tick_late(
        registers,
        (overdue * 1_000_000).checked_div(Board.clock_hz()).unwrap_or(0) as u32,
    );
    Board.set_timer(PROF.is_running().then(|| PROF.next_interval_us()));
}

pub fn counter_interrupt(registers: &Registers) {
    PROF.overflow(registers);
}
