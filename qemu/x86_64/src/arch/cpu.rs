//! What each CPU has of its own, and the descriptor tables.
//!
//! A CPU finds its data through its task register, not through GS. There is then no `swapgs`, and
//! so no instruction at which an NMI could find the wrong data.

use core::arch::asm;
use core::cell::{Cell, UnsafeCell};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicUsize;

use spin::once::Once;
use x86_64::instructions::segmentation::{CS, SS, Segment};
use x86_64::instructions::tables::{lidt, load_tss};
use x86_64::registers::model_specific::{LStar, SFMask, Star};
use x86_64::registers::rflags::RFlags;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable, SegmentSelector};
use x86_64::structures::idt::{Entry, HandlerFunc};
use x86_64::structures::tss::TaskStateSegment;
use x86_64::{PrivilegeLevel, VirtAddr};

use super::trap::{self, TrapFrame};
use crate::task::Task;

pub const MAX_CPUS: usize = 4;
pub const STACK_SIZE: usize = 64 << 10;

const KERNEL_CODE: u16 = 0x08;
const KERNEL_DATA: u16 = 0x10;
pub const USER_DATA: usize = 0x1b;
pub const USER_CODE: usize = 0x23;
pub const FIRST_TSS: usize = 0x28;
const TSS_DESCRIPTOR_SIZE: usize = 16;

/// Used only by its own CPU, and by that CPU's interrupt handlers.
#[repr(C, align(128))]
pub struct Cpu {
    /// The user's stack pointer, while a system call builds its frame.
    pub user_sp: Cell<usize>,
    /// The end of the running task's kernel stack.
    pub stack_top: Cell<usize>,
    /// The innermost trap frame under the running code.
    pub trap: Cell<*const TrapFrame>,
    /// Null in the scheduler, which is also the idle loop.
    pub task: Cell<*const Task>,
    /// 0 if there is no task.
    pub task_id: Cell<u32>,
    pub is_idle: Cell<bool>,
    /// The running address space's stack is resident from here up.
    pub user_stack: Cell<usize>,
    /// The start and end of its code.
    pub user_code: Cell<[usize; 2]>,
    /// What is left of the running task's turn.
    pub ticks_left: Cell<u8>,
    pub scheduler_sp: Cell<usize>,
    /// When the next sample is due, in clock ticks.
    pub sample_due: Cell<u64>,
    /// The one field that other CPUs read.
    pub timer_interrupts: AtomicUsize,
}

// SAFETY: `current` hands each CPU only its own entry.
unsafe impl Sync for Cpu {}

pub static CPUS: [Cpu; MAX_CPUS] = [const {
    Cpu {
        user_sp: Cell::new(0),
        stack_top: Cell::new(0),
        trap: Cell::new(ptr::null()),
        task: Cell::new(ptr::null()),
        task_id: Cell::new(0),
        is_idle: Cell::new(false),
        user_stack: Cell::new(usize::MAX),
        user_code: Cell::new([0; 2]),
        ticks_left: Cell::new(0),
        scheduler_sp: Cell::new(0),
        sample_due: Cell::new(0),
        timer_interrupts: AtomicUsize::new(0),
    }
}; MAX_CPUS];

#[repr(align(128))]
struct Tss(UnsafeCell<TaskStateSegment>);

// SAFETY: each is changed only by its own CPU, or before that starts.
unsafe impl Sync for Tss {}

static TSS: [Tss; MAX_CPUS] = [const { Tss(UnsafeCell::new(TaskStateSegment::new())) }; MAX_CPUS];

#[repr(align(4096))]
pub struct Stack(UnsafeCell<[u8; STACK_SIZE]>);

// SAFETY: only ever used through the stack pointer of one CPU.
unsafe impl Sync for Stack {}

impl Stack {
    const fn new() -> Self {
        Self(UnsafeCell::new([0; STACK_SIZE]))
    }

    fn top(&self) -> usize {
        self.0.get().addr() + STACK_SIZE
    }
}

pub static IDLE_STACKS: [Stack; MAX_CPUS] = [const { Stack::new() }; MAX_CPUS];
static INTERRUPT_STACKS: [[Stack; OWN_STACKS]; MAX_CPUS] =
    [const { [const { Stack::new() }; OWN_STACKS] }; MAX_CPUS];

/// A stack for handlers that may arrive while the stack pointer is the user's.
#[derive(Clone, Copy)]
pub enum OwnStack {
    Nmi,
    Debug,
    DoubleFault,
}

const OWN_STACKS: usize = OwnStack::DoubleFault as usize + 1;

