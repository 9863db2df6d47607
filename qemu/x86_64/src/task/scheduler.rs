//! Round-robin scheduling from one queue, and the one way to wait.
//!
//! There are no wait queues. Whoever changes something that a task may wait for calls [`wake_all`],
//! and every sleeper looks again.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use spin::mutex::SpinMutex;
use x86_64::instructions::interrupts;

use super::{MAX_TASKS, Task, current, process, sleepers};
use crate::arch::context::{self, FloatState};
use crate::arch::{clock, cpu, trap};
use crate::errno::{EINTR, Result};
use crate::memory::space;
use crate::profiler::{self, Context as Waker, Leaving, Software};

pub const FOREVER: u64 = u64::MAX;
const TICKS_PER_TURN: u8 = 4;

/// What a task may wait for besides a lock, by the numbers that a trace knows them by.
pub mod awaited {
    pub const TIME: usize = 0;
    pub const CHILD: usize = 1;
    pub const SIGNAL: usize = 2;
    pub const FILE: usize = 3;
}

/// Every live task that is not running.
static QUEUE: SpinMutex<VecDeque<Arc<Task>>> = SpinMutex::new(VecDeque::new());
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// What a task needs to go on running, beside its stack.
pub struct Context {
    pub float: FloatState,
    pub thread_pointer: usize,
    /// Why it last left a CPU.
    pub left: Leaving,
}

/// Adds a new task.
pub fn enqueue(task: Arc<Task>) {
    profiler::tracer().wake(task.id.into(), Waker::Task);
    let mut queue = QUEUE.lock();
    let room = MAX_TASKS - queue.len();
    queue.reserve(room);
    queue.push_back(task);
}

pub fn wake_all() {
    wake_all_for(Waker::Task);
}

/// Takes no lock, so it may be called from anywhere, even an NMI.
pub fn wake_all_for(waker: Waker) {
    if profiler::tracer().is_on() {
        sleepers::wake_due(FOREVER, waker);
    }
    // Release: pairs with the Acquire in `wait`, so that the sleeper sees what changed.
    GENERATION.fetch_add(1, Release);
}

/// Moves the time by which sleepers wake, and uses up some of the running task's turn.
pub fn tick() {
    if profiler::tracer().is_on() {
        sleepers::wake_due(clock::now_ns(), Waker::Interrupt);
    }
    clock::tick();
    cpu::current().ticks_left.update(|ticks| ticks.saturating_sub(1));
}

/// Waits until `attempt` gives something. Gives `None` at the deadline, and `EINTR` on a signal.
pub fn wait_until<T>(
    object: usize,
    deadline_ns: u64,
    mut attempt: impl FnMut() -> Option<T>,
) -> Result<Option<T>> {
    wait(object, deadline_ns, || match attempt() {
        Some(value) => Some(Ok(Some(value))),
        None if current().signals.lock().next().is_some() => Some(Err(EINTR)),
        None => (clock::now_ns() >= deadline_ns).then_some(Ok(None)),
    })
}

/// Waits until `attempt` gives something, whatever signals come.
pub fn wait_uninterruptibly<T>(object: usize, attempt: impl FnMut() -> Option<T>) -> T {
    wait(object, FOREVER, attempt)
}

/// Waits on this CPU, for something that another is about to finish.
pub fn spin_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => core::hint::spin_loop(),
        }
    }
}

fn wait<T>(object: usize, wake_at_ns: u64, mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        // Acquire: pairs with `wake_all`. Read first, so that no later change is slept through.
        let generation = GENERATION.load(Acquire);
        if let Some(value) = attempt() {
            return value;
        }
        current().wake_at_generation.store(generation + 1, Relaxed);
        current().wake_at_ns.store(wake_at_ns, Relaxed);
        profiler::tracer().wait_here(object);
        sleepers::add(current().id, wake_at_ns);
        // Relaxed: if it has been woken already, it looks again at once.
        let is_awake = GENERATION.load(Relaxed) != generation;
        switch_out(if is_awake { Leaving::Yielded } else { Leaving::Blocked });
        sleepers::remove(current().id);
    }
}

