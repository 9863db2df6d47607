//! perf_tools' `perfrecord` files. `prof dump` reads them through [`file`], the rest as records.

pub mod body;
pub mod file;

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::body::{Body, TID};
use self::file::{Counter, Item, Parser};
use super::Decoder;
use crate::record::{
    Event, Loss, Mapping, Period, Record, Sample, Section, Segment, Sink, Space, Task,
};

// From Linux's perf_event.h.
const CPU_MODE_MASK: u16 = 7;
const CPU_MODE_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
/// Entries of a call chain from here up are not addresses, but say whose addresses follow.
const FIRST_CONTEXT: u64 = -4095i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const HARDWARE_NAMES: [&str; 6] =
    ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
const SOFTWARE_NAMES: [&str; 5] =
    ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations"];

#[derive(Default)]
pub struct PerfrecordDecoder {
    parser: Parser,
    translator: Translator,
}

impl Decoder for PerfrecordDecoder {
    fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.parser.feed(bytes, &mut |item| self.translator.item(item, sink))
    }

    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.parser.finish(&mut |item| self.translator.item(item, sink))
    }
}

#[derive(Default)]
struct Translator {
    /// Without task ids in the samples, all mappings are taken for those of one program.
    has_task_ids: bool,
    tasks: FxHashMap<u32, Task>,
    last_serial: u64,
}

/// The first counter is the one that samples. The others are only read along with it.
fn event(counter: &Counter) -> Event {
    let names: &[&str] = match counter.kind {
        0 => &HARDWARE_NAMES,
        1 => &SOFTWARE_NAMES,
        _ => &[],
    };
    let name = usize::try_from(counter.config).ok().and_then(|config| names.get(config));
    let is_clock = name.is_some_and(|name| name.ends_with("-clock"));
    let period = match (counter.period, counter.is_frequency) {
        (0, _) => Period::Unknown,
        (hz, true) => Period::Nanoseconds((1_000_000_000 / hz).max(1)),
        (period, false) if is_clock => Period::Nanoseconds(period),
        (period, false) => Period::Events(period),
    };
    let name =
        name.map_or(format!("{}:{:#x}", counter.kind, counter.config), |&name| name.to_owned());
    Event { name, period, code: None }
}

impl Translator {
    fn item(&mut self, item: Item<'_>, sink: &mut dyn Sink) -> Result<()> {
        match item {
            Item::Counters(counters) => {
                self.has_task_ids =
                    counters.first().is_some_and(|first| first.sample_type & TID != 0);
                let events = counters.first().map(event).into_iter().collect();
                sink.record(Record::Section(&Section { events, ..Section::default() }));
            }
            Item::Record { misc, body, .. } => self.record(misc, body, sink),
            Item::Damage(damage) => sink.record(Record::Damage(&damage)),
        }
        Ok(())
    }

    /// Gives a task a new life, in `space` or else in a new one.
    fn begin(&mut self, pid: u32, tid: u32, space: Option<u64>) -> Task {
        self.last_serial += 1;
        let (serial, pid) = (self.last_serial, Some(pid.into()));
        Task { serial, space: space.unwrap_or(serial), tid: tid.into(), pid, ..Task::default() }
    }

    fn keep(&mut self, task: Task, sink: &mut dyn Sink) {
        sink.record(Record::Task(&task));
        self.tasks.insert(task.tid as u32, task);
    }

    fn task(&mut self, pid: u32, tid: u32, sink: &mut dyn Sink) -> &Task {
        if !self.tasks.contains_key(&tid) {
            let task = self.begin(pid, tid, self.tasks.get(&pid).map(|leader| leader.space));
            self.keep(task, sink);
        }
        &self.tasks[&tid]
    }

    fn record(&mut self, misc: u16, body: Body<'_>, sink: &mut dyn Sink) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match body {
            Body::Sample(sample) => self.sample(misc, &sample, sink),
            Body::Lost { lost, .. } => sink.record(Record::Loss(Loss { cpu: None, samples: lost })),
            Body::Mmap { pid, tid, address, length, offset, file } => {
                let space = if self.has_task_ids {
                    self.task(pid, tid, sink).space
                } else {
                    Mapping::TASKLESS_SPACE
                };
                let (space, range) = (Some(space), address..address.saturating_add(length));
                let (offset, path) = (Some(offset), text(file));
                sink.record(Record::Mapping(&Mapping {
                    space,
                    range,
                    offset,
                    path,
                    ..Mapping::default()
                }));
            }
            Body::Comm { pid, tid, name } => {
                let mut task = self.task(pid, tid, sink).clone();
                if misc & MISC_COMM_EXEC != 0 {
                    task =
                        Task { parent: task.parent, executed: true, ..self.begin(pid, tid, None) };
                }
                self.keep(Task { name: text(name), ..task }, sink);
            }
            Body::Fork(family) => {
                let parent = self.task(family.parent_pid, family.parent_tid, sink).clone();
                let child = self.begin(family.pid, family.tid, Some(parent.space));
                self.keep(Task { parent: Some(parent.tid), name: parent.name, ..child }, sink);
            }
            Body::Exit(family) => {
                let task = self.task(family.pid, family.tid, sink).clone();
                self.keep(Task { exited: true, ..task }, sink);
            }
            Body::Unknown { kind, bytes } => sink.record(Record::Unknown { kind, bytes }),
            Body::Throttle { .. } | Body::Read { .. } => {}
        }
    }

    fn sample(&mut self, misc: u16, from: &body::Sample, sink: &mut dyn Sink) {
        let mut sample =
            Sample { time_ns: from.time, cpu: from.cpu.map(|[cpu, _]| cpu), ..Sample::default() };
        if let Some([pid, tid]) = from.task {
            (sample.pid, sample.tid) = (Some(pid.into()), Some(tid.into()));
            sample.serial = Some(self.task(pid, tid, sink).serial);
        }
        let space_of = |is_user| if is_user { Space::User } else { Space::Kernel };
        let mode = space_of(misc & CPU_MODE_MASK == CPU_MODE_USER);
        let chain = from.chain.as_deref().unwrap_or_default();
        for part in chain.chunk_by(|_, &next| next < FIRST_CONTEXT) {
            match part {
                [FIRST_CONTEXT..=u64::MAX] => {}
                [context @ FIRST_CONTEXT..=u64::MAX, addresses @ ..] => {
                    sample
                        .stack
                        .push(Segment::plain(space_of(*context == CONTEXT_USER), addresses));
                }
                addresses => sample.stack.push(Segment::plain(mode, addresses)),
            }
        }
        if sample.stack.segments().next().is_none() {
            sample.stack.push(Segment::plain(mode, from.ip.as_slice()));
        }
        sink.record(Record::Sample(&sample));
    }
}
