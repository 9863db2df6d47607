//! Rust and C++ names as their authors wrote them.

use std::fmt::{self, Write};

/// The longest name, in bytes. A short mangled name can expand exponentially.
pub const MAX_NAME: usize = 4096;

/// The readable form of a symbol, without Rust's hash or C++'s return type.
pub fn demangle(symbol: &str) -> String {
    if let Some(target) = symbol.strip_suffix("@plt").filter(|target| !target.contains('@')) {
        return demangle(target) + "@plt";
    }
    let mut name = Bounded(String::new());
    // Older Rust names are valid C++ ones too, so Rust is tried first.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let _ = write!(name, "{rust:#}");
        return name.0;
    }
    // Without the prefix, a C function named `f` would be read as the type `float`.
    if symbol.starts_with("_Z")
        && let Ok(cpp) = cpp_demangle::Symbol::new(symbol.as_bytes())
    {
        let options = cpp_demangle::DemangleOptions::new().no_return_type();
        if cpp.structured_demangle(&mut name, &options).is_ok() {
            return name.0;
        }
        name.0.clear();
    }
    let _ = name.write_str(symbol);
    name.0
}

/// What GCC and LLVM append, perhaps with a number, to a specialised copy or a part of a function.
const CLONE_KINDS: &[&str] = &[
    "__part",
    "__uniq",
    "argprom",
    "clone",
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
];

/// The symbol of the function that this one is a copy or a part of; or this one.
pub fn original(mut symbol: &str) -> &str {
    // Most have no dot, and a kernel has a hundred thousand.
    if memchr::memchr(b'.', symbol.as_bytes()).is_none() {
        return symbol;
    }
    loop {
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let unnumbered = match symbol.rsplit_once('.') {
            Some((rest, last)) if is_number(last) => rest,
            _ => symbol,
        };
        match unnumbered.rsplit_once('.') {
            Some((rest, kind)) if !rest.is_empty() && CLONE_KINDS.contains(&kind) => symbol = rest,
            _ => return symbol,
        }
    }
}

/// The number by which link-time optimisation keeps static functions of one name apart.
pub fn private_number(symbol: &str) -> Option<&str> {
    let mut suffixes = symbol[original(symbol).len()..].split('.');
    suffixes.find(|kind| matches!(*kind, "lto_priv" | "llvm" | "__uniq")).and(suffixes.next())
}

pub fn is_rust(symbol: &str) -> bool {
    // Older Rust names differ from those of C++ variables only by their hash.
    let hash = symbol.len().checked_sub("17h0123456789abcdefE".len());
    symbol.starts_with("_R") && rustc_demangle::try_demangle(symbol).is_ok()
        || symbol.starts_with("_ZN")
            && hash.and_then(|at| symbol.get(at..)).is_some_and(|hash| hash.starts_with("17h"))
}

/// Keeps what fits, and then fails the formatter so that it stops.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_NAME - self.0.len();
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() <= room { Ok(()) } else { Err(fmt::Error) }
    }
}
