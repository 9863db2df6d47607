//! Names and mappings: always there for a live task, and never wrong for any.

use kernel_prof::{Config, Mapping, Memory, Profiler, Storage, Task};
use proptest::prelude::*;
use simulator::{Scene, Sim, pump};

use crate::decoded::Decoded;
use crate::{Roomy, capture, finish, seeded, started};

fn tick<S: Storage>(profiler: &Profiler<Sim, S>, task: Task) {
    Scene::user(&[0x1000]).of(task).tick(profiler);
}

fn exec<S: Storage>(profiler: &Profiler<Sim, S>, task: Task, path: &str) {
    profiler.task_executed(task, [path.as_bytes(), b"-x"]);
    profiler.task_mapped(task.id, &Mapping::new(0x1000..0x2000, 0, path.as_bytes()));
}

#[test]
fn a_task_older_than_the_capture_arrives_although_the_ring_overflowed() {
    let profiler: Profiler<Sim, Memory<1, 64, 0, 4, 4>> = Profiler::new(Sim::default());
    let task = Task::new(7);
    profiler.task_created(task, Some(1));
    profiler.task_executed(task, [b"/bin/old".as_slice(), b"", b"two words"]);
    let mapping = Mapping::new(0x1000..0x3000, 0x400, b"/bin/old").with_build_id(&[1, 2, 3]);
    profiler.task_mapped(7, &mapping);
    profiler.start(&Config::timed(1000)).unwrap();
    (0..100).for_each(|_| tick(&profiler, task));
    profiler.task_named(task, b"renamed");
    let decoded = finish(&profiler);
    let seen = decoded.task_of(0).unwrap();
    assert_eq!((seen.name.as_str(), seen.parent, seen.executed), ("renamed", Some(1), true));
    assert_eq!(decoded.arguments[&seen.serial], ["/bin/old", "", "two words"]);
    let mapping = &decoded.mappings[0];
    assert_eq!((&mapping.range, mapping.offset), (&(0x1000..0x3000), Some(0x400)));
    assert_eq!((mapping.space, &mapping.build_id), (Some(seen.space), &vec![1, 2, 3]));
}

#[test]
fn threads_share_mappings_and_a_forked_child_gets_a_copy() {
    let profiler = started();
    let (parent, thread, child) = (Task::new(1), Task::new(2).in_process(1), Task::new(3));
    exec(&profiler, parent, "/a");
    profiler.task_created(thread, Some(1));
    profiler.task_created(child, Some(1));
    profiler.task_mapped(2, &Mapping::new(0x5000..0x6000, 0, b"/b"));
    profiler.task_mapped(3, &Mapping::new(0x5000..0x6000, 0, b"/c"));
    [parent, thread, child].into_iter().for_each(|task| tick(&profiler, task));
    let decoded = finish(&profiler);
    assert_eq!(
        [0, 1, 2].map(|at| decoded.files_of(at)),
        [["/a", "/b"], ["/a", "/b"], ["/a", "/c"]]
    );
    let child = decoded.task_of(2).unwrap();
    assert_eq!((child.name.as_str(), child.executed), ("/a", false));
}

#[test]
fn a_thread_has_the_mappings_of_its_process_whoever_announces_it() {
    let profiler = started();
    let threads = [3, 4, 5].map(|id| Task::new(id).in_process(1));
    exec(&profiler, Task::new(1), "/a");
    exec(&profiler, Task::new(2), "/debugger");
    profiler.task_created(threads[0], Some(2));
    profiler.task_created(threads[1], None);
    profiler.task_named(threads[2], b"late");
    threads.into_iter().for_each(|task| tick(&profiler, task));
    let decoded = finish(&profiler);
    assert_eq!([0, 1, 2].map(|at| decoded.files_of(at)), [["/a"]; 3]);
}

#[test]
fn forks_that_find_no_room_leave_no_mappings_behind() {
    let profiler: Profiler<Sim, Memory<1, 256, 0, 1, 4>> = Profiler::new(Sim::default());
    let task = Task::new(1);
    exec(&profiler, task, "/a");
    (2..10).for_each(|id| profiler.task_created(Task::new(id), Some(1)));
    profiler.task_mapped(1, &Mapping::new(0x5000..0x6000, 0, b"/b"));
    profiler.start(&Config::timed(1000)).unwrap();
    tick(&profiler, task);
    assert_eq!(finish(&profiler).files_of(0), ["/a", "/b"]);
}

