//! The records that every reader yields, as text or as CSV.

use std::fmt::Display;
use std::io::{self, Write};

use crate::capture::{
    Bin, Context, Event, Happening, Header, Mapping, Object, Period, Record, Runner, Sample,
    Segment, Space, Task, TaskId, Trace,
};
use crate::terminal::printable;

/// One line of `name: value` pairs, which leaves out what the format does not carry.
struct Line(String);

impl Line {
    fn new(kind: &str) -> Self {
        Self(kind.to_owned())
    }

    fn field(mut self, name: &str, value: impl Display) -> Self {
        self.0 += &format!(" {name}: {value}");
        self
    }

    fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    fn flag(mut self, name: &str, is_set: bool) -> Self {
        if is_set {
            self.0 += &format!(" {name}");
        }
        self
    }

    fn write(self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.0))
    }
}

fn hex_bytes(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn hex(address: u64) -> String {
    format!("{address:#x}")
}

fn addresses<'a>(all: impl IntoIterator<Item = &'a u64>) -> String {
    all.into_iter().copied().map(hex).collect::<Vec<_>>().join(" ")
}

fn mode(space: Space) -> &'static str {
    match space {
        Space::Kernel => "kernel",
        Space::User => "user",
    }
}

/// Remembers the current section, whose events the samples refer to by number.
#[derive(Debug, Default)]
pub struct Dumper {
    section: u32,
    events: Vec<Event>,
}

impl Dumper {
    pub const CSV_HEADING: &str =
        "section,event,time,cpu,pid,tid,weight,mode,idle,masked,late,stack";

    fn note_section(&mut self, record: Record<'_>) {
        if let Record::Section(section) = record {
            self.section = section.id;
            self.events.clone_from(&section.events);
        }
    }

    fn event_name(&self, event: usize) -> Option<&str> {
        self.events.get(event).map(|event| event.name.as_str())
    }

    pub fn write_text(&mut self, record: Record<'_>, out: &mut dyn Write) -> io::Result<()> {
        self.note_section(record);
        let line = match record {
            Record::Restart => Line::new("[RESTART]"),
            Record::Header(header) => header_line(header),
            Record::Section(section) => {
                let line = Line::new("[SECTION]").field("id", section.id);
                line.maybe("randomised", section.randomised).write(out)?;
                return section.events.iter().try_for_each(|event| event_line(event).write(out));
            }
            Record::Sample(sample) => {
                self.sample_line(sample).write(out)?;
                return sample.stack.segments().try_for_each(|part| segment_line(part).write(out));
            }
            Record::Bin(bin) => bin_line(bin),
            Record::Task(task) => task_line(task),
            Record::Arguments { serial, arguments } => Line::new("[ARGUMENTS]")
                .field("serial", serial)
                .field("argv", format_args!("{arguments:?}")),
            Record::Mapping(mapping) => mapping_line(mapping),
            Record::Loss(loss) => Line::new("[LOST]")
                .maybe("cpu", loss.cpu)
                .field("samples", loss.samples)
                .maybe("tid", loss.tid)
                .maybe("serial", loss.serial)
                .flag("idle", loss.idle),
            Record::Trace(trace) => {
                trace_line(trace).write(out)?;
                let Happening::Wait { stack: Some(stack), .. } = trace.what else { return Ok(()) };
                return stack.segments().try_for_each(|part| segment_line(part).write(out));
            }
            Record::TraceGap(gap) => {
                Line::new("[GAP]").maybe("cpu", gap.cpu).maybe("events", gap.lost)
            }
            Record::Damage(damage) => Line::new("[DAMAGE]")
                .field("offset", damage.offset)
                .maybe("samples", damage.samples)
                .field("cause", &damage.cause),
            Record::End(totals) => Line::new("[END]")
                .field("taken", totals.taken)
                .field("delivered", totals.delivered)
                .field("lost", totals.lost)
                .field("filtered", totals.filtered)
                .field("drained", totals.drained),
            Record::Remark(remark) => Line(format!("[REMARK] {}", remark.message)),
            Record::Console(text) => {
                let text = String::from_utf8_lossy(text);
                return text
                    .lines()
                    .try_for_each(|line| Line(format!("[CONSOLE] {line}")).write(out));
            }
            Record::Unknown { kind, bytes } => Line(format!("[UNKNOWN:{kind:#x}]"))
                .field("size", bytes.len())
                .maybe("bytes", hex_bytes(bytes)),
        };
        line.write(out)
    }

    fn sample_line(&self, sample: &Sample) -> Line {
        Line::new("[SAMPLE]")
            .maybe("event", self.event_name(sample.event))
            .maybe("time", sample.time_ns)
            .maybe("cpu", sample.cpu)
            .maybe("pid", sample.pid)
            .maybe("tid", sample.tid)
            .maybe("serial", sample.serial)
            .field("weight", sample.weight)
            .flag("idle", sample.idle)
            .flag("masked", sample.masked)
            .flag("late", sample.late)
            .flag("interrupt", sample.context == Context::Interrupt)
            .flag("switch", sample.context == Context::Switch)
            .flag("stands-in", sample.stands_in)
    }

