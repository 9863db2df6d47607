//! What the commands show, each made from a profile.

pub mod diff;
#[cfg(feature = "flamegraph")]
pub mod flame;
pub mod info;
pub mod last;
#[cfg(feature = "top")]
pub mod live;
pub mod palette;
pub mod ps;
pub mod report;
pub mod rows;
pub mod schedule;
#[cfg(feature = "top")]
pub mod screen;
pub mod statistics;
pub mod tree;