#[test]
fn samples_keep_the_library_that_was_mapped_when_they_were_taken() {
    let (profiler, task) = (started(), Task::new(1));
    exec(&profiler, task, "/a");
    for library in ["/first", "/second"] {
        profiler.task_mapped(1, &Mapping::new(0x5000..0x6000, 0, library.as_bytes()));
        tick(&profiler, task);
    }
    let decoded = finish(&profiler);
    assert_eq!([0, 1].map(|at| decoded.files_of(at)), [["/a", "/first"], ["/a", "/second"]]);
}

#[test]
fn following_children_admits_descendants_and_not_whoever_reuses_their_ids() {
    let profiler = Roomy::new(Sim::default());
    profiler.task_created(Task::new(5), None);
    profiler.start(&Config::timed(1000).only_processes(&[5]).follow_children()).unwrap();
    for (id, parent) in [(6, 5), (7, 6), (8, 1)] {
        profiler.task_created(Task::new(id), Some(parent));
    }
    exec(&profiler, Task::new(7), "/a");
    (5..=8).for_each(|id| tick(&profiler, Task::new(id)));
    profiler.task_exited(6);
    profiler.task_created(Task::new(6), Some(8));
    tick(&profiler, Task::new(6));
    let tids: Vec<_> = finish(&profiler).samples.iter().filter_map(|sample| sample.tid).collect();
    assert_eq!(tids, [5, 6, 7]);
}

#[test]
fn two_boots_in_one_log_do_not_share_names() {
    let boot = |name: &str| {
        let profiler = started();
        exec(&profiler, Task::new(1), name);
        tick(&profiler, Task::new(1));
        capture(&profiler)
    };
    let decoded = Decoded::clean(&[boot("/a"), boot("/b")].concat());
    assert_eq!([0, 1].map(|at| decoded.files_of(at)), [["/a"], ["/b"]]);
}

#[test]
fn a_reader_that_attaches_late_learns_of_live_tasks_before_the_end() {
    let (profiler, mut bytes) = (started(), Vec::new());
    exec(&profiler, Task::new(1), "/a");
    for _ in 0..6000 {
        tick(&profiler, Task::new(1));
        pump(&profiler, &mut bytes);
    }
    assert_eq!(Decoded::new(&bytes[1000..]).files_of(0), ["/a"]);
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Four ids are used again and again, in tables too small to keep the dead.
    #[test]
    fn a_name_may_be_unknown_for_a_task_that_is_gone_but_is_never_wrong(
        steps in prop::collection::vec((0..8_u8, 1..5_u64, 1..5_u64), 1..120),
    ) {
        let profiler: Profiler<Sim, Memory<1, 4096, 16, 5, 10>> = Profiler::new(Sim::default());
        profiler.start(&Config::timed(1000)).unwrap();
        // The step at which each live id's present life began, and its program.
        let mut live: [Option<(usize, String)>; 5] = Default::default();
        let (mut truth, mut bytes) = (Vec::new(), Vec::new());
        for (step, &(action, id, other)) in steps.iter().enumerate() {
            let (task, at) = (Task::new(id), id as usize);
            match action {
                0 | 1 => {
                    exec(&profiler, task, &format!("/{step}"));
                    live[at] = Some((step, format!("/{step}")));
                }
                2 if id != other && live[other as usize].is_some() => {
                    profiler.task_created(task, Some(other));
                    live[at] = live[other as usize].clone().map(|(_, name)| (step, name));
                }
                3 => {
                    profiler.task_exited(id);
                    live[at] = None;
                }
                4 if other == 1 => pump(&profiler, &mut bytes),
                _ => {
                    tick(&profiler, task);
                    truth.push(live[at].clone());
                }
            }
        }
        bytes.extend(capture(&profiler));
        let decoded = Decoded::clean(&bytes);
        for (index, truth) in truth.iter().enumerate() {
            let name = decoded.task_of(index).map(|task| task.name.as_str());
            let (files, expected) = (decoded.files_of(index), truth.as_ref().map(|life| life.1.as_str()));
            if live.contains(truth) {
                prop_assert_eq!((name, files), (expected, Vec::from_iter(expected)));
            } else {
                prop_assert!(name.is_none() || name == expected);
                prop_assert!(files.iter().all(|&file| Some(file) == expected));
            }
        }
    }
}
