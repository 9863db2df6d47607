//! All contact with kernel-prof. This is the file to copy into another kernel.

use core::sync::atomic::AtomicU32;
pub use kernel_prof::{Context, Leaving, Node, Software};
use kernel_prof::{Device, Error, Handle, Kernel, Mapping, Memory, Registers, Space, Task, Timer};
use kernel_prof::{Histogram, Window, abi, arch::x86_64::InterruptFrame, x86_64_entry};
use kernel_prof::{Trace, Tracer};

use crate::arch::{boot, clock, cpu, sample_timer, trap};
use crate::errno::{Errno, Result};
use crate::fs::file::{Object, POLLERR, POLLIN};
use crate::memory::{space, user};
use crate::task::{self, exec::Code, scheduler::awaited};

/// 4 CPUs with a ring of 256 KiB each, then room for call paths, tasks and mappings.
type Room = Memory<4, 32768, 1024, 512, 1024>;
pub static PROF: Device<Guest, Room> = Device::new(Guest);
static HISTOGRAM: spin::once::Once<[Histogram; 1]> = spin::once::Once::new();
static HITS: [AtomicU32; 1 << 17] = [const { AtomicU32::new(0) }; _];
pub struct Guest;

impl Kernel for Guest {
    #[inline(always)]
    fn window(&self, address: usize, space: Space) -> Option<Window> {
        // SAFETY: a stack that this CPU is using, or resident memory of the process that it runs.
        let vouch = |range, mapped_at| unsafe { Window::mapped(range, mapped_at) };
        space::resident(address, space == Space::User, vouch)
    }
    fn code(&self) -> Option<Window> {
        // SAFETY: the image is always mapped.
        Some(unsafe { Window::new(boot::text()) })
    }
    fn is_code(&self, address: usize, space: Space) -> bool {
        if space == Space::User { space::running_code() } else { boot::text() }.contains(&address)
    }
    #[cfg(feature = "unwind-table")]
    fn unwind_table(&self) -> Option<&[u8]> {
        kernel_prof::reserve_unwind_table!(32 << 10)
    }
    fn cpu(&self) -> usize {
        cpu::index()
    }
    fn now(&self) -> u64 {
        clock::cycles()
    }
    fn clock_hz(&self) -> u64 {
        clock::cycles_per_us() * 1_000_000
    }
    fn task(&self) -> Task {
        let cpu = cpu::current();
        Task::new(cpu.task_id.get().into()).with_idle(cpu.is_idle.get())
    }
    fn interrupted(&self, level: usize) -> Option<Registers> {
        let frame = trap::frames().nth(level)?;
        Some(Registers::new(frame.rip, frame.rsp, frame.rbp).with_user(frame.is_user()))
    }
    fn timer(&self) -> Timer {
        if sample_timer::is_maskable() { Timer::Maskable } else { Timer::Unmaskable }
    }
    fn periods(&self) -> core::ops::RangeInclusive<u32> {
        sample_timer::PERIODS_US
    }
    fn set_timer(&self, period_us: Option<u32>) {
        sample_timer::start(period_us);
    }
    fn has_hook(&self, _: Software) -> bool {
        true
    }
    fn histograms(&self, _: usize) -> &[Histogram<'_>] {
        HISTOGRAM.get().map_or(&[], |one| one)
    }
    fn trace(&self) -> Option<&Trace> {
        kernel_prof::reserve_trace!(cpus: 4, events: 8192)
    }
    fn half_full(&self) {
        task::scheduler::wake_all_for(Context::Interrupt);
    }
    fn log(&self, line: core::fmt::Arguments) {
        println!("{line}");
    }
}

x86_64_entry!(pub fn timer_entry => |frame| {
    sample_timer::serve(|late_us| sample(frame, late_us), || PROF.next_interval_us())
});

#[inline(always)]
pub fn sample(frame: &InterruptFrame, late_us: u32) {
    if !trap::is_in_stub(frame.rip as usize) {
        return PROF.tick_late(&frame.registers(), late_us);
    }
    // On the way in or out, rsp and rbp may be the user's, and are no place to start a walk.
    let stub = kernel_prof::arch::x86_64::registers(frame.rip, frame.cs, frame.rflags, 0, 0);
    trap::with_stub_settled([frame.rip, frame.rsp, frame.rbp, frame.rcx], || PROF.tick(&stub));
}

pub fn start(period_us: u32) -> core::result::Result<(), Error> {
    HISTOGRAM.call_once(|| [Histogram::new(boot::text().start, 2, &HITS)]);
    task_renamed(0, "kernel");
    tracer().name_interrupt(trap::TICK.into(), "tick");
    tracer().name_interrupt(trap::RESTART_SAMPLE_TIMER.into(), "restart the sampling timer");
    tracer().name_object(awaited::CHILD, "a child");
    tracer().name_object(awaited::SIGNAL, "a signal");
    tracer().name_object(awaited::FILE, "input or output");
    if period_us == 0 { Ok(()) } else { PROF.start_background(period_us) }
}

pub fn task_created(id: u32, parent: Option<u32>) {
    PROF.task_created(Task::new(id.into()), parent.map(u64::from));
}

pub fn task_renamed(id: u32, name: &str) {
    PROF.task_named(Task::new(id.into()), name.as_bytes());
}

pub fn task_executed(id: u32, arguments: &[alloc::string::String], code: &Code) {
    PROF.task_executed(Task::new(id.into()), arguments.iter().map(|word| word.as_bytes()));
    let mapping = Mapping::new(code.addresses.clone(), code.file_offset, code.path.as_bytes());
    PROF.task_mapped(id.into(), &mapping.with_build_id(&code.build_id));
}

pub fn task_exited(id: u32) {
    PROF.task_exited(id.into());
}

#[inline(always)]
pub fn event(event: Software) {
    PROF.event(event);
}

#[inline(always)]
pub fn tracer() -> Tracer<'static, Guest, Room> {
    PROF.tracer()
}

/// This CPU turns to a task, or idles.
pub fn switch(next: Option<u32>, left: Leaving) {
    tracer().switch(Task::new(next.unwrap_or(0).into()).with_idle(next.is_none()), None, left);
}

pub fn open(node: Node, is_writable: bool) -> impl Object {
    PROF.open(node, is_writable)
}

impl Object for Handle {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        patiently(|| PROF.read(self, buffer))
    }
    fn write(&self, bytes: &[u8]) -> Result<usize> {
        patiently(|| PROF.write(self, bytes))
    }
    fn poll(&self) -> u32 {
        PROF.poll(self).map_or(POLLERR, |is_readable| if is_readable { POLLIN } else { 0 })
    }
    fn ioctl(&self, request: u32, value: usize) -> Result<usize> {
        let argument = user::bytes_mut(value, abi::argument_size(request))?;
        patiently(|| PROF.ioctl(self, request, value, argument).map(|()| 0))
    }
    fn close(&self) {
        let _ = patiently(|| PROF.close(self));
    }
}

/// This kernel is never preempted, so the call that ours contends with is running and will end.
fn patiently<T>(mut call: impl FnMut() -> core::result::Result<T, Error>) -> Result<T> {
    let outcome = || Some(call()).filter(|result| !matches!(result, Err(Error::Contended)));
    task::scheduler::spin_until(outcome).map_err(|error| Errno(error.errno() as u32))
}
