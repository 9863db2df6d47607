//! From run-time addresses to files, functions and lines.

mod aliases;
mod checksum;
mod debug_file;
mod demangle;
mod dwarf;
mod embassy;
mod functions;
mod given;
mod identity;
mod image;
mod library;
mod map;
mod paths;
mod plt;
mod probes;
mod relocate;
mod root;
mod running;
mod table;
mod variables;

pub use demangle::demangle;
pub use dwarf::SourceLine;
pub use embassy::TaskPools;
pub use functions::{Origin, SourceFrame};
pub use given::{ElfArgument, Placed};
pub use identity::hex;
pub(crate) use image::section_bytes;
pub use image::{Image, recode_map};
pub use library::Library;
pub use paths::base_name;
pub use table::{Symbol, SymbolTable};
pub use variables::Variables;
