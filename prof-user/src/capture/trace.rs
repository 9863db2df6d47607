//! What a traced session says besides its samples: switches, waits, locks, interrupts and spans.
//!
//! Each CPU's events are in time order, but the CPUs come in turns, and apart from the samples. An
//! event names no task of its own: it is of the interrupt or the task that its CPU is then running.

pub use kernel_prof::Leaving;

use super::{Context, Stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace<'a> {
    /// On the samples' clock.
    pub time_ns: u64,
    pub cpu: u32,
    pub what: Happening<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening<'a> {
    /// The task that is running already, as tracing begins or goes on after a gap.
    Running(Runner),
    /// `left` says why the task before it stopped running.
    Switch {
        next: Runner,
        left: Leaving,
    },
    /// A task became ready. It may not have been switched out yet, or may have been ready already.
    Wake {
        task: TaskId,
        by: Context,
    },
    /// The task begins to wait for an object: asleep if a switch follows, and else by spinning.
    Wait {
        object: Object<'a>,
        stack: Option<&'a Stack>,
    },
    Acquire(Object<'a>),
    Release(Object<'a>),
    /// An interrupt's handler begins. The id is its number.
    Enter(Object<'a>),
    /// The innermost handler ends.
    Exit,
    Mark(&'a str),
    /// The deadline counts from here. A span may end in another task, or on another CPU.
    Begin {
        name: &'a str,
        deadline_ns: Option<u64>,
    },
    End {
        name: &'a str,
    },
}

/// The serial is that of a [`Task`](super::Task) record, if the kernel has announced the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    pub tid: u64,
    pub serial: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runner {
    pub task: TaskId,
    pub idle: bool,
    /// A higher one is more urgent. It includes what the task has inherited.
    pub priority: Option<u8>,
}

/// Something that a task can wait for. The id is mostly an address, and 0 is the passing of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object<'a> {
    pub id: u64,
    /// Empty if the kernel gave it none.
    pub name: &'a str,
}

/// Events are missing here, so nothing that was under way may be measured across it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceGap {
    /// `None` for every CPU.
    pub cpu: Option<u32>,
    /// `None` if nobody counted them, as after damage. 0 between two sessions.
    pub lost: Option<u64>,
}
