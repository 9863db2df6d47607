//! Where an interrupt that had to wait is taken: just after an instruction that unmasks it.
//!
//! A timer that cannot interrupt masked code has its samples of that code land there. The return
//! from a trap unmasks too, but it leads to any instruction at all.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;
use super::decode::{Effect, Flow, Instruction, Role};

/// How many more instructions may run first. A Cortex-M runs up to two after `cpsie`, and an x86
/// one after `sti`.
const DELAY: u8 = 2;

impl Analysis {
    /// Whether an interrupt that was held back can be taken at this address: it is one of the
    /// first few instructions after one that may unmask, in its function or across a direct call
    /// or its return. One that `outranks_locks` is never held back by a Cortex-M's BASEPRI.
    pub fn follows_unmask(&self, address: u64, outranks_locks: bool) -> bool {
        let landings = &self.landings[usize::from(outranks_locks)];
        let landings = landings.get_or_init(|| self.find_landings(outranks_locks));
        landings.contains(&self.machine.instruction_address(address))
    }

    fn find_landings(&self, outranks_locks: bool) -> FxHashSet<u64> {
        let (mut pending, mut entrances) = (Vec::new(), Entrances::default());
        for (index, routine) in self.routines.all.iter().enumerate() {
            let mut previous = Instruction::default();
            for (address, instruction) in self.routines.instructions(routine) {
                let next = address + u64::from(instruction.length);
                if may_unmask(&instruction, &previous, outranks_locks) {
                    pending.push((next, DELAY));
                }
                match instruction.flow {
                    Flow::Call(Some(target)) => {
                        let callee = self.routines.index_of(target);
                        entrances.calls.entry(callee).or_default().push(next);
                    }
                    Flow::Jump(target) if !routine.range.contains(&target) => {
                        let callee = self.routines.index_of(target);
                        entrances.tail_calls.entry(callee).or_default().push(index);
                    }
                    _ => {}
                }
                previous = instruction;
            }
        }
        let mut seen = FxHashSet::default();
        while let Some((address, delay)) = pending.pop() {
            if !seen.insert((address, delay)) {
                continue;
            }
            let code = self.routines.section(address);
            let Some(instruction) = code.and_then(|code| code.decode(address)) else { continue };
            let delay = match instruction.role {
                // A sample after it is one of a CPU that slept.
                Role::Wait => continue,
                Role::Barrier => 0,
                _ if delay == 0 => continue,
                _ => delay - 1,
            };
            let next = address + u64::from(instruction.length);
            pending.extend(instruction.condition.map(|_| (next, delay)));
            let successors = self.successors(address, instruction, &entrances);
            pending.extend(successors.into_iter().map(|address| (address, delay)));
        }
        seen.into_iter().map(|(address, _)| address).collect()
    }

    fn successors(&self, address: u64, instruction: Instruction, into: &Entrances) -> Vec<u64> {
        let next = address + u64::from(instruction.length);
        let returns = || into.return_addresses(self.routines.index_of(address));
        match instruction.flow {
            Flow::Next | Flow::Nop | Flow::Predicate { .. } => vec![next],
            Flow::Jump(target) | Flow::Call(Some(target)) => vec![target],
            Flow::Branch(target) => vec![next, target],
            Flow::Switch(targets) => targets,
            Flow::Return(_) => returns(),
            Flow::Indirect(through) if Some(through) == self.machine.link() => returns(),
            Flow::Indirect(_) | Flow::Call(None) | Flow::TrapReturn | Flow::Stop => Vec::new(),
        }
    }
}

fn may_unmask(instruction: &Instruction, previous: &Instruction, outranks_locks: bool) -> bool {
    match instruction.role {
        Role::SetBasePriority(_) if outranks_locks => false,
        Role::SetMask(from) | Role::SetBasePriority(from) => match previous.effects[..] {
            [Effect::Constant { to, value }] if to == from => value == 0,
            _ => true,
        },
        role => role == Role::Unmask,
    }
}

/// How each routine is entered, by its index.
#[derive(Default)]
struct Entrances {
    /// The return addresses of its calls.
    calls: FxHashMap<Option<usize>, Vec<u64>>,
    /// The routines that jump to it.
    tail_calls: FxHashMap<Option<usize>, Vec<usize>>,
}

impl Entrances {
    fn return_addresses(&self, routine: Option<usize>) -> Vec<u64> {
        let (mut pending, mut seen) = (Vec::from_iter(routine), FxHashSet::default());
        let mut found = Vec::new();
        while let Some(routine) = pending.pop() {
            if seen.insert(routine) {
                found.extend(self.calls.get(&Some(routine)).into_iter().flatten());
                pending.extend(self.tail_calls.get(&Some(routine)).into_iter().flatten());
            }
        }
        found
    }
}
