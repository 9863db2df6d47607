//! The bodies of perf records, with the fields that perfdump knows. Bytes after them are ignored.

use super::file::Counter;

// Bits of `sample_type`, from Linux's perf_event.h.
const IP: u64 = 0x1;
pub const TID: u64 = 0x2;
pub const TIME: u64 = 0x4;
const ADDR: u64 = 0x8;
const READ: u64 = 0x10;
const CALLCHAIN: u64 = 0x20;
const ID: u64 = 0x40;
const CPU: u64 = 0x80;
const PERIOD: u64 = 0x100;
const STREAM_ID: u64 = 0x200;
const RAW: u64 = 0x400;

// Bits of `read_format`.
const TIME_ENABLED: u64 = 1;
const TIME_RUNNING: u64 = 2;
const COUNTER_ID: u64 = 4;
const GROUP: u64 = 8;

/// Little-endian integers, taken from the front. Each method gives `None` if the bytes run out.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn pair(&mut self) -> Option<[u32; 2]> {
        Some([self.u32()?, self.u32()?])
    }

    pub fn u64s<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut values = [0; N];
        for value in &mut values {
            *value = self.u64()?;
        }
        Some(values)
    }

    /// A field that exists only if `bits` is not zero.
    fn when<T>(
        &mut self,
        bits: u64,
        field: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Option<T>> {
        if bits == 0 { Some(None) } else { field(self).map(Some) }
    }

    fn c_string(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

#[derive(Debug)]
pub enum Body<'a> {
    Mmap { pid: u32, tid: u32, address: u64, length: u64, offset: u64, file: &'a [u8] },
    Lost { id: u64, lost: u64 },
    Comm { pid: u32, tid: u32, name: &'a [u8] },
    Exit(Family),
    Throttle { on: bool, time: u64, id: u64, stream_id: u64 },
    Fork(Family),
    Read { pid: u32, tid: u32, values: Values },
    Sample(Sample),
    Unknown { kind: u32, bytes: &'a [u8] },
}

#[derive(Debug)]
pub struct Family {
    pub pid: u32,
    pub parent_pid: u32,
    pub tid: u32,
    pub parent_tid: u32,
    pub time: u64,
}

/// What reading the counters gave.
#[derive(Debug)]
pub struct Values {
    pub is_group: bool,
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    /// Each value and its id. Exactly one unless `is_group`.
    pub counters: Vec<(u64, Option<u64>)>,
}

#[derive(Debug)]
pub struct Sample {
    pub ip: Option<u64>,
    /// The pid, then the tid.
    pub task: Option<[u32; 2]>,
    pub time: Option<u64>,
    pub address: Option<u64>,
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    /// The CPU, then a reserved word.
    pub cpu: Option<[u32; 2]>,
    pub period: Option<u64>,
    pub values: Option<Values>,
    pub chain: Option<Vec<u64>>,
    pub has_raw: bool,
}

impl<'a> Body<'a> {
    /// `None` if `bytes` is too short.
    pub fn parse(kind: u32, bytes: &'a [u8], layout: &Counter) -> Option<Self> {
        let mut fields = Fields(bytes);
        Some(match kind {
            1 => {
                let ([pid, tid], [address, length, offset]) = (fields.pair()?, fields.u64s()?);
                Self::Mmap { pid, tid, address, length, offset, file: fields.c_string() }
            }
            2 => Self::Lost { id: fields.u64()?, lost: fields.u64()? },
            3 => Self::Comm { pid: fields.u32()?, tid: fields.u32()?, name: fields.c_string() },
            4 => Self::Exit(Family::parse(&mut fields)?),
            5 | 6 => {
                let [time, id, stream_id] = fields.u64s()?;
                Self::Throttle { on: kind == 5, time, id, stream_id }
            }
            7 => Self::Fork(Family::parse(&mut fields)?),
            8 => {
                let [pid, tid] = fields.pair()?;
                Self::Read { pid, tid, values: Values::parse(&mut fields, layout.read_format)? }
            }
            9 => Self::Sample(Sample::parse(&mut fields, layout)?),
            _ => Self::Unknown { kind, bytes },
        })
    }
}

impl Family {
    fn parse(fields: &mut Fields) -> Option<Self> {
        let ([pid, parent_pid], [tid, parent_tid]) = (fields.pair()?, fields.pair()?);
        Some(Self { pid, parent_pid, tid, parent_tid, time: fields.u64()? })
    }
}

impl Values {
    fn parse(fields: &mut Fields, format: u64) -> Option<Self> {
        let is_group = format & GROUP != 0;
        let count_or_value = fields.u64()?;
        let time_enabled = fields.when(format & TIME_ENABLED, Fields::u64)?;
        let time_running = fields.when(format & TIME_RUNNING, Fields::u64)?;
        let counters = (0..if is_group { count_or_value } else { 1 }).map(|_| {
            let value = if is_group { fields.u64()? } else { count_or_value };
            Some((value, fields.when(format & COUNTER_ID, Fields::u64)?))
        });
        Some(Self {
            is_group,
            time_enabled,
            time_running,
            counters: counters.collect::<Option<_>>()?,
        })
    }
}

impl Sample {
    /// The fields are read in the order in which they are written here, which is the file's.
    fn parse(fields: &mut Fields, layout: &Counter) -> Option<Self> {
        let bits = layout.sample_type;
        Some(Self {
            ip: fields.when(bits & IP, Fields::u64)?,
            task: fields.when(bits & TID, Fields::pair)?,
            time: fields.when(bits & TIME, Fields::u64)?,
            address: fields.when(bits & ADDR, Fields::u64)?,
            id: fields.when(bits & ID, Fields::u64)?,
            stream_id: fields.when(bits & STREAM_ID, Fields::u64)?,
            cpu: fields.when(bits & CPU, Fields::pair)?,
            period: fields.when(bits & PERIOD, Fields::u64)?,
            values: fields.when(bits & READ, |fields| Values::parse(fields, layout.read_format))?,
            chain: fields.when(bits & CALLCHAIN, |fields| {
                (0..fields.u64()?).map(|_| fields.u64()).collect()
            })?,
            has_raw: bits & RAW != 0,
        })
    }
}
