//! A Cortex-M image's vector table, which says what each handler is for.

use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::binary::symbols::Image;
use crate::capture::Arch;

/// The exception numbers of the Armv7-M Architecture Reference Manual, B1.5.2.
const RESET: usize = 1;
const NMI: usize = 2;
const PEND_SV: usize = 14;
const SYSTICK: usize = 15;
const MOST_VECTORS: u64 = 512;
/// Vendors keep checksums and lengths in these.
const RESERVED: [usize; 5] = [7, 8, 9, 10, 13];

/// In rising order of precedence, for a handler that serves several vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vector {
    /// A supervisor call or a fault.
    Synchronous,
    PendSv,
    Interrupt,
}

fn starts_function(image: &Image, word: u64) -> bool {
    word & 1 != 0 && image.symbols().find(word - 1).is_some_and(|at| at.range.start == word - 1)
}

/// The table's words. `None` for any other image.
fn table(image: &Image) -> Option<Vec<u64>> {
    let elf = image.elf().filter(|_| image.arch() == Some(Arch::Arm))?;
    let (address, mut words) =
        elf.sections().filter(|section| section.size() >= 8).find_map(|section| {
            let bytes = section.data().ok().filter(|_| image.contains(section.address()))?;
            let words =
                bytes.as_chunks::<4>().0.iter().map(|&word| u32::from_le_bytes(word).into());
            let words: Vec<u64> = words.take(MOST_VECTORS as usize).collect();
            // The first word is the initial stack pointer.
            let is_table = words.len() > SYSTICK
                && words[0] != 0
                && words[0].is_multiple_of(4)
                && starts_function(image, words[RESET]);
            is_table.then_some((section.address(), words))
        })?;
    let object = elf.symbols().filter(|symbol| symbol.address() == address);
    if let Some(length) = object.map(|symbol| symbol.size() as usize / 4).find(|&n| n > SYSTICK) {
        words.truncate(length);
    }
    let is_past_end = |&(number, &word): &(usize, &u64)| {
        word != 0 && !starts_function(image, word) && !RESERVED.contains(&number)
    };
    let end = words.iter().enumerate().skip(NMI).find(is_past_end).map_or(words.len(), |it| it.0);
    words.truncate(end);
    Some(words)
}

/// The handlers, by the address of their first instruction.
pub fn handlers(image: &Image) -> FxHashMap<u64, Vector> {
    let (mut handlers, words) = (FxHashMap::default(), table(image).unwrap_or_default());
    for (number, &word) in words.iter().enumerate().skip(NMI) {
        if starts_function(image, word) && word != words[RESET] {
            let vector = match number {
                PEND_SV => Vector::PendSv,
                NMI | SYSTICK.. => Vector::Interrupt,
                _ => Vector::Synchronous,
            };
            let known = handlers.entry(word - 1).or_insert(vector);
            *known = vector.max(*known);
        }
    }
    handlers
}

/// The name of this exception's handler, unless that serves others too.
pub fn own_handler(image: &Image, number: u64) -> Option<String> {
    let words = table(image)?;
    let word = *words.get(usize::try_from(number).ok().filter(|&number| number >= NMI)?)?;
    let is_own = words.iter().filter(|&&other| other == word).count() == 1;
    let handler =
        image.symbols().find(word & !1).filter(|_| is_own && starts_function(image, word))?;
    Some(handler.name.to_string())
}
