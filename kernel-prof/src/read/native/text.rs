//! The text form: the binary stream in base64, a tagged line at a time.

use crate::wire::{LINE_BYTES, LINE_END, LINE_START};

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// Gives `print` the line for one chunk of a frame.
pub fn write_line(chunk: &[u8], print: &mut dyn FnMut(&str)) {
    let mut line = [LINE_END; LINE_START.len() + LINE_BYTES / 3 * 4 + 1];
    let (tag, digits) = line.split_at_mut(LINE_START.len());
    tag.copy_from_slice(LINE_START.as_bytes());
    let digit_count = (chunk.len().min(LINE_BYTES) * 4).div_ceil(3);
    let byte = |index: usize| chunk.get(index).map_or(0, |&byte| usize::from(byte));
    for (index, digit) in digits.iter_mut().take(digit_count).enumerate() {
        let bit = index * 6;
        *digit = DIGITS[(byte(bit / 8) << 8 | byte(bit / 8 + 1)) >> (10 - bit % 8) & 63];
    }
    let line = line.get(..=LINE_START.len() + digit_count).unwrap_or(&[]);
    // SAFETY: the tag, the digits and the end mark are all ASCII.
    print(unsafe { str::from_utf8_unchecked(line) });
}
