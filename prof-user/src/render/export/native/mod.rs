//! Any capture, record by record, as a clean native stream.

mod frames;
mod stack;
mod trace;

use std::io::{self, Write};

use frames::Frames;
use kernel_prof::abi::KIND_TIMED;
use kernel_prof::format::sample::Encoder;
use kernel_prof::format::trace::{Encoder as EventEncoder, MAX_SUBJECTS, Subject};
use kernel_prof::format::{
    self, EPOCH_SAMPLES, Frame, MAX_PATH_SLOTS, PathSlot, bin_flag, change, event_kind, gap_flag,
    header_flag, loss_flag, mapping_flag, records, section_flag, task_flag,
};
use rustc_hash::FxHashMap;

use crate::capture::{
    End, Event, Happening, Header, Loss, Period, Record, Sample, Section, Sink, Space, Stack,
    Totals, Trace, TraceGap,
};

const MAX_STRING_BYTES: usize = 1024;

/// What the samples since the last key frame have in common.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Shape {
    /// The header flags for the fields that they lack.
    absent: u64,
    has_times: bool,
}

/// A sink that writes what it is given.
pub struct Writer<W> {
    frames: Frames<W>,
    encoder: Encoder,
    cache: Vec<PathSlot>,
    /// From the first trace event on, key frames say that there may be more.
    is_traced: bool,
    events: EventEncoder,
    subjects: Vec<Subject>,
    names: trace::Names,
    /// The stack that is being written.
    words: Vec<u64>,
    header: Header,
    section: Section,
    /// With the number of samples so far. `None` if a key frame is due.
    epoch: Option<(Shape, usize)>,
    is_open: bool,
    delivered: u64,
    lost: u64,
    /// The format's serials and spaces have 32 bits, and are not 0.
    ids: FxHashMap<u64, u64>,
}

fn flag<T: Default>(is_set: bool, bit: T) -> T {
    if is_set { bit } else { T::default() }
}

fn text(string: &(impl AsRef<[u8]> + ?Sized)) -> &[u8] {
    let bytes = string.as_ref();
    &bytes[..bytes.len().min(MAX_STRING_BYTES)]
}

