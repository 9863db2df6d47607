//! Calls that preempt one another, call back in, or never come back.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Barrier;
use std::thread;

use kernel_prof::abi::{self, Format};
use kernel_prof::format::{anchor, table};
use kernel_prof::{
    Config, Device, Error, Event, Kernel, Memory, Node, Profiler, Registers, Software, Space,
    Window,
};
use simulator::{Scene, Sim, pump};

type Machine = Profiler<Sim, Memory<2, 4096, 256>>;

fn started(config: &Config<'_>) -> Machine {
    let profiler = Machine::new(Sim::default());
    profiler.start(config).unwrap();
    profiler
}

fn tick(profiler: &Machine, count: usize) {
    (0..count).for_each(|pc| Scene::kernel(&[pc << 12, 7]).tick(profiler));
}

/// Two threads that both claim CPU 0 meet in every order in which two preempted tasks could.
#[test]
fn tasks_that_preempt_each_other_inside_an_event_leave_their_cpu_able_to_sample() {
    const EVENTS: u64 = 300_000;
    let allocation = Event::Software(Software::Allocation);
    let profiler = started(&Config::timed(1000).and(allocation, 10_000));
    let allocate = || (0..EVENTS).for_each(|_| profiler.event(Software::Allocation));
    thread::scope(|tasks| {
        for _ in 0..2 {
            tasks.spawn(|| Scene::empty().during(allocate));
        }
    });
    assert_eq!(profiler.summary().unwrap().count(0, 1), Some(2 * EVENTS));
    let before = Scene::empty().during(|| profiler.stats().unwrap());
    tick(&profiler, 5);
    let after = Scene::empty().during(|| profiler.stats().unwrap());
    assert_eq!((after.buffered, after.lost), (before.buffered + 5, before.lost));
    assert_eq!(after.taken, 2 * EVENTS / 10_000 + 5);
}

#[test]
fn control_works_from_inside_the_pumps_callback() {
    let profiler = started(&Config::timed(1000));
    tick(&profiler, 300);
    let has_called = Cell::new(false);
    let pumped = profiler.pump(|_| {
        if !has_called.replace(true) {
            let stats = profiler.stats().unwrap();
            assert_eq!((stats.taken, stats.delivered + stats.buffered), (300, 300));
            assert_eq!(profiler.pump(|_| unreachable!()), Err(Error::Contended));
            assert_eq!([profiler.finish(), profiler.stop(), profiler.drain()], [Ok(()); 3]);
            assert_eq!(profiler.start(&Config::timed(500)), Ok(()));
            tick(&profiler, 3);
        }
    });
    assert_eq!(pumped, Ok(true));
    // The drain took what the frame had not, and nothing of the next session.
    let stats = profiler.stats().unwrap();
    assert!(stats.drained > 0);
    assert_eq!((stats.delivered + stats.drained, stats.buffered), (300, 3));
}

#[test]
fn control_works_while_a_read_is_blocked_in_its_copy() {
    let device = Device::<_, Memory<2, 4096>>::new(Sim::default());
    let (reader, other) = (device.open(Node::Prof, true), device.open(Node::Prof, true));
    device.ioctl(&reader, abi::SET_FORMAT, Format::Native as usize, &mut []).unwrap();
    device.start_background(1000).unwrap();
    (0..100).for_each(|pc| Scene::kernel(&[pc]).tick(&*device));
    let mut results = Vec::new();
    let read = device.read_with(&reader, 10, |_, _| {
        let ioctl = |handle, request| device.ioctl(handle, request, 0, &mut [0; 256]);
        results
            .extend([abi::STATUS, abi::START, abi::STOP, abi::DRAIN].map(|it| ioctl(&other, it)));
        results.push(ioctl(&reader, abi::FINISH));
        true
    });
    assert_eq!((read, results), (Ok(10), vec![Ok(()); 5]));
}

#[test]
fn a_stop_that_gives_up_on_another_cpu_says_so_and_can_be_repeated() {
    let profiler = started(&Config::timed(1000));
    let (has_halted, may_go_on) = (Barrier::new(2), Barrier::new(2));
    let (first, was_running) = thread::scope(|cpus| {
        cpus.spawn(|| {
            let halt = || _ = (has_halted.wait(), may_go_on.wait());
            let scene = Scene::kernel(&[1]).on(1);
            scene.interruption.set(Some(&halt));
            scene.tick(&profiler);
        });
        has_halted.wait();
        let outcome = (Scene::empty().during(|| profiler.stop()), profiler.is_running());
        may_go_on.wait();
        outcome
    });
    assert_eq!((first, was_running), (Err(Error::Contended), true));
    tick(&profiler, 1);
    assert_eq!((profiler.stop(), profiler.is_running()), (Ok(()), false));
    pump(&profiler, &mut Vec::new());
    assert_eq!(profiler.stats().map(|stats| (stats.taken, stats.delivered)), Ok((1, 1)));
}

