//! Trace events, from the kernel's calls to the host's records.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use kernel_prof::{Config, Context, Error, Leaving, Memory, Profiler, Task, Trace};
use prof_user::capture::{Happening, Object, Runner, TaskId};
use prof_user::decode::Decoder;
use prof_user::decode::native::NativeDecoder;
use prof_user::render::export::native::Writer;
use proptest::prelude::*;
use simulator::{Scene, Sim, pump};

use crate::decoded::{Decoded, Traced};
use crate::{capture, finish, seeded};

type Machine = Profiler<Sim, Memory<2, 1024, 256, 32>>;

const TRACED: Config<'_> = Config::timed(1000).traced();
/// The unit of events' times on a clock of nanoseconds.
const STEP: u64 = 64;

fn machine(cpus: usize, events: usize) -> Machine {
    let words = (0..Trace::words(cpus, events).unwrap()).map(|_| AtomicUsize::new(0)).collect();
    // SAFETY: the words are zero, and only the trace has them.
    let trace = unsafe { Trace::new(Vec::leak(words), cpus, events) }.unwrap();
    Machine::new(Sim { trace: Some(Box::leak(Box::new(trace))), ..Sim::default() })
}

fn started(events: usize) -> Machine {
    let profiler = machine(2, events);
    profiler.start(&TRACED).unwrap();
    profiler
}

/// Events that tell their number, as the deadline of a span.
fn count(profiler: &Machine, numbers: impl IntoIterator<Item = u32>) {
    Scene::empty()
        .during(|| numbers.into_iter().for_each(|it| profiler.tracer().begin("", Some(it))));
}

/// The numbers of such events, in runs that gaps part, each with the count of the gap before it.
fn runs(decoded: &Decoded) -> Vec<(Option<u64>, Vec<u32>)> {
    let mut runs = Vec::new();
    for traced in &decoded.trace {
        match traced {
            Traced::Gap(gap) => runs.push((gap.lost, Vec::new())),
            Traced::Event { deadline_ns: Some(ns), .. } => {
                runs.last_mut().unwrap().1.push((ns / 1000) as u32);
            }
            Traced::Event { .. } => {}
        }
    }
    runs
}

const TEXTS: [&str; 3] = ["frame", "frame \"<b>\"\u{1b}", ""];

/// Makes the `choice`th call, and says what the host should see and under which stack.
fn call(
    profiler: &Machine,
    choice: u8,
    subject: u16,
    scene: &Scene<'_>,
) -> (Happening<'static>, bool) {
    let (tracer, address) = (profiler.tracer(), usize::from(subject) * 8);
    let task = TaskId { tid: subject.into(), serial: (subject == 2).then_some(1) };
    let object = Object { id: address as u64, name: if subject == 1 { "bus" } else { "" } };
    let (name, priority) = (TEXTS[usize::from(subject) % 3], (choice > 20).then_some(choice));
    let left =
        [Leaving::Preempted, Leaving::Blocked, Leaving::Yielded, Leaving::Exited][address / 8 % 4];
    let expected = match choice % 11 {
        0 => {
            tracer.switch(Task::new(task.tid).with_idle(subject == 0), priority, left);
            Happening::Switch { next: Runner { task, idle: subject == 0, priority }, left }
        }
        1 => {
            (
                tracer.wake(task.tid, Context::Interrupt),
                Happening::Wake { task, by: Context::Interrupt },
            )
                .1
        }
        2 => (tracer.wait(address), Happening::Wait { object, stack: None }).1,
        3 => {
            (tracer.wait_at(address, &scene.contexts[0]), Happening::Wait { object, stack: None }).1
        }
        4 => (tracer.acquire(address), Happening::Acquire(object)).1,
        5 => (tracer.release(address), Happening::Release(object)).1,
        6 => {
            tracer.enter(address as u32);
            Happening::Enter(Object { name: if subject == 1 { "uart" } else { "" }, ..object })
        }
        7 => (tracer.exit(), Happening::Exit).1,
        8 => (tracer.mark(name), Happening::Mark(name)).1,
        9 => {
            tracer.begin(name, priority.map(u32::from));
            Happening::Begin { name, deadline_ns: priority.map(|us| u64::from(us) * 1000) }
        }
        _ => (tracer.end(name), Happening::End { name }).1,
    };
    (expected, choice % 11 == 3)
}

