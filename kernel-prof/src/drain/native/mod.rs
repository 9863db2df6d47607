//! The native stream, as docs/format.md specifies it: what goes into each frame, and when.

mod describe;
mod header;
mod row;

use core::sync::atomic::Ordering::Acquire;
use core::sync::atomic::fence;

use describe::Pass;
pub(super) use describe::{WriteDetail, write_detail};
use header::Identity;

use super::queue::{Item, Queue, Settled};
use super::trace::{self, Taken};
use super::{bins, losses};
use crate::format::records::Totals;
use crate::format::sample::Encoder;
use crate::format::{EPOCH_SAMPLES, Frame};
use crate::kernel::Kernel;
use crate::store::Storage;
use crate::store::settings::Source;
use crate::sync::Hook;

/// A frame takes no further record once it has this many bytes.
pub(crate) const FRAME_BYTES: usize = 1024;
/// This many samples are worth a frame, whose own cost is about 8 bytes.
const BATCH: usize = 64;
/// So are fewer, this many times a second.
const FRAMES_A_SECOND: u32 = 4;
/// Live tasks are told of again after this many key frames, for a reader who missed them.
const DESCRIBE_EPOCHS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Nothing was written.
    Waiting,
    /// A frame was written.
    Streaming,
    /// The stream is ending, and more can follow at once.
    Ending,
    /// The stream's last frame was written.
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    Closed = 0,
    Samples,
    /// The samples are all out, and the tasks are being told of one last time.
    LastPass,
}

enum Next {
    Row,
    More,
    Nothing,
    FullFrame,
}

#[repr(C)]
pub(super) struct Stream {
    phase: Phase,
    time_shift: u8,
    /// Never reset, so that frames of two streams cannot be taken for neighbours.
    frame_number: u32,
    /// How many samples may follow before the next key frame.
    epoch_left: usize,
    until_described: usize,
    next_bin: usize,
    /// What earlier readers and drains had accounted for when this stream began.
    before: Settled,
    dropped_before: u32,
    pass: Pass,
    identity: Identity,
    last_frame_at: u64,
    /// The hash of the last sample's path.
    last_path: u64,
    encoder: Encoder,
}

impl Stream {
    pub(super) fn demand_key_frame(&mut self) {
        self.epoch_left = 0;
    }

    pub(super) fn close(&mut self) {
        self.phase = Phase::Closed;
    }
}

pub(super) struct Writer<'a, K, S> {
    pub(super) kernel: &'a K,
    pub(super) queue: Queue<'a, S>,
    pub(super) stream: &'a mut Stream,
    pub(super) write_detail: &'a Hook<WriteDetail>,
}

