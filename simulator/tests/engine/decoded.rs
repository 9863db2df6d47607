//! Everything that the decoder says of a capture, kept for a test to look at.

use std::collections::BTreeMap;

use prof_user::capture::{
    Bin, Damage, Happening, Header, Loss, Mapping, Record, Sample, Section, Sink, Stack, Task,
    Totals, TraceGap,
};
use prof_user::decode::Decoder;
use prof_user::decode::native::NativeDecoder;

#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub header: Header,
    pub samples: Vec<Sample>,
    /// The section of each sample.
    pub sections: Vec<Section>,
    pub stand_ins: Vec<Sample>,
    pub lost: Vec<Loss>,
    pub bins: Vec<Bin>,
    pub tasks: BTreeMap<u64, Task>,
    pub arguments: BTreeMap<u64, Vec<String>>,
    pub mappings: Vec<Mapping>,
    /// How many samples came before each loss, and its size.
    pub losses: Vec<(usize, u64)>,
    pub damage: Vec<Damage>,
    pub ends: Vec<Totals>,
    pub console: Vec<u8>,
    pub unknown: Vec<u32>,
    pub trace: Vec<Traced>,
    /// The section's id of each event.
    pub event_sections: Vec<u32>,
    section: Section,
}

#[derive(Debug, PartialEq)]
pub enum Traced {
    /// `what` is as `Debug` prints it, without its stack.
    Event {
        time_ns: u64,
        cpu: u32,
        what: String,
        deadline_ns: Option<u64>,
        frames: Vec<u64>,
    },
    Gap(TraceGap),
}

impl Traced {
    pub fn event(time_ns: u64, cpu: u32, what: Happening<'_>, frames: Vec<u64>) -> Self {
        let deadline_ns =
            if let Happening::Begin { deadline_ns, .. } = what { deadline_ns } else { None };
        Self::Event { time_ns, cpu, what: format!("{what:?}"), deadline_ns, frames }
    }
}

impl Decoded {
    pub fn new(bytes: &[u8]) -> Self {
        Self::in_chunks([bytes])
    }

    pub fn in_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let (mut decoded, mut decoder) = (Self::default(), NativeDecoder::default());
        chunks.into_iter().for_each(|chunk| decoder.feed(chunk, &mut decoded).unwrap());
        decoder.finish(&mut decoded).unwrap();
        decoded
    }

    /// Of a raw dump or an ELF core.
    pub fn of_dump(bytes: &[u8]) -> Result<Self, String> {
        let mut decoded = Self::default();
        let read = prof_user::decode::memory::read(bytes, &mut decoded);
        read.map(|()| decoded).map_err(|error| error.to_string())
    }

    /// Of a capture that must be whole, and must add up.
    pub fn clean(bytes: &[u8]) -> Self {
        let decoded = Self::new(bytes);
        assert_eq!(decoded.damage, []);
        assert!(!decoded.ends.is_empty(), "the stream has no end");
        for end in &decoded.ends {
            assert_eq!(end.taken, end.delivered + end.lost + end.filtered, "{end:?}");
        }
        let hits: u64 = decoded.bins.iter().map(|bin| bin.count).sum();
        assert_eq!(decoded.total(|end| end.delivered), decoded.samples.len() as u64 + hits);
        assert_eq!(
            decoded.total(|end| end.lost),
            decoded.losses.iter().map(|loss| loss.1).sum::<u64>()
                + decoded.stand_ins.iter().map(|sample| u64::from(sample.weight)).sum::<u64>()
        );
        decoded
    }

    pub fn total(&self, field: impl Fn(&Totals) -> u64) -> u64 {
        self.ends.iter().map(field).sum()
    }

    pub fn damaged(&self) -> u64 {
        self.damage.iter().filter_map(|damage| damage.samples).sum()
    }

    pub fn console(&self) -> String {
        String::from_utf8_lossy(&self.console).into_owned()
    }

    pub fn event_times(&self) -> Vec<u64> {
        let time = |traced: &Traced| {
            if let Traced::Event { time_ns, .. } = traced { Some(*time_ns) } else { None }
        };
        self.trace.iter().filter_map(time).collect()
    }

    pub fn pcs(&self) -> Vec<u64> {
        self.samples.iter().map(|sample| frames(sample)[0]).collect()
    }

    pub fn task_of(&self, sample: usize) -> Option<&Task> {
        self.tasks.get(&self.samples[sample].serial?)
    }

    /// The files that a sample's task had mapped, in order.
    pub fn files_of(&self, sample: usize) -> Vec<&str> {
        let space = self.task_of(sample).map(|task| task.space);
        let mappings = self.mappings.iter().filter(|mapping| mapping.space == space);
        let mut files: Vec<&str> = mappings.map(|mapping| mapping.path.as_str()).collect();
        files.sort_unstable();
        files
    }
}

pub fn frames(sample: &Sample) -> Vec<u64> {
    addresses(&sample.stack)
}

fn addresses(stack: &Stack) -> Vec<u64> {
    stack.segments().flat_map(|segment| segment.addresses).copied().collect()
}

impl Sink for Decoded {
    fn record(&mut self, record: Record<'_>) {
        match record {
            Record::Restart | Record::Remark(_) => {}
            Record::Trace(trace) => {
                let (what, frames) = match trace.what {
                    Happening::Wait { object, stack: Some(stack) } => {
                        (Happening::Wait { object, stack: None }, addresses(stack))
                    }
                    what => (what, Vec::new()),
                };
                self.trace.push(Traced::event(trace.time_ns, trace.cpu, what, frames));
                self.event_sections.push(self.section.id);
            }
            Record::TraceGap(gap) => self.trace.push(Traced::Gap(gap)),
            Record::Header(header) => self.header = header.clone(),
            Record::Section(section) => self.section = section.clone(),
            Record::Sample(sample) if sample.stands_in => self.stand_ins.push(sample.clone()),
            Record::Sample(sample) => {
                self.samples.push(sample.clone());
                self.sections.push(self.section.clone());
            }
            Record::Bin(bin) => self.bins.push(bin),
            Record::Task(task) => drop(self.tasks.insert(task.serial, task.clone())),
            Record::Arguments { serial, arguments } => {
                self.arguments.insert(serial, arguments.to_vec());
            }
            Record::Mapping(mapping) if self.mappings.contains(mapping) => {}
            Record::Mapping(mapping) => self.mappings.push(mapping.clone()),
            Record::Loss(loss) => {
                self.losses.push((self.samples.len(), loss.samples));
                self.lost.push(loss);
            }
            Record::Damage(damage) => self.damage.push(damage.clone()),
            Record::End(totals) => self.ends.push(totals),
            Record::Console(text) => self.console.extend_from_slice(text),
            Record::Unknown { kind, .. } => self.unknown.push(kind),
        }
    }
}
