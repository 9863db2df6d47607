//! Rebuilding samples from their differences, with a mirror of the encoder's cache of paths.

use kernel_prof::format::sample::HAS_CHANGES;
use kernel_prof::format::{
    EPOCH_SAMPLES, MAX_PATH_SLOTS, MAX_STACK_WORDS, Marker, PATH_SEED, change, hash_address,
    hash_marker, header_flag, path_slot,
};
use kernel_prof::format::{NEW_MANY, NEW_SHIFT};

use super::clock::Clock;
use super::fields::Bytes;
use super::records::{Boot, Key};
use crate::capture::{Context, End, Sample, Segment, Space, Stack};

/// A path: its last word, and the path before it.
#[derive(Clone, Copy)]
struct Node {
    /// An index into the nodes; the first is the empty path.
    outer: usize,
    /// The marker of the segment that the word is in, or is.
    marker: Marker,
    /// `None` for a marker.
    address: Option<u64>,
    hash: u64,
    words: usize,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    node: usize,
    last_leaf: i32,
}

/// What the samples since the last key frame have left behind.
#[derive(Default)]
pub(super) struct Epoch {
    nodes: Vec<Node>,
    slots: Vec<Slot>,
    count: usize,
    time: u64,
    step: u64,
    cpu: u64,
    tid: u64,
    pid: u64,
    serial: u32,
    addresses: Vec<u64>,
    sample: Sample,
}

impl Epoch {
    pub(super) fn new(key: &Key) -> Option<Self> {
        let slots = usize::try_from(key.path_slots).ok()?;
        let empty = Node { outer: 0, marker: Marker(0), address: None, hash: PATH_SEED, words: 0 };
        (slots <= MAX_PATH_SLOTS && slots.count_ones() <= 1 && key.time_shift < 64).then(|| Self {
            nodes: vec![empty],
            slots: vec![Slot::default(); slots],
            ..Self::default()
        })
    }

    pub(super) fn set_context(&mut self, context: Context) {
        self.sample.context = context;
    }

    /// Reads the sample that starts with the byte `first`.
    pub(super) fn read(
        &mut self,
        first: u8,
        bytes: &mut Bytes<'_>,
        key: &Key,
        boot: Boot,
        clock: &mut Clock,
    ) -> Option<&Sample> {
        self.count += 1;
        if self.count > EPOCH_SAMPLES {
            return None;
        }
        let path = self.read_opening(first, bytes)?;
        self.read_context(first & HAS_CHANGES != 0, bytes, key, boot, clock)?;
        self.read_words(path, bytes, key)?;
        Some(&self.sample)
    }

    /// Reads the stack of a wait.
    pub(super) fn read_stack(&mut self, bytes: &mut Bytes<'_>, key: &Key) -> Option<&Stack> {
        let path = self.read_opening(bytes.byte()?, bytes)?;
        self.read_words(path, bytes, key)?;
        Some(&self.sample.stack)
    }

    /// The known path, and how many words follow it.
    fn read_opening(&self, first: u8, bytes: &mut Bytes<'_>) -> Option<(usize, u64)> {
        let low = if self.slots.is_empty() { 0 } else { bytes.byte()? };
        let node = match usize::from(first & 7) << 8 | usize::from(low) {
            0 => 0,
            reference => Some(self.slots.get(reference - 1)?.node).filter(|&node| node != 0)?,
        };
        let new_words = match usize::from(first >> NEW_SHIFT) & NEW_MANY {
            NEW_MANY => bytes.number()?,
            count => count as u64,
        };
        Some((node, new_words))
    }

    fn read_words(
        &mut self,
        (mut node, new_words): (usize, u64),
        bytes: &mut Bytes<'_>,
        key: &Key,
    ) -> Option<()> {
        for _ in 0..new_words {
            node = self.read_word(node, bytes, key)?;
        }
        let leaf = self.read_leaf(node, bytes, key)?;
        self.build_stack(node, leaf, key)
    }