fn on_cpu(decoded: &Decoded, wanted: u32) -> Vec<&Traced> {
    let is_wanted = |traced: &&Traced| matches!(traced, Traced::Event { cpu, what, .. } if *cpu == wanted && !what.starts_with("Running"));
    decoded.trace.iter().filter(is_wanted).collect()
}

/// Makes the calls, among samples and pumps, and gives the stream and what each CPU should show.
fn play(calls: &[(u8, u16, u32)]) -> (Vec<u8>, [Vec<Traced>; 2]) {
    let (profiler, mut bytes) = (machine(2, 256), Vec::new());
    profiler.task_named(Task::new(2), b"task");
    profiler.tracer().name_object(8, "bus");
    profiler.tracer().name_interrupt(8, "uart");
    profiler.start(&TRACED).unwrap();
    let (mut expected, mut time) = ([Vec::new(), Vec::new()], 1 << 50);
    for (index, &(choice, subject, pause)) in calls.iter().enumerate() {
        time += u64::from(pause) * STEP;
        profiler.kernel().time.store(time, Relaxed);
        let (cpu, frames) =
            (pause as usize % 2, [0x2000 + usize::from(choice), 0x3000, usize::from(subject) + 1]);
        let scene = Scene::kernel(&frames).on(cpu);
        let (what, has_stack) = scene.during(|| call(&profiler, choice, subject, &scene));
        let frames = frames.iter().filter(|_| has_stack).map(|&frame| frame as u64).collect();
        expected[cpu].push(Traced::event(time, cpu as u32, what, frames));
        if index % 5 == 0 {
            scene.tick(&profiler);
        }
        if index % 40 == 0 {
            pump(&profiler, &mut bytes);
        }
    }
    bytes.extend(capture(&profiler));
    (bytes, expected)
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(6) })]

    /// More subjects than the dictionary holds, and more events than one key frame covers.
    #[test]
    fn any_events_arrive_as_they_were_made_also_through_an_export(
        calls in prop::collection::vec((any::<u8>(), prop_oneof![0..4_u16, 0..300_u16], 0..100_000_u32), 0..12_000),
    ) {
        let (bytes, expected) = play(&calls);
        let mut exported = Vec::new();
        let (mut writer, mut decoder) = (Writer::new(&mut exported), NativeDecoder::default());
        decoder.feed(&bytes, &mut writer).unwrap();
        writer.finish().unwrap();
        for decoded in [Decoded::clean(&bytes), Decoded::clean(&exported)] {
            prop_assert_eq!(decoded.samples.len(), calls.len().div_ceil(5));
            for (cpu, expected) in (0..).zip(&expected) {
                let seen = on_cpu(&decoded, cpu);
                seen.iter().zip(expected).for_each(|(&seen, expected)| assert_eq!(seen, expected));
                prop_assert_eq!(seen.len(), expected.len());
            }
        }
    }
}

#[test]
fn an_event_that_interrupts_another_is_kept_and_times_stay_in_order() {
    let profiler = started(64);
    count(&profiler, [0]);
    let interrupt = || {
        profiler.kernel().time.store(5 * STEP, Relaxed);
        count(&profiler, [1]);
        profiler.kernel().time.store(9 * STEP, Relaxed);
    };
    let scene = Scene::empty();
    scene.after_clock.set(Some(&interrupt));
    scene.during(|| profiler.tracer().begin("", Some(2)));
    // One more comes in the middle of a sample.
    let in_sample = || count(&profiler, [3]);
    let scene = Scene::kernel(&[1]);
    scene.interruption.set(Some(&in_sample));
    scene.tick(&profiler);
    let decoded = finish(&profiler);
    assert_eq!((runs(&decoded), decoded.samples.len()), (vec![(Some(0), vec![0, 1, 2, 3])], 1));
    assert_eq!(decoded.event_times(), [0, 0, 5, 9, 9].map(|steps| steps * STEP));
}

