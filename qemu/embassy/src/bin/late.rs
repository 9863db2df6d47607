//! Traced Embassy firmware with a common fault: a driver that blocks. Five times a second a poll of
//! `logger` takes 13 ms, and `control` is late. `sensor`, in an interrupt executor, is not.
#![no_std]
#![no_main]

#[path = "../time.rs"]
mod time;

use embassy_executor::{InterruptExecutor, Spawner};
use embassy_time::{Duration, Instant, Timer};
use guest_embassy::board;
use guest_embassy::workload::{MILLISECOND, work_10, work_30, work_60};
use kernel_prof_ports::{Reader, cortex_m::start, embassy_profiler};
use lm3s6965::interrupt;

embassy_profiler!(static PROFILER);

static URGENT: InterruptExecutor = InterruptExecutor::new();

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let core = cortex_m::Peripherals::take().unwrap();
    time::start();
    board::enable(interrupt::SSI0, 2);
    start(&PROFILER, core.SYST, board::CLOCK_HZ).unwrap();
    URGENT.start(interrupt::SSI0).spawn(sensor().unwrap());
    spawner.spawn(pump().unwrap());
    spawner.spawn(control().unwrap());
    spawner.spawn(logger().unwrap());
    Timer::after_millis(10_100).await;
    PROFILER.stop().unwrap();
    Timer::after_millis(100).await;
    board::power_off(true)
}

/// Sleeps until the next millisecond that is `offset` past a multiple of `period`.
async fn turn(period: u64, offset: u64) {
    let now = Instant::now().as_millis();
    Timer::at(Instant::from_millis((now + period - offset) / period * period + offset)).await;
}

#[embassy_executor::task]
async fn control() {
    loop {
        turn(20, 0).await;
        PROFILER.tracer().begin("control step", Some(5000));
        work_60(4 * MILLISECOND);
        work_30(4 * MILLISECOND);
        PROFILER.tracer().end("control step");
    }
}

#[embassy_executor::task]
async fn sensor() {
    loop {
        turn(20, 7).await;
        work_10(4 * MILLISECOND);
    }
}

/// It wakes with `control`, and runs first.
#[embassy_executor::task]
async fn logger() {
    loop {
        turn(200, 0).await;
        PROFILER.tracer().mark("log is full");
        erase_flash();
    }
}

/// It takes 13 ms by the board's timer, which the profiler does not use.
#[inline(never)]
fn erase_flash() {
    let done = Instant::now() + Duration::from_millis(13);
    while Instant::now() < done {
        // SAFETY: these do nothing.
        unsafe { core::arch::asm!(".rept 150", "nop", ".endr") }
    }
}

/// The stream has UART 1 to itself.
#[embassy_executor::task]
async fn pump() {
    let mut reader = Reader::binary();
    loop {
        _ = reader.send(&PROFILER, async |bytes| board::send(1, bytes)).await;
        turn(20, 15).await;
    }
}

#[interrupt]
fn SSI0() {
    // SAFETY: this is the executor's interrupt, which only the started executor raises.
    unsafe { URGENT.on_interrupt() }
}
