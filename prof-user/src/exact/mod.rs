//! Turns a sampled segment into the frames that were really on the stack.

use std::rc::Rc;

use crate::record::Segment;
use crate::symbols::Image;

/// One step of a settled stack. Addresses are run-time ones, as sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The instruction that was about to run.
    Interrupted(u64),
    /// The instruction after a call, which is named by the call before it.
    Return(u64),
    /// Callers are missing here. Shown as `[gap]`.
    Gap,
}

/// Gives the image that holds a run-time address, and the link-time address there.
pub type Locate<'a> = &'a mut dyn FnMut(u64) -> Option<(Rc<Image>, u64)>;

/// Settles segments. One lives as long as a profile is being built, so it may keep caches.
#[derive(Default)]
pub struct Settler {}

impl Settler {
    /// Appends the frames of a segment, innermost first. It is asked once for each distinct stack.
    ///
    /// The caller marks a segment that ended at the depth limit.
    pub fn settle(&mut self, segment: &Segment<'_>, _locate: Locate<'_>, frames: &mut Vec<Frame>) {
        frames.extend(segment.addresses.iter().enumerate().map(|(depth, &address)| {
            if depth == 0 && !segment.starts_at_return {
                Frame::Interrupted(address)
            } else {
                Frame::Return(address)
            }
        }));
        if segment.end.is_broken() {
            frames.push(Frame::Gap);
        }
    }
}
