//! Taking trace events out of their rings, and telling of those that are missing.

use super::{Taken, Terms};
use crate::format::trace::{BEGIN, Class, Encoder, Event, HAS_MORE, WAIT};
use crate::format::{Frame, anchor};
use crate::kernel::Trace;
use crate::store::tasks::serial_at;
use crate::store::trace::{
    Entry, Name, OPENING, Oldest, STACK_NUMBER_STEP, TraceLane, interrupt_key,
};
use crate::sync::Word;

/// This many events are worth a frame.
const BATCH: usize = 192;

pub(super) fn queued(trace: &Trace) -> (usize, bool) {
    let (mut events, mut is_filling) = (0, false);
    for lane in lanes(trace) {
        let used = lane.events().used();
        // A pump that spun for a preempted writer could keep it from ever finishing.
        if used != 0 && (is_held_up(&lane) || !matches!(lane.events().oldest(), Oldest::Pending)) {
            events += used;
            is_filling |= used >= trace.events / 4;
        }
    }
    (events, is_filling || events >= BATCH)
}

pub(super) fn has_events_of(trace: &Trace, session: u32) -> bool {
    lanes(trace).any(|lane| match (lane.events().used() != 0).then(|| lane.events().oldest()) {
        Some(Oldest::Event(words)) => !opens_after(&Entry::unpack(words, 0).0, session),
        oldest => oldest.is_some(),
    })
}

pub(super) fn take(trace: &Trace, frame: Option<&mut Frame<'_>>, terms: &Terms<'_>) -> Taken {
    if !trace.shared().reader.enter(true) {
        return Taken::All;
    }
    let taken = take_as_reader(trace, frame, terms);
    trace.shared().reader.leave();
    taken
}

#[inline(always)]
fn take_as_reader(trace: &Trace, frame: Option<&mut Frame<'_>>, terms: &Terms<'_>) -> Taken {
    let (shared, changes) = (trace.shared(), trace.names().changes());
    if shared.name_changes_seen.get() != changes {
        shared.name_changes_seen.set(changes);
        Encoder::forget(trace.subjects());
    }
    let mut taker = Taker { trace, frame, terms, time_shift: time_shift(terms.clock_hz) };
    // Each call begins with the next CPU, so that a busy one cannot starve the others.
    for _ in 0..trace.cpus {
        let cpu = shared.turn.get();
        shared.turn.set(if cpu + 1 < trace.cpus { cpu + 1 } else { 0 });
        match trace.lane(cpu).map(|lane| taker.empty(&lane)) {
            Some(Taken::All) | None => {}
            Some(unfinished) => return unfinished,
        }
    }
    Taken::All
}

#[inline(always)]
fn lanes(trace: &Trace) -> impl Iterator<Item = TraceLane<'_>> {
    (0..trace.cpus).filter_map(|cpu| trace.lane(cpu))
}

/// Whether a later session than this one begins at the entry.
#[inline(always)]
fn opens_after(entry: &Entry, session: u32) -> bool {
    entry.label.kind() == OPENING && (entry.extra as u32).wrapping_sub(session) as i32 > 0
}

/// Whether so many events wait behind an unfinished one that it is better given up.
#[inline(always)]
fn is_held_up(lane: &TraceLane<'_>) -> bool {
    lane.events().used() >= lane.events().slots.len() / 2
}

/// Time goes out in units of at most an eighth of a microsecond, since a handler takes only a few.
fn time_shift(clock_hz: u64) -> u8 {
    let (mut unit_hz, mut shift) = (clock_hz, 0);
    while shift < 31 && unit_hz >= 16_000_000 {
        (unit_hz, shift) = (unit_hz >> 1, shift + 1);
    }
    shift
}

struct Taker<'a, 'b, 'c> {
    trace: &'a Trace,
    frame: Option<&'b mut Frame<'c>>,
    terms: &'a Terms<'a>,
    time_shift: u8,
}

