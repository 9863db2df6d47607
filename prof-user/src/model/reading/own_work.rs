//! Makes the profiler's own work one frame: its insides are not the reader's to change.

use rustc_hash::FxHashMap;

use crate::capture::Space;
use crate::model::tables::is_profiler;
use crate::model::{Function, Interrupts, Location, LocationId, Profile, Selection, marker};

pub fn fold(profile: &mut Profile, selection: &Selection) {
    // A handler on top of the profiler's frames would be taken for its work.
    if selection.profiler_frames || selection.interrupts == Interrupts::Nested {
        return;
    }
    let is_own = |function: &Function| {
        is_profiler(&function.name, function.file.as_deref())
            || function.name.trim_start_matches('<').starts_with("prof_user::")
    };
    let is_own: Vec<bool> = profile.functions.iter().map(is_own).collect();
    if !is_own.contains(&true) {
        return;
    }
    let line = profile.marker_line(marker::PROFILER);
    let mut replaced: FxHashMap<LocationId, LocationId> = FxHashMap::default();
    for id in 0..profile.locations.len() {
        let Location { module, address, ref symbol, ref lines } = profile.locations[id];
        let Some(outermost) = lines.iter().rposition(|line| is_own[line.function]) else {
            continue;
        };
        let lines = [std::slice::from_ref(&line), &lines[outermost + 1..]].concat();
        replaced.insert(id as LocationId, profile.locations.len() as LocationId);
        profile.locations.push(Location { module, address, symbol: symbol.clone(), lines });
    }
    let space = |at: LocationId| profile.modules[profile.locations[at as usize].module].space;
    for stack in
        profile.stacks.iter_mut().filter(|it| it.iter().any(|at| replaced.contains_key(at)))
    {
        // What it calls is its work too; but the system calls of `prof` show what the kernel does.
        let mut inside = None;
        let outermost_first = stack.iter().rev().filter_map(|&at| match replaced.get(&at) {
            _ if inside == Some(Space::Kernel) || inside == Some(space(at)) => None,
            Some(&folded) => {
                inside = Some(space(at));
                Some(folded)
            }
            None => Some(at),
        });
        let mut folded: Vec<LocationId> = outermost_first.collect();
        folded.reverse();
        *stack = folded.into();
    }
}
