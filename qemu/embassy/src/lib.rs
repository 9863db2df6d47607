//! What the firmwares share: the board, and work whose cost is known.
#![no_std]

pub mod board;
pub mod workload;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    board::println("panic");
    board::power_off(false)
}
