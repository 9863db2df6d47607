//! Writes a made-up traced capture for `cargo xtask bench schedule`: `busy-trace EVENTS FILE`.
//!
//! On each of four CPUs, sixteen trios of tasks take turns at a priority inversion, so that every
//! part of the analysis has work to do. A sample comes with every tenth event.

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context as _, Result};
use prof_user::capture::{
    Context, Event, Happening, Header, Leaving, Object, Record, Runner, Sample, Section, Segment,
    Sink, Space, Stack, TaskId, Totals, Trace,
};
use prof_user::render::export::native::Writer;

const CPUS: u64 = 4;
const TRIOS: u64 = 16;
/// How many rounds one CPU's turn on the line holds.
const TURN: u64 = 10;

fn stack(place: u64) -> Stack {
    let mut stack = Stack::default();
    let addresses = [0x1000 + 4 * place, 0x8000 + place % 7 * 64, 0x9000, 0x9100, 0x9200];
    stack.push(Segment::plain(Space::Kernel, &addresses));
    stack
}

fn round(trio: u64, stack: &Stack) -> [Happening<'_>; 20] {
    let task = |priority: u8| TaskId { tid: 3 * trio + u64::from(priority), serial: None };
    let switch = |priority, left| Happening::Switch {
        next: Runner { task: task(priority), idle: false, priority: Some(priority) },
        left,
    };
    let wake = |priority, by| Happening::Wake { task: task(priority), by };
    let lock = Object { id: 0x2000_0000 + 64 * trio, name: "" };
    let tick = Object { id: 15, name: "tick" };
    let sleep = Happening::Wait { object: Object { id: 0, name: "" }, stack: None };
    [
        switch(1, Leaving::Blocked),
        Happening::Acquire(lock),
        Happening::Enter(tick),
        wake(2, Context::Interrupt),
        wake(3, Context::Interrupt),
        Happening::Exit,
        switch(3, Leaving::Preempted),
        Happening::Begin { name: "frame", deadline_ns: Some(150_000) },
        Happening::Wait { object: lock, stack: Some(stack) },
        switch(2, Leaving::Blocked),
        sleep,
        switch(1, Leaving::Blocked),
        Happening::Release(lock),
        wake(3, Context::Task),
        switch(3, Leaving::Preempted),
        Happening::Acquire(lock),
        Happening::Release(lock),
        Happening::End { name: "frame" },
        Happening::Mark("done"),
        sleep,
    ]
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut argument = || arguments.next().context("usage: busy-trace EVENTS FILE");
    let wanted: u64 = argument()?.parse()?;
    let mut writer = Writer::new(BufWriter::new(File::create(argument()?)?));
    writer.record(Record::Header(&Header::default()));
    let events = vec![Event::configured(kernel_prof::abi::KIND_TIMED, 0, 100)];
    writer.record(Record::Section(&Section { id: 0, events, randomised: Some(true) }));
    let (mut clocks, mut written, mut random) = ([0; CPUS as usize], 0, 1_u64);
    for number in 0.. {
        let cpu = number / TURN % CPUS;
        if written >= wanted && number % (TURN * CPUS) == 0 {
            break;
        }
        let (trio, mut tid) = (cpu * TRIOS + number / (TURN * CPUS) % TRIOS, None);
        for what in round(trio, &stack(trio)) {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            clocks[cpu as usize] += 1 + (random >> 33) % 20_000;
            let (time_ns, cpu) = (clocks[cpu as usize], cpu as u32);
            writer.record(Record::Trace(Trace { time_ns, cpu, what }));
            written += 1;
            if let Happening::Switch { next, .. } = what {
                tid = Some(next.task.tid);
            }
            if written % 10 == 0 {
                let (time_ns, cpu, stack) = (Some(time_ns), Some(cpu), stack(random >> 56));
                writer.record(Record::Sample(&Sample {
                    time_ns,
                    cpu,
                    tid,
                    stack,
                    ..Sample::default()
                }));
            }
        }
    }
    writer.record(Record::End(Totals::default()));
    writer.finish()?;
    Ok(())
}