    /// A row for each sample, and for each bin of a histogram, whose count is its weight.
    pub fn write_csv(&mut self, record: Record<'_>, out: &mut dyn Write) -> io::Result<()> {
        self.note_section(record);
        let from_bin;
        let (sample, weight) = match record {
            Record::Sample(sample) => (sample, sample.weight.into()),
            Record::Bin(bin) => {
                let mut sample = Sample { cpu: bin.cpu, ..Sample::default() };
                sample.stack.push(Segment::plain(bin.space, &[bin.address]));
                from_bin = sample;
                (&from_bin, bin.count)
            }
            _ => return Ok(()),
        };
        // Event names come from the capture, so only characters that need no quoting are kept.
        let is_plain = |character: char| character.is_alphanumeric() || "-_:./".contains(character);
        let event =
            self.event_name(sample.event).unwrap_or_default().replace(|c| !is_plain(c), "_");
        write!(out, "{},{event}", self.section)?;
        for value in [sample.time_ns, sample.cpu.map(u64::from), sample.pid, sample.tid] {
            write!(out, ",{}", value.map(|value| value.to_string()).unwrap_or_default())?;
        }
        let [idle, masked, late] = [sample.idle, sample.masked, sample.late].map(u8::from);
        let stack = addresses(sample.stack.segments().flat_map(|segment| segment.addresses));
        writeln!(out, ",{weight},{},{idle},{masked},{late},{stack}", mode(sample.stack.space()))
    }
}

fn header_line(header: &Header) -> Line {
    let code = header.code.as_ref();
    Line::new("[HEADER]")
        .maybe("arch", header.arch)
        .maybe("cpus", header.cpus)
        .maybe("clock_hz", header.clock_hz)
        .maybe("timer", header.timer.map(|timer| format!("{timer:?}")))
        .maybe(
            "anchor",
            header.anchor.as_ref().map(|at| format!("{}@{:#x}", at.symbol, at.address)),
        )
        .maybe("code", code.map(|code| format!("{:#x}-{:#x}", code.range.start, code.range.end)))
        .maybe("crc32", code.map(|code| format!("{:08x}", code.crc32)))
        .maybe("build_id", hex_bytes(&header.build_id))
        .flag("raw-times", header.raw_times)
}

fn event_line(event: &Event) -> Line {
    let period = match event.period {
        Period::Nanoseconds(period) => Some(format!("{period} ns")),
        Period::Events(period) => Some(period.to_string()),
        Period::Unknown => None,
    };
    Line::new(" ").field("event", &event.name).maybe("period", period)
}

fn segment_line(segment: Segment<'_>) -> Line {
    let hints = segment.hints.iter().any(Option::is_some);
    let hints = hints.then(|| segment.hints.map(|hint| hint.map_or("-".into(), hex)).join(" "));
    Line::new(" ")
        .field(mode(segment.space), addresses(segment.addresses))
        .maybe("hints", hints)
        .flag("from-return", segment.starts_at_return)
        .flag("by-table", segment.by_table)
        .field("end", segment.end)
}

fn trace_line(trace: Trace<'_>) -> Line {
    let line = |kind: &str| Line::new(kind).field("time", trace.time_ns).field("cpu", trace.cpu);
    let task = |line: Line, task: TaskId| line.field("tid", task.tid).maybe("serial", task.serial);
    let runner = |kind: &str, runner: Runner| {
        task(line(kind), runner.task).maybe("priority", runner.priority).flag("idle", runner.idle)
    };
    let object = |kind: &str, Object { id, name }: Object<'_>| {
        line(kind).field("id", hex(id)).maybe("name", Some(name).filter(|name| !name.is_empty()))
    };
    match trace.what {
        Happening::Running(running) => runner("[RUNNING]", running),
        Happening::Switch { next, left } => {
            runner("[SWITCH]", next).field("left", format_args!("{left:?}"))
        }
        Happening::Wake { task: woken, by } => {
            task(line("[WAKE]"), woken).field("by", format_args!("{by:?}"))
        }
        Happening::Wait { object: awaited, .. } => object("[WAIT]", awaited),
        Happening::Acquire(lock) => object("[ACQUIRE]", lock),
        Happening::Release(lock) => object("[RELEASE]", lock),
        Happening::Enter(interrupt) => object("[ENTER]", interrupt),
        Happening::Exit => line("[EXIT]"),
        Happening::Mark(name) => line("[MARK]").field("name", name),
        Happening::Begin { name, deadline_ns } => {
            line("[BEGIN]").maybe("deadline", deadline_ns).field("name", name)
        }
        Happening::End { name } => line("[FINISH]").field("name", name),
    }
}

fn bin_line(bin: Bin) -> Line {
    Line::new("[BIN]")
        .field(mode(bin.space), hex(bin.address))
        .field("size", bin.size)
        .maybe("cpu", bin.cpu)
        .field("count", bin.count)
        .flag("saturated", bin.saturated)
}

fn task_line(task: &Task) -> Line {
    Line::new("[TASK]")
        .field("serial", task.serial)
        .field("space", task.space)
        .maybe("pid", task.pid)
        .field("tid", task.tid)
        .maybe("parent", task.parent)
        .flag("executed", task.executed)
        .flag("exited", task.exited)
        .field("name", &task.name)
}

fn mapping_line(mapping: &Mapping) -> Line {
    Line::new("[MMAP]")
        .field("space", mapping.space.map_or("kernel".into(), |space| space.to_string()))
        .field("range", format_args!("{:#x}-{:#x}", mapping.range.start, mapping.range.end))
        .maybe("offset", mapping.offset.map(hex))
        .maybe("build_id", hex_bytes(&mapping.build_id))
        .field("file", &mapping.path)
}
