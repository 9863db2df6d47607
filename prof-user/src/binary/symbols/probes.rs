//! Whether a file has the words that a kernel found spread over its code.

use kernel_prof::format::memory::{CODE_PROBES, hash};
use object::Object;

use super::Image;
use super::identity::Identity;
use super::image::addresses;
use crate::capture::CodeProbes;

pub fn compare(image: &Image, bias: u64, probes: CodeProbes) -> Identity {
    let first = probes.first.wrapping_sub(bias);
    let places =
        (0..CODE_PROBES as u64).map(|probe| first.wrapping_add(probe * u64::from(probes.step)));
    let words: Vec<(u64, &[u8])> =
        places.map(|at| (at, image.bytes_from(at).unwrap_or_default())).collect();
    // Where the file has nothing, memory holds a loader's zeroes or erased flash.
    let word = |bytes: &[u8], fill| {
        u32::from_le_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&fill)))
    };
    let with_fill = |fill| hash(words.iter().map(|(_, bytes)| word(bytes, fill)));
    if [0x00, 0xFF].map(with_fill).contains(&probes.hash) {
        return Identity::Same;
    }
    let is_known = |&(at, bytes): &(u64, &[u8])| bytes.len() >= 4 && is_in_section(image, at);
    let ends = [words[0].0, words[CODE_PROBES - 1].0];
    if image.is_debug_only()
        || !words.iter().all(is_known) && ends.iter().all(|&at| image.contains(at))
    {
        return Identity::Unverified;
    }
    Identity::Different("its code differs from what the profiler found in memory".to_owned())
}

/// A programmer may write only sections, and leave the padding between them as it was.
fn is_in_section(image: &Image, address: u64) -> bool {
    let mut sections = image.elf().into_iter().flat_map(|elf| elf.sections());
    sections.any(|section| addresses(&section).contains(&address))
}
