//! The local APIC and the I/O APIC (Intel SDM volume 3, chapter 11), at their usual addresses.

use x86_64::instructions::port::Port;

use super::trap;
use crate::memory::direct_map;

const LOCAL_APIC: usize = 0xfee0_0000;
const END_OF_INTERRUPT: usize = LOCAL_APIC + 0xb0;
const SPURIOUS_VECTOR: usize = LOCAL_APIC + 0xf0;
const INTERRUPT_COMMAND: usize = LOCAL_APIC + 0x300;
const TIMER_ENTRY: usize = LOCAL_APIC + 0x320;
const TIMER_COUNT: usize = LOCAL_APIC + 0x380;
const TIMER_DIVIDER: usize = LOCAL_APIC + 0x3e0;
const IO_SELECT: usize = 0xfec0_0000;
const IO_DATA: usize = IO_SELECT + 0x10;

pub const DELIVER_NMI: u32 = 4 << 8;
const DELIVER_INIT: u32 = 5 << 8 | 1 << 14;
const DELIVER_START_UP: u32 = 6 << 8;
pub const MASKED: u32 = 1 << 16;
const TO_ALL: u32 = 2 << 18;
const TO_OTHERS: u32 = 3 << 18;

#[inline]
fn write(register: usize, value: u32) {
    // SAFETY: every caller names one of the registers above.
    unsafe { direct_map(register).cast::<u32>().write_volatile(value) };
}

pub fn enable() {
    const ENABLE: u32 = 1 << 8;
    const DIVIDE_BY_ONE: u32 = 0b1011;
    write(SPURIOUS_VECTOR, ENABLE | u32::from(trap::SPURIOUS));
    write(TIMER_DIVIDER, DIVIDE_BY_ONE);
}

/// Masks the old interrupt controllers, and sends the HPET's interrupt to every CPU.
pub fn route_tick() {
    const ENTRY_OF_INPUT_2: u32 = 0x14;
    const BROADCAST: u32 = 0xff << 24;
    for mask_register in [0x21, 0xa1] {
        // SAFETY: nothing else uses the 8259s.
        unsafe { Port::new(mask_register).write(0xffu8) };
    }
    for (register, value) in
        [(ENTRY_OF_INPUT_2 + 1, BROADCAST), (ENTRY_OF_INPUT_2, trap::TICK.into())]
    {
        write(IO_SELECT, register);
        write(IO_DATA, value);
    }
}

#[inline]
pub fn end_of_interrupt() {
    write(END_OF_INTERRUPT, 0);
}

pub fn interrupt_all(vector: u8) {
    write(INTERRUPT_COMMAND, TO_ALL | u32::from(vector));
}

/// Starts the other CPUs in real mode at this page. QEMU needs none of the usual delays.
pub fn start_others(page: u8) {
    write(INTERRUPT_COMMAND, TO_OTHERS | DELIVER_INIT);
    write(INTERRUPT_COMMAND, TO_OTHERS | DELIVER_START_UP | u32::from(page));
}

/// Chooses what this CPU's one-shot timer raises.
pub fn set_timer_delivery(entry: u32) {
    write(TIMER_ENTRY, entry);
}

/// Arms the timer, which QEMU runs at 1 GHz. Zero stops it.
#[inline]
pub fn arm_timer(nanoseconds: u32) {
    write(TIMER_COUNT, nanoseconds);
}
