//! Whether a file is the one that a capture was recorded with.

use super::Image;
use super::checksum::{self, Checksum};
use crate::capture::{Arch, Header};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Same,
    /// The capture and the file have nothing that can be compared.
    Unverified,
    /// Both identities, as a phrase.
    Different(String),
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// How far above its link-time addresses the kernel ran, if the capture's anchor tells.
pub fn anchor_bias(image: &Image, header: &Header) -> Option<u64> {
    let anchor = header.anchor.as_ref()?;
    let mask = if image.arch() == Some(Arch::Arm) { !1 } else { !0 };
    Some((anchor.address & mask).wrapping_sub(image.address_of(&anchor.symbol)? & mask))
}

pub fn of_kernel(image: &Image, bias: u64, header: &Header) -> Identity {
    if let (Some(recorded), Some(elf)) = (header.arch, image.elf())
        && image.arch() != Some(recorded)
    {
        let other = || format!("{:?}", object::Object::architecture(elf)).to_lowercase();
        let own = image.arch().map_or_else(other, |arch| arch.to_string());
        return Identity::Different(format!("it is for {own}, and the capture is from {recorded}"));
    }
    // The build id goes first, because it still holds for a kernel that patches its own code.
    let by_build_id = of_file(image, &header.build_id);
    if let (Identity::Unverified, Some(probes), Some(_)) =
        (&by_build_id, header.probes, image.elf())
    {
        return super::probes::compare(image, bias, probes);
    }
    let Some(code) = header.code.as_ref().filter(|_| image.elf().is_some()) else {
        return by_build_id;
    };
    if by_build_id != Identity::Unverified {
        return by_build_id;
    }
    let linked = code.range.start.wrapping_sub(bias)..code.range.end.wrapping_sub(bias);
    match checksum::compare(image, linked, code.crc32) {
        Checksum::Equal => Identity::Same,
        Checksum::Unknowable => Identity::Unverified,
        Checksum::Other(crc) => Identity::Different(format!(
            "its code has checksum {crc:08x}, and the capture's has {:08x}",
            code.crc32
        )),
        Checksum::NoCode => Identity::Different(format!(
            "it has no code at some of {:#x}..{:#x}, where the recorded kernel's lay",
            code.range.start, code.range.end
        )),
    }
}

pub fn of_file(image: &Image, recorded: &[u8]) -> Identity {
    match image.build_id() {
        Some(own) if !recorded.is_empty() && !own.is_empty() => {
            // Formats cut long ids, and pad short ones with zeroes.
            if own.iter().zip(recorded).all(|(own, recorded)| own == recorded) {
                return Identity::Same;
            }
            let (own, recorded) = (hex(own), hex(recorded));
            Identity::Different(format!("its build id is {own}, and the capture has {recorded}"))
        }
        _ => Identity::Unverified,
    }
}
