//! Rebuilding trace events, with a mirror of the encoder's dictionary of subjects.

use kernel_prof::format::trace::{self as kind, EPOCH_EVENTS, HAS_MORE, KIND_SHIFT, MAX_SUBJECTS};

use super::clock::Clock;
use super::fields::{Bytes, Fields};
use super::records::{Boot, Key};
use super::samples::Epoch;
use crate::capture::{Context, Happening, Leaving, Object, Runner, TaskId, Trace};

struct Subject {
    id: u64,
    serial: Option<u64>,
    rank: u64,
    name: String,
}

impl Subject {
    fn task(&self) -> TaskId {
        TaskId { tid: self.id, serial: self.serial }
    }

    fn runner(&self) -> Runner {
        let priority = (self.rank >> 1).checked_sub(1).and_then(|it| it.try_into().ok());
        Runner { task: self.task(), idle: self.rank & 1 != 0, priority }
    }

    fn object(&self) -> Object<'_> {
        Object { id: self.id, name: &self.name }
    }
}

/// What the events since the last key frame have left behind.
#[derive(Default)]
pub(super) struct Events {
    subjects: Vec<Option<Subject>>,
    /// The CPU and the time shift, once the stream has said them.
    source: Option<(u32, u64)>,
    time: u64,
    count: u32,
}

impl Events {
    pub(super) fn define(&mut self, fields: &Fields<'_>, boot: Boot) -> Option<()> {
        let [place, id, serial, rank, ..] = fields.numbers;
        let serial = (serial != 0).then(|| boot.id(serial));
        self.subjects.resize_with(MAX_SUBJECTS, || None);
        *self.subjects.get_mut(usize::try_from(place).ok()?)? =
            Some(Subject { id, serial, rank, name: fields.text(0) });
        Some(())
    }

    pub(super) fn turn_to_cpu(&mut self, fields: &Fields<'_>) -> Option<()> {
        let [cpu, time_shift, ..] = fields.numbers;
        self.source = Some((cpu.try_into().ok()?, Some(time_shift).filter(|&shift| shift < 64)?));
        Some(())
    }

    /// Reads the event that starts with the byte `first`.
    pub(super) fn read<'a>(
        &'a mut self,
        first: u8,
        bytes: &mut Bytes<'_>,
        key: &Key,
        paths: &'a mut Epoch,
        clock: &mut Clock,
    ) -> Option<Trace<'a>> {
        self.count = Some(self.count + 1).filter(|&count| count <= EPOCH_EVENTS)?;
        self.time = self.time.wrapping_add(bytes.signed()?);
        let (event, detail) = (first >> KIND_SHIFT & 15, first & 3);
        let what = if event == kind::EXIT {
            Happening::Exit
        } else {
            let subject = self.subjects.get(usize::from(bytes.byte()?))?.as_ref()?;
            let (object, name) = (subject.object(), subject.name.as_str());
            match event {
                kind::RUNNING => Happening::Running(subject.runner()),
                kind::SWITCH => Happening::Switch { next: subject.runner(), left: leaving(detail) },
                kind::WAKE => Happening::Wake { task: subject.task(), by: waker(detail) },
                kind::WAIT if detail == HAS_MORE => {
                    Happening::Wait { object, stack: Some(paths.read_stack(bytes, key)?) }
                }
                kind::WAIT => Happening::Wait { object, stack: None },
                kind::ACQUIRE => Happening::Acquire(object),
                kind::RELEASE => Happening::Release(object),
                kind::ENTER => Happening::Enter(object),
                kind::MARK => Happening::Mark(name),
                kind::BEGIN if detail == HAS_MORE => {
                    Happening::Begin { name, deadline_ns: Some(bytes.number()?.checked_mul(1000)?) }
                }
                kind::BEGIN => Happening::Begin { name, deadline_ns: None },
                kind::END => Happening::End { name },
                _ => return None,
            }
        };
        let (cpu, time_shift) = self.source?;
        let time_ns = key.nanoseconds(clock.unwrap_event(cpu, self.time << time_shift))?;
        Some(Trace { time_ns, cpu, what })
    }
}

fn leaving(detail: u8) -> Leaving {
    [Leaving::Preempted, Leaving::Blocked, Leaving::Yielded, Leaving::Exited][usize::from(detail)]
}

fn waker(detail: u8) -> Context {
    [Context::Task, Context::Interrupt].get(usize::from(detail)).copied().unwrap_or(Context::Switch)
}
