//! Lost and estimated ticks, interrupt time, and timers that are blind or off their rate.
//!
//! The records go straight to the model, as they would from any format.

use prof_user::binary::symbols::Library;
use prof_user::capture::{
    Arch, Context, End, Event, Header, Loss, Record, Sample, Section, Segment, Sink, Space, Timer,
    Totals,
};
use prof_user::cli::host::capture::origin;
use prof_user::decode::Format;
use prof_user::model::{Collector, Detail, Idle, Interrupts, Profile, Selection};
use prof_user::render::export::{folded, pprof, speedscope};
use prof_user::render::view::report::Report;
use prof_user::render::view::rows::{By, rows};
use prof_user::render::view::{flame, ps};
use prof_user::terminal::Colours;
use serde_json::Value;

use crate::capture::{clock, of, sample, segment, task};
use crate::folder::Folder;
use crate::tiny_elf::{BASE, TinyElf, pack};

/// A Cortex-M firmware: a vector table, and then a function in every 16 bytes.
const FUNCTIONS: [&str; 10] = [
    "reset",
    "on_call",
    "on_pend",
    "on_tick",
    "helper",
    "work",
    "unlock",
    "trap",
    "page_fault",
    "lower",
];
const FIRST_FUNCTION: u64 = 0x50;

fn address(function: &str) -> u64 {
    BASE + FIRST_FUNCTION + 16 * FUNCTIONS.iter().position(|&it| it == function).unwrap() as u64
}

fn firmware() -> Vec<u8> {
    const NOP: u64 = 0xBF00;
    const RETURN: u64 = 0x4770;
    let mut table = [(0, 4); FIRST_FUNCTION as usize / 4];
    table[0].0 = 0x2000_1000;
    for (number, handler) in [(1, "reset"), (11, "on_call"), (14, "on_pend"), (15, "on_tick")] {
        table[number].0 = address(handler) | 1;
    }
    let mut code = pack(&table);
    for function in FUNCTIONS {
        let start: &[u64] = match function {
            // mrs r0, psp; str r0, [r1]; ldr r0, [r2]; msr psp, r0
            "on_pend" => &[0xF3EF, 0x8009, 0x6008, 0x6810, 0xF380, 0x8809],
            // cpsie i
            "unlock" => &[0xB662],
            // msr basepri, r0
            "lower" => &[0xF380, 0x8811],
            // svc 0 is the sixth
            "work" => &[NOP, NOP, NOP, NOP, NOP, 0xDF00],
            _ => &[],
        };
        let body = start.iter().copied().chain([NOP; 7]).take(7).chain([RETURN]);
        code.extend(pack(&body.map(|halfword| (halfword, 2)).collect::<Vec<_>>()));
    }
    let symbols = FUNCTIONS.map(|name| (name, address(name) - BASE + 1, 16));
    TinyElf { machine: 40, pointer_size: 4, code: &code, symbols: &symbols }.bytes()
}

/// Contexts are divided by `|`, and all is innermost first. `work+12` is at that offset.
fn at(stack: &str) -> Sample {
    let place = |(depth, name): (usize, &str)| {
        let (name, offset) = name.split_once('+').unwrap_or((name, "2"));
        address(name) + offset.parse::<u64>().unwrap() + if depth == 0 { 0 } else { 3 }
    };
    let contexts: Vec<Vec<u64>> =
        stack.split('|').map(|it| it.split_whitespace().enumerate().map(place).collect()).collect();
    sample(&contexts.iter().map(|it| segment(Space::Kernel, it)).collect::<Vec<_>>())
}

struct Run {
    collector: Collector,
    now: u64,
    /// Between two samples, by the clock. The period is a millisecond.
    step: u64,
}

impl Run {
    fn new(timer: Timer) -> Self {
        Self::of(Collector::new(Detail::Timeline, None), timer)
    }

