//! From run-time addresses to files, functions and lines.

mod demangle;
mod image;
mod table;

pub use demangle::demangle;
pub use image::{Image, SourceFrame, SourceLine};
pub use table::{Symbol, SymbolTable};
