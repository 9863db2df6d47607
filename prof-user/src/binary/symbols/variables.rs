//! The names of static variables, for the locks and queues to which a kernel gave none.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::{Placed, demangle};

/// The writable statics of one image, by their run-time addresses.
#[derive(Default)]
pub struct Variables(Vec<(Range<u64>, &'static str)>);

impl Variables {
    pub fn new(Placed { image, bias }: &Placed) -> Self {
        let Some(elf) = image.debug_elf() else { return Self::default() };
        let variables = elf.symbols().filter_map(|symbol| {
            // A small number that is no address must not be taken for a constant in flash.
            let kind = elf.section_by_index(symbol.section_index()?).ok()?.kind();
            let is_writable = matches!(kind, SectionKind::Data | SectionKind::UninitializedData);
            let start = symbol.address().wrapping_add(*bias);
            let addresses = start..start.checked_add(symbol.size())?;
            // The compiler's own labels, such as that of merged statics, say nothing.
            let name = symbol.name().ok().filter(|name| !name.starts_with(".L"))?;
            (is_writable && !addresses.is_empty()).then_some((addresses, name))
        });
        let mut variables: Vec<_> = variables.collect();
        variables.sort_by_key(|(addresses, name)| (addresses.start, *name));
        Self(variables)
    }

    /// `table_lock`, or `disk+0x18` for a member.
    pub fn name(&self, address: u64) -> Option<String> {
        let before = &self.0[..self.0.partition_point(|(it, _)| it.start <= address)];
        let (addresses, name) = before.last().filter(|(it, _)| it.contains(&address))?;
        Some(match address - addresses.start {
            0 => demangle(name).to_string(),
            offset => format!("{}+{offset:#x}", demangle(name)),
        })
    }
}
