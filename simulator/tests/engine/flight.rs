//! A session whose newest samples overwrite the oldest, read through the pump and the device.

use kernel_prof::abi::{self, Format, Options};
use kernel_prof::{Config, Device, Error, Event, Memory, Node, Profiler, Software, Task};
use proptest::prelude::*;
use simulator::{Scene, Sim};

use crate::decoded::{Decoded, frames};
use crate::device::{astral, ioctl, read};
use crate::{assert_accounted, finish, seeded};

pub type Small = Profiler<Sim, Memory<2, 256, 16, 4>>;

/// The stack of the `number`th sample. It tells the number, and is this deep.
pub fn stack(number: usize, depth: usize) -> Vec<usize> {
    (0..depth).map(|frame| 0x10_0000 + number * 0x100 + frame * 2).collect()
}

fn recording() -> Small {
    let profiler = Small::new(Sim::default());
    profiler.start_overwriting(&Config::timed(1000).section(7)).unwrap();
    profiler
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_newest_samples_are_kept_without_a_gap(depths in prop::collection::vec(1..64_usize, 1..300)) {
        let profiler = recording();
        for (number, &depth) in depths.iter().enumerate() {
            Scene::kernel(&stack(number, depth)).at(number as u64 * 1_000_000).tick(&profiler);
        }
        assert_accounted(&profiler, depths.len() as u64);
        let decoded = finish(&profiler);
        let first = depths.len() - decoded.samples.len();
        for (number, sample) in (first..).zip(&decoded.samples) {
            let expected: Vec<u64> = stack(number, depths[number]).iter().map(|&at| at as u64).collect();
            prop_assert_eq!(frames(sample), expected);
        }
        prop_assert_eq!(decoded.sections[0].id, 7);
        let stats = profiler.stats().unwrap();
        prop_assert_eq!((stats.lost, stats.buffered, stats.drained), (0, 0, first as u64));
    }
}

#[test]
fn most_of_the_ring_holds_samples_and_each_cpu_keeps_its_own() {
    let profiler = recording();
    Scene::kernel(&[0x2000]).on(1).tick(&profiler);
    (0..1000).for_each(|number| Scene::kernel(&stack(number, 4)).tick(&profiler));
    let decoded = finish(&profiler);
    assert!(decoded.pcs().contains(&0x2000));
    // A sample takes ten words at most, with its seal.
    assert!(decoded.samples.len() > (256 - 64) / 10, "{}", decoded.samples.len());
    assert_eq!(profiler.kernel().half_full_calls.load(std::sync::atomic::Ordering::Relaxed), 0);
}

#[test]
fn nothing_is_read_until_a_stop_and_a_panic_is_one() {
    let profiler = recording();
    (0..100).for_each(|number| Scene::kernel(&stack(number, 2)).tick(&profiler));
    assert_eq!(profiler.pump(|_| panic!("a running recorder was read")), Ok(false));
    assert_eq!((profiler.finish(), profiler.drain()), (Err(Error::Busy), Err(Error::Busy)));
    // SAFETY: no other call is under way.
    unsafe { profiler.stop_for_panic() };
    let mut bytes = Vec::new();
    assert_eq!(profiler.pump(|piece| bytes.extend_from_slice(piece)), Ok(true));
    assert_eq!(Decoded::clean(&bytes).pcs().last(), Some(&(stack(99, 1)[0] as u64)));

    profiler.start(&Config::timed(1000)).unwrap();
    Scene::kernel(&[0x2000]).tick(&profiler);
    assert_eq!(finish(&profiler).pcs(), [0x2000]);
    assert_accounted(&profiler, 101);
}

#[test]
fn a_start_discards_what_was_unread_even_from_a_full_ring() {
    let profiler = Small::new(Sim::default());
    profiler.start(&Config::timed(1000)).unwrap();
    (0..5000).for_each(|number| Scene::kernel(&stack(number, 9)).tick(&profiler));
    profiler.stop().unwrap();
    profiler.start_overwriting(&Config::timed(1000).only_tasks(&[5])).unwrap();
    Scene::kernel(&[0x2000]).of(Task::new(5)).tick(&profiler);
    Scene::kernel(&[0x3000]).of(Task::new(6)).tick(&profiler);
    let decoded = finish(&profiler);
    assert_eq!((decoded.pcs(), decoded.total(|end| end.filtered)), (vec![0x2000], 1));
    assert_eq!(decoded.losses, []);
    assert_accounted(&profiler, 5002);
}

#[test]
fn a_sample_that_no_ring_holds_is_lost_and_the_next_is_kept() {
    let profiler = Profiler::<_, Memory<1, 64>>::new(Sim::default());
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    Scene::kernel(&stack(0, 64)).tick(&profiler);
    Scene::kernel(&[0x2000]).tick(&profiler);
    let decoded = finish(&profiler);
    assert_eq!((decoded.pcs(), decoded.total(|end| end.lost)), (vec![0x2000], 1));
}

#[test]
fn sessions_that_store_no_stacks_are_refused() {
    let profiler = Small::new(Sim::default());
    let counting = Config::new(Event::Software(Software::Allocation), 1).count_only();
    assert_eq!(profiler.start_overwriting(&counting), Err(Error::Unsupported));
    assert!(!profiler.is_running());
}

#[test]
fn the_device_starts_one_by_an_option_or_a_line() {
    for is_line in [false, true] {
        let device = Device::<_, Memory<1, 256>>::new(Sim::default());
        device.start_background(1000).unwrap();
        let handle = device.open(Node::Prof, true);
        if is_line {
            assert_eq!(device.write(&handle, b"options 32 1"), Err(Error::Invalid));
            device.write(&handle, b"options 32\n").unwrap();
            device.write(&handle, b"start 3\n").unwrap();
        } else {
            ioctl(&device, &handle, abi::SET_FORMAT, Format::Native as usize).unwrap();
            ioctl(&device, &handle, abi::SET_OPTIONS, Options::OVERWRITE.bits() as usize).unwrap();
            ioctl(&device, &handle, abi::START, 3).unwrap();
        }
        (0..500).for_each(|number| Scene::kernel(&stack(number, 1)).tick(&device));
        assert_eq!(read(&device, &handle, 100), Err(Error::WouldBlock));
        device.write(&handle, b"stop").unwrap();
        let pieces = std::iter::from_fn(|| read(&device, &handle, 100).ok());
        let bytes: Vec<u8> = pieces.take_while(|piece| !piece.is_empty()).flatten().collect();
        let last = stack(499, 1)[0] as u64;
        match is_line {
            true => assert!(bytes.ends_with(&astral(&[last]))),
            false => assert_eq!(Decoded::clean(&bytes).pcs().last(), Some(&last)),
        }
        assert_accounted(&device, 500);
    }
}
