//! Console logs and symbol maps that were saved as UTF-16, as PowerShell saves them.

use std::borrow::Cow;

/// Turns UTF-16 into UTF-8, and lets anything else through.
#[derive(Default)]
pub(crate) struct Utf16 {
    /// `None` until the first bytes have been seen.
    encoding: Option<Encoding>,
    held: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Bytes,
    Units(fn([u8; 2]) -> u16),
}

/// Enough to tell text with no byte-order mark from a binary stream.
const PROBE: usize = 16;

fn detect(start: &[u8]) -> Encoding {
    let is_ascii_as = |unit: fn([u8; 2]) -> u16| {
        let mut units = start[..PROBE].as_chunks().0.iter().map(|&pair| unit(pair));
        let first = unit([start[0], start[1]]);
        first == 0xFEFF || units.all(|unit| (1..0x80).contains(&unit))
    };
    let orders: [fn([u8; 2]) -> u16; 2] = [u16::from_le_bytes, u16::from_be_bytes];
    orders.into_iter().find(|&unit| is_ascii_as(unit)).map_or(Encoding::Bytes, Encoding::Units)
}

/// Whether a whole file is UTF-16.
pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    bytes.len() >= PROBE && matches!(detect(bytes), Encoding::Units(_))
}

impl Utf16 {
    pub(crate) fn convert<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if matches!(self.encoding, Some(Encoding::Bytes)) {
            return Cow::Borrowed(bytes);
        }
        self.held.extend_from_slice(bytes);
        if self.encoding.is_none() && self.held.len() < PROBE {
            return Cow::Borrowed(&[]);
        }
        let Encoding::Units(unit) = *self.encoding.get_or_insert_with(|| detect(&self.held)) else {
            return Cow::Owned(self.rest());
        };
        let mut units: Vec<u16> = self.held.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        // The first half of a surrogate pair waits for the second.
        units.pop_if(|unit| (0xD800..0xDC00).contains(unit));
        self.held.drain(..2 * units.len());
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    }

    pub(crate) fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}