/// A kernel with an unwind table, that lets a test run in the middle of a start.
struct Tabled<'a> {
    table: Vec<u8>,
    interruption: Cell<Option<&'a dyn Fn()>>,
}

impl Tabled<'_> {
    /// Its table says that the 64 bytes at the anchor have no caller.
    fn new() -> Self {
        let words = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect();
        let parts: [Vec<u8>; 6] = [
            table::MAGIC.into(),
            words(&[0, 0, 0, 2, 1, 0]),
            vec![1, 0, 1, Self::ARCH as u8],
            words(&[0, 0, 64, 0, 0, 1]),
            vec![0; 3],
            vec![table::Rule::OUTERMOST, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        ];
        let mut table = parts.concat();
        let place = table.as_ptr().addr().wrapping_sub(anchor()) as i64;
        table[8..16].copy_from_slice(&place.to_le_bytes());
        Self { table, interruption: Cell::new(None) }
    }
}

impl Kernel for Tabled<'_> {
    fn window(&self, _: usize, _: Space) -> Option<Window> {
        None
    }

    fn unwind_table(&self) -> Option<&[u8]> {
        self.interruption.take().inspect(|interruption| interruption());
        Some(&self.table)
    }
}

#[test]
fn a_profiler_that_is_moved_while_it_runs_leaves_its_old_place_alone() {
    let tick = |profiler: &Profiler<Tabled<'_>, Memory<1, 1024>>, offset: usize| {
        profiler.tick(&Registers::new(anchor() + offset, 0x1000, 0));
    };
    let mut old = Box::new(MaybeUninit::uninit());
    let profiler = old.write(Profiler::new(Tabled::new()));
    profiler.start(&Config::timed(1000)).unwrap();
    tick(profiler, 4);
    // SAFETY: it has been written, and is read once.
    let moved = unsafe { old.assume_init_read() };
    let (place, size) = (old.as_mut_ptr().cast::<u8>(), size_of_val(&moved));
    // SAFETY: the box has that many bytes, and holds no value any more.
    unsafe { place.write_bytes(0, size) };
    (8..64).step_by(4).for_each(|offset| tick(&moved, offset));
    // SAFETY: the same.
    assert!((0..size).all(|offset| unsafe { place.add(offset).read_volatile() } == 0));
    assert_eq!(moved.stats().unwrap().buffered, 15);
}

#[test]
fn a_pump_that_preempts_the_start_after_a_flight_recorder_comes_back() {
    let profiler: &Profiler<_, Memory<1, 1024>> = Box::leak(Box::new(Profiler::new(Tabled::new())));
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    profiler.tick(&Registers::new(anchor(), 0x1000, 0));
    profiler.stop().unwrap();
    let pump = Box::leak(Box::new(|| pump(profiler, &mut Vec::new())));
    profiler.kernel().interruption.set(Some(pump));
    profiler.start(&Config::timed(1000).count_only()).unwrap();
    assert_eq!(profiler.stats().unwrap().delivered, 1);
}

#[test]
fn a_flight_recorder_does_not_pass_to_the_reader_under_a_preempted_sample() {
    let profiler = Machine::new(Sim::default());
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    let stopped = Cell::new(Ok(()));
    let stop = || stopped.set(profiler.stop());
    let scene = Scene::kernel(&[1]);
    scene.interruption.set(Some(&stop));
    scene.tick(&profiler);
    assert_eq!(stopped.get(), Err(Error::Contended));
    assert_eq!(profiler.pump(|_| unreachable!()), Ok(false));
    assert_eq!(crate::finish(&profiler).samples.len(), 1);
}

#[test]
fn a_flight_recorder_that_meets_the_reader_leaves_the_background_session_running() {
    let profiler = Machine::new(Sim::default());
    profiler.start_background(1000).unwrap();
    tick(&profiler, 100);
    let mut started = None;
    let start = || profiler.start_overwriting(&Config::timed(1000));
    assert_eq!(profiler.pump(|_| _ = started.get_or_insert_with(start)), Ok(true));
    assert_eq!((started, profiler.is_running()), (Some(Err(Error::Contended)), true));
    assert_eq!(profiler.stats().unwrap().drained, 0);
}
