//! What the commands show, each made from a profile.

#[cfg(feature = "flamegraph")]
pub mod flame;
pub mod info;
pub mod ps;
pub mod report;
pub mod rows;
pub mod statistics;
pub mod tree;