#[test]
fn a_full_ring_counts_what_it_loses_and_says_where_and_who_runs() {
    let (profiler, mut bytes) = (started(64), Vec::new());
    count(&profiler, 0..100);
    assert_eq!(profiler.kernel().half_full_calls.load(Relaxed), 1);
    pump(&profiler, &mut bytes);
    Scene::empty()
        .of(Task::new(9))
        .during(|| (100..170).for_each(|it| profiler.tracer().begin("", Some(it))));
    bytes.extend(capture(&profiler));
    // Each opening takes two slots.
    let decoded = Decoded::clean(&bytes);
    let expected = [(0, 0..62), (38, 100..162), (8, 0..0)];
    assert_eq!(runs(&decoded), expected.map(|(lost, kept)| (Some(lost), kept.collect())));
    let says = |traced: &Traced| matches!(traced, Traced::Event { what, .. } if what.starts_with("Running") && what.contains("tid: 9"));
    assert!(says(&decoded.trace[65]), "{:?}", decoded.trace[65]);
}

/// Threads that all claim CPU 0 meet in every order in which preempted tasks could.
#[test]
fn writers_that_preempt_each_other_lose_no_event_uncounted_or_unmarked() {
    const EACH: u32 = 100_000;
    let (profiler, is_done, mut bytes) = (started(64), AtomicBool::new(false), Vec::new());
    thread::scope(|tasks| {
        tasks.spawn(|| {
            while !is_done.load(Relaxed) {
                pump(&profiler, &mut bytes);
            }
        });
        let profiler = &profiler;
        let writers =
            [0, 1, 2].map(|it| tasks.spawn(move || count(profiler, it * EACH..(it + 1) * EACH)));
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        is_done.store(true, Relaxed);
    });
    bytes.extend(capture(&profiler));
    let mut accounted = 0;
    for (lost, numbers) in runs(&Decoded::clean(&bytes)) {
        accounted += lost.unwrap() + numbers.len() as u64;
        for writer in 0..3 {
            let own: Vec<u32> = numbers.iter().copied().filter(|it| it / EACH == writer).collect();
            assert!(own.windows(2).all(|pair| pair[1] == pair[0] + 1), "{own:?}");
        }
    }
    // The notes that open a ring are events too, if they are given up half-written.
    assert!((3 * EACH..3 * EACH + EACH / 100).contains(&(accounted as u32)), "{accounted}");
}

#[test]
fn each_session_keeps_its_own_events_and_an_untraced_one_has_none() {
    let profiler = started(256);
    count(&profiler, 0..3);
    for (config, numbers) in [(Config::timed(1000), 3..6), (TRACED.section(2), 6..9)] {
        profiler.stop().unwrap();
        count(&profiler, [99]);
        profiler.start(&config).unwrap();
        count(&profiler, numbers);
    }
    let decoded = finish(&profiler);
    assert_eq!(runs(&decoded), [vec![0, 1, 2], vec![], vec![6, 7, 8]].map(|run| (Some(0), run)));
    assert_eq!(decoded.event_sections, [0, 0, 0, 0, 2, 2, 2, 2]);

    profiler.start(&TRACED).unwrap();
    count(&profiler, 0..300);
    assert_eq!(
        (profiler.stop(), profiler.drain(), profiler.start(&TRACED)),
        (Ok(()), Ok(()), Ok(()))
    );
    count(&profiler, [7]);
    assert_eq!(runs(&finish(&profiler)), [(Some(0), vec![7])]);
}

#[test]
fn a_drain_that_waits_for_the_reader_spares_the_next_sessions_events() {
    let profiler = started(1024);
    count(&profiler, 0..200);
    let mut is_first = true;
    let pumped = profiler.pump(|_| {
        if std::mem::take(&mut is_first) {
            assert_eq!([profiler.stop(), profiler.drain(), profiler.start(&TRACED)], [Ok(()); 3]);
            count(&profiler, [7, 8]);
        }
    });
    assert_eq!(pumped, Ok(true));
    assert_eq!(runs(&finish(&profiler)), [(Some(0), vec![7, 8])]);
}

