//! Other viewers' formats, each written from a [`Profile`](crate::profile::Profile).

pub mod folded;
pub mod native;
