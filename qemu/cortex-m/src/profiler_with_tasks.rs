//! `profiler.rs` with a clock and tasks, for `cargo xtask bench`.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::{NVIC, SYST};
use kernel_prof::{Kernel, Memory, Profiler, Space, Task, Window, cortex_m_entry, linker_window};
use lm3s6965::Interrupt;

pub static PROFILER: Profiler<Board, Memory<1, 1024, 64, 8>> = Profiler::new(Board);

/// The interrupts that RTIC runs the tasks from, most urgent first.
const TASKS: [(Interrupt, &str); 3] =
    [(Interrupt::TIMER_0A, "sense"), (Interrupt::QEI0, "filter"), (Interrupt::SSI0, "control")];

// Relaxed: there is one core, and only SysTick writes it.
pub static MICROSECONDS: AtomicU32 = AtomicU32::new(0);

pub struct Board;

impl Kernel for Board {
    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        // SAFETY: all of RAM can be read at any time.
        Some(unsafe { linker_window!(_ram_start.._ram_end) })
    }

    fn code(&self) -> Option<Window> {
        // SAFETY: so can the flash.
        Some(unsafe { linker_window!(__stext..__etext) })
    }

    fn now(&self) -> u64 {
        MICROSECONDS.load(Relaxed).into()
    }

    fn clock_hz(&self) -> u64 {
        1_000_000
    }

    fn task(&self) -> Task {
        let running = TASKS.iter().find(|(interrupt, _)| NVIC::is_active(*interrupt));
        running.map_or(Task::new(0).with_idle(true), |&(interrupt, _)| Task::new(interrupt as u64))
    }

    fn set_timer(&self, period_us: Option<u32>) {
        // SAFETY: nothing else uses SysTick. It counts 25 cycles in 2 µs.
        unsafe { (*SYST::PTR).rvr.write(period_us.unwrap_or(0) * 25 / 2) };
        // SAFETY: as above. Any write restarts the count.
        unsafe { (*SYST::PTR).cvr.write(0) };
        // SAFETY: as above. These bits choose the core's clock, the interrupt, and counting.
        unsafe { (*SYST::PTR).csr.write(if period_us.is_some() { 0b111 } else { 0 }) };
    }
}

cortex_m_entry!(SysTick => |registers| {
    MICROSECONDS.store(MICROSECONDS.load(Relaxed).wrapping_add(SYST::get_reload() * 2 / 25), Relaxed);
    PROFILER.tick_late(registers, (SYST::get_reload() - SYST::get_current()) * 2 / 25);
    Board.set_timer(Some(PROFILER.next_interval_us()));
});

pub fn name_tasks() {
    for &(interrupt, name) in &TASKS {
        PROFILER.task_created(Task::new(interrupt as u64), None);
        PROFILER.task_named(Task::new(interrupt as u64), name.as_bytes());
    }
}
