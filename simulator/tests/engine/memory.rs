//! The profiler's memory, read from outside: against what the pump sends, and with garbage in it.

use std::mem::MaybeUninit;
use std::ops::Range;

use kernel_prof::format::memory::{Block, CHECKED_WORDS, MAGIC, hash};
use kernel_prof::{Config, Kernel, Mapping, Memory, Profiler, RawMemory, Remains, Sizes};
use kernel_prof::{Space, Task, Window};
use prof_user::decode::memory;
use proptest::prelude::*;
use simulator::{Scene, Sim, WORD};

use crate::decoded::Decoded;
use crate::flight::stack;
use crate::{capture, finish, seeded};

/// A profiler whose memory can be looked at.
pub struct Target {
    pub profiler: Profiler<Sim, RawMemory<'static>>,
    pub memory: *const [u8],
}

impl Target {
    pub fn new(cpus: usize, ring_words: usize) -> Self {
        let mut sizes = Sizes::new(cpus, ring_words);
        (sizes.tasks, sizes.mappings) = (3, 2);
        let buffer: *mut [MaybeUninit<u8>] =
            vec![MaybeUninit::new(0xA5); sizes.bytes().unwrap()].leak();
        // SAFETY: the buffer was leaked, so it is ours for good.
        let memory = RawMemory::new(unsafe { &mut *buffer }, sizes).unwrap();
        Self {
            profiler: Profiler::with_memory(Sim::default(), memory),
            memory: buffer as *const [u8],
        }
    }

    pub fn start(&self, overwrites: bool) {
        let start = if overwrites { Profiler::start_overwriting } else { Profiler::start };
        start(&self.profiler, &Config::timed(1000).section(7)).unwrap();
    }

    pub fn dump(&self) -> Vec<u8> {
        // SAFETY: it was filled in, and no other thread has it.
        unsafe { &*self.memory }.to_vec()
    }

    /// Has every kind of sample and of slot.
    fn busy(overwrites: bool, samples: usize) -> Self {
        let target = Self::new(2, 400);
        let (profiler, task) = (&target.profiler, Task::new(5 << 33).in_process(4));
        profiler.task_named(Task::new(1), b"init");
        profiler.task_created(task, Some(1));
        profiler.task_executed(task, [&b"/bin/old"[..], b"-x"]);
        let mapping = Mapping::new(0x40_1000..0x40_4000, 0x1000, b"/bin/old");
        profiler.task_mapped(task.id, &mapping.with_build_id(&[1, 2, 3]));
        target.start(overwrites);
        for number in 0..samples {
            let scene = Scene::kernel(&stack(number, 1 + number % 5)).on(number % 2);
            let scene = match number % 3 {
                0 => scene.of(Task::new(1).with_idle(true)),
                1 => scene.of(task).under(Space::User, &[0x40_1000], [0x40_3000, 0]),
                _ => scene,
            };
            let scene = scene.at((2 + number as u64) * 512_000);
            scene.during(|| profiler.tick_late(&scene.contexts[0], (number % 7 / 6 * 2500) as u32));
        }
        target
    }
}

fn block_in(dump: &[u8]) -> usize {
    dump.windows(4).position(|bytes| bytes == MAGIC.to_le_bytes()).unwrap()
}

fn in_order(mut decoded: Decoded) -> Decoded {
    decoded.samples.sort_by_key(|sample| sample.time_ns);
    decoded.stand_ins.sort_by_key(|sample| (sample.time_ns, sample.weight));
    decoded
}

#[test]
fn a_dump_says_what_the_pump_would_send() {
    for (overwrites, samples) in [(false, 20), (false, 100_000), (true, 20), (true, 1000)] {
        let target = Target::busy(overwrites, samples);
        let dumped = in_order(Decoded::of_dump(&target.dump()).unwrap());
        let pumped = in_order(finish(&target.profiler));
        assert!(dumped.samples.len() >= 20 && dumped.damage.is_empty(), "{:?}", dumped.damage);
        assert_eq!(dumped.samples, pumped.samples);
        assert_eq!((&dumped.sections, &dumped.tasks), (&pumped.sections, &pumped.tasks));
        assert_eq!((&dumped.arguments, &dumped.mappings), (&pumped.arguments, &pumped.mappings));
        assert_eq!(dumped.total(|end| end.lost), pumped.total(|end| end.lost));
        assert_eq!(dumped.header.anchor, pumped.header.anchor);
        assert_eq!(dumped.stand_ins.is_empty(), samples < 100_000);
    }
}

