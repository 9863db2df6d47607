//! Samples on the wire: each says only what differs from the one before.

use super::paths::{Path, PathSlot};
use super::stack::StackWord;
use super::{Frame, change};

// A sample's first byte: these two, the count of new path words, and the slot's top bits.
pub const TAG: u8 = 0x80;
pub const HAS_CHANGES: u8 = 0x40;

/// A sample, but for its stack.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// In the unit that the header gives. `None` if there is no clock.
    pub time: Option<u64>,
    pub task: u64,
    pub process: u64,
    pub serial: u32,
    pub cpu: u32,
    pub event: u32,
    /// Twice the ticks that were missed before it, plus 1 if it came late.
    pub lateness: u32,
    /// [`change::IDLE`] and [`change::MASKED`].
    pub state: u8,
    /// A [`Context`](crate::Context).
    pub context: u8,
}

/// What the decoder remembers of the previous sample. A key frame zeroes it.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Encoder {
    state: u8,
    context: u8,
    unused: u16,
    /// One more than the CPU, so that the first sample always names its own.
    cpu_plus_one: u32,
    event: u32,
    serial: u32,
    task: u64,
    process: u64,
    time: u64,
    /// The last difference in time between two samples of one CPU.
    step: u64,
}

/// Volatile, or a small firmware would link `memset` for this alone.
#[inline(always)]
fn clear(words: &mut [u64]) {
    for word in words {
        // SAFETY: it is a reference.
        unsafe { core::ptr::from_mut(word).write_volatile(0) };
    }
}

#[inline(always)]
fn bit(is_set: bool, bit: u8) -> u8 {
    if is_set { bit } else { 0 }
}

impl Encoder {
    /// Forgets all that has been sent, as each key frame must.
    #[inline]
    pub fn reset(&mut self, cache: &[PathSlot]) {
        clear(bytemuck::must_cast_mut::<_, [u64; 6]>(self));
        for slot in cache {
            slot.set(0);
        }
    }

    /// Writes a sample. `anchor` is the one in the header.
    pub fn write<W: StackWord>(
        &mut self,
        frame: &mut Frame<'_>,
        sample: &Sample,
        stack: &[W],
        cache: &[PathSlot],
        anchor: u64,
    ) {
        let has_changes = sample.cpu.wrapping_add(1) != self.cpu_plus_one
            || sample.lateness != 0
            || (sample.task, sample.process) != (self.task, self.process)
            || (sample.serial, sample.event, sample.state) != (self.serial, self.event, self.state);
        let path = Path::find(cache, stack, anchor);
        let changes = has_changes.then_some(|| Some(*sample));
        self.write_parts(frame, sample.context, || sample.time, changes, path);
    }

    /// The same for a caller that has cheaper ways to know the path, and that nothing but the time
    /// and the stack differs from the last sample. Gives the path's hash.
    #[inline(always)]
    pub(crate) fn write_parts<W: StackWord>(
        &mut self,
        frame: &mut Frame<'_>,
        context: u8,
        time: impl FnOnce() -> Option<u64>,
        changes: Option<impl FnOnce() -> Option<Sample>>,
        path: Path<'_, W>,
    ) -> u64 {
        if context != self.context {
            self.context = context;
            frame.context(context);
        }
        path.write_opening(frame, TAG | bit(changes.is_some(), HAS_CHANGES));
        let last_cpu = self.cpu_plus_one;
        if let Some(sample) = changes {
            self.write_changes(frame, sample);
        }
        frame.signed(time().map_or(0, |time| self.time_step(time, self.cpu_plus_one == last_cpu)));
        path.write_rest(frame)
    }

    /// It makes the sample itself, which then takes stack only here.
    #[inline(never)]
    fn write_changes(&mut self, frame: &mut Frame<'_>, sample: impl FnOnce() -> Option<Sample>) {
        let Some(sample) = sample() else { return };
        // A process id and a serial mostly move in step with the task id.
        let task_step = sample.task.wrapping_sub(self.task);
        let process_step = sample.process.wrapping_sub(self.process).wrapping_sub(task_step);
        let serial_step = sample.serial.wrapping_sub(self.serial).wrapping_sub(task_step as u32);
        let changes = bit(sample.cpu.wrapping_add(1) != self.cpu_plus_one, change::CPU)
            | bit(task_step != 0, change::TID)
            | bit(process_step != 0, change::PID)
            | bit(serial_step != 0, change::SERIAL)
            | bit(sample.event != self.event, change::EVENT)
            | bit(sample.lateness != 0, change::WEIGHT);
        (self.task, self.process, self.serial) = (sample.task, sample.process, sample.serial);
        (self.event, self.state) = (sample.event, sample.state);
        self.cpu_plus_one = sample.cpu.wrapping_add(1);
        frame.byte(changes | sample.state);
        if changes & change::CPU != 0 {
            frame.signed_word(sample.cpu as i32 as isize);
        }
        if changes & change::TID != 0 {
            frame.signed(task_step as i64);
        }
        if changes & change::PID != 0 {
            frame.signed(process_step as i64);
        }
        if changes & change::SERIAL != 0 {
            frame.signed_word(serial_step as i32 as isize);
        }
        if changes & change::EVENT != 0 {
            frame.signed_word(sample.event as i32 as isize);
        }
        if changes & change::WEIGHT != 0 {
            frame.signed_word(sample.lateness as i32 as isize);
        }
    }

    /// On one CPU samples come at a steady pace, so there it is the change of the step.
    #[inline(always)]
    fn time_step(&mut self, time: u64, is_same_cpu: bool) -> i64 {
        let step = time.wrapping_sub(core::mem::replace(&mut self.time, time));
        let expected = if is_same_cpu { core::mem::replace(&mut self.step, step) } else { 0 };
        step.wrapping_sub(expected) as i64
    }
}
