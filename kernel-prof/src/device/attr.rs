//! LiteOS's `PerfConfigAttr`, from its bytes to a [`Config`].

use core::mem::offset_of;

use bytemuck::{Pod, bytes_of, try_from_bytes};

use super::Node;
use crate::abi::{ConfigAttr, ConfigAttr32, ConfigAttr64, KIND_RAW, MAX_EVENTS, MAX_IDS};
use crate::error::Error;
use crate::format::section_flag::PRESCALED;
use crate::session::Config;
use crate::store::EventSpec;

pub(super) fn is_attr(bytes: &[u8]) -> bool {
    bytes.len() == size_of::<ConfigAttr64>() || bytes.len() == size_of::<ConfigAttr32>()
}

/// A configuration that outlives the `write` that brought it. It is large, so it is filled in where
/// it lies and passed by reference.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) kind: u32,
    pub(super) config: Config<'static>,
    tasks: List,
    processes: List,
}

#[derive(Clone, Copy)]
struct List {
    ids: [u64; MAX_IDS],
    count: usize,
}

impl List {
    const EMPTY: Self = Self { ids: [0; _], count: 0 };

    /// Where `/dev/prof` refuses a count that is too large, LiteOS drops the list.
    fn set(&mut self, ids: &[[u8; 4]], count: u32, node: Node) -> Result<(), Error> {
        let ids = match ids.get(..count as usize) {
            Some(ids) => ids,
            None if node == Node::Perf => &[],
            None => return Err(Error::TooManyIds),
        };
        for (place, id) in self.ids.iter_mut().zip(ids) {
            *place = u32::from_ne_bytes(*id).into();
        }
        self.count = ids.len();
        Ok(())
    }

    fn get(&self) -> &[u64] {
        self.ids.get(..self.count).unwrap_or(&[])
    }
}

impl Stored {
    #[inline(always)]
    pub(super) const fn new() -> Self {
        Self { kind: 0, config: Config::empty(), tasks: List::EMPTY, processes: List::EMPTY }
    }

    /// Gives a new one this configuration, without allow-lists.
    pub(super) fn set(&mut self, config: &Config<'static>) {
        self.kind = config.section.events().first().map_or(0, |event| event.kind);
        self.config = *config;
    }

    /// Fills in a new one. `None` if `bytes` have the size of neither layout.
    pub(super) fn parse(&mut self, bytes: &[u8], node: Node) -> Option<Result<(), Error>> {
        match try_from_bytes::<ConfigAttr64>(bytes) {
            Ok(attr) => Some(self.read(attr, node)),
            Err(_) => Some(self.read(try_from_bytes::<ConfigAttr32>(bytes).ok()?, node)),
        }
    }

    /// Where `/dev/prof` refuses too many events, LiteOS cuts them.
    #[inline(never)]
    fn read<Flag: Into<u64> + Pod, Padding: Pod>(
        &mut self,
        attr: &ConfigAttr<Flag, Padding>,
        node: Node,
    ) -> Result<(), Error> {
        let ConfigAttr { kind, events, event_count, .. } = *attr;
        if kind > KIND_RAW {
            return Err(Error::Unsupported);
        }
        if event_count as usize > MAX_EVENTS && node != Node::Perf {
            return Err(Error::BadEventCount);
        }
        self.kind = kind;
        let config = &mut self.config;
        for event in events.iter().take(event_count as usize) {
            config.section.push(EventSpec { kind, id: event.id, period: event.period });
        }
        config.section.fields = attr.fields;
        config.counts_only = attr.need_sample.into() as u8 == 0;
        if attr.predivided.into() & 1 != 0 {
            config.section.flags |= PRESCALED;
        }
        // The lists are not aligned, so they are read as bytes.
        let list = |offset| {
            let bytes = bytes_of(attr).get(offset..).unwrap_or(&[]);
            bytes.as_chunks().0.get(..MAX_IDS).unwrap_or(&[])
        };
        let tasks = list(offset_of!(ConfigAttr<Flag, Padding>, task_ids));
        self.tasks.set(tasks, attr.task_id_count, node)?;
        let processes = list(offset_of!(ConfigAttr<Flag, Padding>, process_ids));
        self.processes.set(processes, attr.process_id_count, node)
    }

    pub(super) fn config(&self) -> Config<'_> {
        self.config.only_tasks(self.tasks.get()).only_processes(self.processes.get())
    }
}
