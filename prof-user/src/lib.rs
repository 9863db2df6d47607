//! The inside of the `prof` command. Its commands and flags are stable; this library is not, and
//! is public only for the project's own tests and fuzzers.
//!
//! On the host, `input` decodes a capture into `record`s, `profile` gathers them and names their
//! addresses through `exact` and `symbols`, and a `view` or an `export` writes the result.
#![doc(hidden)]

pub mod cli;
pub mod failure;
pub mod guest;
pub mod output;
mod raw_mode;
mod signals;
pub mod terminal;

#[cfg(feature = "analysis")]
pub mod annotate;
#[cfg(feature = "analysis")]
pub mod dump;
#[cfg(feature = "analysis")]
pub mod exact;
#[cfg(feature = "analysis")]
pub mod export;
#[cfg(feature = "analysis")]
pub mod input;
#[cfg(feature = "analysis")]
pub mod profile;
#[cfg(feature = "analysis")]
pub mod record;
#[cfg(feature = "analysis")]
pub mod source;
#[cfg(feature = "analysis")]
pub mod symbols;
#[cfg(feature = "analysis")]
pub mod unwind;
#[cfg(feature = "analysis")]
mod utf16;
#[cfg(feature = "analysis")]
pub mod view;
