//! The flight recorder's way into a ring: the oldest records make room for the newest.
//!
//! While such a session runs no reader touches the rings, so the producer moves the tail itself.
//! Each sample is followed by a seal, since the crash that ends it may also have written here.

use core::sync::atomic::Ordering::Release;
use core::sync::atomic::fence;

use super::Sampler;
use super::sampler::Attempt;
use crate::kernel::Kernel;
use crate::store::record::{self, Flags, Record};
use crate::store::{Cpu, Lane, Place, Storage};

/// The room that most samples fit, in words. A deeper stack is walked again, with twice as much.
const USUAL_ROOM: usize = 32;

impl<K: Kernel, S: Storage> Sampler<K, S> {
    /// Links this file.
    pub(crate) fn expect_overwriting(&self) {
        self.overwrite.set(Self::write_over);
    }

    fn write_over(&self, cpu: &Cpu, _: Flags, attempt: Attempt) -> Option<Place> {
        let lane = self.store.memory.lane_of(cpu);
        let (failed_at, wanted) = match attempt {
            Attempt::UNTRIED => (None, USUAL_ROOM),
            Attempt::NO_ROOM_AT_HEAD => (Some(Place::Head), 1),
            Attempt::NO_ROOM_AT_START => (Some(Place::Start), 1),
            Attempt(length) => {
                seal(&lane, length);
                return None;
            }
        };
        let tried = failed_at.and_then(|place| lane.ring().room(place)).map_or(0, |it| it.1.len());
        let (place, room) = make_room(&lane, wanted + 2 * tried);
        if room <= tried {
            // Not even an empty ring holds it.
            cpu.lost.add(1);
            return None;
        }
        Some(place)
    }
}

/// Frees the oldest records until `wanted` words in a row are free, or none is left. Gives the
/// place with the most room, and its size.
#[inline(never)]
fn make_room(lane: &Lane<'_>, wanted: usize) -> (Place, usize) {
    let ring = lane.ring();
    // Bounded, since a crash may have trampled the ring.
    for _ in 0..ring.words.len() {
        let Some((start, words)) = ring.peek().filter(|_| ring.best_room(wanted).1 < wanted) else {
            break;
        };
        ring.pop(start + words.len());
        if Record(words).is_sample() {
            lane.cpu.consumed.add(1);
            lane.cpu.overwritten.add(1);
        }
    }
    // Release: pairs with a dump, which then shows no new word in a record that is still queued.
    fence(Release);
    let best = ring.best_room(wanted);
    if best.0 == Place::Start {
        // A reader who looks for samples behind damage must find none of the last lap here.
        ring.words.iter().skip(ring.head.get()).for_each(|word| word.set(0));
    }
    best
}

/// Puts a seal behind the newest sample, which has this length.
#[inline(always)]
fn seal(lane: &Lane<'_>, length: usize) {
    let (ring, end) = (lane.ring(), lane.ring().head.get());
    let seal = record::seal(ring.words.get(end.wrapping_sub(length)..end).unwrap_or(&[]));
    if let Some((at, [word, ..])) = ring.room(make_room(lane, 1).0) {
        word.set(seal);
        ring.commit(at + 1);
    }
}
