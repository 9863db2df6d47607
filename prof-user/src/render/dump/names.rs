//! The functions at a sample's addresses, as they are stored: no hint is settled and none is hidden.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::binary::symbols::{Library, Placed, base_name};
use crate::capture::{Header, Mapping, Record, Sample, Space};

/// Follows the records, and knows of each address what they have said by then.
pub struct Names {
    library: Library,
    header: Header,
    kernel: Option<Placed>,
    /// The address space of each serial.
    spaces: BTreeMap<u64, u64>,
    /// By space, and then by start address.
    mappings: BTreeMap<(Option<u64>, u64), Mapping>,
}

/// An address, and what is known of it.
pub struct Named {
    pub address: u64,
    pub function: Option<String>,
    /// A file's base name and a line.
    pub place: Option<String>,
}

impl Names {
    pub fn new(library: Library) -> Self {
        let (header, spaces, mappings) = Default::default();
        Self { library, header, kernel: None, spaces, mappings }
    }

    /// Fails if the capture is of another build.
    pub fn follow(&mut self, record: Record<'_>) -> Result<()> {
        match record {
            Record::Header(header) if *header != self.header => {
                self.kernel = self.library.kernel(header, &[])?;
                self.header.clone_from(header);
            }
            Record::Task(task) => _ = self.spaces.insert(task.serial, task.space),
            Record::Mapping(mapping) => {
                self.mappings.insert((mapping.space, mapping.range.start), mapping.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// Innermost first.
    pub fn of(&mut self, sample: &Sample) -> Result<Vec<Named>> {
        let mut all = Vec::new();
        for segment in sample.stack.segments() {
            let space = match segment.space {
                Space::Kernel => None,
                Space::User => {
                    let known = sample.serial.and_then(|serial| self.spaces.get(&serial));
                    Some(known.copied().unwrap_or(Mapping::TASKLESS_SPACE))
                }
            };
            for (index, &address) in segment.addresses.iter().enumerate() {
                // A return address may lie past the end of the function that made the call.
                let back = u64::from(index != 0 || segment.starts_at_return);
                let is_arm = self.library.arch() == Some(crate::capture::Arch::Arm);
                let inside = (address & !u64::from(is_arm)).wrapping_sub(back);
                let image = self.image_at(space, inside)?;
                let linked = image.as_ref().and_then(|image| image.link_address(inside));
                let frame = image.zip(linked).and_then(|(it, at)| it.image.frames(at).pop());
                let frame = frame.unwrap_or_default();
                let place = frame.file.as_deref().zip(frame.line);
                let place = place.map(|(file, line)| format!("{}:{line}", base_name(file)));
                all.push(Named { address, function: frame.function, place });
            }
        }
        Ok(all)
    }

    fn image_at(&mut self, space: Option<u64>, address: u64) -> Result<Option<Placed>> {
        let covers = |placed: &Placed| placed.link_address(address).is_some();
        if let Some(kernel) = self.kernel.clone().filter(|it| space.is_none() && covers(it)) {
            return Ok(Some(kernel));
        }
        let below = self.mappings.range((space, 0)..=(space, address)).next_back();
        let Some((_, mapping)) = below.filter(|(_, it)| it.range.contains(&address)) else {
            // Files that the capture does not place lie where they were linked.
            return Ok(self.library.loose(self.kernel.is_some()).into_iter().find(covers));
        };
        let Some(image) = self.library.mapped(mapping)? else { return Ok(None) };
        let linked = match mapping.offset {
            Some(offset) => {
                image.address_at_offset(offset.wrapping_add(address - mapping.range.start))
            }
            None => Some(image.base().wrapping_add(address - mapping.range.start)),
        };
        Ok(linked.map(|linked| Placed { image, bias: address.wrapping_sub(linked) }))
    }
}
