//! A sampling profiler to embed in a kernel or firmware: no `std`, no allocator, safe in an NMI.
//!
//! The kernel implements [`Kernel`], keeps a [`Profiler`] in a `static`, calls
//! [`tick`](Profiler::tick) from a timer interrupt, and pumps the samples out wherever it can
//! print. `prof`, from the `prof-user` crate, turns the saved console log into a flame graph.
//!
//! ```
//! use kernel_prof::{Config, Kernel, Memory, Profiler, Registers, Space, Window};
//!
//! struct Board;
//!
//! impl Kernel for Board {
//!     fn window(&self, _address: usize, _space: Space) -> Option<Window> {
//!         // SAFETY: this is the board's RAM, which can always be read.
//!         Some(unsafe { Window::new(0x2000_0000..0x2001_0000) })
//!     }
//! }
//!
//! static PROFILER: Profiler<Board, Memory<1, 512, 64>> = Profiler::new(Board);
//!
//! PROFILER.start(&Config::timed(1000))?;
//! // In the timer interrupt, with the registers that it interrupted:
//! # let (pc, sp, fp) = (0x400, 0, 0);
//! PROFILER.tick(&Registers::new(pc, sp, fp));
//! // In the idle loop:
//! _ = PROFILER.pump_text(|line| println!("{line}"));
//! # Ok::<(), kernel_prof::Error>(())
//! ```
//!
//! A kernel with a device layer keeps a [`Device`] instead, and serves `/dev/prof` with it.
//!
//! # The way of a sample
//!
//! ```text
//!      the interrupt          |          the reader's context
//! capture -> walk -> store -> | drain -> Astral, LiteOS or native bytes -> device or pump
//! ```
//!
//! The interrupt's side never locks, waits, allocates, panics or faults, and every sample is
//! accounted for in [`Stats`].
#![no_std]
#![warn(missing_docs)]

#[cfg(test)]
extern crate std;

// The layers, lowest first. Each names only those before it.
mod sync;

mod error;

pub mod abi;

#[doc(hidden)]
pub mod format;

mod kernel;

pub mod arch;

mod walk;

mod store;

mod capture;

mod drain;

mod session;

mod tracer;

mod profiler;

mod device;

pub use device::{Device, Handle, Node};
pub use drain::{Remains, Stats};
pub use error::Error;
pub use kernel::{
    Arch, Context, Counter, CounterUnit, Event, Hardware, Histogram, Kernel, Leaving, Mapping,
    Registers, Software, Space, Task, Timer, Trace, Window,
};
pub use profiler::Profiler;
pub use session::{Config, Summary};
pub use store::trace::Name;
pub use store::{Memory, RawMemory, Sizes, Storage};
pub use tracer::Tracer;
