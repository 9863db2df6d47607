//! The kernel's command line: words of the form `NAME` or `NAME=VALUE`.
//!
//! | word | effect |
//! |---|---|
//! | `period=US` | the period of the session that starts at boot (1000); 0 for no such session |
//! | `source=maskable` | sample from an ordinary interrupt, not an NMI |
//! | `source=none` | never arm the sampling timer |
//! | `bare` | the NMI only re-arms its timer, as a baseline for benchmarks |
//! | `bench=kernel`, `bench=table` | print what a sample of kernel code costs, before the first program |
//! | `linger` | wait during the boot until it has been sampled ten times |
//! | `step` | a program that sets the trap flag is sampled at every instruction, to `/dev/ttyS1` |
//! | `deadlock` | two CPUs deadlock with interrupts off, under a flight recorder |
//! | `slide` | run 1 GiB above the link address, as under KASLR |

use spin::once::Once;

static COMMAND_LINE: Once<&'static str> = Once::new();

pub fn init(command_line: &'static str) {
    COMMAND_LINE.call_once(|| command_line);
}

/// The value of an option; empty if it was given without one.
pub fn value(name: &str) -> Option<&'static str> {
    find(COMMAND_LINE.get()?, name)
}

pub fn number(name: &str) -> Option<u32> {
    value(name).map(|text| text.parse().unwrap_or_else(|_| panic!("{name}={text}: not a number")))
}

pub fn find<'a>(command_line: &'a str, name: &str) -> Option<&'a str> {
    let mut options =
        command_line.split(' ').map(|word| word.split_once('=').unwrap_or((word, "")));
    options.rfind(|option| option.0 == name).map(|option| option.1)
}
