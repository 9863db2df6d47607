//! A schedule as named items on lanes, for the viewers that draw a timeline.

use rustc_hash::FxHashMap;

use crate::model::StackId;
use crate::model::schedule::{
    Actor, CpuId, Interval, NameId, ObjectId, Schedule, State, Stretch, TrackId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Who runs there.
    Cpu(CpuId),
    Handlers(CpuId),
    Gaps(CpuId),
    Task(TrackId),
    Span(NameId),
    Lock(ObjectId),
    Marks,
}

/// One end of the arrow from a wake-up to the run that it led to. The numbers begin at 1.
#[derive(Clone, Copy, Debug)]
pub enum Arrow {
    From(u64),
    To(u64),
}

pub struct Item {
    pub lane: Lane,
    /// The task that it is of, if any, and where it happened.
    pub task: Option<TrackId>,
    pub cpu: CpuId,
    pub category: &'static str,
    pub name: String,
    pub start: u64,
    /// `None` for an instant.
    pub end: Option<u64>,
    pub details: Vec<(&'static str, String)>,
    /// Of the schedule's profile.
    pub stack: Option<StackId>,
    pub arrow: Option<Arrow>,
}

impl Item {
    fn at(time: u64, lane: Lane, category: &'static str, name: String, by: (Actor, CpuId)) -> Self {
        let (task, cpu) = (if let Actor::Task(task) = by.0 { Some(task) } else { None }, by.1);
        let (end, details, stack, arrow) = (None, Vec::new(), None, None);
        Self { lane, task, cpu, category, name, start: time, end, details, stack, arrow }
    }

    fn until(self, end: u64, is_whole: bool) -> Self {
        let remark = (!is_whole).then_some("its beginning or its end is not in the capture");
        Self { end: Some(end), ..self }.with("cut short", remark)
    }

