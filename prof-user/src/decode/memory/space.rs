//! The bytes of a dump, by address. It may have holes.

use anyhow::{Context, Result};
use object::elf::{ET_CORE, FileHeader32, FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};

/// The addresses are the dump's own: offsets in a raw one, and perhaps physical in a core.
pub struct Space<'a> {
    /// In the order of their addresses.
    pieces: Vec<(u64, &'a [u8])>,
}

/// Whether these first bytes are those of a little-endian ELF core.
pub fn is_core(prefix: &[u8]) -> bool {
    prefix.starts_with(b"\x7fELF") && prefix.get(16..18) == Some(&ET_CORE.0.to_le_bytes())
}

impl<'a> Space<'a> {
    pub fn new(mut pieces: Vec<(u64, &'a [u8])>) -> Self {
        pieces.retain(|(at, bytes)| {
            !bytes.is_empty() && at.checked_add(bytes.len() as u64).is_some()
        });
        pieces.sort_by_key(|&(at, _)| at);
        Self { pieces }
    }

    /// Of a raw dump or an ELF core.
    pub fn of_file(file: &'a [u8]) -> Result<Self> {
        let pieces = match FileKind::parse(file) {
            _ if !is_core(file) => Ok(vec![(0, file)]),
            Ok(FileKind::Elf32) => segments::<FileHeader32<Endianness>>(file),
            _ => segments::<FileHeader64<Endianness>>(file),
        };
        pieces.map(Self::new).context("the ELF core's headers are damaged")
    }

    pub fn pieces(&self) -> &[(u64, &'a [u8])] {
        &self.pieces
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    /// Fills `buffer` from `address` on, unless there is a hole.
    pub fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let index = self.pieces.partition_point(|&(at, _)| at <= address).checked_sub(1)?;
            let (at, bytes) = self.pieces[index];
            let rest = bytes.get(usize::try_from(address - at).ok()?..)?;
            let count = Some(rest.len().min(buffer.len())).filter(|&count| count != 0)?;
            buffer.split_off_mut(..count)?.copy_from_slice(&rest[..count]);
            address += count as u64;
        }
        Some(())
    }

    /// A number of `size` bytes.
    pub fn number(&self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }
}

/// As much of each as the file has. A debugger gives virtual addresses, and QEMU physical ones.
fn segments<Elf: FileHeader<Endian = Endianness>>(
    file: &[u8],
) -> object::Result<Vec<(u64, &[u8])>> {
    let header = Elf::parse(file)?;
    let endian = header.endian()?;
    let loaded = header.program_headers(endian, file)?.iter();
    let loaded: Vec<_> = loaded.filter(|segment| segment.p_type(endian) == PT_LOAD).collect();
    let is_virtual = loaded.iter().any(|segment| segment.p_vaddr(endian).into() != 0);
    let pieces = loaded.into_iter().filter_map(|segment| {
        let (offset, size) = segment.file_range(endian);
        let rest = file.get(usize::try_from(offset).ok()?..)?;
        let size = size.min(rest.len() as u64) as usize;
        let address = if is_virtual { segment.p_vaddr(endian) } else { segment.p_paddr(endian) };
        Some((address.into(), &rest[..size]))
    });
    // Page tables show the same memory at several addresses, but not without end.
    let mut total = 0;
    let is_within_reason = |(_, bytes): &(u64, &[u8])| {
        total += bytes.len() as u64;
        total <= 16 * file.len() as u64
    };
    Ok(pieces.take_while(is_within_reason).collect())
}
