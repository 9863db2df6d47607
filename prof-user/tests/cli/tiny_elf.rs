//! Executables of any architecture, made without its compiler, and `bmon.out` files for them.

pub const BASE: u64 = 0x1000;

pub struct TinyElf<'a> {
    /// `e_machine`.
    pub machine: u16,
    pub pointer_size: usize,
    /// Linked at [`BASE`].
    pub code: &'a [u8],
    /// The name, the offset in `code` and the size. One of size 0 is no function, and one past the
    /// code gets a segment of its own.
    pub symbols: &'a [(&'a str, u64, u64)],
}

/// Little-endian integers, each of the size that is given with it.
pub fn pack(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

impl TinyElf<'_> {
    pub fn bytes(&self) -> Vec<u8> {
        let (w, wide) = (self.pointer_size, self.pointer_size == 8);
        let [head_size, segment_size, section_size, symbol_size]: [u64; 4] =
            if wide { [64, 56, 64, 24] } else { [52, 32, 40, 16] };
        let (mut names, mut symbols) = (b"\0.text\0".to_vec(), vec![0; symbol_size as usize]);
        for &(name, offset, size) in self.symbols {
            let (name_field, place) = ((names.len() as u64, 4), [(BASE + offset, w), (size, w)]);
            let kind = [(if size == 0 { 0x10 } else { 0x12 }, 1), (0, 1), (1, 2)];
            let rest = if wide { [&kind[..], &place] } else { [&place[..], &kind] };
            symbols.extend(pack(&[&[name_field], rest[0], rest[1]].concat()));
            names.extend(name.bytes().chain([0]));
        }
        let padded = |bytes: &[u8]| (bytes.len() as u64).next_multiple_of(8);
        let code_size = self.code.len() as u64;
        let far = self.symbols.iter().filter(|symbol| symbol.1 >= code_size && symbol.2 != 0);
        let far = far.map(|&(_, offset, size)| (BASE + (offset & !1), 0, size));
        let segments: Vec<_> = [(BASE, code_size, code_size)].into_iter().chain(far).collect();
        let segment_count = segments.len() as u64;
        let code_at = (head_size + segment_count * segment_size).next_multiple_of(128);
        let symbols_at = code_at + padded(self.code);
        let names_at = symbols_at + padded(&symbols);
        let sections_at = names_at + padded(&names);

        let mut file = vec![0x7F, b'E', b'L', b'F', w as u8 / 4, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        file.extend(pack(&[(2, 2), (self.machine.into(), 2), (1, 4), (BASE, w), (head_size, w)]));
        file.extend(pack(&[(sections_at, w), (0, 4), (head_size, 2), (segment_size, 2)]));
        file.extend(pack(&[(segment_count, 2), (section_size, 2), (4, 2), (3, 2)]));
        let (early_flags, late_flags) = if wide { (4, 0) } else { (0, 4) };
        for (address, stored, size) in segments {
            file.extend(pack(&[
                (1, 4),
                (5, early_flags),
                (code_at, w),
                (address, w),
                (address, w),
            ]));
            file.extend(pack(&[(stored, w), (size, w), (5, late_flags), (1, w)]));
        }
        for (at, bytes) in [(code_at, self.code), (symbols_at, &symbols), (names_at, &names)] {
            file.resize(at as usize, 0);
            file.extend(bytes);
        }
        file.resize((sections_at + section_size) as usize, 0);
        for (name, kind, flags, address, at, size, link, entry_size) in [
            (1, 1, 6, BASE, code_at, code_size, 0, 0),
            (0, 2, 0, 0, symbols_at, symbols.len() as u64, 3, symbol_size),
            (0, 3, 0, 0, names_at, names.len() as u64, 0, 0),
        ] {
            file.extend(pack(&[
                (name, 4),
                (kind, 4),
                (flags, w),
                (address, w),
                (at, w),
                (size, w),
            ]));
            file.extend(pack(&[(link, 4), (link / 3, 4), (1, w), (entry_size, w)]));
        }
        file
    }

    /// A `bmon.out` with these ticks at these offsets in the code.
    pub fn bmon(&self, ticks: &[(u64, u64)]) -> Vec<u8> {
        let entry =
            |&(offset, ticks): &(u64, u64)| pack(&[(BASE + offset, self.pointer_size), (ticks, 4)]);
        ticks.iter().flat_map(entry).collect()
    }
}

/// An Arm executable of nothing but these functions, each a name, a value and a size.
pub fn thumb_elf(functions: &[(&str, u64, u64)]) -> Vec<u8> {
    let symbols: Vec<_> =
        functions.iter().map(|&(name, at, size)| (name, at - BASE, size)).collect();
    TinyElf { machine: 40, pointer_size: 4, code: &[0; 0x20], symbols: &symbols }.bytes()
}
