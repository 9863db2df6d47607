//! A pretend kernel. A test describes what a CPU is doing as a [`Scene`], whose stacks are laid
//! out in real memory, and the real engine samples it.

mod scene;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use kernel_prof::{
    Arch, CounterUnit, Histogram, Kernel, Profiler, Registers, Software, Space, Storage, Task,
    Trace, Window,
};
pub use scene::{CODE, OUTSIDE, Region, STACK, Scene, USER_STACK, WORD};

/// An x86 machine with words as wide as the host's. Its clock counts nanoseconds.
#[derive(Default)]
pub struct Sim {
    pub time: AtomicU64,
    pub has_no_clock: bool,
    pub pump_budget: Option<usize>,
    pub max_depth: Option<usize>,
    pub missing_hook: Option<Software>,
    pub histograms: Vec<Histogram<'static>>,
    pub counters: Option<&'static (dyn CounterUnit + Sync)>,
    pub trace: Option<&'static Trace>,
    pub timer_calls: Mutex<Vec<Option<u32>>>,
    pub half_full_calls: AtomicUsize,
    pub log: Mutex<Vec<String>>,
}

impl Kernel for Sim {
    const ARCH: Arch = if WORD == 8 { Arch::X86_64 } else { Arch::I686 };

    fn window(&self, address: usize, space: Space) -> Option<Window> {
        Scene::current(|scene| scene.window(address, space))?
    }

    fn is_code(&self, address: usize, _space: Space) -> bool {
        CODE.contains(&address)
    }

    fn cpu(&self) -> usize {
        Scene::current(|scene| scene.cpu).unwrap_or(usize::MAX)
    }

    fn now(&self) -> u64 {
        let time = Scene::current(|scene| scene.time).flatten();
        let time = time.unwrap_or_else(|| self.time.load(Relaxed));
        Scene::current(|scene| scene.after_clock.take().map(|interruption| interruption()));
        time
    }

    fn clock_hz(&self) -> u64 {
        if self.has_no_clock { 0 } else { 1_000_000_000 }
    }

    fn pump_budget(&self) -> Option<usize> {
        self.pump_budget
    }

    fn task(&self) -> Task {
        Scene::current(Scene::task_after_interruption).unwrap_or(Task::new(0))
    }

    fn interrupted(&self, level: usize) -> Option<Registers> {
        Scene::current(|scene| scene.contexts.get(level + 1).copied())?
    }

    fn max_depth(&self) -> usize {
        self.max_depth.unwrap_or(64)
    }

    fn set_timer(&self, period_us: Option<u32>) {
        self.timer_calls.lock().unwrap().push(period_us);
    }

    fn has_hook(&self, event: Software) -> bool {
        self.missing_hook != Some(event)
    }

    fn counters(&self) -> Option<&dyn CounterUnit> {
        self.counters.map(|unit| unit as &dyn CounterUnit)
    }

    fn histograms(&self, _cpu: usize) -> &[Histogram<'_>] {
        &self.histograms
    }

    fn trace(&self) -> Option<&Trace> {
        self.trace
    }

    fn half_full(&self) {
        self.half_full_calls.fetch_add(1, Relaxed);
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        self.log.lock().unwrap().push(line.to_string());
    }
}

/// Pumps until the profiler has nothing more to send, and appends the bytes to `out`.
pub fn pump<K: Kernel, S: Storage>(profiler: &Profiler<K, S>, out: &mut Vec<u8>) {
    while profiler.pump(|bytes| out.extend_from_slice(bytes)) == Ok(true) {}
}
