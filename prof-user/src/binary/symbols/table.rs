//! Functions by address, from a symbol table or from the text of `nm`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;

use object::{
    BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionIndex, SectionKind,
    SymbolKind,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::aliases::{self, Candidate};
use super::demangle::{demangle, original};
use super::image::addresses;
use super::{map, plt};

/// A function or a part of one, at link-time addresses and without the Thumb bit.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Still mangled.
    pub name: Cow<'static, str>,
    pub range: Range<u64>,
    /// Other functions that have this code, as when a linker has merged identical ones.
    pub twins: Vec<Cow<'static, str>>,
    pub(super) is_global: bool,
    /// Of a local symbol, if the table says.
    pub(super) unit: Option<Unit>,
}

/// A compiled source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Unit {
    /// Usually without its folder.
    pub file: &'static str,
    pub number: usize,
}

impl Symbol {
    pub(super) fn global(name: Cow<'static, str>, range: Range<u64>) -> Self {
        Self { name, range, twins: Vec::new(), is_global: true, unit: None }
    }

    /// Whether the compiler cut it out of a function, whose remainder calls it.
    pub fn is_split_off(&self) -> bool {
        let suffix = &self.name[original(&self.name).len()..];
        // LLVM numbers its cold parts, and calls them. GCC jumps to its own.
        suffix.contains(".part.") || suffix.contains(".cold.")
    }
}

#[derive(Debug, Default)]
pub struct SymbolTable {
    /// Each is sorted, and without overlaps. Only overlays need more than one.
    layers: Vec<Vec<Symbol>>,
    namesakes: OnceCell<FxHashMap<String, Vec<Symbol>>>,
}

impl SymbolTable {
    /// `file` has the symbols of `loaded`, and is usually the same.
    pub fn from_elf(file: &object::File<'static>, loaded: &object::File<'static>) -> Self {
        let layer_of = layers_of_sections(file);
        let mut layers = Vec::new();
        layers.resize_with(layer_of.values().max().map_or(1, |last| last + 1), Vec::new);
        let mut unit = None;
        for (number, symbol) in file.symbols().chain(file.dynamic_symbols()).enumerate() {
            if symbol.kind() == SymbolKind::File {
                unit = symbol
                    .name()
                    .ok()
                    .filter(|file| !file.is_empty())
                    .map(|file| Unit { file, number });
            } else if let Some(candidate) = candidate(file, &symbol, unit) {
                let layer = symbol.section_index().and_then(|section| layer_of.get(&section));
                layers[layer.copied().unwrap_or(0)].push(candidate);
            }
        }
        let stubs = plt::stubs(loaded).unwrap_or_default().into_iter();
        layers[0].extend(stubs.map(|symbol| Candidate { symbol, is_sized: true, is_weak: false }));
        Self { layers: layers.into_iter().map(arrange).collect(), ..Self::default() }
    }

    pub fn from_map(text: &'static str) -> Self {
        Self { layers: vec![map::functions(text)], ..Self::default() }
    }

    /// The function that holds this address; of overlays, the first.
    pub fn find(&self, address: u64) -> Option<&Symbol> {
        self.find_all(address).next()
    }

    /// The function that holds this address in each overlay.
    pub fn find_all(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        self.layers.iter().filter_map(move |symbols| {
            let after = symbols.partition_point(|symbol| symbol.range.start <= address);
            symbols[..after].last().filter(|symbol| symbol.range.contains(&address))
        })
    }

    /// Whether several functions take turns at this address.
    pub fn is_overlaid(&self, address: u64) -> bool {
        self.layers.len() > 1 && self.find_all(address).nth(1).is_some()
    }

    /// In the order of their addresses. Of overlays it has only the first.
    pub fn all(&self) -> &[Symbol] {
        self.layers.first().map_or(&[], Vec::as_slice)
    }