impl Taker<'_, '_, '_> {
    /// Takes out the events that one ring holds now.
    #[inline(always)]
    fn empty(&mut self, lane: &TraceLane<'_>) -> Taken {
        // First, so that these are known to have been lost after the events below.
        let lost = lane.cpu.lost.get();
        let events = lane.events();
        for _ in 0..events.used() {
            match &self.frame {
                Some(frame) if frame.size() >= self.terms.frame_size => return Taken::FrameIsFull,
                Some(_) if self.trace.shared().encoder.needs_key_frame() => {
                    return Taken::KeyFrameIsDue;
                }
                _ => {}
            }
            match events.oldest() {
                Oldest::Event(words) => {
                    let (entry, time) = Entry::unpack(words, self.terms.now);
                    if entry.label.kind() != OPENING {
                        self.write(lane, &entry, time);
                    } else if opens_after(&entry, self.terms.session) {
                        return Taken::All;
                    } else {
                        self.report_gap(lane, entry.subject);
                    }
                }
                Oldest::Pending if !self.terms.is_last && !is_held_up(lane) => return Taken::All,
                Oldest::Pending if events.abandon() => self.write_gap(lane, 1),
                Oldest::Pending => return Taken::FrameIsFull,
                Oldest::Unused => {}
            }
            events.pop();
        }
        if self.terms.is_last && lost.wrapping_sub(lane.cpu.reported_lost.get()) as isize > 0 {
            self.report_gap(lane, lost);
        }
        Taken::All
    }

    /// `lost` is the CPU's running total.
    #[inline(never)]
    fn report_gap(&mut self, lane: &TraceLane<'_>, lost: usize) {
        let count = (lost.wrapping_sub(lane.cpu.reported_lost.get()) as isize).max(0) as usize;
        lane.cpu.reported_lost.add(count);
        self.write_gap(lane, count);
    }

    #[inline(always)]
    fn write_gap(&mut self, lane: &TraceLane<'_>, count: usize) {
        if let Some(frame) = &mut self.frame {
            frame.trace_gap(lane.number as u64, count as u64, 0);
        }
    }

    #[inline(always)]
    fn write(&mut self, lane: &TraceLane<'_>, entry: &Entry, time: u64) {
        let (kind, mut detail, trace) = (entry.label.kind(), entry.label.detail(), self.trace);
        let mut stack = None;
        if kind == WAIT && detail == HAS_MORE {
            stack = find_stack(lane, entry.extra);
            detail = u8::from(stack.is_some());
        }
        if let Some(frame) = &mut self.frame {
            let (class, measure) = (Class::of(kind), entry.label.measure());
            let (serial, rank) = match class {
                Some(Class::Task) => (
                    serial_at(&self.terms.tasks, entry.subject as u64, entry.extra as u32),
                    measure as u32,
                ),
                _ => (measure as u32, 0),
            };
            let (cpu, id, time_shift) = (lane.number as u32, entry.subject as u64, self.time_shift);
            let time = time >> (time_shift & 31);
            let event = Event { kind, detail, cpu, time, time_shift, id, serial, rank };
            trace.shared().encoder.write(frame, trace.subjects(), &event, || match class {
                Some(Class::Object) => trace.names().get(id),
                Some(Class::Interrupt) => trace.names().get(interrupt_key(id as u32)),
                // SAFETY: the writer of such an event took both from one name, and the ring gives
                // an event whole or not at all.
                Some(Class::Text) => unsafe {
                    Name { address: entry.subject, limit: measure }.bytes()
                },
                _ => &[],
            });
            if let Some((words, _)) = stack {
                frame.stack(words, self.terms.paths, anchor() as u64);
            } else if kind == BEGIN && detail == HAS_MORE {
                frame.number(entry.extra as u64);
            }
        }
        stack.inspect(|&(_, end)| lane.stacks().pop(end));
    }
}

/// The stack with this number and where it ends. Those before it are of lost waits, and are freed.
#[inline(never)]
fn find_stack<'a>(lane: &TraceLane<'a>, number: usize) -> Option<(&'a [Word], usize)> {
    loop {
        let (start, record) = lane.stacks().peek()?;
        let ((first, words), end) = (record.split_first()?, start + record.len());
        match (first.get() & !(STACK_NUMBER_STEP - 1)).wrapping_sub(number) as isize {
            ..0 => lane.stacks().pop(end),
            0 => return Some((words, end)),
            1.. => return None,
        }
    }
}
