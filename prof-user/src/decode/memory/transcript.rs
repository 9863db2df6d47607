//! The native stream that the pump would have sent, had it run once more.
//!
//! By way of it a dump gets all that the stream's reader knows of clocks and of skipped ticks.

use std::collections::VecDeque;

use kernel_prof::format::records::{Header, Loss, Totals};
use kernel_prof::format::sample::Encoder;
use kernel_prof::format::{EPOCH_SAMPLES, Frame, header_flag};

use super::block::{Found, wide};
use super::ring::{Item, Section};
use super::slots;
use super::space::Space;

/// A session, and each CPU's records of it.
pub(super) struct Part {
    pub section: Section,
    pub cpus: Vec<VecDeque<Item>>,
}

impl Part {
    /// The next record of the CPU that is furthest behind.
    fn next(&mut self) -> Option<(u64, Item)> {
        let time = |items: &VecDeque<Item>| match items.front()? {
            Item::Sample(sample, _) => Some(sample.time),
            _ => Some(None),
        };
        let fronts = self.cpus.iter().enumerate();
        let (_, cpu) = fronts.filter_map(|(cpu, items)| Some((time(items)?, cpu))).min()?;
        Some((cpu as u64, self.cpus[cpu].pop_front()?))
    }
}

struct Writer<'a> {
    frame: Frame<'a>,
    frames: u64,
    header: Header<'a>,
    encoder: Encoder,
    epoch_left: usize,
}

const FRAME_BYTES: usize = 1024;

pub(super) fn write(
    space: &Space<'_>,
    found: &Found,
    parts: Vec<Part>,
    is_randomised: bool,
) -> Vec<u8> {
    let (block, mut bytes) = (&found.block, Vec::new());
    let header = Header {
        flags: header_flag::STREAM_START | if is_randomised { header_flag::RANDOMIZED } else { 0 },
        arch: block.arch.into(),
        cpus: block.cpus.into(),
        clock_hz: wide(block.clock_hz),
        timer: block.timer.into(),
        anchor: wide(block.anchor),
        build_id: if block.build_id == [0; 4] { &[] } else { &block.build_id },
        ..Header::default()
    };
    let out = &mut |piece: &[u8]| bytes.extend_from_slice(piece);
    let (frame, encoder) = (Frame::new(1, out), Encoder::default());
    let mut writer = Writer { frame, frames: 1, header, encoder, epoch_left: 0 };
    for (index, mut part) in parts.into_iter().enumerate() {
        writer.key_frame(&part.section);
        if index == 0 {
            (0..block.tasks).for_each(|at| _ = slots::write_task(space, found, at, writer.frame()));
            (0..block.details)
                .for_each(|at| _ = slots::write_detail(space, found, at, writer.frame()));
        }
        while let Some((cpu, item)) = part.next() {
            writer.item(cpu, item, &part.section);
        }
    }
    let Header { delivered, lost, .. } = writer.header;
    let taken = delivered.wrapping_add(lost);
    writer.frame.end(&Totals { taken, delivered, lost, ..Totals::default() });
    writer.frame.finish();
    bytes
}

impl<'a> Writer<'a> {
    fn next_frame(&mut self) {
        self.frame.finish();
        self.frames += 1;
        self.frame.open(self.frames);
    }

    /// One with room for another record.
    fn frame(&mut self) -> &mut Frame<'a> {
        if self.frame.size() >= FRAME_BYTES {
            self.next_frame();
        }
        &mut self.frame
    }

    fn key_frame(&mut self, section: &Section) {
        if self.header.flags & header_flag::STREAM_START == 0 {
            self.next_frame();
        }
        self.frame.header(&self.header);
        self.header.flags &= !header_flag::STREAM_START;
        self.frame.section(section.number, section.id, section.flags);
        section.events.iter().for_each(|event| self.frame.event(event.map(u64::from), None));
        (self.encoder, self.epoch_left) = (Encoder::default(), EPOCH_SAMPLES);
    }

    fn item(&mut self, cpu: u64, item: Item, section: &Section) {
        match item {
            Item::Sample(mut sample, stack) => {
                if self.epoch_left == 0 {
                    self.key_frame(section);
                }
                self.frame();
                sample.time = sample.time.filter(|_| self.header.clock_hz != 0);
                self.encoder.write(&mut self.frame, &sample, &stack, &[], self.header.anchor);
                self.epoch_left -= 1;
                self.header.delivered += 1;
            }
            Item::Gap { ticks, skipped, is_shared } => {
                if skipped != 0 {
                    self.frame().skipped(cpu, skipped, !is_shared);
                }
                if ticks > skipped {
                    self.frame().loss(&Loss { cpu, count: ticks - skipped, ..Loss::default() });
                }
                self.header.lost = self.header.lost.wrapping_add(ticks);
            }
            Item::Section(_) => {}
        }
    }
}
