//! The layout of every record but the sample. The target and `prof` both write through these.

use super::{CANARY, Frame, TRACED_VERSION, VERSION, kind};

/// The start of a key frame: all that a reader who joins here needs.
#[derive(Clone, Copy, Default)]
pub struct Header<'a> {
    pub is_traced: bool,
    /// [`header_flag`](super::header_flag) bits.
    pub flags: u64,
    pub arch: u64,
    pub cpus: u64,
    pub clock_hz: u64,
    pub time_shift: u64,
    pub timer: u64,
    pub path_slots: u64,
    pub anchor: u64,
    /// Its start, its length and its checksum. The length is 0 while the checksum is unknown.
    pub code: [u64; 3],
    pub delivered: u64,
    pub lost: u64,
    pub build_id: &'a [u8],
    /// Empty for [`ANCHOR_SYMBOL`](super::ANCHOR_SYMBOL).
    pub anchor_symbol: &'a [u8],
}

/// One stretch of a task's life.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Task {
    pub serial: u64,
    pub life: u64,
    pub space: u64,
    /// [`task_flag`](super::task_flag) bits.
    pub flags: u64,
    pub id: u64,
    pub process: u64,
    pub parent: u64,
    pub began_at: u64,
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Mapping {
    pub space: u64,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    /// [`mapping_flag`](super::mapping_flag) bits.
    pub flags: u64,
}

/// Samples that were due, and that nothing stands for.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Loss {
    pub cpu: u64,
    /// A [`loss_cause`](super::loss_cause).
    pub cause: u64,
    pub count: u64,
    /// [`loss_flag`](super::loss_flag) bits.
    pub flags: u64,
    pub task: u64,
    pub serial: u64,
}

/// A stream's account.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Totals {
    pub taken: u64,
    pub delivered: u64,
    pub lost: u64,
    pub filtered: u64,
    /// Task and mapping records that found no room.
    pub dropped: u64,
}

#[inline(always)]
fn numbers<T: bytemuck::Pod>(record: &T) -> &[u64] {
    bytemuck::must_cast_slice(core::slice::from_ref(record))
}

impl Frame<'_> {
    #[inline(always)]
    pub fn header(&mut self, header: &Header<'_>) {
        let has_symbol = !header.anchor_symbol.is_empty();
        self.begin_with(kind::HEADER, 14, 2 + usize::from(has_symbol));
        self.number(if header.is_traced { TRACED_VERSION } else { VERSION });
        self.number(header.flags);
        self.number(header.arch);
        self.number(header.cpus);
        self.number(header.clock_hz);
        self.number(header.time_shift);
        self.number(header.timer);
        self.number(header.path_slots);
        self.number(header.anchor);
        self.number(header.code[0]);
        self.number(header.code[1]);
        self.number(header.code[2]);
        self.number(header.delivered);
        self.number(header.lost);
        self.string(CANARY);
        self.string(header.build_id);
        if has_symbol {
            self.string(header.anchor_symbol);
        }
    }

    #[inline(always)]
    pub fn section(&mut self, session: u32, id: u32, flags: u32) {
        self.begin(kind::SECTION, &[session.into(), id.into(), flags.into()], 0);
    }

    /// One of the section's events. Only those of converted captures have a name.
    #[inline(always)]
    pub fn event(&mut self, [event_kind, id, period]: [u64; 3], name: Option<&[u8]>) {
        self.begin(kind::EVENT, &[event_kind, id, period], name.is_some().into());
        name.inspect(|name| self.string(name));
    }

    #[inline(always)]
    pub fn task(&mut self, task: &Task, name: &[u8]) {
        self.begin(kind::TASK, numbers(task), 1);
        self.string(name);
    }

    /// `text` has a NUL after each argument.
    #[inline(always)]
    pub fn arguments(&mut self, serial: u64, text: &[u8]) {
        self.begin(kind::ARGUMENTS, &[serial], 1);
        self.string(text);
    }

    #[inline(always)]
    pub fn mapping(&mut self, mapping: &Mapping, path: &[u8], build_id: &[u8]) {
        self.begin(kind::MAPPING, numbers(mapping), 2);
        self.string(path);
        self.string(build_id);
    }

    #[inline(always)]
    pub fn loss(&mut self, loss: &Loss) {
        self.begin(kind::LOSS, numbers(loss), 0);
    }

    /// Ticks that a filling ring skipped. The CPU's last sample stands for them: for all if they
    /// are `trailing`, and otherwise for half, and its next sample for the rest.
    #[inline(always)]
    pub fn skipped(&mut self, cpu: u64, count: u64, trailing: bool) {
        self.begin(kind::SKIPPED, &[count, cpu, trailing.into()], 0);
    }

    /// The [`Context`](crate::Context) of the samples from here on.
    #[inline(always)]
    pub(super) fn context(&mut self, context: u8) {
        self.begin(kind::CONTEXT, &[context.into()], 0);
    }

    /// A histogram's counter for the 2<sup>`shift`</sup> bytes at `address`.
    #[inline(always)]
    pub fn bin(&mut self, address: u64, shift: u32, count: u32, flags: u64) {
        self.begin(kind::BIN, &[address, shift.into(), count.into(), flags], 0);
    }

    /// Opens a record with one string, whose `length` bytes the caller writes.
    #[inline(always)]
    pub fn begin_bytes(&mut self, kind: u8, numbers: &[u64], length: usize) {
        self.begin(kind, numbers, 1);
        self.number(length as u64);
    }

    #[inline(always)]
    pub fn end(&mut self, totals: &Totals) {
        self.begin(kind::END, numbers(totals), 0);
    }
}
