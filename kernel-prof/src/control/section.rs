//! What a reader must know of the session that a sample belongs to.

use super::event::EventSpec;
use crate::abi::MAX_EVENTS;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    /// Counts sessions from 1, and so tells apart two with the same id.
    pub(crate) number: u32,
    pub(crate) id: u32,
    /// `wire::section_flag` bits.
    pub(crate) flags: u32,
    /// `abi::Fields` bits.
    pub(crate) fields: u32,
    /// May exceed `MAX_EVENTS`, so that a builder need not fail and `start` can.
    pub(crate) event_count: usize,
    pub(super) events: [EventSpec; MAX_EVENTS],
}

impl Section {
    pub(crate) const fn new() -> Self {
        let events = [EventSpec { kind: 0, id: 0, period: 0 }; MAX_EVENTS];
        Self { number: 0, id: 0, flags: 0, fields: 0, event_count: 0, events }
    }

    pub(crate) const fn push(&mut self, event: EventSpec) {
        if self.event_count < MAX_EVENTS {
            self.events[self.event_count] = event;
        }
        self.event_count = self.event_count.saturating_add(1);
    }

    pub(crate) fn events(&self) -> &[EventSpec] {
        self.events.get(..self.event_count).unwrap_or(&[])
    }

    pub(crate) const fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}
