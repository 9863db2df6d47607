//! `prof waits`, `prof latency` and the other views of traced captures, against planted truths.

mod gaps;
mod latency;
mod locks;
mod machine;
mod script;
mod states;
mod views;
