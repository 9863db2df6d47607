//! CPUs that really run at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use kernel_prof::{Config, Error, Mapping, Task};
use simulator::{Scene, Sim, pump};

use crate::decoded::{Decoded, frames};
use crate::{Roomy, assert_accounted, capture};

#[test]
fn a_thousand_sessions_under_four_cpus_and_a_reader_add_up() {
    let profiler = &Roomy::new(Sim::default());
    let (is_over, rounds) = (&AtomicBool::new(false), &AtomicU64::new(0));
    let mut bytes = thread::scope(|threads| {
        for cpu in 0..4 {
            threads.spawn(move || {
                let (task, name) = (Task::new(cpu as u64 + 1), format!("/{cpu}"));
                let scene = Scene::kernel(&[0x1000 + cpu, 0x2000 + cpu]).on(cpu).of(task);
                while !is_over.load(Relaxed) {
                    if rounds.fetch_add(1, Relaxed) % 16 == 0 {
                        profiler.task_executed(task, [name.as_bytes()]);
                        profiler.task_mapped(task.id, &Mapping::new(0..1, 0, name.as_bytes()));
                    }
                    scene.tick(profiler);
                    thread::yield_now();
                }
            });
        }
        let reader = threads.spawn(move || {
            let mut bytes = Vec::new();
            while !is_over.load(Relaxed) {
                pump(profiler, &mut bytes);
                thread::yield_now();
            }
            bytes
        });
        let taken = || loop {
            match profiler.stats() {
                Ok(stats) => break stats.taken,
                Err(_) => thread::yield_now(),
            }
        };
        let (mut taken_at_stop, mut late_samples) = (0, 0);
        for section in 0..1000 {
            late_samples += taken() - taken_at_stop;
            let start = || profiler.start(&Config::timed(1000).section(section));
            while matches!(start(), Err(Error::NoRoom | Error::Contended)) {
                thread::yield_now();
            }
            let round = rounds.load(Relaxed);
            while rounds.load(Relaxed) < round + 5 {
                thread::yield_now();
            }
            profiler.stop().unwrap();
            taken_at_stop = taken();
            thread::yield_now();
        }
        is_over.store(true, Relaxed);
        assert_eq!(late_samples, 0, "samples were taken after stop returned");
        reader.join().unwrap()
    });
    bytes.extend(capture(profiler));
    let decoded = Decoded::clean(&bytes);
    assert!(
        decoded.samples.len() >= 500 && decoded.sections.is_sorted_by_key(|section| section.id)
    );
    assert_accounted(profiler, decoded.total(|end| end.taken));
    for (index, sample) in decoded.samples.iter().enumerate() {
        let cpu = u64::from(sample.cpu.unwrap());
        assert_eq!(frames(sample), [0x1000 + cpu, 0x2000 + cpu]);
        assert!(decoded.task_of(index).is_none_or(|task| task.name == format!("/{cpu}")));
    }
}
