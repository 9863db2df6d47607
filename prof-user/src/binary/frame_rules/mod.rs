//! How to find the caller from any instruction of an ELF image.
//!
//! `routines` divides the code, `trace` follows each routine through its `decode`d instructions,
//! and `judge` weighs the result against the compiler's `cfi` to give every instruction a `Rule`.
//! The rules correct frame-pointer stacks (`site`), and are condensed into the unwind `table`.
//! `unmasking` and `switching` find the code whose samples cannot be taken at face value.
#![forbid(unsafe_code)]

mod cfi;
mod decode;
mod epilogue;
mod helpers;
mod judge;
mod machine;
#[cfg(test)]
mod marked;
mod millicode;
mod reserved;
mod routines;
mod rule;
mod site;
mod state;
mod switching;
mod table;
#[cfg(test)]
mod tests;
mod trace;
mod unmasking;

use std::cell::OnceCell;
use std::ops::Range;

use object::Object;
use rustc_hash::{FxHashMap, FxHashSet};

use self::decode::Flow;
use self::machine::Machine;
pub use self::millicode::Client;
pub use self::reserved::{Flaw, Reserved};
use self::routines::Routines;
pub use self::rule::{Layout, Row, Rule, Saved};
pub use self::site::{Caller, Chain, Site};
pub use self::table::Table;
use crate::binary::symbols::Image;

/// The rules of one image, worked out a routine at a time. Addresses are link-time ones.
pub struct Analysis {
    machine: Machine,
    cfi: cfi::Sections,
    routines: Routines,
    /// Where the image starts to run.
    entry: Option<u64>,
    rows: Vec<OnceCell<Vec<Row>>>,
    call_targets: OnceCell<FxHashSet<u64>>,
    millicode_calls: OnceCell<FxHashMap<usize, Vec<millicode::Call>>>,
    /// Where an interrupt that was held back can be taken: any, and one that outranks locks.
    landings: [OnceCell<FxHashSet<u64>>; 2],
    /// The context switches in each routine.
    switches: Vec<OnceCell<Vec<Range<u64>>>>,
}

impl Analysis {
    /// `None` unless the image is a little-endian ELF file for an instruction set that we decode.
    pub fn of(image: &Image) -> Option<Self> {
        let elf = image.elf().filter(|elf| elf.is_little_endian())?;
        let machine = Machine::of(elf.architecture())?;
        let cfi = cfi::Sections::of(image, machine);
        let routines = Routines::of(image, machine, cfi.entries());
        let entry = Some(machine.instruction_address(elf.entry()));
        let rows = routines.all.iter().map(|_| OnceCell::new()).collect();
        let switches = routines.all.iter().map(|_| OnceCell::new()).collect();
        let (call_targets, millicode_calls, landings) = Default::default();
        Some(Self {
            machine,
            cfi,
            routines,
            entry,
            rows,
            call_targets,
            millicode_calls,
            landings,
            switches,
        })
    }

    /// The row that holds this address, unless the image says nothing of it.
    pub fn row(&self, address: u64) -> Option<&Row> {
        let index = self.routines.index_of(address)?;
        let rows = self.rows[index].get_or_init(|| self.rows(&self.routines.all[index]));
        let row = rows.get(rows.partition_point(|row| row.range.end <= address));
        row.filter(|row| row.range.contains(&address))
    }

    /// Whether the frame pointer is one register at both addresses. Thumb and A32 code differ.
    pub fn shares_frame_pointer(&self, first: u64, second: u64) -> bool {
        self.machine_at(first) == self.machine_at(second)
    }

    fn machine_at(&self, address: u64) -> Machine {
        self.routines.section(address).map_or(self.machine, |code| code.machine)
    }

    /// Every address that some instruction calls directly.
    fn call_targets(&self) -> &FxHashSet<u64> {
        self.call_targets.get_or_init(|| {
            let all = self.routines.all.iter().flat_map(|each| self.routines.instructions(each));
            let target = |flow| if let Flow::Call(target) = flow { target } else { None };
            all.filter_map(|(_, instruction)| target(instruction.flow)).collect()
        })
    }
}