#[test]
fn a_trace_that_two_profilers_share_has_one_reader_at_a_time() {
    let profiler = started(1024);
    let other = Machine::new(Sim { trace: profiler.kernel().trace, ..Sim::default() });
    count(&profiler, 0..100);
    profiler.stop().unwrap();
    let (mut bytes, mut pieces) = (Vec::new(), 0);
    let mut write = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        pieces += 1;
        // By now the reader is among the events.
        if pieces == 3 {
            other.start(&TRACED).unwrap();
            assert_eq!([other.stop(), other.drain()], [Ok(()); 2]);
        }
    };
    while profiler.pump(&mut write) == Ok(true) {}
    assert_eq!(runs(&Decoded::clean(&bytes)), [(Some(0), (0..100).collect())]);
}

#[test]
fn a_trace_needs_a_ring_for_each_cpu_and_a_clock() {
    let no_clock = Machine::new(Sim {
        has_no_clock: true,
        trace: machine(2, 64).kernel().trace,
        ..Sim::default()
    });
    for profiler in [Machine::new(Sim::default()), machine(1, 64), no_clock] {
        assert_eq!(profiler.start(&TRACED), Err(Error::Unsupported));
    }
    assert_eq!(
        [(0, 64), (1, 32), (1, 100)].map(|(cpus, events)| Trace::words(cpus, events)),
        [None; 3]
    );
}

#[test]
fn a_line_too_slow_for_the_events_still_carries_every_sample() {
    let mut profiler = machine(2, 256);
    profiler = Machine::new(Sim {
        pump_budget: Some(200),
        trace: profiler.kernel().trace,
        ..Sim::default()
    });
    profiler.start(&TRACED).unwrap();
    let mut bytes = Vec::new();
    for round in 0..300 {
        count(&profiler, round * 100..(round + 1) * 100);
        (0..10).for_each(|pc| Scene::kernel(&[pc, 7]).tick(&profiler));
        profiler.pump(|chunk| bytes.extend_from_slice(chunk)).unwrap();
    }
    bytes.extend(capture(&profiler));
    let decoded = Decoded::clean(&bytes);
    let (runs, lost) = (runs(&decoded), decoded.total(|end| end.lost));
    assert_eq!((decoded.samples.len(), lost), (3000, 0));
    let lengths: Vec<usize> = runs.iter().map(|(_, numbers)| numbers.len()).collect();
    assert!(
        lengths.len() > 10 && lengths[..lengths.len() - 2].iter().all(|&length| length > 190),
        "{lengths:?}"
    );
    let accounted: u64 =
        runs.iter().map(|(lost, numbers)| lost.unwrap() + numbers.len() as u64).sum();
    assert_eq!(accounted, 30_000);
}

#[test]
fn a_damaged_frame_leaves_a_gap_and_events_go_on_at_the_next_key_frame() {
    let (profiler, mut bytes) = (started(256), Vec::new());
    for round in 0..200 {
        count(&profiler, round * 100..(round + 1) * 100);
        pump(&profiler, &mut bytes);
    }
    bytes.extend(capture(&profiler));
    let at = bytes.len() / 10;
    bytes.drain(at..at + 40);
    let runs = runs(&Decoded::new(&bytes));
    let [(Some(0), before), (None, after)] = &runs[..] else { panic!("{} runs", runs.len()) };
    assert_eq!(*before, (0..before.len() as u32).collect::<Vec<_>>());
    assert_eq!(*after, (8191..20_000).collect::<Vec<_>>());
}

#[test]
fn events_and_samples_agree_on_a_counter_that_wraps_also_during_a_gap() {
    let (profiler, mut bytes) = (started(64), Vec::new());
    let time = |index: u32| (3 << 30) + u64::from(index) * (1 << 20);
    for index in 0..12_000 {
        profiler.kernel().time.store(time(index) & 0xFFFF_FFFF, Relaxed);
        Scene::kernel(&[1]).tick(&profiler);
        // For more than a lap of the counter, the ring is full whenever an event comes.
        let is_flooded = (3000..8000).contains(&index);
        count(&profiler, std::iter::repeat_n(index, if is_flooded { 70 } else { 1 }));
        pump(&profiler, &mut bytes);
    }
    bytes.extend(capture(&profiler));
    let decoded = Decoded::clean(&bytes);
    assert_eq!(decoded.samples.last().unwrap().time_ns, Some(time(11_999)));
    for traced in &decoded.trace {
        if let Traced::Event { time_ns, deadline_ns: Some(ns), .. } = traced {
            assert_eq!(*time_ns, time((ns / 1000) as u32));
        }
    }
    assert_eq!(decoded.event_times().last(), Some(&time(11_999)));
}

