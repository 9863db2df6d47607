//! From the fields of each kind of record to what they mean.

use kernel_prof::format::{
    ANCHOR_SYMBOL, FULL_BIN, TRACED_VERSION, bin_flag, event_kind, gap_flag, header_flag,
    loss_flag, mapping_flag, task_flag,
};

use super::fields::Fields;
use crate::capture::{
    Anchor, Arch, Bin, CodeHash, Context, Event, Header, Loss, Mapping, Period, Space, Task, Timer,
    TraceGap,
};

/// A header, with what only the decoder needs.
#[derive(Default)]
pub(super) struct Key {
    pub(super) header: Header,
    pub(super) is_traced: bool,
    pub(super) flags: u64,
    pub(super) time_shift: u64,
    pub(super) path_slots: u64,
    pub(super) anchor: u64,
    pub(super) delivered: u64,
    pub(super) lost: u64,
}

impl Key {
    pub(super) fn new(fields: &Fields<'_>, boot: Boot) -> Self {
        let [version, flags, arch, cpus, clock_hz, time_shift, timer, path_slots, rest @ ..] =
            fields.numbers;
        let [anchor, code_start, code_length, crc32, delivered, lost, ..] = rest;
        let symbol = Some(fields.text(2)).filter(|symbol| !symbol.is_empty());
        let symbol = symbol.unwrap_or_else(|| ANCHOR_SYMBOL.to_owned());
        let range = code_start..code_start.saturating_add(code_length);
        let has_timer = flags & header_flag::NO_TIMER == 0;
        let header = Header {
            arch: Arch::ALL.into_iter().find(|&known| known as u64 == arch),
            clock_hz: Some(clock_hz).filter(|&hz| hz != 0),
            raw_times: flags & header_flag::RAW_TIMES != 0,
            anchor: (anchor != 0).then_some(Anchor { symbol, address: anchor }),
            code: (code_length != 0).then_some(CodeHash { range, crc32: crc32 as u32 }),
            build_id: fields.strings[1].to_vec(),
            timer: Timer::ALL.into_iter().find(|&known| has_timer && known as u64 == timer),
            cpus: u32::try_from(cpus).ok().filter(|&cpus| cpus != 0),
            boot: boot.0,
            ..Header::default()
        };
        let is_traced = version == TRACED_VERSION;
        Self { header, is_traced, flags, time_shift, path_slots, anchor, delivered, lost }
    }

    pub(super) fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    pub(super) fn cpu(&self, number: u64) -> Option<u32> {
        u32::try_from(number).ok().filter(|_| !self.has(header_flag::NO_CPUS))
    }

    /// A time in the clock's ticks, converted if its rate is known.
    pub(super) fn nanoseconds(&self, ticks: u64) -> Option<u64> {
        match self.header.clock_hz {
            Some(hz) => Some((u128::from(ticks) * 1_000_000_000 / u128::from(hz)) as u64),
            None => self.header.raw_times.then_some(ticks),
        }
    }

    /// Addresses and counts wrap at the target's word size.
    pub(super) fn word_mask(&self) -> u64 {
        let is_narrow = self.header.arch.is_some_and(|arch| arch.word_size() == 4);
        if is_narrow { u32::MAX.into() } else { u64::MAX }
    }
}

pub(super) fn event(fields: &Fields<'_>) -> Event {
    let [kind, id, period, ..] = fields.numbers;
    let period = match kind {
        event_kind::OTHER_COUNTED | event_kind::OTHER_NANOSECONDS if period == 0 => Period::Unknown,
        event_kind::OTHER_COUNTED => Period::Events(period),
        event_kind::OTHER_NANOSECONDS => Period::Nanoseconds(period),
        _ => return Event::configured(kind as u32, id as u32, period),
    };
    Event { name: fields.text(0), period, code: None }
}

/// Serials and spaces are unique within one boot of the kernel, so each boot gets its own range.
#[derive(Clone, Copy, Default)]
pub(super) struct Boot(pub(super) u32);

impl Boot {
    pub(super) fn id(self, number: u64) -> u64 {
        u64::from(self.0) << 32 | number & u64::from(u32::MAX)
    }

    pub(super) fn task(self, fields: &Fields<'_>) -> Task {
        let [serial, life, space, flags, tid, pid, parent, ..] = fields.numbers;
        let has = |flag: u32| flags & u64::from(flag) != 0;
        Task {
            serial: self.id(serial),
            life: Some(self.id(life)),
            space: self.id(space),
            tid,
            pid: Some(pid),
            parent: has(task_flag::HAS_PARENT).then_some(parent),
            name: fields.text(0),
            executed: has(task_flag::EXECUTED),
            exited: has(task_flag::ENDED),
        }
    }

    pub(super) fn loss(self, fields: &Fields<'_>, key: &Key) -> Loss {
        let [cpu, _cause, samples, flags, tid, serial, ..] = fields.numbers;
        Loss {
            cpu: key.cpu(cpu),
            samples,
            tid: (flags & loss_flag::HAS_TASK != 0).then_some(tid),
            serial: (serial != 0).then(|| self.id(serial)),
            idle: flags & loss_flag::IDLE != 0,
        }
    }

    pub(super) fn mapping(self, fields: &Fields<'_>) -> Mapping {
        let [space, start, length, offset, flags, ..] = fields.numbers;
        Mapping {
            space: (flags & mapping_flag::KERNEL == 0).then_some(self.id(space)),
            range: start..start.saturating_add(length),
            offset: (flags & mapping_flag::FROM_LOAD_BASE == 0).then_some(offset),
            path: fields.text(0),
            build_id: fields.strings[1].to_vec(),
        }
    }
}

/// One that this version does not know is at least no task's.
pub(super) fn context(fields: &Fields<'_>) -> Context {
    let known = [Context::Task, Context::Interrupt];
    known.into_iter().find(|&known| known as u64 == fields.numbers[0]).unwrap_or(Context::Switch)
}

pub(super) fn trace_gap(fields: &Fields<'_>) -> TraceGap {
    let [cpu, lost, flags, ..] = fields.numbers;
    TraceGap {
        cpu: u32::try_from(cpu).ok().filter(|_| flags & gap_flag::EVERY_CPU == 0),
        lost: Some(lost).filter(|_| flags & gap_flag::UNCOUNTED == 0),
    }
}

pub(super) fn arguments(fields: &Fields<'_>) -> Vec<String> {
    fields.text(0).split_terminator('\0').map(str::to_owned).collect()
}

pub(super) fn bin(fields: &Fields<'_>) -> Bin {
    let [address, shift, count, flags, ..] = fields.numbers;
    Bin {
        address,
        size: 1 << shift.min(31),
        count: count.min(u32::MAX.into()),
        saturated: count >= FULL_BIN.into(),
        space: if flags & bin_flag::USER == 0 { Space::Kernel } else { Space::User },
        cpu: None,
    }
}
