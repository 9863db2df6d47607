//! Trace events, laid out as the engine's encoder takes them.

use kernel_prof::format::trace::{self as kind, Event, HAS_MORE, rank};
use rustc_hash::FxHashMap;

use super::flag;
use crate::capture::{Happening, Object, Runner, TaskId, Trace};

/// Gives each name a number, by which the encoder tells it from the others.
#[derive(Default)]
pub(super) struct Names(FxHashMap<String, u32>);

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(name).copied().unwrap_or_else(|| *self.0.entry(name.to_owned()).or_insert(next))
    }
}

/// The event and its subject's name. `serial` renumbers a task's.
pub(super) fn lay_out<'a>(
    trace: &Trace<'a>,
    names: &mut Names,
    serial: impl FnOnce(u64) -> u32,
) -> (Event, &'a str) {
    let plain = |kind, detail| Event {
        kind,
        detail,
        cpu: trace.cpu,
        time: trace.time_ns,
        ..Event::default()
    };
    let of_task = |event: Event, task: TaskId| {
        (Event { id: task.tid, serial: task.serial.map_or(0, serial), ..event }, "")
    };
    let ranked =
        |event: Event, runner: Runner| Event { rank: rank(runner.idle, runner.priority), ..event };
    let mut named = |event: Event, id: Option<u64>, name: &'a str| {
        let number = names.number(name);
        (Event { id: id.unwrap_or(number.into()), serial: number, ..event }, name)
    };
    let mut of_object =
        |kind, detail, Object { id, name }| named(plain(kind, detail), Some(id), name);
    match trace.what {
        Happening::Running(runner) => of_task(ranked(plain(kind::RUNNING, 0), runner), runner.task),
        Happening::Switch { next, left } => {
            of_task(ranked(plain(kind::SWITCH, left as u8), next), next.task)
        }
        Happening::Wake { task, by } => of_task(plain(kind::WAKE, by as u8), task),
        Happening::Wait { object, stack } => {
            of_object(kind::WAIT, flag(stack.is_some(), HAS_MORE), object)
        }
        Happening::Acquire(lock) => of_object(kind::ACQUIRE, 0, lock),
        Happening::Release(lock) => of_object(kind::RELEASE, 0, lock),
        Happening::Enter(interrupt) => of_object(kind::ENTER, 0, interrupt),
        Happening::Exit => (plain(kind::EXIT, 0), ""),
        Happening::Mark(name) => named(plain(kind::MARK, 0), None, name),
        Happening::Begin { name, deadline_ns } => {
            named(plain(kind::BEGIN, flag(deadline_ns.is_some(), HAS_MORE)), None, name)
        }
        Happening::End { name } => named(plain(kind::END, 0), None, name),
    }
}
