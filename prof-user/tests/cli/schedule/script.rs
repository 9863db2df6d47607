//! Makes up traced captures from scripts.
//!
//! Steps are separated by commas or lines. Each is `[@CPU] MICROSECONDS VERB WORDS`. A task is
//! `NAME[#SERIAL][:PRIORITY]`, and the name makes its id; after a `?` it is not announced.
//! `sample` and `wait` end in the functions of a stack.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use prof_user::capture::{
    Context, Happening, Header, Leaving, Object, Record, Runner, Sample, Space, Stack, Task,
    TaskId, Totals, Trace, TraceGap,
};
use serde_json::Value;

use crate::capture::{Native, in_kernel, native, segment};
use crate::desk::Desk;
use crate::program::KERNEL;

const BOOT_NS: u64 = 7_000_000_000;

fn id(name: &str) -> u64 {
    1 + BuildHasherDefault::<DefaultHasher>::default().hash_one(name) % 1_000_000
}

/// An address, or a name after a `?`, gives an object without a name.
fn object(name: &str) -> Object<'_> {
    match name.strip_prefix('?') {
        _ if name == "time" => Object { id: 0, name: "" },
        _ if name.starts_with("0x") => {
            Object { id: u64::from_str_radix(&name[2..], 16).unwrap(), name: "" }
        }
        Some(name) => Object { id: id(name), name: "" },
        None => Object { id: id(name), name },
    }
}

fn runner(word: &str) -> (Runner, Option<Task>) {
    let (full, priority) =
        word.split_once(':').map_or((word, None), |it| (it.0, it.1.parse().ok()));
    let name = full.trim_start_matches('?').split('#').next().unwrap();
    let (tid, serial) = (id(name), (!full.starts_with('?')).then(|| id(full)));
    let record = serial.map(|serial| Task { serial, tid, name: full.into(), ..Task::default() });
    (Runner { task: TaskId { tid, serial }, idle: name == "idle", priority }, record)
}

struct Step<'a> {
    cpu: u32,
    time_ns: u64,
    words: Vec<&'a str>,
}

fn parse(step: &str) -> Option<Step<'_>> {
    let mut words = step.split(' ').filter(|word| !word.is_empty()).peekable();
    let cpu = words.next_if(|it| it.starts_with('@')).map_or(0, |it| it[1..].parse().unwrap());
    let time_ns = BOOT_NS + 1000 * words.next()?.parse::<u64>().unwrap();
    Some(Step { cpu, time_ns, words: words.collect() })
}

fn write_step(capture: &mut Native<'_>, &Step { cpu, time_ns, ref words }: &Step<'_>) {
    let mut announce = |word| {
        let (runner, record) = runner(word);
        record.inspect(|record| _ = capture.record(Record::Task(record)));
        runner
    };
    let mut stack = Stack::default();
    let what = match words[..] {
        ["sample", task, ref functions @ ..] => {
            let Runner { task, idle, .. } = announce(task);
            let (time_ns, cpu, tid, serial) =
                (Some(time_ns), Some(cpu), Some(task.tid), task.serial);
            let sample = Sample { time_ns, cpu, tid, serial, idle, ..in_kernel(functions) };
            capture.record(Record::Sample(&sample));
            return;
        }
        ["lose", count] => {
            let gap = TraceGap { cpu: Some(cpu), lost: count.parse().ok() };
            capture.record(Record::TraceGap(gap));
            return;
        }
        ["running", task] => Happening::Running(announce(task)),
        ["preempt", task] => Happening::Switch { next: announce(task), left: Leaving::Preempted },
        ["block", task] => Happening::Switch { next: announce(task), left: Leaving::Blocked },
        ["yield", task] => Happening::Switch { next: announce(task), left: Leaving::Yielded },
        ["die", task] => Happening::Switch { next: announce(task), left: Leaving::Exited },
        ["wake", task] => Happening::Wake { task: announce(task).task, by: Context::Task },
        ["irq-wake", task] => Happening::Wake { task: announce(task).task, by: Context::Interrupt },
        ["wait", name] => Happening::Wait { object: object(name), stack: None },
        ["wait", name, ref functions @ ..] => {
            let addresses = KERNEL.stack(functions, 0);
            stack.push(segment(Space::Kernel, &addresses));
            Happening::Wait { object: object(name), stack: Some(&stack) }
        }
        ["take", name] => Happening::Acquire(object(name)),
        ["give", name] => Happening::Release(object(name)),
        ["enter", name] => Happening::Enter(object(name)),
        ["exit"] => Happening::Exit,
        ["mark", name] => Happening::Mark(name),
        ["begin", name] => Happening::Begin { name, deadline_ns: None },
        ["begin", name, us] => {
            Happening::Begin { name, deadline_ns: Some(1000 * us.parse::<u64>().unwrap()) }
        }
        ["end", name] => Happening::End { name },
        _ => panic!("no such step: {words:?}"),
    };
    capture.record(Record::Trace(Trace { time_ns, cpu, what }));
}

/// The samples come first, and then each CPU's events in one turn, the last CPU first.
pub fn capture(script: &str) -> Vec<u8> {
    let mut turns: BTreeMap<_, Vec<Step<'_>>> = BTreeMap::new();
    for step in script.split([',', '\n']).filter_map(parse) {
        turns.entry((step.words[0] != "sample", !step.cpu)).or_default().push(step);
    }
    static HEADER: LazyLock<Header> = LazyLock::new(|| KERNEL.header(0));
    native(&HEADER, |capture| {
        turns.values().flatten().for_each(|step| write_step(capture, step));
        capture.record(Record::End(Totals::default()));
    })
}

pub fn desk(script: &str) -> Desk {
    Desk::new(&capture(script))
}

pub fn waits(script: &str) -> Value {
    desk(script).json("prof waits capture --elf kernel.elf --json")
}

pub fn latency(script: &str) -> Value {
    desk(script).json("prof latency capture --elf kernel.elf --json")
}

/// The element of a list that has this name.
#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

/// Some members of an object, with spaces between them. Times are in microseconds.
#[track_caller]
pub fn brief(object: &Value, members: &str) -> String {
    let member = |name: &str| match object.pointer(&format!("/{name}")) {
        Some(Value::Null) => "-".to_owned(),
        Some(Value::String(text)) => text.clone(),
        Some(ns @ Value::Number(_)) if name.ends_with("ns") => {
            (ns.as_f64().unwrap() / 1e3).to_string()
        }
        Some(other) => other.to_string(),
        None => panic!("no {name} in {object:#}"),
    };
    members.split(' ').map(member).collect::<Vec<_>>().join(" ")
}

/// The same of each element of a list.
#[track_caller]
pub fn briefs(list: &Value, members: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|object| brief(object, members)).collect()
}

/// `high` waits 9 ms for `bus`. For 6 of them `low` holds it and is ready, while `mid` runs.
pub const INVERSION: &str = "
    0 running idle, 0 sample idle main, 0 preempt low:1, 100 take bus
    1000 enter tick, 1000 wake high, 1010 exit, 1010 preempt high:3, 1010 begin frame 5000
    1100 wait bus unmask main, 1100 block low:1
    1500 sample low f main
    2000 enter tick, 2000 wake mid, 2010 exit, 2010 preempt mid:2
    3000 sample mid leaf mid main, 4000 sample mid leaf mid main, 5000 sample mid mid main
    6000 sample mid leaf mid main, 8010 wait time, 8010 block low:1
    9000 sample low f main
    10090 give bus, 10090 wake high, 10100 preempt high:3, 10100 take bus, 10300 give bus
    10510 end frame, 10510 wait time, 10510 block low:1, 11000 mark done";
