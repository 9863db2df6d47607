//! What each fuzz target does with its bytes. None of it may panic, hang or use much memory.

pub mod capture;
pub mod device;
pub mod symbols;
pub mod table;
