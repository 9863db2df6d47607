//! The reader's side: from the store to Astral's, LiteOS's or the native bytes.
//!
//! There is one reader at a time, and it stays the reader while the embedder's callback writes its
//! bytes, which may block for long or call back in. So control never needs to be the reader. It
//! leaves a request, which is carried out at once if nobody is reading, and else after the frame.

mod account;
mod astral;
mod bins;
mod liteos;
mod losses;
mod native;
mod queue;
mod remains;
mod trace;

pub use account::Stats;
pub(crate) use account::stats;
pub(crate) use liteos::LiteOs;
pub(crate) use native::{FRAME_BYTES, Progress};
use native::{Stream, WriteDetail};
use queue::{Cursor, Item, Queue};
pub use remains::Remains;
pub(crate) use trace::TRACE_READER;

use crate::error::Error;
use crate::format::{Form, Frame};
use crate::kernel::Kernel;
use crate::store::{Section, Storage, Store};
use crate::sync::{Guard, Hook, Lock, lock};

/// The state of the one consumer of every ring.
#[repr(C)]
struct Reader {
    stream: Stream,
    cursor: Cursor,
}

type Request<K, S> = fn(&mut Drain<'_, K, S>);

const DISCARD: usize = 0;
const END_STREAM: usize = 1;

/// The reader's state, and what control has asked of it.
#[repr(C)]
pub(crate) struct Outlet<K, S> {
    /// In the order in which they are carried out.
    requests: [Hook<Request<K, S>>; 2],
    /// Set once there are mappings or arguments to tell of.
    write_detail: Hook<WriteDetail>,
    reader: Lock<Reader>,
}

impl<K: Kernel, S: Storage> Outlet<K, S> {
    pub(crate) const fn new() -> Self {
        // SAFETY: the reader's state is made of integers, `bool`s and an enum that starts at zero.
        let reader = Lock::new(unsafe { core::mem::zeroed() });
        Self { requests: [const { Hook::new() }; _], write_detail: Hook::new(), reader }
    }

    /// Makes the caller the reader.
    #[inline]
    pub(crate) fn claim<'a>(
        &'a self,
        kernel: &'a K,
        store: &'a Store<S>,
    ) -> Result<Drain<'a, K, S>, Error> {
        let reader = lock(&self.reader, store.memory.cpus())?;
        Ok(Drain { kernel, store, outlet: self, reader })
    }

    /// Links the code that tells of mappings and arguments.
    pub(crate) fn expect_details(&self) {
        self.write_detail.set(native::write_detail);
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.reader.is_locked()
    }

    /// Has the native stream end after the samples that are queued now.
    pub(crate) fn end_stream(&self, kernel: &K, store: &Store<S>) {
        self.requests[END_STREAM].set(|drain| drain.queue().bound());
        self.obey_if_unclaimed(kernel, store);
    }

    /// Has everything that is unread now counted as drained. For the holder of the control lock.
    pub(crate) fn discard(&self, kernel: &K, store: &Store<S>) {
        // First, since what other CPUs store from now on is kept, and must count as hits.
        start_afresh(kernel, store);
        store.lanes().for_each(|(_, lane)| lane.cpu.drain_until.set(lane.cpu.stored.get()));
        self.requests[END_STREAM].take();
        self.requests[DISCARD].set(|drain| drain.discard());
        self.obey_if_unclaimed(kernel, store);
    }

    fn obey_if_unclaimed(&self, kernel: &K, store: &Store<S>) {
        if let Some(reader) = self.reader.try_lock() {
            Drain { kernel, store, outlet: self, reader }.obey();
        }
    }

    /// Takes the reader's place, whatever it was doing.
    ///
    /// # Safety
    /// No reading call that is under way may ever continue.
    pub(crate) unsafe fn seize(&self, kernel: &K) {
        kernel.trace().inspect(|trace| trace.shared().reader.leave());
        // SAFETY: the holder, if there is one, never runs again.
        unsafe { self.reader.force_unlock() };
        if let Some(mut reader) = self.reader.try_lock() {
            reader.stream.demand_key_frame();
        }
    }
}

/// What a discard does at once, whoever is reading. For the holder of the control lock.
#[inline(always)]
fn start_afresh<K: Kernel, S: Storage>(kernel: &K, store: &Store<S>) {
    if let Some(trace) = kernel.trace() {
        // SAFETY: only the holder of the control lock writes the section.
        let number = unsafe { (*store.memory.block().section.get()).number };
        trace.shared().discarded_session.set(number);
    }
    store.tasks().forget_ended();
    account::restart_hits(kernel, store);
}

/// The reader.
pub(crate) struct Drain<'a, K, S> {
    kernel: &'a K,
    store: &'a Store<S>,
    outlet: &'a Outlet<K, S>,
    reader: Guard<'a, Reader>,
}

