//! A dump at every instruction, by the processor's trap flag.

use std::cell::RefCell;

use kernel_prof::Task;
use simulator::Scene;

use crate::decoded::{Decoded, frames};
use crate::flight::stack;
use crate::memory::Target;

const SIGTRAP: i32 = 5;
const MOST_STATES: usize = 2000;

unsafe extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
}

thread_local! {
    /// The memory, and each state that it has had. There is room, so the handler never allocates.
    static WATCH: RefCell<(*const [u8], Vec<u8>)> = const { RefCell::new((&[], Vec::new())) };
}

extern "C" fn look(_: i32) {
    WATCH.with_borrow_mut(|(memory, states)| {
        // SAFETY: the thread that owns the memory is stopped in this handler.
        let memory = unsafe { &**memory };
        if !states.ends_with(memory) {
            assert!(states.len() + memory.len() <= states.capacity());
            states.extend_from_slice(memory);
        }
    });
}

fn flip_trap_flag() {
    // SAFETY: it leaves the stack as it was, and the trap has a handler.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("pushfq", "xor dword ptr [rsp], 0x100", "popfq");
        #[cfg(target_arch = "x86")]
        std::arch::asm!("pushfd", "xor dword ptr [esp], 0x100", "popfd");
    }
}

/// The memory after each instruction of `action` that changes it.
fn states(target: &Target, action: impl FnOnce()) -> Vec<Vec<u8>> {
    WATCH.set((target.memory, Vec::with_capacity(MOST_STATES * target.memory.len())));
    // SAFETY: the handler touches only this thread's own state.
    unsafe { signal(SIGTRAP, look) };
    flip_trap_flag();
    action();
    flip_trap_flag();
    WATCH.with_borrow(|(_, all)| all.chunks(target.memory.len()).map(<[u8]>::to_vec).collect())
}

fn depth(number: usize) -> usize {
    if number == 9 { 40 } else { 1 + number * 5 % 9 }
}

/// The numbers of a dump's samples, each of which must be whole.
fn numbers(dump: &[u8]) -> Vec<usize> {
    let decoded = Decoded::of_dump(dump).unwrap();
    assert_eq!(decoded.damage, []);
    let whole = decoded.samples.iter().map(|sample| {
        let number = sample.time_ns.unwrap() as usize / 1_000_000;
        let truth = stack(number, depth(number));
        assert!(frames(sample).into_iter().eq(truth.into_iter().map(|at| at as u64)));
        number
    });
    whole.collect()
}

/// Every state has all the samples that are there both before and after, and no third kind.
fn check(target: &Target, action: impl FnOnce()) -> usize {
    let before = numbers(&target.dump());
    let states = states(target, action);
    let after = numbers(&target.dump());
    for state in &states {
        let found = numbers(state);
        assert!(
            found.is_sorted() && found.iter().all(|it| before.contains(it) || after.contains(it))
        );
        assert!(before.iter().all(|it| found.contains(it) || !after.contains(it)), "{found:?}");
    }
    states.len()
}

#[test]
fn a_target_may_stop_at_any_instruction_of_a_write_or_a_read() {
    for overwrites in [false, true] {
        let target = Target::new(1, if overwrites { 120 } else { 128 });
        target.start(overwrites);
        let mut seen = 0;
        for number in 0..16 {
            let scene = Scene::kernel(&stack(number, depth(number))).at(number as u64 * 1_000_000);
            seen += check(&target, || scene.tick(&target.profiler));
            match number % 8 {
                2 => seen += check(&target, || _ = target.profiler.pump(|_| {})),
                5 | 0 => _ = target.profiler.pump(|_| {}),
                _ => {}
            }
        }
        let stats = target.profiler.stats().unwrap();
        assert!(seen > 200 && stats.lost == 0 && stats.buffered < 16, "{seen} {stats:?}");
    }
}

#[test]
fn nor_does_a_start_or_a_renaming_mislead() {
    let target = Target::new(1, 200);
    target.profiler.task_named(Task::new(1), b"old");
    for state in states(&target, || target.start(false)) {
        assert_eq!(Decoded::of_dump(&state).unwrap_or_default().samples, []);
    }
    Scene::kernel(&stack(0, depth(0))).at(0).of(Task::new(1)).tick(&target.profiler);
    for state in states(&target, || target.profiler.task_named(Task::new(1), b"newer")) {
        let decoded = Decoded::of_dump(&state).unwrap();
        assert!(["old", "", "newer"].contains(&decoded.task_of(0).unwrap().name.as_str()));
    }
    target.profiler.stop().unwrap();
    assert!(check(&target, || target.start(false)) > 10);
}
