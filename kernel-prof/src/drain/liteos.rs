//! LiteOS's stream: a header for each section, then packed samples with bare addresses.

use bytemuck::bytes_of;

use super::queue::{Item, Queue, segments};
use crate::abi::{Fields, MAX_CALLCHAIN, SECTION_MAGIC, SectionHeader};
use crate::format::sample::Sample;
use crate::format::section_flag::BACKGROUND;
use crate::store::record::{Kind, Record};
use crate::store::{Section, Storage};
use crate::sync::Word;

/// The state of one reader of this format.
pub(crate) struct LiteOs {
    /// The number of the section whose header the reader has.
    headed: u32,
    /// Whether the background session's samples are not for this reader.
    hides_background: bool,
    /// The bytes that there is room for, and those that are queued; zeroes unless samples are left out.
    share: (usize, usize),
    /// Grows by the first with each sample. One is kept whenever it reaches the second.
    credit: usize,
}

impl LiteOs {
    pub(crate) const fn new(hides_background: bool) -> Self {
        Self { headed: 0, hides_background, share: (0, 0), credit: 0 }
    }

    /// Makes the next sample come under a header of its own, with none left out.
    pub(crate) fn restart(&mut self) {
        *self = Self::new(self.hides_background);
    }

    pub(crate) fn keep_all(&mut self) {
        self.share = (0, 0);
    }

    pub(super) fn write<S: Storage>(
        &mut self,
        queue: &mut Queue<'_, S>,
        out: &mut dyn FnMut(&[u8]),
    ) {
        let account = &queue.store.account;
        while let Some(item) = queue.next() {
            if matches!(item, Item::Section) {
                queue.enter_section();
            }
            let section = queue.cursor.section;
            match item {
                Item::Gap => {}
                _ if self.hides_background && section.has(BACKGROUND) => break,
                Item::Sample(queued) if self.headed == section.number => {
                    let is_kept = self.keeps_next();
                    if is_kept {
                        write_sample(&queued.sample, queued.stack, &section, out);
                    }
                    queue.pop(&queued);
                    if is_kept && !Fields::from_bits_truncate(section.fields).is_empty() {
                        break;
                    }
                    queue.hand_over(if is_kept { &account.delivered } else { &account.left_out });
                    // Or samples that have no bytes could keep us here for ever.
                    queue.bound_once();
                }
                Item::Sample(_) | Item::Section => {
                    self.headed = section.number;
                    out(bytes_of(&header(&section)));
                    break;
                }
            }
        }
        queue.cursor.is_bounded = false;
    }

    /// Measures all that is queued, and says whether samples must be left out for it to fit.
    pub(super) fn fit<S: Storage>(&mut self, queue: &Queue<'_, S>, bytes: usize) -> bool {
        let mut queued = 0;
        for (number, lane) in queue.store.lanes() {
            let (ring, mut section) = (lane.ring(), queue.cursor.section);
            let mut next = ring.peek();
            while let Some((start, words)) = next {
                let record = Record(words);
                if record.is(Kind::Section) {
                    record.read_section(&mut section);
                    queued += if number == 0 { size_of::<SectionHeader>() } else { 0 };
                } else if record.is_sample()
                    && let Some((sample, stack)) = record.sample_and_stack(number)
                {
                    write_sample(&sample, stack, &section, &mut |part| queued += part.len());
                }
                next = ring.record_at(start + words.len());
            }
        }
        // The samples that are kept may be larger than the mean.
        self.share = if queued > bytes { (bytes - bytes / 16, queued) } else { (0, 0) };
        self.credit = 0;
        queued > bytes
    }

    fn keeps_next(&mut self) -> bool {
        let (room, queued) = self.share;
        self.credit += room;
        let is_kept = self.credit >= queued;
        self.credit -= if is_kept { queued } else { 0 };
        is_kept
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

fn write_sample(sample: &Sample, stack: &[Word], section: &Section, out: &mut dyn FnMut(&[u8])) {
    let fields = Fields::from_bits_truncate(section.fields);
    let event = section.events().get(sample.event as usize);
    let words = [
        (Fields::CPU, sample.cpu),
        (Fields::TID, sample.task as u32),
        (Fields::PID, sample.process as u32),
        (Fields::EVENT, event.map_or(0, |event| event.liteos_code())),
        (Fields::PERIOD, event.map_or(0, |event| event.period)),
    ];
    for (_, value) in words.iter().filter(|(field, _)| fields.contains(*field)) {
        out(bytes_of(value));
    }
    if fields.contains(Fields::TIME) {
        out(bytes_of(&sample.time.unwrap_or(0)));
    }
    let frames = || segments(stack).flat_map(|segment| segment.frames());
    if fields.contains(Fields::IP) {
        out(bytes_of(&frames().next().unwrap_or(0)));
    }
    if fields.contains(Fields::CALLCHAIN) {
        let callers = || frames().skip(1).take(MAX_CALLCHAIN);
        out(bytes_of(&(callers().count() as u32)));
        callers().for_each(|address| out(bytes_of(&address)));
    }
}
