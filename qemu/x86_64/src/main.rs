//! A small Unix-like kernel that runs static Linux executables and embeds kernel-prof.
//!
//! All contact with the profiler is in `profiler.rs`; the rest is what any kernel has. The kernel
//! runs with interrupts enabled, but switches tasks only when one waits or returns to user mode,
//! and its interrupt handlers take no locks. A process has one thread.
#![no_std]
#![no_main]

extern crate alloc;

#[macro_use]
mod console;
mod arch;
mod contention;
mod deadlock;
mod errno;
mod fs;
mod measure;
mod memory;
mod options;
mod profiler;
mod stepping;
mod syscall;
mod task;
mod workload;

use arch::boot::BootInfo;

/// Where the first CPU arrives.
fn main(boot: BootInfo) -> ! {
    options::init(boot.command_line);
    arch::init_first_cpu();
    memory::init(boot.free_memory);
    profiler::start(options::number("period").unwrap_or(1000)).expect("cannot start the profiler");
    measure::at_boot();
    fs::init(boot.archive);
    task::process::spawn_init();
    deadlock::record_if_asked();
    arch::boot::start_other_cpus();
    deadlock::join_if_asked(0);
    task::scheduler::run()
}

/// Where every other CPU arrives.
fn other_cpu_main(index: usize) -> ! {
    arch::init_cpu(index);
    deadlock::join_if_asked(index);
    task::scheduler::run()
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    console::print_last_words(format_args!("kernel {info}\n"));
    arch::qemu::quit()
}
