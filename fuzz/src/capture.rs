//! Reads a capture, and then shows it in each way that needs no symbols.

use std::io::{self, Cursor};

use kernel_prof::format::{CRC, ESCAPE, ESCAPE_MASK, FRAME_END, FRAME_START};
use prof_user::binary::symbols::Library;
use prof_user::capture::{Record, Sink};
use prof_user::decode::perfrecord::body::Body;
use prof_user::decode::perfrecord::file::{Item, Parser};
use prof_user::decode::{self, AutoDecoder, Decoder, Format, Hints};
use prof_user::model::{Collector, Detail, Selection};
use prof_user::render::dump::{perfdump, records::Dumper};
use prof_user::render::view::ps::Table;
use prof_user::render::view::schedule::{latency::Latencies, waits::Waits};
use prof_user::render::{export, view};
use prof_user::terminal::Colours;

/// An error is a fine answer to bad input, so results are ignored throughout.
fn show(length: usize, read: impl FnOnce(&mut dyn Sink)) {
    let mut collector = Collector::new(Detail::Timeline, None).with_events();
    let mut dumper = Dumper::default();
    let (out, mut native_out) = (&mut io::sink(), io::sink());
    let mut native = export::native::Writer::new(&mut native_out);
    // The slower writers take turns, by the input's length.
    let turn = length % 8;
    read(&mut |record: Record<'_>| {
        collector.record(record);
        match turn {
            0 => _ = dumper.write_text(record, out),
            1 => _ = dumper.write_csv(record, out),
            2 | 3 => native.record(record),
            _ => {}
        }
    });
    _ = native.finish();
    _ = view::info::write_text(&collector.summary, out);
    let mut library = Library::new(&[], None, false).expect("no file is opened");
    let selection = Selection::default();
    let Ok(profile) = collector.profile(&mut library, &selection) else { return };
    let schedule = collector.schedule(&mut library, &selection).ok().flatten();
    match turn {
        4 => _ = export::pprof::write(&profile, out),
        3 => _ = view::last::Last::new(&profile, true, 0, 5).write_text("", false, out),
        5 => _ = export::speedscope::write(&profile, out),
        6 => {
            _ = export::firefox::write(&profile, schedule.as_ref(), out);
            // It writes each tick.
            if profile.ticks() < 100_000 {
                _ = export::perfetto::write(&profile, schedule.as_ref(), out);
            }
        }
        7 => _ = Table::new(&profile, schedule.as_ref(), &selection).map(|it| it.write_text(out)),
        _ => _ = export::folded::write(&profile, true, out),
    }
    if let Some(schedule) = schedule {
        let (waits, latencies) = (Waits::new(&schedule), Latencies::new(&schedule, &[], None));
        let colours = Colours::default();
        match turn % 3 {
            0 => {
                _ = (waits.write_text("", 20, colours, out), latencies.write_text("", colours, out))
            }
            1 => _ = (waits.write_json(out), latencies.write_json(out)),
            _ => _ = (waits.write_csv(out), latencies.write_csv(out)),
        }
        _ = export::folded::write(&schedule.into_off_cpu(), true, out);
    }
}

/// `None` leaves the format to be detected.
pub fn read(bytes: &[u8], format: Option<Format>) {
    let pointer_size = [None, Some(4), Some(8)][bytes.len() % 3];
    let piece = [usize::MAX, 509, 61][bytes.len() / 3 % 3];
    show(bytes.len(), |sink| {
        let mut decoder = AutoDecoder::new(Hints { format, pointer_size, ..Hints::default() });
        let fed = bytes.chunks(piece).try_for_each(|piece| decoder.feed(piece, sink));
        _ = fed.and_then(|()| decoder.finish(sink));
    });
}

/// Gives every frame the checksum that it needs. A real capture stays as it is.
pub fn read_frames(bytes: &[u8]) {
    let mut stream = Vec::new();
    for frame in bytes.split(|&byte| byte == FRAME_START) {
        let mut escaped = frame.strip_suffix(&[FRAME_END]).unwrap_or(frame).iter().copied();
        let mut content = Vec::new();
        while let Some(byte) = escaped.next() {
            content.push(if byte == ESCAPE {
                escaped.next().unwrap_or(0) ^ ESCAPE_MASK
            } else {
                byte
            });
        }
        let Some((content, _)) = content.split_last_chunk::<4>() else { continue };
        stream.push(FRAME_START);
        for &byte in content.iter().chain(&CRC.checksum(content).to_le_bytes()) {
            match byte {
                FRAME_START | FRAME_END | ESCAPE => stream.extend([ESCAPE, byte ^ ESCAPE_MASK]),
                _ => stream.push(byte),
            }
        }
        stream.push(FRAME_END);
    }
    read(&stream, Some(Format::Native));
}

/// Gives each block and its section the checksums that they need. A real dump stays as it is.
pub fn read_memory(bytes: &[u8]) {
    use kernel_prof::format::memory::{Block, CHECKED_WORDS, MAGIC, hash};
    let mut words: Vec<u32> =
        bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
    for at in 0..words.len().saturating_sub(size_of::<Block>() / 4 - 1) {
        let block = &mut words[at..][..size_of::<Block>() / 4];
        if block[0] == MAGIC {
            let section = &block[std::mem::offset_of!(Block, section) / 4..];
            block[CHECKED_WORDS + 1] = hash(section.iter().copied());
            block[CHECKED_WORDS] = hash(block[..CHECKED_WORDS].iter().copied());
        }
    }
    let dump: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    show(bytes.len(), |sink| _ = decode::memory::read(&dump, sink));
}

pub fn read_perf_data(bytes: &[u8]) {
    show(bytes.len(), |sink| _ = decode::perf::read(Cursor::new(bytes), sink));
}

pub fn read_perfrecord(bytes: &[u8]) {
    read(bytes, Some(Format::Perfrecord));
    let (mut parser, mut table, out) =
        (Parser::default(), perfdump::Table::default(), &mut io::sink());
    let mut visit = |item: Item<'_>| {
        match item {
            Item::Counters { counters, .. } => table = perfdump::Table::begin(counters, true, out)?,
            Item::Record { raw, body } => {
                perfdump::write_record(&body, raw.misc, out)?;
                if let Body::Sample(sample) = body {
                    table.write_row(&sample, out)?;
                }
            }
            Item::Damage(damage) => assert!(damage.offset < bytes.len() as u64),
        }
        Ok(())
    };
    _ = parser.feed(bytes, &mut visit).and_then(|()| parser.finish(&mut visit));
}
