//! Frames in which a boot sends the memory that the one before it left.

use anyhow::Result;
use kernel_prof::format::kind;

use super::fields::Bytes;
use super::frames::{Deframer, Piece};
use crate::capture::{Damage, Record, Sink};
use crate::decode::memory::{self, Space};

/// Takes a frame's content.
type Take<'a> = dyn FnMut(&[u8], &mut dyn Sink) -> Result<()> + 'a;

/// The memory that has come so far. A frame that was lost leaves a hole.
#[derive(Default)]
pub(super) struct Remains {
    /// Where its first frame was in the input.
    offset: u64,
    pieces: Vec<(u64, Vec<u8>)>,
}

impl Remains {
    /// Keeps a frame of memory, and passes on any other. Memory that is complete becomes frames too.
    pub(super) fn frame(
        &mut self,
        offset: u64,
        content: &[u8],
        sink: &mut dyn Sink,
        take: &mut Take<'_>,
    ) -> Result<()> {
        let mut bytes = Bytes(content);
        let is_memory = bytes.number().is_some() && bytes.byte() == Some(kind::MEMORY);
        let Some(fields) = is_memory.then(|| bytes.fields()).flatten() else {
            self.finish(sink, take);
            return take(content, sink);
        };
        let ([start, length, at, ..], piece) = (fields.numbers, fields.strings[0]);
        let address = start.wrapping_add(at);
        let end = self.pieces.last().map(|(at, bytes)| at.wrapping_add(bytes.len() as u64));
        if at == 0 || end.is_some_and(|end| address < end) {
            self.finish(sink, take);
        }
        if self.pieces.is_empty() {
            self.offset = offset;
        }
        match self.pieces.last_mut().filter(|_| end == Some(address)) {
            Some((_, bytes)) => bytes.extend_from_slice(piece),
            None => self.pieces.push((address, piece.to_vec())),
        }
        if at.saturating_add(piece.len() as u64) >= length {
            self.finish(sink, take);
        }
        Ok(())
    }

    /// Memory that cannot be read is damage, since a stream may follow it.
    pub(super) fn finish(&mut self, sink: &mut dyn Sink, take: &mut Take<'_>) {
        if self.pieces.is_empty() {
            return;
        }
        let pieces = std::mem::take(&mut self.pieces);
        let space = Space::new(pieces.iter().map(|(at, bytes)| (*at, &bytes[..])).collect());
        let played = memory::play(&space, sink, |stream, sink| {
            Deframer::default().feed(stream, &mut |_, piece| match piece {
                Piece::Frame(content) => take(content, sink),
                _ => Ok(()),
            })
        });
        if let Err(error) = played {
            let cause = format!("what a reset left behind cannot be read: {error}");
            sink.record(Record::Damage(&Damage { offset: self.offset, cause, samples: None }));
        }
    }
}
