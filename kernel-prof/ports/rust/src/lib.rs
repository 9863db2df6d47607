//! Ready integrations of [`kernel_prof`], which use only its public interface.
//!
//! | feature | gives |
//! |---|---|
//! | | [`Reader`]: the stream on demand, for DMA, USB and async |
//! | `cortex-m-rt` | `cortex_m_profiler!`: a whole profiler in one line |
//! | `embassy` | `embassy_profiler!`: the same, with Embassy's tasks |
//! | `pc` | a profiler for a small x86_64 kernel, and NMIs from the PIT |
//! | `rtt` | `Reader::send_rtt` |
//! | `trace` | with a Cortex-M preset, spans and marks; with Embassy also polls and wake-ups |
#![no_std]
#![warn(missing_docs)]

#[cfg(feature = "cortex-m-rt")]
pub mod cortex_m;
#[cfg(feature = "embassy")]
pub mod embassy;
#[cfg(feature = "pc")]
pub mod pc;
mod reader;

pub use kernel_prof;
pub use reader::Reader;

use kernel_prof::Config;

/// 250 samples a second. As text, that takes about a third of a line at 115200 baud.
///
/// With the feature `trace` the session is also traced, which needs a faster line.
pub const CONSOLE_RATE: Config<'static> =
    if cfg!(feature = "trace") { Config::timed(4000).traced() } else { Config::timed(4000) };
