//! Writes a System V `ar` archive with the symbol index that linkers need.

/// One object file.
pub struct Member {
    /// At most 15 bytes.
    pub name: String,
    /// The global symbols that it defines.
    pub symbols: Vec<String>,
    pub object: Vec<u8>,
}

const MAGIC: &[u8] = b"!<arch>\n";

/// The bytes of the archive. They depend on nothing but the members.
pub fn write(members: &[Member]) -> Vec<u8> {
    let entries: Vec<Vec<u8>> =
        members.iter().map(|member| entry(&member.name, &member.object)).collect();
    // The index holds the members' offsets, which depend on its size but do not change it.
    let first_offset = MAGIC.len() + index(members, &entries, 0).len();
    [MAGIC, &index(members, &entries, first_offset), &entries.concat()].concat()
}

fn index(members: &[Member], entries: &[Vec<u8>], mut offset: usize) -> Vec<u8> {
    let (mut offsets, mut names) = (Vec::new(), Vec::new());
    for (member, entry) in members.iter().zip(entries) {
        for symbol in &member.symbols {
            offsets.push((offset as u32).to_be_bytes());
            names.extend(symbol.bytes().chain([0]));
        }
        offset += entry.len();
    }
    let count = (offsets.len() as u32).to_be_bytes();
    entry("", &[&count, offsets.as_flattened(), &names].concat())
}

fn entry(name: &str, data: &[u8]) -> Vec<u8> {
    let (name, size) = (format!("{name}/"), data.len());
    let header = format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644);
    [header.as_bytes(), data, &b"\n"[..size % 2]].concat()
}