#[test]
fn a_ring_of_several_epochs_in_a_static_profiler_is_read_whole() {
    let profiler = Box::new(Profiler::<_, Memory<2, 8000, 4, 2, 1>>::new(Sim::default()));
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    (0..5000).for_each(|number| Scene::kernel(&stack(number, 1)).on(1).tick(&profiler));
    // SAFETY: these are the profiler's own bytes, and no other thread has them.
    let dump = unsafe {
        std::slice::from_raw_parts((&raw const *profiler).cast(), size_of_val(&*profiler))
    };
    let dumped = Decoded::of_dump(dump).unwrap();
    assert!(dumped.samples.len() > 1024);
    assert_eq!(dumped.samples, finish(&profiler).samples);
}

#[test]
fn each_sample_has_its_own_session_or_is_left_out() {
    let target = Target::new(1, 400);
    let session = |id: u32, reads: bool| {
        target.profiler.start(&Config::timed(1000 * id).section(id)).unwrap();
        if reads {
            // Enough for a frame, which takes the section's start out of the ring.
            (0..25).for_each(|_| Scene::kernel(&[9]).tick(&target.profiler));
            simulator::pump(&target.profiler, &mut Vec::new());
        }
        Scene::kernel(&[id as usize]).tick(&target.profiler);
        target.profiler.stop().unwrap();
        let decoded = Decoded::of_dump(&target.dump()).unwrap();
        let ids: Vec<u64> = decoded.sections.iter().map(|section| section.id.into()).collect();
        assert_eq!(ids, decoded.pcs());
        (ids, decoded.damaged())
    };
    assert_eq!(session(1, true), (vec![1], 0));
    assert_eq!(session(2, false), (vec![2], 1));
    assert_eq!(session(3, false), (vec![2, 3], 1));
}

#[test]
fn a_copy_gives_way_to_the_memory_that_is_in_its_place() {
    let target = Target::busy(true, 5);
    let stale = target.dump();
    Scene::kernel(&[0x2000]).at(1 << 30).tick(&target.profiler);
    // As in physical memory, where only the place within a page is the same.
    let mut ram = vec![0; 5 << 12];
    let place = target.memory.addr() % 4096;
    ram[place + 8..][..stale.len()].copy_from_slice(&stale);
    ram.resize(place + (8 << 12), 0);
    ram.extend(target.dump());
    let decoded = Decoded::of_dump(&ram).unwrap();
    assert_eq!((decoded.samples.len(), decoded.ends.len()), (6, 1));
}

#[test]
fn a_damaged_a_newer_or_a_missing_block_is_named() {
    let dump = Target::busy(true, 5).dump();
    let at = block_in(&dump);
    let with = |change: &dyn Fn(&mut Block)| {
        let mut block: Block = bytemuck::pod_read_unaligned(&dump[at..][..size_of::<Block>()]);
        change(&mut block);
        let changed = [&dump[..at], bytemuck::bytes_of(&block), &dump[at + size_of::<Block>()..]];
        Decoded::of_dump(&changed.concat()).unwrap_err()
    };
    let sign = |block: &mut Block| {
        let words: [u32; size_of::<Block>() / 4] = bytemuck::cast(*block);
        block.checksum = hash(words[..CHECKED_WORDS].iter().copied());
    };
    assert!(with(&|block| block.cpus = 1).contains("is damaged"));
    assert!(with(&|block| block.guard = 0).contains("holds no profiler"));
    assert!(with(&|block| (block.version = 2, sign(block)).1).contains("version 2"));
    assert!(with(&|block| (block.stride = 1 << 30, sign(block)).1).contains("too little"));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn garbage_in_a_flight_recorder_costs_samples_and_invents_none(
        place in any::<prop::sample::Index>(),
        garbage in prop_oneof![prop::collection::vec(any::<u8>(), 1..100), prop::collection::vec(Just(0), 1..100)],
    ) {
        let mut dump = Target::busy(true, 150).dump();
        let whole = Decoded::of_dump(&dump).unwrap();
        let at = place.index(block_in(&dump) + size_of::<Block>());
        let found = memory::find(&memory::Space::of_file(&dump).unwrap()).unwrap()[0];
        let touches = |state: Range<u64>| state.start < (at + garbage.len()) as u64 && state.end > at as u64;
        let touches_state = found.cpus().any(|cpu| touches(found.state(cpu)));
        dump[at..].iter_mut().zip(&garbage).for_each(|(byte, garbage)| *byte = *garbage);
        if let Ok(left) = Decoded::of_dump(&dump) {
            let mut truth = whole.samples.iter();
            prop_assert!(left.samples.iter().all(|sample| truth.any(|it| it == sample)));
            let missing = whole.samples.len() - left.samples.len();
            prop_assert!(missing <= 1 || !left.damage.is_empty());
            // Only garbage in a CPU's state or in the block costs more than it covers.
            let is_in_ring = left.damage.iter().all(|it| it.cause.starts_with("a part of"));
            prop_assert!(!is_in_ring || missing <= 2 + garbage.len() / (4 * WORD) || touches_state);
        }
    }

    #[test]
    fn a_dump_that_is_cut_anywhere_has_only_true_samples(
        cuts in any::<[prop::sample::Index; 2]>(),
        overwrites: bool,
    ) {
        let dump = Target::busy(overwrites, 40).dump();
        let (whole, block) = (Decoded::of_dump(&dump).unwrap(), block_in(&dump));
        let part = &dump[cuts[0].index(block)..block + cuts[1].index(dump.len() - block)];
        let left = Decoded::of_dump(part).unwrap_or_default();
        prop_assert!(left.samples.iter().all(|sample| whole.samples.contains(sample)));
    }
}