    fn of(mut collector: Collector, timer: Timer) -> Self {
        collector.summary.origin = origin(Format::Native);
        let header = Header { arch: Some(Arch::Arm), timer: Some(timer), ..Header::default() };
        collector.record(Record::Header(&header));
        let mut run = Self { collector, now: 0, step: 1_000_000 };
        run.section(&[clock(1000)], true);
        for (id, name) in [(1, "polite"), (2, "hog")] {
            run.record(Record::Task(&task(id, name)));
        }
        run
    }

    fn section(&mut self, events: &[Event], randomised: bool) -> &mut Self {
        let section = Section { id: 0, events: events.into(), randomised: Some(randomised) };
        self.record(Record::Section(&section))
    }

    fn record(&mut self, record: Record<'_>) -> &mut Self {
        self.collector.record(record);
        self
    }

    fn add(&mut self, count: usize, id: u64, sample: Sample) -> &mut Self {
        let mut sample = of(&task(id, ""), sample);
        for _ in 0..count {
            self.now += self.step * u64::from(sample.weight);
            sample.time_ns = Some(self.now);
            self.record(Record::Sample(&sample));
        }
        self
    }

    fn lose(&mut self, samples: u64, id: Option<u64>) -> &mut Self {
        self.now += self.step * samples;
        self.record(Record::Loss(Loss { cpu: Some(0), samples, tid: id, ..Loss::default() }))
    }

    fn select(&mut self, selection: &Selection) -> Profile {
        let folder = Folder::new();
        let elf = folder.write("firmware.elf", firmware()).path("firmware.elf");
        let elf = elf.to_str().unwrap().parse().unwrap();
        self.collector.profile(&mut Library::new(&[elf], None, false).unwrap(), selection).unwrap()
    }

    fn profile(&mut self) -> Profile {
        self.select(&Selection::default())
    }
}

