//! What the image says about a sampled stack: whose time it is, and why its walk broke off.

mod breaks;
mod context;
mod names;
pub(super) mod vectors;

use std::rc::Rc;

pub use breaks::Break;
pub use context::Attribution;
use rustc_hash::FxHashMap;

use self::names::Serves;
use self::vectors::Vector;
use super::naming::Namer;
use super::placing::{Context, Place};
use crate::binary::callers::Frame;
use crate::binary::frame_rules::Site;
use crate::binary::symbols::{Image, demangle};
use crate::capture::{Segment, Space};

/// What has been learnt of the kernels' code. One lives as long as a profile is being built.
#[derive(Default)]
pub struct Evidence {
    /// The image is kept so that its address, the key, stays its own.
    handlers: FxHashMap<*const Image, (Rc<Image>, FxHashMap<u64, Vector>)>,
    /// By boot.
    roles: FxHashMap<(usize, Frame), Role>,
    names: FxHashMap<(usize, Frame), Serves>,
}

/// What the kernel's code at one address is for.
#[derive(Clone, Copy, Default)]
struct Role {
    site: Option<Site>,
    vector: Option<Vector>,
    switches_stacks: bool,
}

/// The evidence, with the means to read one sample's addresses.
pub struct Witness<'a, 'b> {
    evidence: &'a mut Evidence,
    namer: &'a mut Namer<'b>,
    boot: usize,
    user_space: Option<u64>,
}

impl Evidence {
    pub fn about<'a, 'b>(
        &'a mut self,
        namer: &'a mut Namer<'b>,
        boot: usize,
        user_space: Option<u64>,
    ) -> Witness<'a, 'b> {
        Witness { evidence: self, namer, boot, user_space }
    }
}

impl Witness<'_, '_> {
    /// The frame's image and its link-time address. A file that cannot be used gives no evidence.
    fn locate(&mut self, space: Space, frame: Frame) -> Option<(Rc<Image>, u64)> {
        let (address, back) = match frame {
            Frame::Interrupted(address) => (address, 0),
            Frame::Return(address) => (address, 1),
            _ => return None,
        };
        let context = Context::new(self.boot, space, self.user_space);
        match self.namer.placer.place(context, address.checked_sub(back)?).ok()? {
            Place::Image(image, linked) => Some((image, linked.checked_add(back)?)),
            _ => None,
        }
    }

    /// The same, with an address inside the frame's instruction, a Thumb bit notwithstanding.
    fn locate_instruction(&mut self, frame: Frame) -> Option<(Rc<Image>, u64)> {
        let (image, linked) = self.locate(Space::Kernel, frame)?;
        let back = if matches!(frame, Frame::Return(_)) { 2 } else { 0 };
        Some((image, linked.checked_sub(back)?))
    }

    fn site(&mut self, space: Space, frame: Frame) -> Option<Site> {
        let (image, linked) = self.locate(space, frame)?;
        let analysis = self.namer.settler.analysis(&image)?;
        match frame {
            Frame::Return(_) => analysis.returned_to(linked),
            _ => analysis.interrupted_at(linked),
        }
    }

    fn role(&mut self, frame: Frame) -> Role {
        if let Some(&known) = self.evidence.roles.get(&(self.boot, frame)) {
            return known;
        }
        let mut role = Role { site: self.site(Space::Kernel, frame), ..Role::default() };
        if let Some((image, linked)) = self.locate_instruction(frame) {
            let (_, handlers) = (self.evidence.handlers.entry(Rc::as_ptr(&image)))
                .or_insert_with(|| (image.clone(), vectors::handlers(&image)));
            let function = image.symbols().find(linked);
            role.vector = function.and_then(|it| handlers.get(&it.range.start)).copied();
            let analysis = self.namer.settler.analysis(&image);
            role.switches_stacks = analysis.is_some_and(|it| it.switches_stacks(linked));
        }
        self.evidence.roles.insert((self.boot, frame), role);
        role
    }

    /// What the functions at a kernel address, inlined ones too, serve by their names.
    fn serves(&mut self, frame: Frame) -> Serves {
        if let Some(&known) = self.evidence.names.get(&(self.boot, frame)) {
            return known;
        }
        let serves = self.locate_instruction(frame).and_then(|(image, linked)| {
            let symbol = image.symbols().find(linked).map(|symbol| demangle(&symbol.name));
            let inlined = image.frames(linked).into_iter().filter_map(|frame| frame.function);
            inlined.chain(symbol).map(|name| names::serves(&name)).max()
        });
        *self.evidence.names.entry((self.boot, frame)).or_insert(serves.unwrap_or_default())
    }

    /// Whether an interrupt that was held off would be taken at this kernel address.
    pub fn follows_unmask(&mut self, pc: u64, outranks_locks: bool) -> bool {
        self.locate(Space::Kernel, Frame::Interrupted(pc)).is_some_and(|(image, linked)| {
            self.namer
                .settler
                .analysis(&image)
                .is_some_and(|it| it.follows_unmask(linked, outranks_locks))
        })
    }
}

/// A segment's addresses as frames, innermost first.
fn frames<'a>(segment: &Segment<'a>) -> impl Iterator<Item = Frame> + use<'a> {
    let starts_at_return = segment.starts_at_return;
    segment.addresses.iter().enumerate().map(move |(depth, &address)| match depth {
        0 if !starts_at_return => Frame::Interrupted(address),
        _ => Frame::Return(address),
    })
}
