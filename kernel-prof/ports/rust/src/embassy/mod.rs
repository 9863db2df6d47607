//! The preset for Embassy on one Cortex-M core. It follows the executors through their trace hooks.
//!
//! A task's id is the address of its state, from which `prof` finds its name in the ELF file.

mod executors;
#[cfg(feature = "trace")]
mod trace;

/// Without the feature, the hooks only keep their record.
#[cfg(not(feature = "trace"))]
mod trace {
    pub(super) fn poll_begins(record: impl FnOnce()) {
        record();
    }

    pub(super) fn poll_ends(how: kernel_prof::Leaving, record: impl FnOnce() -> bool) {
        if how == kernel_prof::Leaving::Blocked {
            record();
        }
    }

    pub(super) fn executor_rests() {}

    pub(super) fn woken(_task: u32) {}
}

use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use executors::Executors;
use kernel_prof::{Context, Profiler, Registers, Storage};

use crate::cortex_m::{Firmware, SampleTimer};

/// The main stack pointer at the first instruction of the timer's handler. Relaxed: only that
/// handler uses it.
#[doc(hidden)]
pub static ENTRY_SP: AtomicPtr<u32> = AtomicPtr::new(core::ptr::null_mut());

/// The timer's interrupt. An interrupt executor runs its tasks in a handler, so whether a sample
/// is a task's depends on which handler it found.
///
/// # Safety
/// The caller must be the handler that set [`ENTRY_SP`], and `registers` what it interrupted.
#[doc(hidden)]
#[inline(always)]
pub unsafe fn sample<T: SampleTimer, S: Storage>(
    profiler: &Profiler<Firmware<T, Executors>, S>,
    registers: &Registers,
) {
    const STACKED_XPSR: usize = 7;
    let is_in_handler = *registers == registers.with_context(Context::Interrupt);
    // SAFETY: a handler runs on the main stack, so the processor has left its frame there.
    let exception = || unsafe { ENTRY_SP.load(Relaxed).add(STACKED_XPSR).read() } & 0x1FF;
    let level = executors::innermost().filter(|it| !is_in_handler || it.exception == exception());
    let registers = match level {
        Some(level) if level.task.is_some() => registers.with_context(Context::Task),
        Some(_) if is_in_handler || !executors::is_idle() => {
            registers.with_context(Context::Switch)
        }
        _ => *registers,
    };
    crate::cortex_m::sample(profiler, &registers);
}

/// Defines a profiler that knows Embassy's tasks, and its interrupt handler. It takes the same
/// arguments as [`cortex_m_profiler!`](crate::cortex_m_profiler).
#[macro_export]
macro_rules! embassy_profiler {
    ($($arguments:tt)*) => {
        $crate::__preset!(__embassy_handler, $crate::embassy::Executors, $crate::cortex_m::DefaultMemory; $($arguments)*);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __embassy_handler {
    ($handler:ident, $name:ident) => {
        $crate::kernel_prof::cortex_m_entry!(kernel_prof_embassy_entry => |registers| {
            // SAFETY: only the handler below leads here.
            unsafe { $crate::embassy::sample(&$name, registers) }
        });

        const _: () = {
            use $crate::kernel_prof::{Context, Leaving, Task};

            // Only the feature `trace` calls these two.
            #[unsafe(no_mangle)]
            fn kernel_prof_embassy_switch(next: Task, priority: Option<u8>, left: Leaving) {
                $name.tracer().switch(next, priority, left);
            }

            #[unsafe(no_mangle)]
            fn kernel_prof_embassy_wake(task: u32, by: Context) {
                $name.tracer().wake(task.into(), by);
            }

            unsafe extern "C" {
                fn kernel_prof_embassy_entry();
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $handler() {
                ::core::arch::naked_asm!(
                    "mov r0, sp",
                    "ldr r1, ={entry_sp}",
                    "str r0, [r1]",
                    "ldr r0, ={entry}",
                    "bx r0",
                    ".ltorg",
                    entry_sp = sym $crate::embassy::ENTRY_SP,
                    entry = sym kernel_prof_embassy_entry,
                )
            }
        };
    };
}
