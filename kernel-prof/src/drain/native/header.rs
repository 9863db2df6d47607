//! The start of a key frame: all that a reader who joins here needs.

use super::Writer;
use crate::abi::KIND_TIMED;
use crate::format::records::Header;
use crate::format::{Frame, anchor, header_flag, section_flag};
use crate::kernel::Kernel;
use crate::store::{Section, Storage};

/// The checksum of the kernel's code. It is taken a slice at each call of the reader: at once it
/// would hold up a microcontroller for half a second.
pub(super) struct Identity {
    /// How many bytes it covers so far.
    covered: usize,
    checksum: u32,
}

impl Identity {
    /// A slice has this many bytes or, without a budget, one of these parts of the code if that is
    /// more. A large machine reads all of it in milliseconds.
    const SLICE: usize = 512;
    const PARTS: usize = if cfg!(target_pointer_width = "64") { 1 } else { 8 };

    /// Reads another slice, and says whether that was the last.
    #[inline]
    pub(super) fn advance<K: Kernel>(&mut self, kernel: &K) -> bool {
        let Some(code) = kernel.code() else { return false };
        let most = Self::SLICE.max(if kernel.pump_budget().is_none() {
            code.length / Self::PARTS
        } else {
            0
        });
        let size = code.length.saturating_sub(self.covered).min(most);
        let Some(slice) = code.part(code.start.wrapping_add(self.covered), size) else {
            return false;
        };
        self.checksum = slice.checksum(self.checksum);
        self.covered += size;
        self.covered == code.length
    }

    #[inline]
    pub(super) fn is_known<K: Kernel>(&self, kernel: &K) -> bool {
        kernel.code().is_none_or(|code| self.covered >= code.length)
    }
}

/// Writes the header and the section.
#[inline(never)]
pub(super) fn write<K: Kernel, S: Storage>(
    writer: &mut Writer<'_, K, S>,
    frame: &mut Frame<'_>,
    is_first: bool,
) {
    let (kernel, store, so_far) = (writer.kernel, writer.queue.store, writer.so_far());
    let (stream, section) = (&mut *writer.stream, &writer.queue.cursor.section);
    let is_randomized = store.lanes().any(|(_, lane)| lane.cpu.random.get() != 0);
    let trace = kernel.trace().filter(|_| section.has(section_flag::TRACED));
    trace.inspect(|trace| trace.reset_encoder());
    stream.time_shift = time_shift(kernel.clock_hz(), section, is_randomized && trace.is_none());
    let code = kernel.code().filter(|_| stream.identity.is_known(kernel));
    let (start, length) = code.map_or((0, 0), |code| (code.start, code.length));
    frame.header(&Header {
        is_traced: trace.is_some(),
        flags: if is_first { header_flag::STREAM_START } else { 0 }
            | if is_randomized { header_flag::RANDOMIZED } else { 0 },
        arch: K::ARCH as u64,
        cpus: store.memory.cpus() as u64,
        clock_hz: kernel.clock_hz(),
        time_shift: stream.time_shift.into(),
        timer: kernel.timer() as u64,
        path_slots: store.memory.tables().paths.len() as u64,
        anchor: anchor() as u64,
        code: [start as u64, length as u64, stream.identity.checksum.into()],
        delivered: so_far.taken_out as u64,
        lost: so_far.lost as u64,
        build_id: kernel.build_id(),
        anchor_symbol: &[],
    });
    frame.section(section.number, section.id, section.flags);
    for event in section.events() {
        frame.event([event.kind.into(), event.id.into(), event.period.into()], None);
    }
}

/// Time goes out in units of at most a microsecond, found without a division. Of a tick that was
/// drawn at random from a millisecond or more, and need not be placed among trace events, 32
/// microseconds say enough.
#[inline(always)]
fn time_shift(clock_hz: u64, section: &Section, may_be_coarse: bool) -> u8 {
    let is_coarse = may_be_coarse
        && !section.has(section_flag::FIXED_INTERVAL)
        && matches!(section.events(), [only] if only.kind == KIND_TIMED && only.period >= 1000);
    let (mut unit_hz, mut shift) = (clock_hz, 0);
    while shift < 31 && unit_hz >= if is_coarse { 62_500 } else { 2_000_000 } {
        (unit_hz, shift) = (unit_hz >> 1, shift + 1);
    }
    shift
}
