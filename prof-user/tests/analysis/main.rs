//! Runs the real `prof` on captures of known content.

mod capture;
mod diff;
mod filters;
mod foreign;
mod habits;
mod honesty;
mod perf;
mod program;
mod run;
mod stacks;
mod symbols;
mod tasks;
mod views;