static GDT: Once<GlobalDescriptorTable<{ 5 + 2 * MAX_CPUS }>> = Once::new();
static IDT: Once<[Entry<HandlerFunc>; trap::VECTORS]> = Once::new();

#[inline(always)]
fn tss_selector() -> usize {
    let selector: usize;
    // SAFETY: only reads the task register.
    unsafe { asm!("str {:e}", out(reg) selector, options(nomem, nostack, preserves_flags)) };
    selector
}

#[inline(always)]
pub fn index() -> usize {
    tss_selector().wrapping_sub(FIRST_TSS) / TSS_DESCRIPTOR_SIZE % MAX_CPUS
}

/// This CPU's data. A task must ask again after it has waited, since it may have moved.
#[inline(always)]
pub fn current() -> &'static Cpu {
    const SCALE: usize = size_of::<Cpu>() / TSS_DESCRIPTOR_SIZE;
    let at_selector_zero = CPUS.as_ptr().wrapping_byte_sub(FIRST_TSS * SCALE);
    // SAFETY: this is `CPUS[index()]`, in a form that fits an addressing mode. Nothing asks before
    // `load_tables` has set the selector.
    unsafe { &*at_selector_zero.wrapping_byte_add(tss_selector() * SCALE) }
}

/// Sets the stack on which traps from user mode arrive.
pub fn set_task_stack(top: usize) {
    current().stack_top.set(top);
    // SAFETY: the processor reads this only on a trap from user mode.
    unsafe { (*TSS[index()].0.get()).privilege_stack_table[0] = VirtAddr::new(top as u64) };
}

/// The running task's stack or this CPU's idle stack, whichever holds the address.
#[inline]
pub fn stack_around(address: usize) -> Option<Range<usize>> {
    let index = index();
    let below =
        |top: usize| (top.wrapping_sub(address).wrapping_sub(1) < STACK_SIZE).then_some(top);
    let top = below(CPUS[index].stack_top.get()).or_else(|| below(IDLE_STACKS[index].top()))?;
    Some(top - STACK_SIZE..top)
}

pub fn build_tables() {
    GDT.call_once(|| {
        let mut gdt = GlobalDescriptorTable::empty();
        gdt.append(Descriptor::kernel_code_segment());
        gdt.append(Descriptor::kernel_data_segment());
        gdt.append(Descriptor::user_data_segment());
        gdt.append(Descriptor::user_code_segment());
        for (Tss(tss), stacks) in TSS.iter().zip(&INTERRUPT_STACKS) {
            for (slot, stack) in stacks.iter().enumerate() {
                let top = VirtAddr::new(stack.top() as u64);
                // SAFETY: no CPU has loaded it yet.
                unsafe { (*tss.get()).interrupt_stack_table[slot] = top };
            }
            // SAFETY: it is in a static.
            gdt.append(unsafe { Descriptor::tss_segment_unchecked(tss.get()) });
        }
        gdt
    });
    IDT.call_once(|| core::array::from_fn(|vector| gate(trap::handler(vector as u8))));
}

fn gate((address, stack): (usize, Option<OwnStack>)) -> Entry<HandlerFunc> {
    let mut entry = Entry::missing();
    // SAFETY: the address is an entry stub, and handlers that can nest have different stacks.
    unsafe {
        let options = entry.set_handler_addr(VirtAddr::new(address as u64));
        if let Some(stack) = stack {
            options.set_stack_index(stack as u16);
        }
    }
    entry
}

pub fn load_tables(index: usize) {
    let selector = |offset: u16| SegmentSelector::new(offset / 8, PrivilegeLevel::Ring0);
    let idt = IDT.wait();
    GDT.wait().load();
    // SAFETY: the selectors are those of `build_tables`, and both tables are in statics.
    unsafe {
        CS::set_reg(selector(KERNEL_CODE));
        SS::set_reg(selector(KERNEL_DATA));
        load_tss(selector((FIRST_TSS + index * TSS_DESCRIPTOR_SIZE) as u16));
        let limit = size_of_val(idt) as u16 - 1;
        lidt(&DescriptorTablePointer { limit, base: VirtAddr::from_ptr(idt) });
        // System calls return by `iretq`, so the selectors for `sysret` do not matter.
        Star::write_raw(0, KERNEL_CODE);
    }
    set_task_stack(IDLE_STACKS[index].top());
    LStar::write(VirtAddr::new(trap::system_call_entry(index) as u64));
    let mut cleared = RFlags::INTERRUPT_FLAG | RFlags::DIRECTION_FLAG | RFlags::NESTED_TASK;
    cleared.set(RFlags::TRAP_FLAG, crate::options::value("step").is_none());
    SFMask::write(cleared);
}
