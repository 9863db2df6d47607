//! Random captures: of a machine that keeps its own books, and of nonsense.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::sink;

use prof_user::binary::symbols::Library;
use prof_user::decode::{AutoDecoder, Decoder, Hints};
use prof_user::model::schedule::{Actor, Interval, Schedule, State};
use prof_user::model::{Collector, Detail, Selection};
use prof_user::render::view::schedule::{latency::Latencies, waits::Waits};
use prof_user::terminal::Colours;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::script::capture;

const CPUS: usize = 3;
const TASKS: usize = 5;

fn schedule(script: &str, selection: &Selection) -> Option<Schedule> {
    let mut collector = Collector::new(Detail::Timeline, selection.time).with_events();
    let mut decoder = AutoDecoder::new(Hints::default());
    decoder.feed(&capture(script), &mut collector).unwrap();
    decoder.finish(&mut collector).unwrap();
    collector.schedule(&mut Library::new(&[], None, false).unwrap(), selection).unwrap()
}

/// Tasks on several CPUs, with one spin lock. It takes one step in each microsecond.
#[derive(Default)]
struct Machine {
    running: [Option<usize>; CPUS],
    ready: VecDeque<usize>,
    blocked: VecDeque<usize>,
    holder: Option<usize>,
    spinning: BTreeSet<usize>,
    /// For how many more steps each CPU's events are lost, and whether any has been.
    losing: [(u8, bool); CPUS],
    script: String,
    /// What each task was in each microsecond, and who held the lock.
    states: Vec<([&'static str; TASKS], Option<usize>)>,
    kept_waiting: BTreeMap<String, u64>,
}

fn name(task: Option<usize>) -> String {
    task.map_or("idle".to_owned(), |task| format!("t{task}"))
}

impl Machine {
    fn run(steps: &[(usize, u8)], loses: bool) -> Self {
        let mut machine = Self { blocked: (0..TASKS).collect(), ..Self::default() };
        (0..CPUS).for_each(|cpu| machine.script += &format!("@{cpu} 0 preempt idle\n"));
        for &(cpu, choice) in steps {
            match choice {
                ..8 => machine.step(cpu, choice),
                _ if loses => machine.losing[cpu].0 = choice - 7,
                _ => {}
            }
            machine.keep_books();
        }
        machine
    }

    /// Has every CPU say a last word, and reads the capture.
    fn finish(&mut self) -> Schedule {
        for cpu in 0..CPUS {
            self.losing[cpu].0 = 0;
            self.say(cpu, self.running[cpu], "mark end");
        }
        schedule(&self.script, &Selection::default()).unwrap()
    }

    fn say(&mut self, cpu: usize, running: Option<usize>, event: &str) {
        let (now, (left, has_lost)) = (self.states.len(), &mut self.losing[cpu]);
        if *left > 0 {
            (*left, *has_lost) = (*left - 1, true);
            return;
        }
        if std::mem::take(has_lost) {
            self.script +=
                &format!("@{cpu} {now} lose 1, @{cpu} {now} running {}\n", name(running));
        }
        self.script += &format!("@{cpu} {now} {event}\n");
    }

    fn step(&mut self, cpu: usize, choice: u8) {
        let current = self.running[cpu];
        let is_spinning = current.is_some_and(|task| self.spinning.contains(&task));
        let event = match (choice, current) {
            (0..2, _) => {
                let Some(task) = self.blocked.pop_front() else { return };
                self.ready.push_back(task);
                format!("irq-wake t{task}")
            }
            (2..5, _) => {
                self.running[cpu] = self.ready.pop_front();
                let blocks = choice == 4 && !is_spinning;
                (if blocks { &mut self.blocked } else { &mut self.ready }).extend(current);
                format!("{} {}", if blocks { "block" } else { "preempt" }, name(self.running[cpu]))
            }
            (_, Some(_)) if self.holder == current => {
                self.holder = None;
                "give L".to_owned()
            }
            (_, Some(task)) if self.holder.is_none() => {
                self.spinning.remove(&task);
                self.holder = current;
                "take L".to_owned()
            }
            (_, Some(task)) if self.spinning.insert(task) => "wait L".to_owned(),
            _ => return,
        };
        self.say(cpu, current, &event);
    }

    fn keep_books(&mut self) {
        let mut states = ["running"; TASKS];
        self.ready.iter().for_each(|&task| states[task] = "ready");
        self.blocked.iter().for_each(|&task| states[task] = "blocked");
        self.states.push((states, self.holder));
        if self.holder.is_some() {
            *self.kept_waiting.entry(name(self.holder)).or_default() += self.spinning.len() as u64;
        }
    }

    /// Checks every stretch and hold against the books, and gives the microseconds of the first.
    fn check(&self, schedule: &Schedule) -> usize {
        let steps = |during: Interval| {
            let step = |time: u64| (time - schedule.extent.start) as usize / 1000;
            &self.states[step(during.start)..step(during.end)]
        };
        let task_of = |actor| schedule.name_of(actor)[1..].parse::<usize>().unwrap();
        let mut known = 0;
        for (id, track) in (0..).zip(&schedule.tracks) {
            for stretch in &track.stretches {
                let state = match stretch.state {
                    State::Running { .. } => "running",
                    State::Ready { .. } => "ready",
                    State::Blocked { .. } => "blocked",
                };
                let task = task_of(Actor::Task(id));
                let is_true = steps(stretch.during).iter().all(|step| step.0[task] == state);
                assert!(is_true, "t{task}: {stretch:?} in\n{}", self.script);
                known += steps(stretch.during).len();
            }
        }
        for hold in schedule.objects.iter().flat_map(|lock| &lock.holds) {
            let is_true = steps(hold.during).iter().all(|it| it.1 == Some(task_of(hold.holder)));
            assert!(is_true, "{hold:?} in\n{}", self.script);
        }
        known
    }
}

const VERBS: [&str; 17] = [
    "running t_",
    "preempt t_",
    "block t_",
    "yield t_",
    "die t_",
    "block idle",
    "wake t_",
    "irq-wake ?t_",
    "wait o_",
    "take o_",
    "give o_",
    "enter o_",
    "exit",
    "begin s_ 2",
    "end s_",
    "sample t_ leaf",
    "lose _",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn the_times_are_those_of_the_machines_books(steps in vec((0..CPUS, 0..8_u8), 300)) {
        let mut machine = Machine::run(&steps, false);
        // A spin that the end cuts short may have been given up, so let each one finish.
        while let Some(task) = machine.holder.or(machine.spinning.first().copied()) {
            match machine.running.iter().position(|&running| running == Some(task)) {
                Some(cpu) => machine.step(cpu, 5),
                None => machine.step(0, if machine.blocked.contains(&task) { 0 } else { 2 }),
            }
            machine.keep_books();
        }
        let schedule = machine.finish();
        let unseen = |task: usize| machine.states.iter().take_while(|it| it.0[task] == "blocked").count();
        let seen = TASKS * machine.states.len() - (0..TASKS).map(unseen).sum::<usize>();
        prop_assert_eq!(machine.check(&schedule), seen);
        let holders = schedule.lock_times().into_iter().flat_map(|lock| lock.holders);
        let found = holders.map(|it| (schedule.name_of(it.actor), it.kept_waiting_ns / 1000));
        prop_assert_eq!(found.collect::<BTreeMap<_, _>>(), machine.kept_waiting);
    }

    #[test]
    fn whatever_is_lost_all_that_is_said_is_true(
        steps in vec((0..CPUS, prop_oneof![30 => 0..8_u8, 1 => 8..12_u8]), 300),
    ) {
        let mut machine = Machine::run(&steps, true);
        let schedule = machine.finish();
        let known = machine.check(&schedule);
        prop_assert!(known > 0 || !schedule.gaps.is_empty());
    }

    #[test]
    fn nonsense_gives_ordered_intervals_and_every_view(
        steps in vec((0..CPUS, 0..3_u64, 0..VERBS.len(), 0..3_u8, 0..4_u8), 1..300),
        is_clipped: bool,
    ) {
        let mut now = 0;
        let lines = steps.iter().map(|&(cpu, delay, verb, subject, priority)| {
            now += delay;
            let priority = if verb < 5 { format!(":{priority}") } else { String::new() };
            format!("@{cpu} {now} {}{priority}\n", VERBS[verb].replace('_', &subject.to_string()))
        });
        let time = is_clipped.then(|| "20us..90us".parse().unwrap());
        let selection = Selection { time, ..Selection::default() };
        let Some(schedule) = schedule(&lines.collect::<String>(), &selection) else { return Ok(()) };
        let is_ordered = |all: Vec<Interval>| all.iter().flat_map(|it| [it.start, it.end]).is_sorted();
        prop_assert!(is_ordered(schedule.seen.clone()));
        prop_assert!(schedule.cpus.iter().all(|it| is_ordered(it.slices.iter().map(|it| it.during).collect())));
        prop_assert!(schedule.tracks.iter().all(|it| is_ordered(it.stretches.iter().map(|it| it.during).collect())));
        prop_assert!(schedule.objects.iter().all(|it| is_ordered(it.holds.iter().map(|it| it.during).collect())));
        for latency in schedule.latencies() {
            let explained: u64 = schedule.causes_of_worst(&latency).iter().map(|it| it.ns).sum();
            prop_assert!(explained <= latency.worst().during.ns());
        }
        let (waits, latencies) = (Waits::new(&schedule), Latencies::new(&schedule, &[], None));
        waits.write_text("", 20, Colours::default(), &mut sink())?;
        latencies.write_text("", Colours::default(), &mut sink())?;
        waits.write_json(&mut sink())?;
        latencies.write_json(&mut sink())?;
        schedule.into_off_cpu();
    }
}
