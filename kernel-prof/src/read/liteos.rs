//! LiteOS's stream: a header for each section, then packed samples with bare addresses.

use bytemuck::bytes_of;

use super::{Cursor, Item, Sample};
use crate::abi::{Fields, MAX_CALLCHAIN, SECTION_MAGIC, SectionHeader};
use crate::control::section::Section;
use crate::{Kernel, Profiler, Storage};

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Writes the next header or sample, if there is one. `headed` is the number of the section
    /// whose header the reader has.
    pub(crate) fn write_liteos(
        &self,
        cursor: &mut Cursor,
        headed: &mut u32,
        out: &mut dyn FnMut(&[u8]),
    ) {
        while let Some(item) = self.next_item(cursor) {
            match item {
                Item::Loss { .. } => continue,
                Item::Sample(sample) if *headed == cursor.section.number => {
                    let is_written = write_sample(&sample, &cursor.section, out);
                    sample.pop(cursor);
                    if is_written {
                        break;
                    }
                    cursor.deliver();
                    // Or samples that have no bytes could keep us here for ever.
                    self.bound_once(cursor);
                    continue;
                }
                Item::Sample(_) => {}
                Item::Section => self.enter_section(cursor),
            }
            *headed = cursor.section.number;
            out(bytes_of(&header(&cursor.section)));
            break;
        }
        cursor.is_bounded = false;
    }
}

fn header(section: &Section) -> SectionHeader {
    SectionHeader {
        magic: SECTION_MAGIC,
        kind: section.events().first().map_or(0, |event| event.kind),
        length: size_of::<SectionHeader>() as u32,
        fields: section.fields,
        id: section.id,
    }
}

/// Says whether the sample has any bytes: with no fields chosen it has none.
fn write_sample(sample: &Sample<'_>, section: &Section, out: &mut dyn FnMut(&[u8])) -> bool {
    let fields = Fields::from_bits_truncate(section.fields);
    let event = section.events().get(sample.context.event());
    let words = [
        (Fields::CPU, sample.cpu as u32),
        (Fields::TID, sample.context.task.id as u32),
        (Fields::PID, sample.context.task.process as u32),
        (Fields::EVENT, event.map_or(0, |event| event.liteos_code())),
        (Fields::PERIOD, event.map_or(0, |event| event.period)),
    ];
    for (_, value) in words.iter().filter(|(field, _)| fields.contains(*field)) {
        out(bytes_of(value));
    }
    if fields.contains(Fields::TIME) {
        out(bytes_of(&sample.context.time));
    }
    let frames = || sample.segments().flat_map(|segment| segment.frames());
    if fields.contains(Fields::IP) {
        out(bytes_of(&frames().next().unwrap_or(0)));
    }
    if fields.contains(Fields::CALLCHAIN) {
        let callers = || frames().skip(1).take(MAX_CALLCHAIN);
        out(bytes_of(&(callers().count() as u32)));
        callers().for_each(|address| out(bytes_of(&address)));
    }
    !fields.is_empty()
}