    fn with(mut self, key: &'static str, value: Option<impl ToString>) -> Self {
        self.details.extend(value.map(|value| (key, value.to_string())));
        self
    }
}

/// What the filters admit. On each lane the instants come first, and the rest by their beginnings.
pub fn items(schedule: &Schedule) -> impl Iterator<Item = Item> {
    let is_chosen = |task: Option<TrackId>, cpu: CpuId| {
        schedule.cpus[usize::from(cpu)].is_chosen
            && task.is_none_or(|task| schedule.tracks[task as usize].is_chosen)
    };
    let (mut wakeups, mut arrows) = (Vec::new(), FxHashMap::default());
    for (wakeup, number) in schedule.wakeups.iter().zip(1..) {
        let lane = match wakeup.waker {
            Actor::Task(task) => Lane::Task(task),
            _ => Lane::Cpu(wakeup.cpu),
        };
        let name = format!("wakes {}", schedule.name_of(Actor::Task(wakeup.task)));
        let mut item = Item::at(wakeup.time_ns, lane, "wake-up", name, (wakeup.waker, wakeup.cpu));
        if let Some(run) = schedule.run_after(wakeup)
            && is_chosen(item.task, item.cpu)
            && is_chosen(Some(wakeup.task), run.cpu)
        {
            item.arrow = Some(Arrow::From(number));
            arrows.insert((wakeup.task, run.during.start), number);
        }
        wakeups.push(item);
    }
    let stretches = schedule
        .tracks
        .iter()
        .zip(0..)
        .flat_map(|(track, task)| track.stretches.iter().map(move |stretch| (task, stretch)));
    let stretches = stretches.map(move |(task, it)| {
        let is_run = matches!(it.state, State::Running { .. });
        let arrow = is_run.then(|| arrows.remove(&(task, it.during.start))).flatten();
        Item { arrow: arrow.map(Arrow::To), ..stretch(schedule, task, it) }
    });
    let all = wakeups.into_iter().chain(stretches).chain(cpus(schedule)).chain(others(schedule));
    all.filter(move |item| is_chosen(item.task, item.cpu))
}

fn stretch(schedule: &Schedule, task: TrackId, stretch: &Stretch) -> Item {
    let Stretch { during, state, cpu, is_whole } = *stretch;
    let item = |name: &str| {
        Item::at(during.start, Lane::Task(task), "task", name.into(), (Actor::Task(task), cpu))
            .until(during.end, is_whole)
    };
    match state {
        State::Running { priority } => item("running")
            .with("cpu", Some(schedule.cpus[usize::from(cpu)].number))
            .with("priority", priority),
        State::Ready { was_woken: true } => item("ready"),
        State::Ready { was_woken: false } => item("ready, after it lost or gave up the CPU"),
        State::Blocked { site, waker } => {
            let site = schedule.sites[site as usize];
            let item = match site.object.map(|object| &schedule.objects[object as usize]) {
                Some(object) if object.id == 0 => item("asleep"),
                Some(object) => item(&format!("blocked on {}", object.name)),
                None => item("blocked"),
            };
            Item { stack: site.stack, ..item }
                .with("woken by", waker.map(|it| schedule.name_of(it)))
        }
    }
}

fn cpus(schedule: &Schedule) -> impl Iterator<Item = Item> {
    schedule.cpus.iter().zip(0..).flat_map(move |(cpu, id)| {
        let item = move |lane, category, actor, during: Interval, is_whole| {
            Item::at(during.start, lane, category, schedule.name_of(actor), (actor, id))
                .until(during.end, is_whole)
        };
        let slices = cpu.slices.iter().filter(|slice| slice.actor != Actor::Unknown);
        let slices = slices.map(move |it| item(Lane::Cpu(id), "cpu", it.actor, it.during, true));
        let mut handlers: Vec<_> = cpu.handlers.iter().collect();
        handlers.sort_by_key(|handler| handler.during.start);
        slices.chain(handlers.into_iter().map(move |it| {
            let actor = Actor::Interrupt(it.interrupt);
            item(Lane::Handlers(id), "interrupt", actor, it.during, it.is_whole)
        }))
    })
}

fn others(schedule: &Schedule) -> impl Iterator<Item = Item> {
    let name = |id: NameId| schedule.names[id as usize].clone();
    let known = |actor| (actor != Actor::Unknown).then(|| schedule.name_of(actor));
    let marks = schedule.marks.iter().map(move |it| {
        Item::at(it.time_ns, Lane::Marks, "mark", name(it.name), (it.actor, it.cpu))
            .with("by", known(it.actor))
    });
    let spans = schedule.spans.iter().map(move |it| {
        let label = name(it.name) + if it.has_missed() { " (missed its deadline)" } else { "" };
        Item::at(it.during.start, Lane::Span(it.name), "span", label, it.begun_by)
            .until(it.during.end, it.ended_by.is_some())
            .with("deadline", it.deadline_ns.map(|ns| format!("{} us", ns as f64 / 1e3)))
            .with("begun by", known(it.begun_by.0))
            .with("ended by", it.ended_by.and_then(|(actor, _)| known(actor)))
    });
    let holds = schedule.objects.iter().zip(0..).flat_map(move |(object, id)| {
        object.holds.iter().map(move |it| {
            let label = format!("{} holds {}", schedule.name_of(it.holder), object.name);
            Item::at(it.during.start, Lane::Lock(id), "lock", label, (it.holder, it.cpu))
                .until(it.during.end, it.is_whole)
        })
    });
    let gaps = schedule.gaps.iter().map(|it| {
        let label = match it.lost {
            Some(0) => "not traced".to_owned(),
            Some(lost) => format!("{} lost", crate::terminal::counted(lost, "event")),
            None => "events lost".to_owned(),
        };
        Item::at(it.during.start, Lane::Gaps(it.cpu), "gap", label, (Actor::Unknown, it.cpu))
            .until(it.during.end, true)
    });
    marks.chain(spans).chain(holds).chain(gaps)
}