/// Yields if the running task has had its turn.
pub fn preempt() {
    if cpu::current().ticks_left.get() == 0 {
        cpu::current().ticks_left.set(1);
        give_way(Leaving::Preempted);
    }
}

/// Lets another task run, if one can. Also moves this one off a CPU that it may not use.
pub fn yield_now() {
    give_way(Leaving::Yielded);
}

fn give_way(why: Leaving) {
    if !may_use_this_cpu(current()) || QUEUE.lock().iter().any(can_run) {
        current().wake_at_generation.store(0, Relaxed);
        switch_out(why);
    }
}

/// Leaves the CPU for good.
pub fn leave() -> ! {
    switch_out(Leaving::Exited);
    unreachable!("an exited task ran")
}

fn may_use_this_cpu(task: &Task) -> bool {
    task.affinity.load(Relaxed) & 1 << cpu::index() != 0
}

fn can_run(task: &Arc<Task>) -> bool {
    // Relaxed: the task itself looks again, in `wait`.
    let is_awake = GENERATION.load(Relaxed) >= task.wake_at_generation.load(Relaxed)
        || clock::last_tick_ns() >= task.wake_at_ns.load(Relaxed);
    is_awake && may_use_this_cpu(task)
}

fn switch_out(why: Leaving) {
    current().context.lock().left = why;
    profiler::event(Software::TaskSwitch);
    let saved_sp = current().saved_sp.as_ptr();
    interrupts::without_interrupts(|| {
        // SAFETY: the scheduler saved that stack pointer when it started this task, and does not
        // touch `saved_sp` before it is back.
        let switch = || unsafe { context::switch(saved_sp, cpu::current().scheduler_sp.get()) };
        trap::with_chain(ptr::null(), switch);
    });
}

/// Runs tasks on this CPU, and idles when there is none.
pub fn run() -> ! {
    let mut last = None;
    loop {
        interrupts::disable();
        last = take_next(last).map(run_task);
        if last.is_none() {
            idle();
        }
    }
}

/// Puts back the task that has just run, and takes the next. One lock covers both, so that a trace
/// has a task leave this CPU before another can take it.
fn take_next(last: Option<(Arc<Task>, Leaving)>) -> Option<Arc<Task>> {
    let left = last.as_ref().map(|&(_, left)| left);
    let living = last.filter(|&(_, left)| left != Leaving::Exited);
    let mut queue = QUEUE.lock();
    queue.extend(living.map(|(task, _)| task));
    let next = queue.iter().position(can_run).and_then(|position| queue.remove(position));
    if left.is_some() || next.is_some() {
        profiler::switch(next.as_ref().map(|task| task.id), left.unwrap_or(Leaving::Preempted));
    }
    next
}

#[inline(never)]
fn idle() {
    cpu::current().is_idle.set(true);
    interrupts::enable_and_hlt();
}

fn run_task(task: Arc<Task>) -> (Arc<Task>, Leaving) {
    let cpu = cpu::current();
    cpu.is_idle.set(false);
    cpu.ticks_left.set(TICKS_PER_TURN);
    task.context.lock().float.restore();
    context::set_thread_pointer(task.context.lock().thread_pointer);
    task.space().lock().activate();
    cpu::set_task_stack(task.stack_top().addr());
    cpu.task.set(Arc::as_ptr(&task));
    cpu.task_id.set(task.id);
    // SAFETY: the task was in the queue, so it is switched out and no other CPU has it.
    unsafe { context::switch(cpu.scheduler_sp.as_ptr(), task.saved_sp.load(Relaxed)) };
    cpu.task.set(ptr::null());
    cpu.task_id.set(0);
    space::activate_kernel();

    let mut context = task.context.lock();
    (context.float, context.thread_pointer) = (FloatState::read(), context::thread_pointer());
    let left = context.left;
    drop(context);
    if left == Leaving::Exited {
        process::bury(&task);
    }
    (task, left)
}
