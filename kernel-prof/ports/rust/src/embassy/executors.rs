//! Which executors are at work, and on which task.
//!
//! Executors preempt each other as interrupts do, so they form a stack, and each leaves it as it
//! found it. There is one core: SeqCst only keeps the stores in the order that an interrupt needs.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};

use kernel_prof::{Leaving, Task};

use super::trace;
use crate::cortex_m::Scheduler;

/// The time of an executor that is nested deeper counts as an interrupt's.
const MAX_NESTING: usize = 8;
const NO_TASK: u32 = 0;
pub(super) const THREAD_MODE: u32 = 0;
const NO_EXCEPTION: u32 = u32::MAX;

struct Slot {
    task: AtomicU32,
    /// Inverted, so that an unused slot is all zeroes and yet is not thread mode's.
    exception: AtomicU32,
}

static SLOTS: [Slot; MAX_NESTING] =
    [const { Slot { task: AtomicU32::new(NO_TASK), exception: AtomicU32::new(!NO_EXCEPTION) } }; _];
static DEPTH: AtomicUsize = AtomicUsize::new(0);
/// Whether thread mode's executor has run out of tasks. It stays so while that executor wakes and
/// finds none, as it does after each sample. Without such an executor, nothing counts as idle.
static THREAD_IS_IDLE: AtomicBool = AtomicBool::new(false);

/// An executor at work.
pub(super) struct Level {
    /// The number of the exception that it runs in, or 0 in thread mode.
    pub(super) exception: u32,
    pub(super) task: Option<u32>,
}

fn top() -> Option<&'static Slot> {
    SLOTS.get(DEPTH.load(SeqCst).wrapping_sub(1))
}

/// For the hooks of any executor; only thread mode's has a say.
fn set_idle(is_idle: bool) {
    if innermost().is_some_and(|level| level.exception == THREAD_MODE) {
        THREAD_IS_IDLE.store(is_idle, SeqCst);
    }
}

pub(super) fn is_idle() -> bool {
    THREAD_IS_IDLE.load(SeqCst)
}

fn level(slot: &Slot) -> Level {
    Level {
        exception: !slot.exception.load(SeqCst),
        task: Some(slot.task.load(SeqCst)).filter(|&task| task != NO_TASK),
    }
}

pub(super) fn innermost() -> Option<Level> {
    top().map(level)
}

/// The innermost comes first.
#[cfg(feature = "trace")]
pub(super) fn levels() -> impl Iterator<Item = Level> {
    SLOTS.iter().take(DEPTH.load(SeqCst)).rev().map(level)
}

/// The one that the caller runs in.
pub(super) fn exception() -> u32 {
    let exception: u32;
    // SAFETY: any code may read this register.
    unsafe { asm!("mrs {}, ipsr", out(reg) exception, options(nomem, nostack, preserves_flags)) };
    exception
}

/// Says whether a poll was under way.
fn end_poll() -> bool {
    let was_polling = innermost().is_some_and(|level| level.task.is_some());
    top().inspect(|slot| slot.task.store(NO_TASK, SeqCst));
    was_polling
}

#[unsafe(no_mangle)]
fn _embassy_trace_poll_start(_executor: u32) {
    // The slot is claimed before it is filled, lest an executor that preempts us take it too.
    DEPTH.store(DEPTH.load(SeqCst) + 1, SeqCst);
    top().inspect(|slot| slot.exception.store(!exception(), SeqCst));
}

#[unsafe(no_mangle)]
fn _embassy_trace_executor_idle(_executor: u32) {
    set_idle(true);
    trace::executor_rests();
    top().inspect(|slot| slot.exception.store(!NO_EXCEPTION, SeqCst));
    DEPTH.store(DEPTH.load(SeqCst).saturating_sub(1), SeqCst);
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_exec_begin(_executor: u32, task: u32) {
    set_idle(false);
    trace::poll_begins(|| _ = top().inspect(|slot| slot.task.store(task, SeqCst)));
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_exec_end(_executor: u32, _task: u32) {
    trace::poll_ends(Leaving::Blocked, end_poll);
}

/// An id always means the same function, so a task's birth is of no interest.
#[unsafe(no_mangle)]
fn _embassy_trace_task_new(_executor: u32, _task: u32) {}

#[unsafe(no_mangle)]
fn _embassy_trace_task_ready_begin(_executor: u32, task: u32) {
    trace::woken(task);
}

#[unsafe(no_mangle)]
fn _embassy_trace_task_end(_executor: u32, _task: u32) {
    trace::poll_ends(Leaving::Exited, end_poll);
}

/// Embassy's executors, as the source of the running task.
pub struct Executors;

impl Scheduler for Executors {
    fn task() -> Task {
        let id = innermost().and_then(|level| level.task).unwrap_or(NO_TASK);
        Task::new(id.into()).with_idle(id == NO_TASK && is_idle())
    }
}