fn event_numbers(event: &Event) -> [u64; 3] {
    match (event.code, event.period) {
        (Some((KIND_TIMED, id)), Period::Nanoseconds(period)) if period % 1000 == 0 => {
            [KIND_TIMED.into(), id.into(), period / 1000]
        }
        (Some((kind, id)), Period::Events(period)) => [kind.into(), id.into(), period],
        (Some((kind, id)), Period::Unknown) => [kind.into(), id.into(), 0],
        (_, Period::Nanoseconds(period)) => [event_kind::OTHER_NANOSECONDS, 0, period],
        (_, Period::Events(period)) => [event_kind::OTHER_COUNTED, 0, period],
        (_, Period::Unknown) => [event_kind::OTHER_COUNTED, 0, 0],
    }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self {
            frames: Frames::new(out),
            encoder: Encoder::default(),
            cache: (0..MAX_PATH_SLOTS).map(|_| PathSlot::default()).collect(),
            is_traced: false,
            events: EventEncoder::default(),
            subjects: (0..MAX_SUBJECTS).map(|_| Subject::default()).collect(),
            names: trace::Names::default(),
            words: Vec::new(),
            header: Header::default(),
            section: Section { events: vec![Event::clock()], ..Section::default() },
            epoch: None,
            is_open: false,
            delivered: 0,
            lost: 0,
            ids: FxHashMap::default(),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.frames.finish()
    }

    fn id(&mut self, id: u64) -> u64 {
        let next = self.ids.len() as u64 + 1;
        *self.ids.entry(id).or_insert(next)
    }

    /// Writes a record, after a key frame if it needs one.
    fn write(&mut self, record: impl FnOnce(&mut Frame<'_>)) {
        if self.epoch.is_none() {
            self.key_frame(Shape::default());
        }
        self.frames.write(record);
    }

    fn key_frame(&mut self, shape: Shape) {
        let (header, section) = (&self.header, &self.section);
        let code = header.code.as_ref();
        let record = records::Header {
            is_traced: self.is_traced,
            flags: shape.absent
                | flag(!std::mem::replace(&mut self.is_open, true), header_flag::STREAM_START)
                | flag(section.randomised.is_some(), header_flag::RANDOMIZED)
                | flag(header.timer.is_none(), header_flag::NO_TIMER)
                | flag(shape.has_times && header.raw_times, header_flag::RAW_TIMES),
            arch: header.arch.map_or(0, |arch| arch as u64),
            cpus: header.cpus.unwrap_or(0).into(),
            clock_hz: flag(shape.has_times && !header.raw_times, 1_000_000_000),
            time_shift: 0,
            timer: header.timer.map_or(0, |timer| timer as u64),
            path_slots: MAX_PATH_SLOTS as u64,
            anchor: self.anchor(),
            code: code.map_or([0; 3], |code| {
                [code.range.start, code.range.end - code.range.start, code.crc32.into()]
            }),
            delivered: self.delivered,
            lost: self.lost,
            build_id: text(&header.build_id),
            anchor_symbol: header.anchor.as_ref().map_or(&[], |anchor| text(&anchor.symbol)),
        };
        self.frames.close();
        self.frames.write(|frame| {
            frame.header(&record);
            let is_fixed = section.randomised == Some(false);
            frame.section(0, section.id, flag(is_fixed, section_flag::FIXED_INTERVAL));
            for event in &section.events {
                frame.event(event_numbers(event), Some(text(&event.name)));
            }
        });
        self.frames.close();
        self.encoder.reset(&self.cache);
        self.events.reset(&self.subjects);
        self.epoch = Some((shape, 0));
    }

    fn anchor(&self) -> u64 {
        self.header.anchor.as_ref().map_or(0, |anchor| anchor.address)
    }

    fn sample(&mut self, sample: &Sample) {
        let has_no_end = sample.stack.segments().any(|segment| segment.end == End::Unknown);
        let absent = flag(sample.cpu.is_none(), header_flag::NO_CPUS)
            | flag(sample.tid.or(sample.pid).is_none(), header_flag::NO_TASKS)
            | flag(has_no_end, header_flag::NO_END_REASONS);
        let shape = Shape { absent, has_times: sample.time_ns.is_some() };
        if self.epoch.is_none_or(|(known, samples)| known != shape || samples == EPOCH_SAMPLES) {
            self.key_frame(shape);
        }
        self.epoch = self.epoch.map(|(shape, samples)| (shape, samples + 1));
        let task = sample.tid.or(sample.pid).unwrap_or(0);
        let fields = format::sample::Sample {
            time: Some(sample.time_ns.unwrap_or(0)),
            task,
            process: sample.pid.unwrap_or(task),
            serial: sample.serial.map_or(0, |serial| self.id(serial) as u32),
            cpu: sample.cpu.unwrap_or(0),
            event: sample.event as u32,
            lateness: sample.weight.saturating_sub(1).min(i32::MAX as u32 >> 1) << 1
                | u32::from(sample.late),
            state: flag(sample.idle, change::IDLE) | flag(sample.masked, change::MASKED),
            context: sample.context as u8,
        };
        self.lay_out(&sample.stack);
        let anchor = self.anchor();
        let Self { frames, encoder, cache, words, .. } = self;
        frames.write(|frame| encoder.write(frame, &fields, words, cache, anchor));
        self.delivered = self.delivered.wrapping_add(1);
    }

    fn lay_out(&mut self, stack: &Stack) {
        let is_narrow = self.header.arch.is_some_and(|arch| arch.word_size() == 4);
        stack::lay_out(stack, u64::MAX >> flag(is_narrow, 32), &mut self.words);
    }

    /// Makes sure that the epoch is one that trace events can follow.
    fn expect_events(&mut self) {
        let shape = self.epoch.map(|(shape, _)| shape).filter(|shape| shape.has_times);
        let was_traced = std::mem::replace(&mut self.is_traced, true);
        if !was_traced || shape.is_none() || self.events.needs_key_frame() {
            self.key_frame(shape.unwrap_or(Shape { absent: 0, has_times: true }));
        }
    }

    fn trace(&mut self, trace: &Trace<'_>) {
        self.expect_events();
        let mut names = std::mem::take(&mut self.names);
        let (event, name) = trace::lay_out(trace, &mut names, |serial| self.id(serial) as u32);
        self.names = names;
        if let Happening::Wait { stack: Some(stack), .. } = trace.what {
            self.lay_out(stack);
        }
        let anchor = self.anchor();
        let Self { frames, events, subjects, cache, words, .. } = self;
        frames.write(|frame| {
            events.write(frame, subjects, &event, || text(name));
            match trace.what {
                Happening::Wait { stack: Some(_), .. } => frame.stack(words, cache, anchor),
                Happening::Begin { deadline_ns: Some(ns), .. } => frame.number(ns / 1000),
                _ => {}
            }
        });
    }

    fn trace_gap(&mut self, gap: TraceGap) {
        self.expect_events();
        let flags = flag(gap.cpu.is_none(), gap_flag::EVERY_CPU)
            | flag(gap.lost.is_none(), gap_flag::UNCOUNTED);
        let (cpu, lost) = (gap.cpu.unwrap_or(0).into(), gap.lost.unwrap_or(0));
        self.frames.write(|frame| frame.trace_gap(cpu, lost, flags));
    }

    /// It repeats its CPU's last sample, which is all that the stream need say.
    fn stand_in(&mut self, sample: &Sample) {
        self.write(|frame| {
            frame.skipped(sample.cpu.unwrap_or(0).into(), sample.weight.into(), true)
        });
        self.lost = self.lost.wrapping_add(sample.weight.into());
    }

    fn loss(&mut self, loss: Loss) {
        let record = records::Loss {
            cpu: loss.cpu.unwrap_or(0).into(),
            cause: 0,
            count: loss.samples,
            flags: flag(loss.tid.is_some(), loss_flag::HAS_TASK) | flag(loss.idle, loss_flag::IDLE),
            task: loss.tid.unwrap_or(0),
            serial: loss.serial.map_or(0, |serial| self.id(serial)),
        };
        self.write(|frame| frame.loss(&record));
        self.lost = self.lost.wrapping_add(loss.samples);
    }

    /// What did not get into this file, by damage or by a filter, counts as filtered.
    fn end(&mut self, totals: Totals) {
        let (delivered, lost) = (self.delivered, self.lost.max(totals.lost));
        let filtered = totals.taken.saturating_sub(delivered).saturating_sub(lost);
        let taken = totals.taken;
        self.write(|frame| {
            frame.end(&records::Totals { taken, delivered, lost, filtered, dropped: 0 })
        });
        self.close_stream();
    }

    fn close_stream(&mut self) {
        self.frames.close();
        (self.epoch, self.is_open, self.delivered, self.lost) = (None, false, 0, 0);
    }
}

impl<W: Write> Sink for Writer<W> {
    fn record(&mut self, record: Record<'_>) {
        match record {
            Record::Header(header) if *header != self.header => {
                (self.header, self.epoch) = (header.clone(), None);
            }
            Record::Section(section) if *section != self.section => {
                (self.section, self.epoch) = (section.clone(), None);
            }
            Record::Sample(sample) if sample.stands_in => self.stand_in(sample),
            Record::Sample(sample) => self.sample(sample),
            Record::Bin(bin) => {
                let flags = flag(bin.space == Space::User, bin_flag::USER);
                let count = u32::try_from(bin.count).unwrap_or(u32::MAX);
                self.write(|frame| frame.bin(bin.address, bin.size.max(1).ilog2(), count, flags));
                self.delivered = self.delivered.wrapping_add(count.into());
            }
            Record::Task(task) => {
                let flags = flag(task.parent.is_some(), task_flag::HAS_PARENT)
                    | flag(task.executed, task_flag::EXECUTED)
                    | flag(task.exited, task_flag::ENDED);
                let (serial, space) = (self.id(task.serial), self.id(task.space));
                let record = records::Task {
                    serial,
                    life: task.life.map_or(serial, |life| self.id(life)),
                    space,
                    flags: flags.into(),
                    id: task.tid,
                    process: task.pid.unwrap_or(task.tid),
                    parent: task.parent.unwrap_or(0),
                    began_at: 0,
                };
                self.write(|frame| frame.task(&record, text(&task.name)));
            }
            Record::Arguments { serial, arguments } => {
                let words: String = arguments.iter().flat_map(|word| [word, "\0"]).collect();
                let serial = self.id(serial);
                self.write(|frame| frame.arguments(serial, text(&words)));
            }
            Record::Mapping(mapping) => {
                let record = records::Mapping {
                    space: mapping.space.map_or(0, |space| self.id(space)),
                    start: mapping.range.start,
                    length: mapping.range.end.saturating_sub(mapping.range.start),
                    offset: mapping.offset.unwrap_or(0),
                    flags: flag(mapping.space.is_none(), mapping_flag::KERNEL)
                        | flag(mapping.offset.is_none(), mapping_flag::FROM_LOAD_BASE),
                };
                self.write(|frame| {
                    frame.mapping(&record, text(&mapping.path), text(&mapping.build_id))
                });
            }
            Record::Loss(loss) => self.loss(loss),
            Record::Trace(trace) => self.trace(&trace),
            Record::TraceGap(gap) => self.trace_gap(gap),
            Record::End(totals) => self.end(totals),
            Record::Restart => self.close_stream(),
            _ => {}
        }
    }
}
