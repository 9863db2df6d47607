//! Devices that only QEMU has.

use x86_64::instructions::port::Port;

pub fn cpu_count() -> usize {
    const FW_CFG_SELECTOR: u16 = 0x510;
    const FW_CFG_DATA: u16 = 0x511;
    const FW_CFG_NB_CPUS: u16 = 5;
    // SAFETY: nothing else uses the firmware configuration device.
    unsafe {
        Port::new(FW_CFG_SELECTOR).write(FW_CFG_NB_CPUS);
        Port::<u8>::new(FW_CFG_DATA).read().into()
    }
}

/// Appends to a file of the host's, through `isa-debugcon`.
pub fn send_to_host(bytes: &[u8]) {
    for &byte in bytes {
        // SAFETY: the port has no other effect.
        unsafe { Port::new(0xe9).write(byte) };
    }
}

/// Ends the host's file with a status, which QEMU's own could not hold, and quits.
pub fn power_off(status: u8) -> ! {
    send_to_host(&[status]);
    exit(0)
}

/// Quits after a panic.
pub fn quit() -> ! {
    exit(1)
}

/// QEMU exits with twice the value, plus one.
fn exit(value: u8) -> ! {
    // SAFETY: this is the port of `isa-debug-exit`.
    unsafe { Port::new(0xf4).write(value) };
    loop {
        x86_64::instructions::hlt();
    }
}
