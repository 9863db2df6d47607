//! The format itself: what later versions may add, and what earlier ones wrote.

use kernel_prof::format::{Frame, kind};
use prof_user::decode::Decoder;
use prof_user::decode::native::NativeDecoder;

use crate::decoded::{Decoded, frames};

fn frame(write: impl FnOnce(&mut Frame<'_>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = |chunk: &[u8]| bytes.extend_from_slice(chunk);
    let mut frame = Frame::new(1, &mut out);
    write(&mut frame);
    frame.finish();
    bytes
}

/// A 32-bit Arm machine with no cache and its anchor at 0x100, and one timed event.
fn open(frame: &mut Frame<'_>) {
    frame.record(kind::HEADER, &[1, 1, 4, 1, 0, 0, 0, 0, 0x100], &[]);
    frame.record(kind::SECTION, &[1, 0, 0], &[]);
    frame.record(kind::EVENT, &[1, 0, 1000], &[]);
}

#[test]
fn unknown_records_and_extra_fields_are_skipped() {
    let decoded = Decoded::new(&frame(|frame| {
        open(frame);
        frame.record(0x55, &[1, u64::MAX], &[b"new", b"things"]);
        frame.record(kind::LOSS, &[0, 0, 3, 99, 99], &[b"more"]);
    }));
    assert_eq!(
        (decoded.unknown, decoded.losses, decoded.damage),
        (vec![0x55], vec![(0, 3)], vec![])
    );
}

#[test]
fn the_sample_in_the_specification_decodes_and_addresses_wrap_at_the_word_size() {
    let decoded = Decoded::new(&frame(|frame| {
        open(frame);
        [0xD0, 0x01, 0x00, 0x00, 0x00, 0x00, 0x42, 0x83, 0x05]
            .into_iter()
            .for_each(|at| frame.byte(at));
    }));
    assert_eq!(frames(&decoded.samples[0]), [0xFFFF_FFDF, 0x121]);
}

#[test]
fn a_later_version_is_refused_with_both_numbers() {
    let bytes = frame(|frame| frame.record(kind::HEADER, &[3, 1], &[b"from the future"]));
    let error = NativeDecoder::default().feed(&bytes, &mut Decoded::default()).unwrap_err();
    assert!(error.to_string().contains("version 3, and this prof reads up to 2"), "{error}");
}

#[test]
fn a_frame_that_checks_out_but_breaks_the_format_is_damage() {
    let too_deep = [[0xF8, 0xAC, 0x02, 0x01, 0, 0, 0, 0].as_slice(), &[2; 300]].concat();
    let cases: [&[u8]; 4] = [&[0x81, 0, 2], &[0x80, 0, 2], &[0x88, 0, 0, 0x10, 2], &too_deep];
    for sample in cases {
        let decoded = Decoded::new(&frame(|frame| {
            open(frame);
            sample.iter().for_each(|&byte| frame.byte(byte));
        }));
        assert_eq!((decoded.samples.len(), decoded.damage.len()), (0, 1), "{sample:x?}");
    }
}