#[test]
fn an_ordinary_ring_is_read_up_to_a_record_that_is_not_sound() {
    let target = Target::new(1, 400);
    target.start(false);
    (0..10).for_each(|number| Scene::kernel(&stack(number, 2)).tick(&target.profiler));
    let mut dump = target.dump();
    let caller = stack(6, 2)[1].to_le_bytes();
    let at = dump.windows(WORD).position(|word| word == caller).unwrap();
    dump[at..][..2 * WORD].fill(0x5A);
    let decoded = Decoded::of_dump(&dump).unwrap();
    assert_eq!((decoded.samples.len(), decoded.damaged()), (6, 4));
}

#[test]
fn the_next_boot_sends_what_is_left_and_a_lost_frame_costs_only_its_samples() {
    let target = Target::busy(true, 1000);
    let whole = Decoded::of_dump(&target.dump()).unwrap();
    // SAFETY: the buffer is filled in, and its profiler is not used again.
    let remains = unsafe { Remains::find(&*(target.memory as *const [MaybeUninit<u8>])) }.unwrap();
    let (mut binary, mut lines) = (Vec::new(), Vec::new());
    remains.send(|bytes| binary.extend_from_slice(bytes));
    remains.send_text(|line| lines.push(format!("{line}\r\n")));
    assert!(!memory::appears_in(&binary));

    let next = crate::started();
    Scene::kernel(&[0x2000]).tick(&next);
    let both = Decoded::new(&[binary, capture(&next)].concat());
    assert_eq!((both.samples.split_last().unwrap().1, &both.damage), (&whole.samples[..], &vec![]));
    assert_eq!((both.header.boot, both.ends.len()), (1, 2));

    assert_eq!(Decoded::new(lines.concat().as_bytes()).samples, whole.samples);
    lines.remove(lines.len() / 4);
    let left = Decoded::new(lines.concat().as_bytes());
    assert!(left.samples.iter().all(|sample| whole.samples.contains(sample)));
    assert!((1..=12).contains(&left.damaged()), "{:?}", left.damage);
    assert_eq!(left.samples.len() as u64 + left.damaged(), whole.samples.len() as u64);

    let moved: Vec<_> = target.dump().into_iter().map(MaybeUninit::new).collect();
    // SAFETY: it is filled in.
    assert!(unsafe { Remains::find(&moved) }.is_none());
}

#[test]
fn a_static_profiler_recovers_from_garbage_and_from_a_reset() {
    struct Board;
    impl Kernel for Board {
        fn window(&self, _: usize, _: Space) -> Option<Window> {
            None
        }
    }
    let mut place = Box::<Profiler<Board, Memory<1, 128, 4, 2>>>::new_uninit();
    // SAFETY: this stands for RAM after power-on, which only `recover` looks at.
    let profiler = unsafe {
        place.as_mut_ptr().write_bytes(1, 1);
        place.assume_init_ref()
    };
    // SAFETY: no other call is under way.
    unsafe { profiler.recover(|_| panic!("garbage was taken for remains")) };
    profiler.start(&Config::timed(1000)).unwrap();
    (0..9).for_each(|pc| Scene::kernel(&[pc]).tick(profiler));
    profiler.stop().unwrap();
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    Scene::kernel(&[0x2000]).tick(profiler);

    let mut sent = Vec::new();
    // SAFETY: as above.
    unsafe { profiler.recover(|remains| remains.send(|bytes| sent.extend_from_slice(bytes))) };
    assert_eq!(Decoded::clean(&sent).pcs(), [0x2000]);
    assert_eq!((profiler.is_running(), profiler.stats().unwrap().taken), (false, 0));
    // SAFETY: as above.
    unsafe { profiler.recover(|_| panic!("the remains were sent twice")) };
}