#[test]
fn stacks_of_lost_waits_neither_clog_their_ring_nor_go_to_another_wait() {
    let (profiler, mut bytes) = (started(64), Vec::new());
    for round in 0..20 {
        for object in round * 100 + 1..(round + 1) * 100 {
            let scene = Scene::kernel(&[object, 0x2000, 0x3000]);
            scene.during(|| profiler.tracer().wait_at(object, &scene.contexts[0]));
        }
        pump(&profiler, &mut bytes);
    }
    bytes.extend(capture(&profiler));
    let mut latest = 0;
    for traced in Decoded::clean(&bytes).trace {
        if let Traced::Event { what, frames, .. } = traced
            && let Some(&pc) = frames.first()
        {
            assert!(what.contains(&format!("id: {pc},")), "{what} at {pc}");
            latest = pc;
        }
    }
    assert!(latest > 1900, "{latest}");
}

#[test]
fn a_reused_id_is_the_task_that_had_it_then_or_unknown_but_never_another() {
    let (profiler, mut bytes) = (started(256), Vec::new());
    let live = |id: u64| {
        profiler.task_created(Task::new(id), None);
        Scene::empty().during(|| profiler.tracer().wake(id, Context::Task));
        profiler.task_exited(id);
    };
    // Three lives are all in the table when their events are read. Of the next 100, 32 can be.
    (0..3).for_each(|_| live(5));
    profiler.finish().unwrap();
    pump(&profiler, &mut bytes);
    (0..100).for_each(|_| live(5));
    bytes.extend(capture(&profiler));
    let decoded = Decoded::clean(&bytes);
    let wake = |serial| {
        let task = TaskId { tid: 5, serial };
        Traced::event(0, 0, Happening::Wake { task, by: Context::Task }, Vec::new())
    };
    let seen = on_cpu(&decoded, 0);
    let known: Vec<u64> =
        (1..).zip(&seen).filter(|&(at, &seen)| *seen == wake(Some(at))).map(|it| it.0).collect();
    let unknown = seen.iter().filter(|&&seen| *seen == wake(None)).count();
    assert_eq!((&known[..3], known.len(), unknown), (&[1, 2, 3][..], 35, 68));
}

#[test]
fn a_renamed_object_has_each_name_in_its_time() {
    let (profiler, mut bytes) = (started(64), Vec::new());
    let tracer = profiler.tracer();
    for name in [Some("first"), Some("second"), None] {
        name.map_or_else(|| tracer.forget_object(8), |name| tracer.name_object(8, name));
        Scene::empty().during(|| (0..20).for_each(|_| tracer.acquire(8)));
        pump(&profiler, &mut bytes);
    }
    bytes.extend(capture(&profiler));
    let decoded = Decoded::clean(&bytes);
    let mut seen = on_cpu(&decoded, 0);
    seen.dedup();
    let acquire =
        |name| Traced::event(0, 0, Happening::Acquire(Object { id: 8, name }), Vec::new());
    assert_eq!(seen, ["first", "second", ""].map(acquire).each_ref());
}

/// The file was written from these calls, and never changes.
#[test]
fn a_capture_of_version_2_opens_whole() {
    let calls: Vec<_> =
        (0..66).map(|index| (index, u16::from(index) % 5, u32::from(index))).collect();
    let decoded = Decoded::clean(include_bytes!("../captures/version-2.prof"));
    assert_eq!((decoded.samples.len(), decoded.tasks.len()), (14, 1));
    for (cpu, expected) in (0..).zip(&play(&calls).1) {
        assert_eq!(on_cpu(&decoded, cpu), expected.iter().collect::<Vec<_>>());
    }
}