impl<K: Kernel, S: Storage> Writer<'_, K, S> {
    /// Writes a frame, if one is due.
    #[inline]
    pub(super) fn write(&mut self, frame: &mut Frame<'_>) -> Progress {
        let due = self.frame_due();
        if self.stream.identity.advance(self.kernel) {
            self.stream.demand_key_frame();
        }
        let Some(is_ending) = due else { return Progress::Waiting };
        if is_ending && !self.stream.identity.is_known(self.kernel) {
            // No stream ends without it.
            return Progress::Ending;
        }
        self.begin_frame(frame);
        let (tasks, size) = (self.queue.store.tasks(), self.frame_size());
        if self.stream.phase == Phase::Samples {
            // Half a frame at most, so that a storm of forks cannot crowd out the samples.
            self.stream.pass.begin_if_changed(tasks);
            self.stream.pass.write(tasks, self.write_detail, frame, size / 2);
            if self.write_samples(frame, is_ending) && is_ending {
                self.stream.phase = Phase::LastPass;
                self.stream.pass.begin_again(tasks, true);
            }
        }
        let has_ended = self.stream.phase == Phase::LastPass
            && self.stream.pass.write(tasks, self.write_detail, frame, size);
        if has_ended {
            self.write_end(frame);
        }
        frame.finish();
        match (has_ended, is_ending) {
            (true, _) => Progress::Ended,
            (false, true) => Progress::Ending,
            (false, false) => Progress::Streaming,
        }
    }

    /// If a frame is due, whether the stream is ending.
    #[inline]
    fn frame_due(&mut self) -> Option<bool> {
        let (store, cursor, stream) = (self.queue.store, &mut *self.queue.cursor, &*self.stream);
        let (mut samples, mut is_queued, mut is_filling) = (0, false, false);
        for (_, lane) in store.lanes() {
            let used = lane.ring().used();
            samples += lane.cpu.buffered();
            is_queued |= used != 0;
            is_filling |= used >= lane.words.len() / 4;
        }
        let (events, is_batch) = self.kernel.trace().map_or((0, false), |trace| trace.queued());
        is_filling |= is_batch;
        // Acquire: pairs with the Release in `Ring::push`. If we saw a new section, we see that its
        // session runs. If we see it stopped, the rings that we read next hold every sample.
        fence(Acquire);
        let is_running = store.settings.run().fills_rings();
        cursor.owes_end |= is_running;
        if !is_running || cursor.is_bounded || stream.phase == Phase::LastPass {
            let is_open = stream.phase != Phase::Closed;
            return (is_queued | cursor.is_bounded | cursor.owes_end | is_open).then_some(true);
        }
        let changes = stream.pass.unsent_changes(store.tasks());
        let is_due = samples >= BATCH
            || is_filling
            || changes > store.memory.tables().tasks.len() / 4
            || samples + changes + events != 0 && self.has_waited(samples);
        is_due.then_some(false)
    }

    /// Whether it is time for a frame, by the clock or else by the number of ticks.
    #[inline(always)]
    fn has_waited(&self, samples: usize) -> bool {
        let settings = &self.queue.store.settings;
        match self.kernel.clock_hz() / u64::from(FRAMES_A_SECOND) {
            0 if settings.listeners(Source::TIMER).are_any() => {
                settings.interval_us().saturating_mul(samples as u32) >= 1_000_000 / FRAMES_A_SECOND
            }
            0 => false,
            patience => self.kernel.now().wrapping_sub(self.stream.last_frame_at) > patience,
        }
    }

    #[inline(always)]
    fn frame_size(&self) -> usize {
        self.kernel.pump_budget().map_or(FRAME_BYTES, |bytes| bytes.clamp(16, FRAME_BYTES))
    }

    /// Opens a frame, and if need be a stream and an epoch.
    #[inline]
    fn begin_frame(&mut self, frame: &mut Frame<'_>) {
        let is_first = self.stream.phase == Phase::Closed;
        if is_first {
            self.open_stream();
        }
        let (stream, store) = (&mut *self.stream, self.queue.store);
        stream.last_frame_at = self.kernel.now();
        stream.frame_number = stream.frame_number.wrapping_add(1);
        frame.open(stream.frame_number.into());
        if stream.epoch_left == 0 {
            stream.epoch_left = EPOCH_SAMPLES;
            stream.encoder.reset(store.memory.tables().paths);
            header::write(self, frame, is_first);
        }
        if self.stream.until_described == 0 {
            self.stream.pass.begin_again(store.tasks(), is_first);
            self.stream.until_described = DESCRIBE_EPOCHS * EPOCH_SAMPLES;
        }
    }

    #[inline]
    fn open_stream(&mut self) {
        let (stream, store) = (&mut *self.stream, self.queue.store);
        stream.phase = Phase::Samples;
        stream.before = self.queue.cursor.settled;
        stream.dropped_before = store.tasks().dropped();
        (stream.epoch_left, stream.until_described, stream.next_bin) = (0, 0, 0);
        // So that the first frame is not one that only describes a section that is over.
        let is_at_section = store.lanes().all(|(_, lane)| lane.section().is_some());
        let has_events = self
            .kernel
            .trace()
            .is_some_and(|trace| trace.has_events_of(self.queue.cursor.section.number));
        if is_at_section && !has_events && !bins::are_current(self.kernel, &self.queue) {
            self.queue.enter_section();
        }
    }

    /// Fills the frame, and says whether the rings ran out first.
    #[inline(always)]
    fn write_samples(&mut self, frame: &mut Frame<'_>, is_ending: bool) -> bool {
        let size = self.frame_size();
        while frame.size() < size && self.stream.epoch_left != 0 {
            match self.write_up_to_row(frame, is_ending) {
                Next::Row if !self.write_row(frame, size) => return true,
                Next::Row | Next::More => {}
                Next::Nothing => return true,
                Next::FullFrame => break,
            }
        }
        false
    }

    /// Writes a gap, or whatever follows the section's samples. It has ended before a row begins,
    /// so the two do not take stack at once.
    #[inline(never)]
    fn write_up_to_row(&mut self, frame: &mut Frame<'_>, is_ending: bool) -> Next {
        let is_at_section = match self.queue.seek(frame) {
            Some(Item::Sample(())) => return Next::Row,
            Some(Item::Gap) => return Next::More,
            Some(Item::Section) => true,
            None => false,
        };
        // A stream that ends while its session runs leaves the rest of the events to the next.
        let is_last = is_at_section || is_ending && !self.queue.store.settings.run().fills_rings();
        if !self.write_trace(frame, is_last) && is_last
            || (is_at_section || is_ending) && !self.write_bins(frame)
        {
            return Next::FullFrame;
        }
        if !is_at_section {
            return Next::Nothing;
        }
        self.queue.enter_section();
        self.stream.next_bin = 0;
        self.stream.demand_key_frame();
        Next::More
    }

    /// Fills the frame with trace events, and says whether they all fitted. They get only the room
    /// that samples leave, so a line that cannot carry both still gives a true profile.
    #[inline(always)]
    fn write_trace(&mut self, frame: &mut Frame<'_>, is_last: bool) -> bool {
        let taken = trace::take(self.kernel, &self.queue, frame, self.frame_size(), is_last);
        if taken == Taken::KeyFrameIsDue {
            self.stream.demand_key_frame();
        }
        taken == Taken::All
    }

    /// Empties a histogram section's bins into the frame, and says whether they all fitted.
    #[inline]
    fn write_bins(&mut self, frame: &mut Frame<'_>) -> bool {
        let size = self.frame_size();
        let Stream { next_bin, epoch_left, .. } = &mut *self.stream;
        !bins::are_current(self.kernel, &self.queue)
            || bins::take(self.kernel, &mut self.queue, next_bin, |address, shift, count| {
                frame.bin(address as u64, shift, count, 0);
                // A bin may stand for many samples, so damage must not spread past its frame.
                *epoch_left = 0;
                frame.size() < size
            })
    }

    /// How many samples this stream has delivered, lost and filtered so far.
    #[inline(always)]
    fn so_far(&self) -> Settled {
        let (now, before) = (&self.queue.cursor.settled, &self.stream.before);
        Settled {
            taken_out: now.taken_out.wrapping_sub(before.taken_out),
            lost: now.lost.wrapping_sub(before.lost),
            filtered: now.filtered.wrapping_sub(before.filtered),
        }
    }

    #[inline(never)]
    fn write_end(&mut self, frame: &mut Frame<'_>) {
        let totals = losses::settle(self.kernel, &mut self.queue, frame);
        let (stream, before) = (self.so_far(), &self.stream.before);
        // From the count of its own that each CPU keeps, less what is not this stream's.
        let others = totals.kept.wrapping_sub(stream.taken_out);
        let others = others.wrapping_add(before.lost).wrapping_add(before.filtered);
        let dropped = self.queue.store.tasks().dropped().wrapping_sub(self.stream.dropped_before);
        frame.end(&Totals {
            taken: totals.taken.wrapping_sub(others) as u64,
            delivered: stream.taken_out as u64,
            lost: stream.lost as u64,
            filtered: stream.filtered as u64,
            dropped: dropped.into(),
        });
        let cursor = &mut *self.queue.cursor;
        cursor.owes_end &= core::mem::take(&mut cursor.is_bounded);
        self.stream.close();
    }
}
