//! Tasks. Each is a process with one thread.

pub mod exec;
pub mod mutex;
pub mod process;
pub mod scheduler;
pub mod signal;
mod sleepers;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use spin::mutex::SpinMutex;

use crate::arch::cpu;
use crate::memory::space::AddressSpace;
use process::Process;
use scheduler::Context;
use signal::Signals;

/// Every task that has not been waited for, by id.
static TASKS: SpinMutex<BTreeMap<u32, Arc<Task>>> = SpinMutex::new(BTreeMap::new());
pub const MAX_TASKS: usize = 256;

/// The atomics are values on their own, so they are accessed with relaxed ordering. Whoever changes
/// one that a sleeper waits for then calls `wake_all`, which publishes it.
pub struct Task {
    pub id: u32,
    pub parent: AtomicU32,
    pub process: SpinMutex<Process>,
    pub signals: SpinMutex<Signals>,
    /// Bit n allows CPU n.
    pub affinity: AtomicUsize,
    /// It sleeps until `wake_all` has been called this often, or until `wake_at_ns`.
    wake_at_generation: AtomicU64,
    wake_at_ns: AtomicU64,
    saved_sp: AtomicUsize,
    context: SpinMutex<Context>,
    stack: Box<MaybeUninit<KernelStack>>,
}

#[repr(align(16))]
struct KernelStack(#[expect(dead_code, reason = "used through rsp")] [u8; cpu::STACK_SIZE]);

impl Task {
    pub fn space(&self) -> Arc<SpinMutex<AddressSpace>> {
        self.process.lock().space.clone()
    }

    fn stack_top(&self) -> *mut u8 {
        self.stack.as_ptr().wrapping_add(1).cast_mut().cast()
    }
}

pub fn current() -> &'static Task {
    // SAFETY: the scheduler holds a reference to the task for as long as it runs.
    unsafe { cpu::current().task.get().as_ref() }.expect("called by a task")
}

pub fn find(id: u32) -> Option<Arc<Task>> {
    TASKS.lock().get(&id).cloned()
}