    /// The symbols of the functions with this demangled name, clones too, if there are several.
    pub(super) fn namesakes(&self, name: &str) -> &[Symbol] {
        self.all_namesakes().get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn all_namesakes(&self) -> &FxHashMap<String, Vec<Symbol>> {
        self.namesakes.get_or_init(|| {
            let symbols = self.layers.iter().flatten();
            let named: Vec<_> = symbols.map(|symbol| (original(&symbol.name), symbol)).collect();
            let mut is_shared = FxHashMap::with_capacity_and_hasher(named.len(), FxBuildHasher);
            for &(name, _) in &named {
                is_shared.entry(name).and_modify(|it| *it = true).or_insert(false);
            }
            is_shared.retain(|_, is_shared| *is_shared);
            let mut index: FxHashMap<String, Vec<Symbol>> = FxHashMap::default();
            for (name, symbol) in named.into_iter().filter(|it| is_shared.contains_key(it.0)) {
                index.entry(demangle(name)).or_default().push(symbol.clone());
            }
            index
        })
    }
}

fn candidate(
    file: &object::File<'static>,
    symbol: &object::Symbol<'static, '_>,
    unit: Option<Unit>,
) -> Option<Candidate> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
    // Assembly labels have no type, which COFF cannot tell from data.
    let is_untyped = matches!(symbol.kind(), SymbolKind::Unknown | SymbolKind::Label)
        || symbol.kind() == SymbolKind::Data && file.format() == BinaryFormat::Pe;
    // `$t`, `$x` and `.L1` mark places, not functions.
    let is_label = is_untyped && is_code(&section) && !name.starts_with(['$', '.']);
    if name.is_empty() || !(symbol.kind() == SymbolKind::Text || is_label) {
        return None;
    }
    let thumb_bit = u64::from(file.architecture() == object::Architecture::Arm);
    let start = symbol.address() & !thumb_bit;
    let (is_sized, is_weak, is_global) = (symbol.size() != 0, symbol.is_weak(), symbol.is_global());
    let end = if is_sized { start.saturating_add(symbol.size()) } else { addresses(&section).end };
    let unit = unit.filter(|_| !is_global);
    let symbol = Symbol { is_global, unit, ..Symbol::global(name, start..end) };
    Some(Candidate { symbol, is_sized, is_weak })
}

/// A number for each code section, which differs between those that share addresses.
fn layers_of_sections(file: &object::File<'static>) -> FxHashMap<SectionIndex, usize> {
    /// Each look-up searches every layer.
    const MAX_LAYERS: usize = 1024;
    let mut sections: Vec<_> =
        file.sections().filter(|section| is_code(section) && section.size() > 0).collect();
    sections.sort_by_key(ObjectSection::address);
    let mut ends: Vec<u64> = Vec::new();
    let place = |section: &object::Section<'_, '_>| {
        let free = ends.iter().position(|&end| end <= section.address());
        let layer = free.unwrap_or(ends.len().min(MAX_LAYERS - 1));
        ends.resize(ends.len().max(layer + 1), 0);
        ends[layer] = addresses(section).end;
        (section.index(), layer)
    };
    sections.iter().map(place).collect()
}

/// Gives each address to one symbol.
fn arrange(mut candidates: Vec<Candidate>) -> Vec<Symbol> {
    candidates.sort_by_key(|candidate| candidate.symbol.range.start);
    let mut candidates = candidates.into_iter().peekable();
    let (mut symbols, mut names) = (Vec::<Symbol>::new(), Vec::new());
    // The sized function that was cut short by one inside it, and goes on after that one.
    let mut outer: Option<Symbol> = None;
    let mut sized_end = 0;
    while let Some(first) = candidates.next() {
        let start = first.symbol.range.start;
        names.push(first);
        names.extend(std::iter::from_fn(|| {
            candidates.next_if(|next| next.symbol.range.start == start)
        }));
        // Among equally good names the choice is that of Linux perf, so that both tools agree.
        let chosen = aliases::choose(&mut names, |_, name| {
            (name.bytes().take_while(|&byte| byte == b'_').count(), Reverse(name.len()))
        });
        let Some(Candidate { symbol, is_sized, .. }) = chosen else { continue };
        if !is_sized && start < sized_end {
            // A label inside a function.
            continue;
        }
        symbols.extend(outer.take_if(|outer| outer.range.start < start));
        if let Some(previous) = symbols.last_mut() {
            if is_sized && symbol.range.end < previous.range.end.min(sized_end) {
                let range = symbol.range.end..previous.range.end;
                outer = Some(Symbol { range, ..previous.clone() });
            }
            previous.range.end = previous.range.end.min(start);
        }
        if is_sized {
            sized_end = sized_end.max(symbol.range.end);
            outer.iter_mut().for_each(|outer| outer.range.start = symbol.range.end);
        }
        symbols.push(symbol);
    }
    symbols.extend(outer);
    symbols.retain(|symbol| !symbol.range.is_empty());
    symbols
}

/// Goes by the flags, since a separate debug file keeps its code sections without their bytes.
pub fn is_code(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text,
    }
}
