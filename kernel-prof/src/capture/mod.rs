//! What writes the store: the interrupt's side, and the kernel's word on its tasks.
//!
//! Nothing here locks, waits, allocates, panics or faults.

mod interval;
mod overwrite;
mod pressure;
mod sampler;
mod spaces;
mod tasks;
mod trace;

pub(crate) use interval::next_interval_us;
pub(crate) use sampler::Sampler;
pub(crate) use spaces::Spaces;
pub(crate) use tasks::Registrar;
