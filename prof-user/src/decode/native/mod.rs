//! The native stream, as docs/format.md specifies it.
//!
//! ```text
//! bytes -> recode -> frames -+------------------------+-> repeats -> stream -> records, samples
//!                            +-> lines -+-> text_form -+
//!                                       +-> console text
//! ```
//!
//! A frame of either form whose checksum fails goes through `mend`.
#![forbid(unsafe_code)]

mod causes;
mod clock;
mod fields;
mod frames;
mod lines;
mod mend;
mod recode;
mod records;
mod remains;
mod repeats;
mod samples;
mod stand_ins;
mod stream;
mod text_form;
mod trace;

use anyhow::Result;
use frames::{Deframer, Piece};
use kernel_prof::format::{CANARY, LINE_START};
use lines::Lines;
use mend::Mender;
use recode::Recoder;
use remains::Remains;
use repeats::Repeats;
use stream::Stream;
use text_form::TextForm;

use super::Decoder;
use crate::capture::Sink;

/// A longer frame always has control codes in it.
const SHORT_FRAME_BYTES: usize = 256;
/// This much text after a start mark, and then silence, is no frame.
const NOT_A_FRAME_BYTES: usize = 12;

/// Reads binary frames and tagged lines out of whatever else shares the line with them.
#[derive(Default)]
pub struct NativeDecoder {
    recoder: Recoder,
    deframer: Deframer,
    pieces: Pieces,
}

/// Takes the pieces of the raw input.
#[derive(Default)]
struct Pieces {
    lines: Lines,
    text_form: TextForm,
    remains: Remains,
    repeats: Repeats,
    stream: Stream,
    mender: Mender,
    /// The line has been seen to turn LF into CR LF.
    adds_cr: bool,
}

/// Where the frames of both forms go.
struct Intake<'a> {
    remains: &'a mut Remains,
    repeats: &'a mut Repeats,
    stream: &'a mut Stream,
    mender: &'a mut Mender,
    sink: &'a mut dyn Sink,
}

/// Whether these first bytes of a file hold any of a native stream.
pub fn recognizes(prefix: &[u8]) -> bool {
    let bytes = Recoder::default().convert(prefix, false);
    let holds = |mark: &[u8]| find(&bytes, mark).is_some();
    let mut has_frame = false;
    let _ = Deframer::default().feed(&bytes, &mut |_, piece| {
        has_frame |= matches!(piece, Piece::Frame(_));
        Ok(())
    });
    has_frame || holds(LINE_START.as_bytes()) || holds(&CANARY[..causes::CANARY_NAME])
}

fn find(bytes: &[u8], mark: &[u8]) -> Option<usize> {
    (0..bytes.len()).find(|&at| bytes[at] == mark[0] && bytes[at..].starts_with(mark))
}

impl Decoder for NativeDecoder {
    fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let bytes = self.recoder.convert(bytes, false);
        self.deframer.feed(&bytes, &mut |offset, piece| self.pieces.take(offset, piece, sink))
    }

    fn pause(&mut self, sink: &mut dyn Sink) -> Result<()> {
        // A board that powers up sends noise, and a start mark in it must not hide the boot's text.
        let tail = self.deframer.unfinished().last_chunk::<NOT_A_FRAME_BYTES>();
        let is_noise = tail.is_some_and(|tail| tail.iter().all(|&byte| lines::is_text(byte)));
        if is_noise && !self.pieces.stream.has_begun() {
            self.deframer.finish(&mut |offset, piece| self.pieces.take(offset, piece, sink))?;
        }
        let (lines, text_form, mut intake) = self.pieces.parts(sink);
        lines.pause(&mut |offset, line| text_form.take(offset, line, &mut intake))
    }

    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let mut take = |offset, piece: Piece<'_>| self.pieces.take(offset, piece, sink);
        self.deframer.feed(&self.recoder.convert(&[], true), &mut take)?;
        self.deframer.finish(&mut take)?;
        self.pieces.finish(sink)
    }
}

impl Pieces {
    fn parts<'a>(
        &'a mut self,
        sink: &'a mut dyn Sink,
    ) -> (&'a mut Lines, &'a mut TextForm, Intake<'a>) {
        let Self { lines, text_form, remains, repeats, stream, mender, .. } = self;
        (lines, text_form, Intake { remains, repeats, stream, mender, sink })
    }

    fn take(&mut self, offset: u64, piece: Piece<'_>, sink: &mut dyn Sink) -> Result<()> {
        match piece {
            Piece::Frame(content) => {
                self.mender.earn_by_input(content.len());
                let (_, text_form, mut intake) = self.parts(sink);
                // A damaged frame of the text form belongs before this one.
                text_form.finish(&mut intake)?;
                intake.frame(offset, content)
            }
            Piece::Between(bytes) => self.text(offset, bytes, sink),
            Piece::Broken { raw, is_closed } => self.broken_frame(offset, raw, is_closed, sink),
            Piece::StrayEnd => {
                self.stream.suspect_remains(offset, causes::GARBLED);
                Ok(())
            }
        }
    }

    fn text(&mut self, offset: u64, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let (lines, text_form, mut intake) = self.parts(sink);
        lines.feed(offset, bytes, &mut |offset, line| {
            intake.mender.earn_by_input(line.length());
            text_form.take(offset, line, &mut intake)
        })
    }

    fn broken_frame(
        &mut self,
        offset: u64,
        raw: &[u8],
        is_closed: bool,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        // A start mark may be just a letter of a legacy code page, with console text after it.
        let is_binary = lines::is_binary(raw);
        if is_closed
            && (is_binary || raw.len() < SHORT_FRAME_BYTES)
            && let Some(mended) = mend::binary::mend(raw, self.adds_cr, &mut self.mender)
        {
            self.adds_cr |= mended.cause == causes::LF_TO_CRLF;
            self.text(offset, &mended.text, sink)?;
            return self.parts(sink).2.mended_frame(offset, &mended.content, mended.cause);
        }
        if is_binary {
            self.stream.suspect(offset, causes::diagnose(raw, is_closed));
        }
        self.text(offset, raw, sink)
    }

    fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let (lines, text_form, mut intake) = self.parts(sink);
        lines.finish(&mut |offset, line| text_form.take(offset, line, &mut intake))?;
        text_form.finish(&mut intake)?;
        let Self { remains, repeats, stream, .. } = self;
        remains.finish(sink, &mut |content, sink| repeats.frame(0, content, stream, sink));
        if self.lines.has_seen_canary && !self.stream.has_begun() {
            self.stream.suspect(0, causes::SAVED_AS_TEXT);
        }
        self.repeats.finish(&mut self.stream, sink);
        self.stream.finish(sink);
        Ok(())
    }
}

impl Intake<'_> {
    fn frame(&mut self, offset: u64, content: &[u8]) -> Result<()> {
        let take = &mut |content: &[u8], sink: &mut dyn Sink| {
            self.repeats.frame(offset, content, self.stream, sink)
        };
        self.remains.frame(offset, content, self.sink, take)
    }

    fn mended_frame(&mut self, offset: u64, content: &[u8], cause: &'static str) -> Result<()> {
        self.stream.report_repair(offset, cause, self.sink);
        self.frame(offset, content)
    }
}