impl<K: Kernel, S: Storage> Drain<'_, K, S> {
    #[inline(always)]
    fn queue(&mut self) -> Queue<'_, S> {
        Queue { store: self.store, cursor: &mut self.reader.cursor }
    }

    /// Carries out what control has asked for. Only between two frames or records.
    pub(crate) fn obey(&mut self) {
        for request in &self.outlet.requests {
            if let Some(request) = request.take() {
                request(self);
            }
        }
    }

    /// Sends the frames that are due, and says whether there were any.
    #[inline]
    pub(crate) fn pump(&mut self, form: Form, out: &mut dyn FnMut(&[u8])) -> bool {
        let frame = &mut Frame::unopened(form, out);
        let (mut has_worked, mut goes_on) = (false, true);
        loop {
            self.obey();
            if !goes_on {
                return has_worked;
            }
            let progress = self.write_native(frame);
            self.deliver();
            has_worked |= progress != Progress::Waiting;
            // After a finish and then a stop, there are two streams to end.
            let has_another =
                self.reader.cursor.owes_end && !self.store.settings.run().fills_rings();
            goes_on = (progress == Progress::Ending || has_another)
                && self.kernel.pump_budget().is_none();
        }
    }

    /// Writes a frame, if one is due.
    #[inline]
    pub(crate) fn write_native(&mut self, frame: &mut Frame<'_>) -> Progress {
        if self.store.settings.is_overwriting() {
            return Progress::Waiting;
        }
        let Reader { stream, cursor } = &mut *self.reader;
        self.store.settings.keeps_oldest.set(0);
        let (kernel, queue) = (self.kernel, Queue { store: self.store, cursor });
        native::Writer { kernel, queue, stream, write_detail: &self.outlet.write_detail }
            .write(frame)
    }

    /// Writes Astral's next record, if there is one.
    pub(crate) fn write_astral(&mut self, out: &mut dyn FnMut(&[u8])) {
        self.store.settings.keeps_oldest.set(1);
        if !self.store.settings.is_overwriting() {
            astral::write(&mut self.queue(), out);
        }
    }

    /// Writes LiteOS's next header or sample, if there is one.
    pub(crate) fn write_liteos(&mut self, state: &mut LiteOs, out: &mut dyn FnMut(&[u8])) {
        self.store.settings.keeps_oldest.set(1);
        if !self.store.settings.is_overwriting() {
            state.write(&mut self.queue(), out);
        }
    }

    /// Has LiteOS's stream leave out samples evenly, so that all that is queued takes `bytes`.
    /// Says whether it has to.
    pub(crate) fn fit_liteos(&mut self, state: &mut LiteOs, bytes: usize) -> bool {
        !self.store.settings.is_overwriting() && state.fit(&self.queue(), bytes)
    }

    /// Counts the samples that were last written as delivered.
    #[inline]
    pub(crate) fn deliver(&mut self) {
        let store = self.store;
        self.queue().hand_over(&store.account.delivered);
    }

    /// Counts them as drained.
    pub(crate) fn abandon(&mut self) {
        let store = self.store;
        self.queue().hand_over(&store.account.drained);
    }

    /// Makes the next frame the first of a new stream.
    pub(crate) fn restart(&mut self) {
        self.reader.stream.close();
        self.reader.cursor.is_bounded = false;
    }

    /// For a flight recorder, whose rings do not mark the start of their section.
    #[inline]
    pub(crate) fn expect_section(&mut self, section: &Section) {
        self.reader.cursor.section.set(section.words().iter().copied());
        self.reader.cursor.owes_end = true;
    }

    /// How many discards there have been.
    pub(crate) fn discards(&self) -> u32 {
        self.reader.cursor.discards
    }

    /// Takes out what control has marked.
    fn discard(&mut self) {
        self.discard_by(|queue| {
            queue.bound();
            queue
                .store
                .lanes()
                .for_each(|(_, lane)| lane.cpu.until.set(lane.cpu.drain_until.get()));
            while let Some(item) = queue.next() {
                match item {
                    Item::Sample(sample) => queue.pop(&sample),
                    Item::Section => queue.enter_section(),
                    Item::Gap => {}
                }
            }
        });
    }

    /// Discards all that is unread, and with it what control has asked for. For the holder of the
    /// control lock, while no sample can be taken: that spares it the walk through the records.
    #[inline]
    pub(crate) fn clear(&mut self) {
        start_afresh(self.kernel, self.store);
        self.outlet.requests.iter().for_each(Hook::clear);
        self.discard_by(|queue| {
            for (_, lane) in queue.store.lanes() {
                queue.take_in_hand(lane.cpu.buffered());
                lane.clear();
            }
        });
    }

    /// Counts what `empty` takes out as drained, and leaves no old loss for the next stream.
    #[inline(always)]
    fn discard_by(&mut self, empty: impl FnOnce(&mut Queue<'_, S>)) {
        let (kernel, store) = (self.kernel, self.store);
        let queue = &mut self.queue();
        // What the device holds, it settles itself: a reader may be half-way through it.
        let staged = core::mem::take(&mut queue.cursor.in_hand);
        empty(queue);
        bins::take(kernel, queue, &mut 0, |_, _, _| true);
        trace::discard(kernel, queue);
        queue.hand_over(&store.account.drained);
        queue.cursor.in_hand = staged;
        losses::settle(kernel, queue, &mut losses::Nobody);
        queue.cursor.discards = queue.cursor.discards.wrapping_add(1);
        self.restart();
    }
}