fn text<E: std::fmt::Debug>(write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn stacks(profile: &Profile) -> Vec<String> {
    text(|to| folded::write(profile, true, to)).lines().map(str::to_owned).collect()
}

fn heading(profile: &Profile) -> String {
    let report = Report::new(profile, &[], By::Function);
    text(|to| report.write_text("run", false, Colours::default(), to))
}

fn json(profile: &Profile) -> Value {
    let rows = rows(profile, By::Function).unwrap();
    serde_json::from_str(&text(|to| Report::new(profile, &rows, By::Function).write_json(to)))
        .unwrap()
}

fn advice(profile: &Profile) -> String {
    format!("{:?}", profile.notices)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

fn only(name: &str) -> Selection {
    Selection { comm: vec![name.to_owned()], ..Selection::default() }
}

#[test]
fn stand_ins_count_in_every_share_but_are_no_samples_and_widen_the_margins() {
    let mut run = Run::new(Timer::Unmaskable);
    run.add(500, 1, at("work"));
    for _ in 0..10 {
        run.add(1, 2, at("helper"));
        for weight in [24, 25] {
            run.add(1, 2, Sample { stands_in: true, weight, ..at("helper") });
        }
    }
    let totals = Totals { taken: 1000, delivered: 510, lost: 490, ..Totals::default() };
    let profile = run.record(Record::End(totals)).profile();
    assert_eq!(stacks(&profile), ["hog;helper 500", "polite;work 500"]);
    let report = json(&profile);
    let counts = ["samples", "ticks", "lost", "missed", "estimated_ticks", "lost_ticks"];
    assert_eq!(counts.map(|name| report[name].as_u64().unwrap()), [510, 1000, 490, 0, 490, 0]);
    // Kish's effective size is 1000^2 / (500 + 10 * 50^2), which is 39.2.
    let low = report["rows"][0]["self_interval"][0].as_f64().unwrap();
    assert!((low - 35.07).abs() < 0.01, "{low}");
    assert_has(&heading(&profile), &["lost 0,", "estimated: a filling ring skipped 49.0%"]);
    assert!(!advice(&profile).contains("the timer is"), "{}", advice(&profile));
}

fn lossy(collector: Collector) -> Run {
    let mut run = Run::of(collector, Timer::Unmaskable);
    run.add(100, 1, at("work")).add(10, 2, at("helper")).lose(60, Some(2)).lose(15, None);
    run.record(Record::Loss(Loss { samples: 10, idle: true, ..Loss::default() }));
    run.record(Record::End(Totals { taken: 200, delivered: 110, lost: 90, ..Totals::default() }));
    run
}

#[test]
fn lost_ticks_stand_under_their_task_where_that_is_known() {
    let mut run = lossy(Collector::new(Detail::Timeline, None));
    let profile = run.profile();
    let all =
        ["[idle];[lost] 10", "[lost] 20", "hog;[lost] 60", "hog;helper 10", "polite;work 100"];
    assert_eq!(stacks(&profile), all);
    assert_eq!(stacks(&run.select(&only("hog"))), all[2..4]);
    assert_eq!(stacks(&run.select(&Selection { hide_lost: true, ..only("hog") })), all[3..4]);
    assert_eq!(
        stacks(&run.select(&Selection { idle: Idle::Hide, ..Default::default() })),
        all[1..]
    );
    let table =
        text(|to| ps::Table::new(&profile, None, &Selection::default()).unwrap().write_text(to));
    assert_has(&table, &["70000  35.00  85.00     T hog", "30000  15.00 100.00     T [lost]"]);
    // All of the 45% that were lost might have been in `work` too.
    let report = json(&profile);
    assert_eq!((&report["samples"], &report["rows"][0]["name"]), (&110.into(), &"work".into()));
    assert_eq!(report["rows"][0]["self_interval"][1], 100.0);
    let viewed: Value = serde_json::from_str(&text(|to| speedscope::write(&profile, to))).unwrap();
    let ends = viewed["profiles"].as_array().unwrap().iter().map(|it| it["endValue"].as_u64());
    assert_eq!(ends.flatten().collect::<Vec<_>>(), [200, 100, 70, 30]);
}

#[test]
fn a_stretch_of_time_has_its_part_of_a_loss() {
    // The hog's samples are at 100 to 109 ms, and its lost ticks at 110 to 169.
    let mut run = lossy(Collector::new(Detail::Timeline, Some("105ms..130ms".parse().unwrap())));
    assert_eq!(stacks(&run.select(&only("hog"))), ["hog;[lost] 20", "hog;helper 5"]);
}

#[test]
fn a_loss_among_several_events_is_given_to_none() {
    let mut run = Run::new(Timer::Unmaskable);
    let events = [clock(1000), Event::configured(kernel_prof::abi::KIND_SOFTWARE, 1, 1)];
    let profile = run.section(&events, true).add(100, 1, at("work")).lose(100, Some(1)).profile();
    assert_eq!(stacks(&profile), ["polite;work 100"]);
    assert_has(&advice(&profile), &["lost 100 samples (50%): they are not in this view"]);
}

#[test]
fn interrupt_time_is_neither_idle_time_nor_the_preempted_task_s() {
    let mut run = Run::new(Timer::Unmaskable);
    run.add(60, 1, Sample { idle: true, ..at("work") }).add(20, 2, at("work"));
    run.add(10, 1, Sample { idle: true, ..at("helper on_tick | work") });
    run.add(5, 2, at("helper on_tick | work"));
    run.add(5, 2, Sample { context: Context::Interrupt, ..at("helper") });
    let profile = run.profile();
    let all = [
        "[interrupt];helper 5",
        "[interrupt];on_tick;helper 15",
        "hog;work 20",
        "polite;[idle] 60",
    ];
    assert_eq!(stacks(&profile), all);
    assert_has(&heading(&profile), &["idle 60.0%, interrupts 20.0%"]);
    assert_has(
        &text(|to| ps::Table::new(&profile, None, &Selection::default()).unwrap().write_text(to)),
        &[" 20.00  80.00     T [interrupt]"],
    );
    assert_eq!(stacks(&run.select(&only("hog"))), all[2..3]);
    assert_eq!(stacks(&run.select(&only("[interrupt]"))), all[..2]);
    let nested = run.select(&Selection { interrupts: Interrupts::Nested, ..only("hog") });
    assert_eq!(stacks(&nested), ["hog;helper 5", "hog;work 20", "hog;work;on_tick;helper 5"]);
}

#[test]
fn the_stack_alone_tells_interrupts_and_switches_from_calls_and_faults() {
    for (stack, expected) in [
        // By the vector table, with or without the code beneath.
        ("helper on_tick", "[interrupt];on_tick;helper"),
        ("helper on_call | work", "hog;work;on_call;helper"),
        ("helper on_pend | work", "[switch];on_pend;helper"),
        ("on_pend", "[switch];on_pend"),
        ("on_tick | on_call | work", "[interrupt];on_tick"),
        ("on_call | on_tick | work", "[interrupt];on_tick;on_call"),
        // A handler that is called as a function.
        ("on_tick work", "hog;work;on_tick"),
        // An entry that the table does not name, as after a tail call.
        ("helper trap | work", "[interrupt];trap;helper"),
        ("helper trap | work+12", "hog;work;trap;helper"),
        ("page_fault trap | work", "hog;work;trap;page_fault"),
    ] {
        let profile = Run::new(Timer::Unmaskable).add(1, 2, at(stack)).profile();
        assert_eq!(stacks(&profile), [format!("{expected} 1")], "{stack}");
    }
    let (handler, user) = ([address("trap")], [address("work")]);
    let from_user = sample(&[segment(Space::Kernel, &handler), segment(Space::User, &user)]);
    let hints = [Some(0xFFFF_FFFD), None];
    let linked = Segment { hints, by_table: false, ..segment(Space::Kernel, &handler) };
    for (sample, expected) in [
        (from_user.clone(), "hog;work;trap 1"),
        (Sample { context: Context::Interrupt, ..from_user }, "[interrupt];trap 1"),
        (
            Sample { context: Context::Interrupt, ..at("helper on_pend") },
            "[switch];on_pend;helper 1",
        ),
        (crate::capture::sample(&[linked]), "[interrupt];trap 1"),
        (Sample { context: Context::Switch, idle: true, ..at("work") }, "[switch];work 1"),
    ] {
        assert_eq!(stacks(&Run::new(Timer::Unmaskable).add(1, 2, sample).profile()), [expected]);
    }
}

#[test]
fn a_blind_timer_says_so_in_the_heading_the_picture_and_the_exports() {
    let mut run = Run::new(Timer::Maskable);
    let calm = run.add(100, 1, at("work")).add(100, 1, at("unlock+12 work")).profile();
    assert_has(&heading(&calm), &["masked not measured", "\nblind: the timer cannot interrupt"]);
    assert!(json(&calm)["masked_percent"].is_null() && !heading(&calm).contains("pile"));

    let piled = run.add(200, 1, at("unlock work")).profile();
    let why = "50% of the ticks pile up where unlock unmasks";
    assert_has(&heading(&piled), &["\nblind: ", why]);
    assert_has(&advice(&piled), &["just after interrupts were unmasked", "BASEPRI"]);
    assert_eq!(stacks(&piled)[2], "polite;work;unlock;[blind: masked code] 200");
    assert_has(&text(|to| flame::write(&piled, "run", &flame::Style::default(), to)), &[why]);
    assert_has(&text(|to| speedscope::write(&piled, to)), &[why]);
    let mut packed = Vec::new();
    pprof::write(&piled, &mut packed).unwrap();
    let mut unpacked = flate2::read::GzDecoder::new(&packed[..]);
    assert_has(&text(|to| std::io::copy(&mut unpacked, to).map(drop)), &[why]);
}

#[test]
fn a_timer_that_has_interrupted_a_lock_is_not_blind_where_locks_end() {
    let mut run = Run::new(Timer::Maskable);
    let below = heading(&run.add(100, 1, at("work")).add(100, 1, at("lower+4 work")).profile());
    assert_has(&below, &["50% of the ticks pile up where lower unmasks"]);
    let above = run.add(100, 1, Sample { masked: true, ..at("lower+0 work") }).profile();
    assert_has(&heading(&above), &["blind: the timer sees code that raises BASEPRI, but not"]);
    assert!(!advice(&above).contains("unmask"), "{}", advice(&above));
    let piled = heading(&run.add(100, 1, at("unlock work")).profile());
    assert_has(&piled, &["25% of the ticks pile up where unlock unmasks"]);
}

#[test]
fn a_timer_that_is_called_unmaskable_is_believed_unless_the_samples_pile_up() {
    let mut run = Run::new(Timer::Unmaskable);
    let sound = heading(&run.add(100, 1, at("work")).profile());
    assert!(sound.contains("masked 0.0%") && !sound.contains("blind"), "{sound}");
    assert_has(&heading(&run.add(100, 1, at("unlock")).profile()), &["not measured", "blind: "]);
    let seeing = heading(&run.add(200, 1, Sample { masked: true, ..at("work") }).profile());
    assert!(seeing.contains("masked 50.0%") && !seeing.contains("blind"), "{seeing}");
}

#[test]
fn the_rate_is_checked_against_the_clock() {
    let with = |step, fill: &dyn Fn(&mut Run)| {
        let mut run = Run { step, ..Run::new(Timer::Unmaskable) };
        (0..20).for_each(|_| fill(run.add(20, 1, at("work"))));
        let caveats = run.profile().caveats();
        caveats.iter().map(ToString::to_string).collect::<String>()
    };
    assert_eq!(with(1_050_000, &|_| {}), "");
    assert_has(&with(4_000_000, &|_| {}), &["slow: ", "250 times a second, and 1000 were"]);
    assert_has(&with(500_000, &|_| {}), &["fast: ", "2000 times"]);
    assert_has(&with(1_000_000, &|run| run.now += 20_000_000), &["late: ", "49% of the time"]);
    // Ticks that are accounted for are not the timer's fault.
    assert_eq!(with(1_000_000, &|run| _ = run.lose(20, None)), "");
    assert_eq!(with(1_000_000, &|run| _ = run.add(1, 1, Sample { weight: 20, ..at("work") })), "");
}

#[test]
fn fixed_intervals_are_blamed_only_when_the_samples_fall_in_step() {
    let is_blamed = |period_us, places: &[&str]| {
        let mut run = Run::new(Timer::Unmaskable);
        run.section(&[clock(period_us)], false);
        places.iter().for_each(|place| _ = run.add(100, 1, at(place)));
        advice(&run.profile()).contains("not randomised")
    };
    let spread = FUNCTIONS.map(|name| [format!("{name}+12"), format!("{name}+14")]);
    let spread: Vec<&str> = spread.as_flattened().iter().map(String::as_str).collect();
    assert!(is_blamed(1000, &["work"]));
    assert!(!is_blamed(997, &["work"]) && !is_blamed(1000, &spread));
}

#[test]
fn a_table_s_walk_that_breaks_off_is_not_blamed_on_frame_pointers() {
    let callers =
        [address("helper"), address("work") + 5, address("work") + 5, address("work") + 5];
    for (end, depth, cause) in [
        (End::Unreadable, 4, "window"),
        (End::NotCode, 1, "is_code"),
        (End::NoUnwindInfo, 1, "force-unwind-tables"),
    ] {
        let broken = sample(&[Segment { end, ..segment(Space::Kernel, &callers[..depth]) }]);
        let advice = advice(&Run::new(Timer::Unmaskable).add(100, 1, broken).profile());
        assert!(advice.contains(cause) && !advice.contains("frame-pointer"), "{advice}");
    }
}
