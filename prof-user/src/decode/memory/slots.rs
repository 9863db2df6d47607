//! The tables of tasks, and of their arguments and mappings.

use kernel_prof::format::memory::slot::{self, ENDED, KEY, LIVE, VALUE, WRITING};
use kernel_prof::format::{Frame, records, task_flag};

use super::block::Found;
use super::space::Space;

/// A copy of a slot that holds an entry.
struct Slot {
    bytes: Vec<u8>,
    phase: u32,
}

impl Slot {
    fn read(space: &Space<'_>, address: u64, size: usize) -> Option<Self> {
        let phase = space.number(address, 4)? as u32 & (LIVE | ENDED | WRITING);
        // A live entry that is being written is only being renamed.
        if phase & !WRITING != LIVE && phase != ENDED {
            return None;
        }
        let mut bytes = vec![0; size];
        space.read(address, &mut bytes).map(|()| Self { bytes, phase })
    }

    fn number_at(&self, offset: usize, size: usize) -> u64 {
        self.bytes[offset..][..size].iter().rev().fold(0, |high, &low| high << 8 | u64::from(low))
    }

    fn number(&self, offset: usize, size: usize) -> u64 {
        self.number_at(VALUE + offset, size)
    }

    /// The text whose length is at `offset`, if it ends by `end`.
    fn text(&self, offset: usize, end: usize) -> Option<&[u8]> {
        let (&length, bytes) = self.bytes[VALUE + offset..VALUE + end].split_first()?;
        bytes.get(..usize::from(length))
    }
}

/// Writes the record of the task in this slot, if there is one.
pub(super) fn write_task(
    space: &Space<'_>,
    found: &Found,
    index: u16,
    frame: &mut Frame<'_>,
) -> Option<()> {
    let [process, parent, name, size] = slot::task(found.word);
    let slot = Slot::read(space, found.task(index), size)?;
    let [serial, life, space, flags] = [0, 4, 8, 12].map(|offset| slot.number(offset, 4));
    let known_flags = u64::from(task_flag::HAS_PARENT | task_flag::EXECUTED);
    if serial == 0 || flags & !known_flags != 0 {
        return None;
    }
    let task = records::Task {
        serial,
        life,
        space,
        flags: flags | if slot.phase == ENDED { task_flag::ENDED.into() } else { 0 },
        id: slot.number_at(KEY, 8),
        process: slot.number(process, 8),
        parent: slot.number(parent, 8),
        began_at: 0,
    };
    let name = slot.text(name, size - VALUE)?;
    frame.task(&task, if slot.phase & WRITING == 0 { name } else { &[] });
    Some(())
}

/// The same for a mapping or an argument list.
pub(super) fn write_detail(
    space: &Space<'_>,
    found: &Found,
    index: u16,
    frame: &mut Frame<'_>,
) -> Option<()> {
    let [offset, owner, build_id, text, size] = slot::detail(found.word);
    let slot = Slot::read(space, found.detail(index), size).filter(|it| it.phase & WRITING == 0)?;
    let (build_id, text) = (slot.text(build_id, text)?, slot.text(text, size - VALUE)?);
    let mapping = records::Mapping {
        space: slot.number_at(KEY, 8),
        start: slot.number(0, found.word),
        length: slot.number(found.word, found.word),
        offset: slot.number(offset, 8),
        flags: 0,
    };
    match slot.number(owner, 4) {
        0 => frame.mapping(&mapping, text, build_id),
        serial => frame.arguments(serial, text),
    }
    Some(())
}
