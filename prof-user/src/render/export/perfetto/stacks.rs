//! Stacks, which a trace spells out once and then refers to by number.

use rustc_hash::FxHashMap;

use super::schema::{Callstack, Frame, InternedData, InternedString, Mapping};
use crate::model::{Function, Profile, StackId};

/// Keyed by names, so that stacks which differ only in their addresses are one.
#[derive(Default)]
pub struct Stacks<'a> {
    modules: FxHashMap<&'a str, u64>,
    frames: FxHashMap<(u64, &'a str), u64>,
    stacks: FxHashMap<Vec<u64>, u64>,
    /// What the next packet must define.
    pub unsent: Option<InternedData>,
}

impl<'a> Stacks<'a> {
    pub fn number(&mut self, profile: &'a Profile, stack: StackId) -> u64 {
        let lines = profile.lines(stack).rev();
        let frames = lines.map(|line| self.frame(profile, &profile.functions[line.function]));
        let (frames, iid) = (frames.collect(), self.stacks.len() as u64 + 1);
        *self.stacks.entry(frames).or_insert_with_key(|frames| {
            let stack = Callstack { iid, frame_ids: frames.clone() };
            self.unsent.get_or_insert_default().callstacks.push(stack);
            iid
        })
    }

    fn frame(&mut self, profile: &'a Profile, function: &'a Function) -> u64 {
        let (module, iid) = (&profile.modules[function.module].name, self.modules.len() as u64 + 1);
        let mapping_id = *self.modules.entry(module).or_insert_with(|| {
            let unsent = self.unsent.get_or_insert_default();
            unsent.mapping_paths.push(InternedString { iid, str: module.clone() });
            unsent.mappings.push(Mapping { iid, path_string_id: iid });
            iid
        });
        let iid = self.frames.len() as u64 + 1;
        *self.frames.entry((mapping_id, &function.name)).or_insert_with(|| {
            let unsent = self.unsent.get_or_insert_default();
            unsent.function_names.push(InternedString { iid, str: function.name.clone() });
            unsent.frames.push(Frame { iid, function_name_id: iid, mapping_id });
            iid
        })
    }
}
