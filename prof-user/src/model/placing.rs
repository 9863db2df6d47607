//! Which file holds a run-time address.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::collect::Boot;
use crate::binary::symbols::{Image, Library, Placed, TaskPools};
use crate::capture::{Arch, Mapping, Space};

/// Where LiteOS-A loads a main program, unless addresses are randomised. Its addresses are then
/// stored as they are, and not as offsets.
const LITEOS_PROGRAM_BASE: u64 = 0x0200_0000;

/// The addresses that one segment is read in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub boot: usize,
    pub space: Space,
    /// The task's address space. `None` in the kernel, and for a task that has no record.
    pub user_space: Option<u64>,
}

impl Context {
    pub fn new(boot: usize, space: Space, user_space: Option<u64>) -> Self {
        Self { boot, space, user_space: user_space.filter(|_| space == Space::User) }
    }
}

pub enum Place<'a> {
    /// At this link-time address.
    Image(Rc<Image>, u64),
    /// At this offset in a file that we do not have.
    Missing(&'a str, u64),
    Unknown,
}

pub struct Placer<'a> {
    boots: &'a [Boot],
    library: &'a mut Library,
    layouts: Vec<Layout<'a>>,
    mapped: FxHashMap<(usize, Option<u64>, u64), Option<Rc<Image>>>,
    programs: FxHashMap<Context, Vec<Placed>>,
}

struct Layout<'a> {
    /// Where kernel addresses are looked for.
    kernel: Vec<Placed>,
    /// The name of the program that runs in each address space.
    programs: FxHashMap<u64, &'a str>,
}

impl<'a> Placer<'a> {
    pub fn new(boots: &'a [Boot], library: &'a mut Library) -> Result<Self> {
        let layouts = boots.iter().map(|boot| layout(boot, library)).collect::<Result<_>>()?;
        let (mapped, programs) = (FxHashMap::default(), FxHashMap::default());
        Ok(Self { boots, library, layouts, mapped, programs })
    }

    /// The architecture of the given files, for a capture that does not name its own.
    pub fn arch(&self) -> Option<Arch> {
        self.library.arch()
    }

    /// Those of each boot's kernel.
    pub fn task_pools(&self) -> Vec<TaskPools> {
        let kernels = self.layouts.iter().map(|layout| layout.kernel.first());
        kernels.map(|it| it.map(|it| TaskPools::new(&it.image)).unwrap_or_default()).collect()
    }

    /// Each boot's kernel, if it is known.
    pub fn kernels(&self) -> Vec<Option<Placed>> {
        self.layouts.iter().map(|layout| layout.kernel.first().cloned()).collect()
    }

