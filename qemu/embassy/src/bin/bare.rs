//! The cortex-m-rt preset as it comes. The work is split 60/30/10, and the 30 are done with
//! interrupts masked, for several periods at a time.
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use guest_embassy::board;
use guest_embassy::workload::{MILLISECOND, work_10, work_30, work_60};
use kernel_prof_ports::Reader;
use kernel_prof_ports::kernel_prof::{Error, Kernel, Memory, Profiler, Space, Window};
use kernel_prof_ports::{cortex_m::start, cortex_m_profiler};
use lm3s6965 as _;

cortex_m_profiler!(static PROFILER);

#[cortex_m_rt::entry]
fn main() -> ! {
    let core = cortex_m::Peripherals::take().unwrap();
    start(&PROFILER, core.SYST, board::CLOCK_HZ).unwrap();
    for _ in 0..480 {
        round();
        while PROFILER.pump_text(board::println) == Ok(true) {}
    }
    PROFILER.stop().unwrap();
    check_refusals();
    while PROFILER.pump_text(board::println) == Ok(true) {}
    board::power_off(true)
}

/// A reader that cannot work says so, and takes nothing from the stream.
fn check_refusals() {
    struct WithoutBudget;
    impl Kernel for WithoutBudget {
        fn window(&self, _: usize, _: Space) -> Option<Window> {
            None
        }
    }
    static UNBOUNDED: Profiler<WithoutBudget, Memory<1, 64>> = Profiler::new(WithoutBudget);

    let (mut reader, mut buffer) = (Reader::text(), [0; 8]);
    assert!(reader.read(&UNBOUNDED, &mut buffer) == Err(Error::Unsupported));
    assert!(Reader::<1023>::new(true).read(&PROFILER, &mut buffer) == Err(Error::Unsupported));
    let mut inside_another = Ok(0);
    _ = PROFILER.pump_text(|line| {
        board::println(line);
        inside_another = reader.read(&PROFILER, &mut buffer);
    });
    assert!(inside_another == Err(Error::Contended));
    board::println("refusals: 3");
}

#[inline(never)]
fn round() {
    const TURNS: u32 = 50 * MILLISECOND;
    work_60(TURNS);
    masked(TURNS);
    work_10(TURNS);
    // Keeps the last call from becoming a jump.
    cortex_m::asm::nop();
}

#[inline(never)]
fn masked(turns: u32) {
    cortex_m::interrupt::free(|_| work_30(turns));
    cortex_m::asm::nop();
}
