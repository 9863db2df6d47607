//! Trace events on the wire. Each is a tag, a step in time and mostly a subject, which is one byte:
//! its place in a dictionary that both sides keep.

use super::paths::{Path, PathSlot};
use super::stack::StackWord;
use super::{Frame, kind};
use crate::sync::{Wide, Word32};

/// An event's first byte: this, its kind above `KIND_SHIFT`, and a detail in the low two bits.
pub const TAG: u8 = 0x40;
pub const KIND_SHIFT: u32 = 2;
pub const MAX_SUBJECTS: usize = 128;
/// The most events from one key frame to the next.
pub const EPOCH_EVENTS: u32 = 8192;

// The kinds. A switch's detail is why the last task left, and a wake-up's is the waker's context.
pub const RUNNING: u8 = 1;
pub const SWITCH: u8 = 2;
pub const WAKE: u8 = 3;
pub const WAIT: u8 = 4;
pub const ACQUIRE: u8 = 5;
pub const RELEASE: u8 = 6;
pub const ENTER: u8 = 7;
pub const EXIT: u8 = 8;
pub const MARK: u8 = 9;
pub const BEGIN: u8 = 10;
pub const END: u8 = 11;
/// The rings keep the numbers above it for themselves.
pub(crate) const LAST_KIND: u8 = END;

/// As a detail: a stack follows a wait, or a deadline a span's beginning.
pub const HAS_MORE: u8 = 1;

/// 1 if a task is idle, plus twice one more than its priority if it has one.
#[inline(always)]
pub const fn rank(is_idle: bool, priority: Option<u8>) -> u32 {
    is_idle as u32 | if let Some(priority) = priority { (priority as u32 + 1) << 1 } else { 0 }
}

/// An event, but for its name, its deadline and its stack.
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub kind: u8,
    pub detail: u8,
    pub cpu: u32,
    /// In the clock's ticks, shifted right by `time_shift`.
    pub time: u64,
    pub time_shift: u8,
    /// A task's or an object's id, an interrupt's number, or whatever tells one text from another.
    pub id: u64,
    /// A task's serial. For any other subject, what else tells it from one with the same id.
    pub serial: u32,
    /// The [`rank`] of a task that runs.
    pub rank: u32,
}

/// Subjects of different classes may have the same id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Task = 1,
    Object = 2,
    Interrupt = 3,
    Text = 4,
}

impl Class {
    /// That of the subject of this kind of event.
    #[inline(always)]
    pub const fn of(kind: u8) -> Option<Self> {
        match kind {
            RUNNING | SWITCH | WAKE => Some(Self::Task),
            WAIT | ACQUIRE | RELEASE => Some(Self::Object),
            ENTER => Some(Self::Interrupt),
            MARK | BEGIN | END => Some(Self::Text),
            _ => None,
        }
    }
}

/// An entry of the encoder's dictionary.
#[derive(Default)]
#[repr(C)]
pub struct Subject {
    id: Wide,
    serial: Word32,
    /// Its class, and its rank above the low byte. 0 if the entry is free.
    state: Word32,
}

/// How many entries a subject may lie in.
const PLACES: u32 = 4;

/// What the decoder remembers of the previous event.
#[derive(Default)]
#[repr(C)]
pub struct Encoder {
    time: Wide,
    /// One more than the CPU, so that the first event always names its own.
    cpu_plus_one: Word32,
    count: Word32,
}

impl Encoder {
    /// Forgets all that has been sent, as each key frame must.
    pub fn reset(&self, subjects: &[Subject]) {
        self.time.set(0);
        self.cpu_plus_one.set(0);
        self.count.set(0);
        Self::forget(subjects);
    }

    /// Has each subject described anew when it is next needed.
    pub fn forget(subjects: &[Subject]) {
        subjects.iter().for_each(|subject| subject.state.set(0));
    }

    #[inline(always)]
    pub fn needs_key_frame(&self) -> bool {
        self.count.get() >= EPOCH_EVENTS
    }

    /// Writes an event. `subjects` is a power of two long, and `name` is asked only for a new one.
    #[inline]
    pub fn write<'a>(
        &self,
        frame: &mut Frame<'_>,
        subjects: &[Subject],
        event: &Event,
        name: impl FnOnce() -> &'a [u8],
    ) {
        if self.cpu_plus_one.get() != event.cpu.wrapping_add(1) {
            self.cpu_plus_one.set(event.cpu.wrapping_add(1));
            frame.begin(kind::TRACE_CPU, &[event.cpu.into(), event.time_shift.into()], 0);
        }
        let place =
            Class::of(event.kind).map(|class| self.enter(frame, subjects, class, event, name));
        frame.byte(TAG | event.kind << KIND_SHIFT | event.detail & 3);
        frame.signed(event.time.wrapping_sub(self.time.get()) as i64);
        self.time.set(event.time);
        self.count.set(self.count.get().wrapping_add(1));
        place.inspect(|&place| frame.byte(place));
    }

    /// The place of the event's subject in the dictionary, where it is first put if need be.
    #[inline(always)]
    fn enter<'a>(
        &self,
        frame: &mut Frame<'_>,
        subjects: &[Subject],
        class: Class,
        event: &Event,
        name: impl FnOnce() -> &'a [u8],
    ) -> u8 {
        let home = (event.id as u32).wrapping_mul(0x9E37_79B9) >> 25;
        let place = |distance: u32| (home + distance) as usize & subjects.len().wrapping_sub(1);
        let state = class as u32 | event.rank << 8;
        // If all its places are taken, it drives out one or another, lest two take turns for good.
        let mut chosen = place(self.count.get().wrapping_mul(0x9E37_79B9) >> 30);
        for place in (0..PLACES).map(place) {
            let Some(entry) = subjects.get(place) else { break };
            let known = entry.state.get();
            let is_same = known as u8 == class as u8
                && entry.id.get() == event.id
                && entry.serial.get() == event.serial;
            // A wake-up says nothing of the rank.
            if is_same && (known == state || event.kind == WAKE) {
                return place as u8;
            }
            if is_same || known == 0 {
                chosen = place;
                break;
            }
        }
        if let Some(entry) = subjects.get(chosen) {
            entry.id.set(event.id);
            entry.serial.set(event.serial);
            entry.state.set(state);
        }
        let id = if class == Class::Text { 0 } else { event.id };
        let serial = if class == Class::Task { event.serial } else { 0 };
        frame.record(
            kind::SUBJECT,
            &[chosen as u64, id, serial.into(), event.rank.into()],
            &[name()],
        );
        chosen as u8
    }
}

impl Frame<'_> {
    /// Events of this CPU are missing here. A count of 0 parts two sessions.
    #[inline(always)]
    pub fn trace_gap(&mut self, cpu: u64, lost: u64, flags: u64) {
        self.begin(kind::TRACE_GAP, &[cpu, lost, flags], 0);
    }

    /// The stack after a wait: a sample without its changes and its time, from the same cache.
    #[inline]
    pub fn stack<W: StackWord>(&mut self, stack: &[W], cache: &[PathSlot], anchor: u64) {
        let path = Path::find(cache, stack, anchor);
        path.write_opening(self, 0);
        path.write_rest(self);
    }
}
