//! Polls as switches, and a task's entry into a run queue as its wake-up.
//!
//! The end of a poll is reported with whatever runs next, which saves an event between two polls.

use core::cell::Cell;

use cortex_m::interrupt::{self, Mutex};
use cortex_m::peripheral::NVIC;
use kernel_prof::{Context, Leaving, Task};

use super::executors::{self, Level, THREAD_MODE};

// `embassy_profiler!` defines these, since only it can name the profiler.
unsafe extern "Rust" {
    safe fn kernel_prof_embassy_switch(next: Task, priority: Option<u8>, left: Leaving);
    safe fn kernel_prof_embassy_wake(task: u32, by: Context);
}

/// How the last poll ended, until that is reported.
static ENDED: Mutex<Cell<Option<Leaving>>> = Mutex::new(Cell::new(None));

/// 0 in thread mode. The NVIC's lowest number is the most urgent, so that is inverted.
fn priority(exception: u32) -> Option<u8> {
    const FIRST_INTERRUPT: usize = 16;
    if exception == THREAD_MODE {
        return Some(0);
    }
    let number = (exception as usize).checked_sub(FIRST_INTERRUPT)?;
    // SAFETY: each interrupt has a byte here. Armv6-M can only read whole words.
    let word =
        unsafe { (&raw const (*NVIC::PTR).ipr).cast::<u32>().add(number / 4).read_volatile() };
    Some((!word.to_le_bytes()[number % 4]).max(1))
}

/// Reports the innermost poll that is under way, or that there is none.
fn switch(left: Leaving) {
    match executors::levels().find(|level| level.task.is_some()) {
        Some(Level { exception, task: Some(task) }) => {
            kernel_prof_embassy_switch(Task::new(task.into()), priority(exception), left);
        }
        _ => {
            // Thread mode without an executor runs the firmware's own code.
            let is_idle =
                executors::is_idle() || executors::levels().any(|it| it.exception == THREAD_MODE);
            kernel_prof_embassy_switch(Task::new(0).with_idle(is_idle), None, left);
        }
    }
}

/// `record` notes the new task. An executor that preempts must find that and its report in step.
pub(super) fn poll_begins(record: impl FnOnce()) {
    interrupt::free(|masked| {
        record();
        switch(ENDED.borrow(masked).take().unwrap_or(Leaving::Preempted));
    });
}

/// A task that returns comes here twice, and `record` says whether its poll was still under way.
pub(super) fn poll_ends(how: Leaving, record: impl FnOnce() -> bool) {
    interrupt::free(|masked| {
        if record() {
            ENDED.borrow(masked).set(Some(how));
        }
    });
}

pub(super) fn executor_rests() {
    interrupt::free(|masked| ENDED.borrow(masked).take().map(switch));
}

pub(super) fn woken(task: u32) {
    let exception = executors::exception();
    let is_polling = |level: Level| level.exception == exception && level.task.is_some();
    let is_by_task = exception == THREAD_MODE || executors::innermost().is_some_and(is_polling);
    kernel_prof_embassy_wake(task, if is_by_task { Context::Task } else { Context::Interrupt });
}
