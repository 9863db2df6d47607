//! The processor and the PC around it.

pub mod apic;
pub mod boot;
pub mod clock;
pub mod context;
pub mod cpu;
pub mod qemu;
pub mod sample_timer;
pub mod trap;

pub fn init_first_cpu() {
    crate::console::init();
    clock::init();
    sample_timer::init();
    cpu::build_tables();
    init_cpu(0);
    apic::route_tick();
}

pub fn init_cpu(index: usize) {
    cpu::load_tables(index);
    apic::enable();
    sample_timer::restart();
}
