//! With the option `deadlock`, two CPUs take two locks in opposite orders, with interrupts off.

use core::hint::{black_box, spin_loop};

use kernel_prof::Config;
use spin::mutex::SpinMutex;
use x86_64::instructions::interrupts;

use crate::{options, profiler};

static INODES: SpinMutex<()> = SpinMutex::new(());
static PAGES: SpinMutex<()> = SpinMutex::new(());

/// Before the other CPUs start.
pub fn record_if_asked() {
    if options::value("deadlock").is_some() {
        profiler::PROF.start_overwriting(&Config::timed(1000)).expect("cannot start the recorder");
    }
}

pub fn join_if_asked(cpu: usize) {
    if options::value("deadlock").is_some() && cpu < 2 {
        println!("CPU {cpu} goes for the locks");
        interrupts::disable();
        if cpu == 0 { write_back() } else { reclaim() }
    }
}

#[inline(never)]
fn write_back() {
    let _inodes = INODES.lock();
    wait_for(&PAGES);
    black_box(0_u8);
}

#[inline(never)]
fn reclaim() {
    let _pages = PAGES.lock();
    wait_for(&INODES);
    black_box(0_u16);
}

/// Waits until the other CPU has the lock, and then for the lock.
#[inline(never)]
fn wait_for(lock: &SpinMutex<()>) {
    while !lock.is_locked() {
        spin_loop();
    }
    drop(lock.lock());
}
