//! A traced capture in the page and in the timeline exports. `cargo xtask interop` has the viewers.

use prof_user::capture::{Context, Loss, Record, Sample};
use prof_user::capture::{Happening, Leaving, Object, Runner, TaskId, Trace, TraceGap};
use serde_json::{Value, json};

use crate::capture::{Native, in_kernel, native, of, task};
use crate::desk::Desk;
use crate::program::KERNEL;

const LOW: u64 = 1;
const MIDDLE: u64 = 2;
const HIGH: u64 = 3;
const NAMES: [&str; 3] = ["low", "<b>middle", "high"];
const BUS: Object<'_> = Object { id: 0x2000, name: "<i>bus" };

fn nanoseconds(milliseconds: u64) -> u64 {
    5_000_000_000 + milliseconds * 1_000_000
}

/// Its priority is its id.
fn runner(tid: u64) -> Runner {
    Runner { task: TaskId { tid, serial: Some(tid) }, idle: false, priority: Some(tid as u8) }
}

/// `high` wants a lock from 11 ms to 50 ms, for 30 of which its holder is kept off by `middle`.
/// Events are lost from 61 ms to 80 ms.
fn inversion(capture: &mut Native<'_>, has_samples: bool) {
    let tasks = [LOW, MIDDLE, HIGH].map(|id| task(id, NAMES[id as usize - 1]));
    tasks.iter().for_each(|task| _ = capture.record(Record::Task(task)));
    let runs = [(10, LOW), (1, HIGH), (4, LOW), (30, MIDDLE), (5, LOW), (50, HIGH)];
    for (milliseconds, id) in runs.into_iter().filter(|_| has_samples) {
        let sample = in_kernel(&[if id == MIDDLE { "mid" } else { "leaf" }, "main"]);
        capture.add(milliseconds, of(&tasks[id as usize - 1], sample));
    }
    let switch = |id, left| Happening::Switch { next: runner(id), left };
    let wake = |id, by| Happening::Wake { task: runner(id).task, by };
    let waiting = in_kernel(&["f", "main"]).stack;
    let events = [
        (0, Happening::Running(runner(LOW))),
        (2, Happening::Acquire(BUS)),
        (10, switch(HIGH, Leaving::Preempted)),
        (10, Happening::Begin { name: "<u>frame", deadline_ns: Some(20_000_000) }),
        (11, Happening::Wait { object: BUS, stack: Some(&waiting) }),
        (11, switch(LOW, Leaving::Blocked)),
        (15, switch(MIDDLE, Leaving::Preempted)),
        (20, Happening::Enter(Object { id: 7, name: "uart" })),
        (21, Happening::Exit),
        (45, switch(LOW, Leaving::Blocked)),
        (49, Happening::Release(BUS)),
        (49, wake(HIGH, Context::Task)),
        (50, switch(HIGH, Leaving::Preempted)),
        (50, Happening::Acquire(BUS)),
        (55, Happening::Release(BUS)),
        (60, Happening::End { name: "<u>frame" }),
        (61, Happening::Mark("sent")),
        (80, Happening::Running(runner(HIGH))),
        (99, Happening::Mark("sent")),
    ];
    for (milliseconds, what) in events {
        if milliseconds == 80 {
            capture.record(Record::TraceGap(TraceGap { cpu: Some(0), lost: Some(12) }));
        }
        capture.record(Record::Trace(Trace { time_ns: nanoseconds(milliseconds), cpu: 0, what }));
    }
}

fn desk(has_samples: bool) -> Desk {
    Desk::new(&native(&KERNEL.header(0), |capture| inversion(capture, has_samples)))
}

/// Each marker as `THREAD: NAME FROM..TO`, in milliseconds.
fn markers(file: &Value) -> Vec<String> {
    let of_thread = |thread: &Value| {
        let (markers, name) = (&thread["markers"], thread["name"].as_str().unwrap());
        let marker = |index: usize| {
            let label = &thread["stringArray"][markers["name"][index].as_u64().unwrap() as usize];
            let [from, to] =
                ["startTime", "endTime"].map(|key| markers[key][index].as_f64().unwrap());
            let to = if markers["phase"][index] == 0 { String::new() } else { format!("..{to}") };
            format!("{name}: {} {from}{to}", label.as_str().unwrap())
        };
        (0..markers["length"].as_u64().unwrap() as usize).map(marker).collect::<Vec<_>>()
    };
    file["threads"].as_array().unwrap().iter().flat_map(of_thread).collect()
}

