//! The life of a process: fork, exit and wait.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use linux_raw_sys::general::{O_RDWR, SIGCHLD};
use spin::mutex::SpinMutex;

use super::exec::Program;
use super::scheduler::{self, Context, FOREVER, awaited};
use super::signal::{self, Signals};
use super::{MAX_TASKS, TASKS, Task, current, find};
use crate::arch::context::{self, FloatState};
use crate::arch::qemu;
use crate::arch::trap::TrapFrame;
use crate::errno::{EAGAIN, ECHILD, Result};
use crate::fs;
use crate::fs::file::Descriptors;
use crate::memory::space::AddressSpace;
use crate::profiler::{self, Leaving};

const INIT: u32 = 1;
/// Low, so that a long run reuses ids.
const MAX_ID: u32 = 999;

#[derive(Clone)]
pub struct Process {
    pub name: String,
    /// Shared only between `vfork` and the child's exec or exit.
    pub space: Arc<SpinMutex<AddressSpace>>,
    pub files: Descriptors,
    pub directory: String,
    pub life: Life,
}

/// The numbers are wait statuses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    BorrowingMemory,
    Running,
    Exiting(u32),
    Dead(u32),
}

/// Starts the shell on `/etc/rc` if there is one, and else on the console.
pub fn spawn_init() {
    let script = if fs::find("/etc/rc").is_ok() { "/etc/rc" } else { "+m" };
    let arguments = ["sh", script].map(String::from);
    let program =
        Program::load("/bin/sh", &arguments, &["PATH=/bin".into()]).expect("/bin/sh runs");
    let mut files = Descriptors::default();
    for _ in 0..3 {
        let console = fs::open("/dev/console", O_RDWR, 0).expect("the console exists");
        files.insert(console, 0, false).expect("there is room");
    }
    let (name, space) = (String::from("sh"), program.space.clone());
    let process = Process { name, space, files, directory: "/".into(), life: Life::Running };
    let task = create(None, process, program.frame).expect("there is room");
    profiler::task_executed(task.id, &arguments, &program.code);
    scheduler::enqueue(task);
}

fn create(parent: Option<&Task>, process: Process, frame: TrapFrame) -> Result<Arc<Task>> {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    let mut tasks = TASKS.lock();
    if tasks.len() == MAX_TASKS {
        return Err(EAGAIN);
    }
    // Relaxed: guarded by the lock.
    let mut id = LAST_ID.load(Relaxed) % MAX_ID + 1;
    while tasks.contains_key(&id) {
        id = id % MAX_ID + 1;
    }
    LAST_ID.store(id, Relaxed);

    let float = if parent.is_some() { FloatState::read() } else { FloatState::INITIAL };
    let thread_pointer = context::thread_pointer();
    let task = Arc::new(Task {
        id,
        parent: AtomicU32::new(parent.map_or(0, |parent| parent.id)),
        process: SpinMutex::new(process),
        signals: SpinMutex::new(parent.map_or(Signals::DEFAULT, |p| p.signals.lock().for_child())),
        affinity: AtomicUsize::new(parent.map_or(usize::MAX, |p| p.affinity.load(Relaxed))),
        wake_at_generation: AtomicU64::new(0),
        wake_at_ns: AtomicU64::new(0),
        saved_sp: AtomicUsize::new(0),
        context: SpinMutex::new(Context { float, thread_pointer, left: Leaving::Yielded }),
        stack: Box::new_uninit(),
    });
    // SAFETY: the stack was just allocated.
    task.saved_sp.store(unsafe { context::prepare(task.stack_top(), frame) }, Relaxed);
    tasks.insert(id, task.clone());
    drop(tasks);
    profiler::task_created(id, parent.map(|parent| parent.id));
    Ok(task)
}

/// With `borrow_memory` this is `vfork`: the parent sleeps until the child execs or exits.
pub fn fork(frame: TrapFrame, borrow_memory: bool, prepare: impl FnOnce(&Task)) -> Result<u32> {
    let mut process = current().process.lock().clone();
    if borrow_memory {
        process.life = Life::BorrowingMemory;
    } else {
        let copy = process.space.lock().duplicate()?;
        process.space = Arc::new(SpinMutex::new(copy));
    }
    let child = create(Some(current()), process, TrapFrame { rax: 0, ..frame })?;
    prepare(&child);
    scheduler::enqueue(child.clone());
    scheduler::wait_uninterruptibly(awaited::CHILD, || {
        (child.process.lock().life != Life::BorrowingMemory).then_some(())
    });
    Ok(child.id)
}

pub fn exit(code: u8) -> ! {
    end(u32::from(code) << 8, code)
}

pub fn exit_by_signal(signal: u32) -> ! {
    end(signal, 128 + signal as u8)
}

fn end(wait_status: u32, shell_status: u8) -> ! {
    if current().id == INIT {
        qemu::power_off(shell_status);
    }
    let files: Descriptors = mem::take(&mut current().process.lock().files);
    drop(files);
    current().process.lock().life = Life::Exiting(wait_status);
    scheduler::leave()
}

/// The rest of an exit, which the scheduler does once the task is off its stack.
pub fn bury(task: &Task) {
    profiler::task_exited(task.id);
    let tasks = TASKS.lock();
    for child in tasks.values().filter(|other| other.parent.load(Relaxed) == task.id) {
        child.parent.store(INIT, Relaxed);
    }
    let parent = task.parent.load(Relaxed);
    let mut process = task.process.lock();
    if let Life::Exiting(status) = process.life {
        process.life = Life::Dead(status);
    }
    drop((process, tasks));
    if let Some(parent) = find(parent) {
        signal::send(&parent, SIGCHLD);
    }
}

/// Reaps the given child, or any. Gives its id and wait status.
pub fn wait(id: Option<u32>, block: bool) -> Result<Option<(u32, u32)>> {
    let reap = || {
        let mut tasks = TASKS.lock();
        let is_wanted = |task: &&Arc<Task>| {
            task.parent.load(Relaxed) == current().id && id.is_none_or(|id| id == task.id)
        };
        let mut children = tasks.values().filter(is_wanted).peekable();
        if children.peek().is_none() {
            return Some(Err(ECHILD));
        }
        let (id, status) = children.find_map(|child| match child.process.lock().life {
            Life::Dead(status) => Some((child.id, status)),
            _ => None,
        })?;
        let dead = tasks.remove(&id);
        drop(tasks);
        drop(dead);
        Some(Ok((id, status)))
    };
    if block {
        scheduler::wait_until(awaited::CHILD, FOREVER, reap)?.transpose()
    } else {
        reap().transpose()
    }
}

pub fn rename(name: String) {
    profiler::task_renamed(current().id, &name);
    current().process.lock().name = name;
}