    pub fn place(&mut self, context: Context, address: u64) -> Result<Place<'a>> {
        let space = match context.space {
            Space::Kernel => match among(&self.layouts[context.boot].kernel, address) {
                Some(place) => return Ok(place),
                None => None,
            },
            Space::User => Some(context.user_space.unwrap_or(Mapping::TASKLESS_SPACE)),
        };
        let mut below = self.boots[context.boot].mappings.range((space, 0)..=(space, address));
        match below.next_back().map(|(_, mapping)| mapping) {
            Some(mapping) if mapping.range.contains(&address) => {
                self.in_mapping(context.boot, mapping, address)
            }
            _ if context.space == Space::Kernel => Ok(Place::Unknown),
            _ => Ok(among(self.unmapped(context), address).unwrap_or(Place::Unknown)),
        }
    }

    fn in_mapping(&mut self, boot: usize, mapping: &'a Mapping, address: u64) -> Result<Place<'a>> {
        let key = (boot, mapping.space, mapping.range.start);
        let image = match self.mapped.get(&key) {
            Some(known) => known.clone(),
            None => self.mapped.entry(key).or_insert(self.library.mapped(mapping)?).clone(),
        };
        let offset = (address - mapping.range.start).wrapping_add(mapping.offset.unwrap_or(0));
        let linked = image.and_then(|image| match mapping.offset {
            Some(_) => image.address_at_offset(offset).map(|linked| (image, linked)),
            None => {
                let absolute = offset.checked_sub(LITEOS_PROGRAM_BASE);
                let forms = [offset].into_iter().chain(absolute);
                let mut forms = forms.map(|offset| image.base().wrapping_add(offset));
                let linked = forms.find(|&linked| image.has_code_at(linked));
                Some((image.clone(), linked.unwrap_or(image.base().wrapping_add(offset))))
            }
        });
        Ok(match linked {
            Some((image, linked)) => Place::Image(image, linked),
            None => Place::Missing(&mapping.path, offset),
        })
    }

    /// Where a user address that no mapping covers is looked for.
    fn unmapped(&mut self, context: Context) -> &[Placed] {
        let (boot, layout) = (&self.boots[context.boot], &self.layouts[context.boot]);
        self.programs.entry(context).or_insert_with(|| {
            let space = context.user_space;
            let is_mapped = space.is_some()
                && boot.mappings.range((space, 0)..=(space, u64::MAX)).next().is_some();
            let name = space.and_then(|space| layout.programs.get(&space)).filter(|_| !is_mapped);
            let mut candidates = Vec::from_iter(name.and_then(|name| self.library.program(name)));
            // Programs share addresses, so a file is tried blindly only if the capture cannot tell
            // them apart: it names no task, or it is firmware, with one image for both modes.
            let blind = boot.mappings.is_empty()
                && (layout.programs.is_empty()
                    || candidates.is_empty() && !self.library.has_root());
            candidates.extend(self.library.loose(true));
            if blind && layout.programs.is_empty() {
                let is_kernel = |placed: &Placed| {
                    layout
                        .kernel
                        .first()
                        .is_some_and(|kernel| Rc::ptr_eq(&kernel.image, &placed.image))
                };
                candidates
                    .extend(self.library.loose(false).into_iter().filter(|it| !is_kernel(it)));
            }
            if blind {
                // On a microcontroller, tasks call into a ROM too.
                let is_firmware = layout.kernel.first().is_some_and(|it| it.image.is_cortex_m());
                let shared = if is_firmware { layout.kernel.len() } else { 1 };
                candidates.extend(layout.kernel.iter().take(shared).cloned());
            }
            candidates
        })
    }
}

/// The first file that has code there; failing that, the first that has anything.
fn among(candidates: &[Placed], address: u64) -> Option<Place<'static>> {
    let mut covering =
        candidates.iter().filter_map(|it| Some((&it.image, it.link_address(address)?)));
    let first = covering.next()?;
    let rival = |(image, linked): &(&Rc<Image>, u64)| image.has_code_at(*linked);
    let (image, linked) = covering.find(rival).filter(|_| !rival(&first)).unwrap_or(first);
    Some(Place::Image(image.clone(), linked))
}

fn layout<'a>(boot: &'a Boot, library: &mut Library) -> Result<Layout<'a>> {
    // Threads and forks may be renamed, so the task that called exec has the last word.
    let mut programs = FxHashMap::default();
    for task in boot.tasks.values() {
        let first_argument =
            boot.arguments.get(&task.serial).and_then(|arguments| arguments.first());
        let name = first_argument.unwrap_or(&task.name).as_str();
        if !name.is_empty() && (task.executed || !programs.contains_key(&task.space)) {
            programs.insert(task.space, name);
        }
    }
    let mapped = boot.mappings.values().map(|file| (file.path.as_str(), file.build_id.as_slice()));
    let mut known: Vec<(&str, &[u8])> =
        mapped.chain(programs.values().map(|&name| (name, [].as_slice()))).collect();
    known.sort_unstable();
    known.dedup();
    let kernel = match library.kernel(&boot.header, &known)? {
        Some(kernel) => {
            let beside = library.beside(&kernel, &known);
            [vec![kernel], library.loose(true), beside].concat()
        }
        None => library.loose(boot.header.anchor.is_some()),
    };
    Ok(Layout { kernel, programs })
}