#[test]
fn firefox_has_the_events_as_markers_and_none_across_a_gap() {
    let desk = desk(true);
    let file = desk.json("prof export -f firefox capture --elf kernel.elf");
    let all = markers(&file);
    for marker in [
        "high: blocked on <i>bus 11..49",
        "high: ready 49..50",
        "high: <u>frame (missed its deadline) 10..60",
        "high: running 50..61",
        "high: running 80..99",
        "high: sent 61",
        "low: wakes high 49",
        "low: low holds <i>bus 2..49",
        "CPU 0: <b>middle 15..20",
        "CPU 0: uart 20..21",
        "CPU 0: 12 events lost 61..80",
    ] {
        assert!(all.iter().any(|it| it == marker), "no {marker:?} in {all:#?}");
    }
    let high = file["threads"].as_array().unwrap().iter().find(|it| it["name"] == "high").unwrap();
    assert_eq!(high["samples"]["length"], 51);
    let data = high["markers"]["data"].as_array().unwrap();
    let stack = data.iter().find_map(|it| it["cause"]["stack"].as_u64()).unwrap() as usize;
    let at =
        |table: &str, column: &str, row: usize| high[table][column][row].as_u64().unwrap() as usize;
    let function = at("frameTable", "func", at("stackTable", "frame", stack));
    assert_eq!(high["stringArray"][at("funcTable", "name", function)], json!("f"));

    let chosen = markers(&desk.json("prof export -f firefox capture --elf kernel.elf --comm low"));
    assert!(chosen.contains(&"low: running 0..10".to_owned()), "{chosen:#?}");
    assert!(!chosen.iter().any(|marker| marker.starts_with("high")), "{chosen:#?}");
}

#[test]
fn the_page_says_why_tasks_wait_and_names_stay_text() {
    let page = desk(true).succeed("prof html capture --elf kernel.elf").stdout;
    for sentence in [
        "<strong>Priority inversion.</strong> high (priority 3) waited 39.0 ms for &lt;i&gt;bus.",
        "but &lt;b&gt;middle (priority 2) ran, in mid (",
        "<strong>Missed deadline.</strong> &lt;u&gt;frame took 50.0 ms",
        "data-from=\"10000000\" data-to=\"60000000\"",
        "38.0 ms on <code>&lt;i&gt;bus</code>, in 1 wait. Woken by <code>low</code> (1).",
        "<code>low</code> held it for 47.0 ms",
        "<span>uart</span><span>1</span><span>1.00 ms</span>",
        "12 events",
    ] {
        assert!(page.contains(sentence), "no {sentence:?} in {page}");
    }
    assert!(["<b>", "<i>", "<u>", "have no gap"].iter().all(|it| !page.contains(it)), "{page}");
}

#[test]
fn events_without_samples_make_a_page_and_timelines() {
    let desk = desk(false);
    let page = desk.succeed("prof html capture --elf kernel.elf").stdout;
    assert!(
        page.contains("There are no samples.") && page.contains("Priority inversion."),
        "{page}"
    );
    assert!(!page.contains("NaN") && !page.contains("data-from"), "{page}");
    let file = desk.json("prof export -f firefox capture --elf kernel.elf");
    assert!(markers(&file).contains(&"CPU 0: uart 20..21".to_owned()));
    desk.succeed("prof export -f perfetto capture --elf kernel.elf -o trace");
}

#[test]
fn perfetto_refuses_more_ticks_than_it_can_show() {
    let desk = Desk::new(&native(&KERNEL.header(0), |capture| {
        capture.add(100, Sample { weight: 2, ..in_kernel(&["leaf"]) });
        capture.record(Record::Loss(Loss { cpu: Some(0), samples: 60_000_000, ..Loss::default() }));
    }));
    let export = "prof export -f perfetto capture --elf kernel.elf -o trace";
    desk.fail(export, &["60000200 ticks are too many", "--hide-lost"]);
    desk.succeed(&format!("{export} --hide-lost"));
}