    fn read_context(
        &mut self,
        has_changes: bool,
        bytes: &mut Bytes<'_>,
        key: &Key,
        boot: Boot,
        clock: &mut Clock,
    ) -> Option<()> {
        let changes = if has_changes { bytes.byte()? } else { 0 };
        let mut value = |bit: u8, unchanged: u64| {
            if changes & bit == 0 { Some(unchanged) } else { bytes.signed() }
        };
        let sample = &mut self.sample;
        self.cpu = value(change::CPU, self.cpu)?;
        let tid_step = value(change::TID, 0)?;
        self.tid = self.tid.wrapping_add(tid_step);
        self.pid = self.pid.wrapping_add(tid_step).wrapping_add(value(change::PID, 0)?);
        let serial_step = tid_step.wrapping_add(value(change::SERIAL, 0)?);
        self.serial = self.serial.wrapping_add(serial_step as u32);
        sample.event = usize::try_from(value(change::EVENT, sample.event as u64)?).ok()?;
        let weight = value(change::WEIGHT, 0)?;
        sample.weight = u32::try_from(weight >> 1).ok()?.checked_add(1)?;
        sample.late = weight & 1 != 0;
        if has_changes {
            sample.idle = changes & change::IDLE != 0;
            sample.masked = changes & change::MASKED != 0;
        }

        let mut step = bytes.signed()?;
        if changes & change::CPU == 0 {
            step = step.wrapping_add(self.step);
            self.step = step;
        }
        self.time = self.time.wrapping_add(step);
        let ticks = clock.unwrap(self.cpu, self.time << key.time_shift, sample.weight);
        sample.time_ns = key.nanoseconds(ticks);
        let has_tasks = !key.has(header_flag::NO_TASKS);
        sample.cpu = Some(u32::try_from(self.cpu).ok()?).filter(|_| !key.has(header_flag::NO_CPUS));
        (sample.tid, sample.pid) = (has_tasks.then_some(self.tid), has_tasks.then_some(self.pid));
        sample.serial = (self.serial != 0).then(|| boot.id(self.serial.into()));
        Some(())
    }

    /// What the next address after this path is relative to. None can follow the empty path.
    fn base(&self, node: usize, key: &Key) -> Option<u64> {
        let Node { marker, address, words, .. } = self.nodes[node];
        let segment_base = if marker.has(Marker::USER) { 0 } else { key.anchor };
        (words != 0).then_some(address.unwrap_or(segment_base))
    }

    fn slot(&mut self, hash: u64) -> Option<&mut Slot> {
        let index = path_slot(hash, self.slots.len());
        self.slots.get_mut(index)
    }

    fn read_word(&mut self, outer: usize, bytes: &mut Bytes<'_>, key: &Key) -> Option<usize> {
        let mut node = Node { outer, ..self.nodes[outer] };
        node.words = Some(node.words + 1).filter(|&words| words < MAX_STACK_WORDS)?;
        let step = bytes.signed()?;
        match if step == 0 { bytes.byte()? } else { Marker::REPEAT } {
            Marker::REPEAT => {
                let address = self.base(outer, key)?.wrapping_add(step) & key.word_mask();
                (node.address, node.hash) = (Some(address), hash_address(node.hash, address));
            }
            marker => {
                (node.marker, node.address) = (Marker(marker), None);
                node.hash = hash_marker(node.hash, node.marker);
            }
        }
        let index = self.nodes.len();
        self.nodes.push(node);
        if let Some(slot) = self.slot(node.hash) {
            *slot = Slot { node: index, last_leaf: 0 };
        }
        Some(index)
    }

    fn read_leaf(&mut self, node: usize, bytes: &mut Bytes<'_>, key: &Key) -> Option<u64> {
        let mut step = bytes.signed()?;
        if let Some(slot) = self.slot(self.nodes[node].hash) {
            step = step.wrapping_add_signed(slot.last_leaf.into());
            slot.last_leaf = step as i32;
        }
        Some(self.base(node, key)?.wrapping_add(step) & key.word_mask())
    }

    fn build_stack(&mut self, mut node: usize, leaf: u64, key: &Key) -> Option<()> {
        self.sample.stack.clear();
        self.addresses.clear();
        self.addresses.push(leaf);
        while node != 0 {
            let Node { outer, marker, address, .. } = self.nodes[node];
            node = outer;
            if let Some(address) = address {
                self.addresses.push(address);
                continue;
            }
            // The hints lie between the innermost address and its callers.
            let (&mut first, rest) = self.addresses.split_first_mut()?;
            let mut stored = rest.get(..marker.hint_count())?.iter().copied();
            let hints = [Marker::FIRST_HINT, Marker::SECOND_HINT]
                .map(|hint| if marker.has(hint) { stored.next() } else { None });
            let addresses = &mut self.addresses[marker.hint_count()..];
            addresses[0] = first;
            let end = End::ALL[marker.end() as usize];
            let is_unsaid = end == End::Complete && key.has(header_flag::NO_END_REASONS);
            self.sample.stack.push(Segment {
                space: if marker.has(Marker::USER) { Space::User } else { Space::Kernel },
                addresses,
                starts_at_return: marker.has(Marker::STARTS_AT_RETURN),
                hints,
                by_table: marker.has(Marker::BY_TABLE),
                end: if is_unsaid { End::Unknown } else { end },
            });
            self.addresses.clear();
        }
        Some(())
    }
}
