//! The symbols of the Linux kernel that `prof` itself runs on, for captures that perf made here.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::Image;

pub const KALLSYMS: &str = "/proc/kallsyms";
/// The name of the library that the kernel maps into every process.
pub const VDSO: &str = "[vdso]";

pub fn kernel_has_build_id(build_id: &[u8]) -> bool {
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    !build_id.is_empty() && notes.windows(build_id.len()).any(|window| window == build_id)
}

/// Starts to read [`KALLSYMS`], which takes the kernel a tenth of a second to write out.
pub fn read_ahead() -> Option<JoinHandle<Result<Image>>> {
    let index = |image: &Image| _ = image.symbols().all_namesakes();
    let read = move || Image::open(Path::new(KALLSYMS)).inspect(index);
    thread::Builder::new().spawn(read).ok()
}

/// Our own copy of it, since it is in no file.
pub fn vdso() -> Option<Image> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let range = maps.lines().find(|line| line.ends_with(VDSO))?.split(' ').next()?;
    let (start, end) = range.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut bytes = vec![0; (end - start) as usize];
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start)).and_then(|_| memory.read_exact(&mut bytes)).ok()?;
    Image::parse(Path::new(VDSO), bytes.leak()).ok()
}
