//! Loading a static ELF executable, position-independent or not.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::{mem, ptr};

use bytemuck::cast_slice;
use elf::endian::LittleEndian;
use elf::note::Note;
use elf::segment::ProgramHeader;
use elf::{ElfBytes, abi};
use linux_raw_sys::auxvec::{AT_ENTRY, AT_NULL, AT_PAGESZ, AT_PHDR, AT_PHENT, AT_PHNUM, AT_RANDOM};
use spin::mutex::SpinMutex;

use super::process::Life;
use super::{current, scheduler};
use crate::arch::context::{self, FloatState};
use crate::arch::trap::{self, TrapFrame};
use crate::errno::{E2BIG, EACCES, ENOEXEC, Result};
use crate::memory::PAGE_SIZE;
use crate::memory::space::{AddressSpace, Protection, STACK};
use crate::{fs, profiler};

type Elf<'a> = ElfBytes<'a, LittleEndian>;

/// A program that is ready to run.
pub struct Program {
    pub space: Arc<SpinMutex<AddressSpace>>,
    pub frame: TrapFrame,
    pub code: Code,
}

/// Where a program's instructions came from and where they are.
#[derive(Default)]
pub struct Code {
    pub addresses: Range<usize>,
    pub file_offset: u64,
    pub path: String,
    pub build_id: Vec<u8>,
}

pub fn execute(
    frame: &mut TrapFrame,
    path: &str,
    arguments: &[String],
    environment: &[String],
) -> Result<()> {
    let program = Program::load(path, arguments, environment)?;
    let task = current();
    // Meanwhile the trap frame belongs to neither program, so no sample may see it.
    let old_space = trap::with_chain(ptr::null(), || {
        program.space.lock().activate();
        *frame = program.frame;
        profiler::task_executed(task.id, arguments, &program.code);
        mem::replace(&mut task.process.lock().space, program.space.clone())
    });
    drop(old_space);
    let mut initial = FloatState::INITIAL;
    initial.restore();
    context::set_thread_pointer(0);
    task.signals.lock().forget_handlers();

    let mut process = task.process.lock();
    process.name = path.rsplit('/').next().unwrap_or(path).into();
    process.life = Life::Running;
    let closed = process.files.take_close_on_exec();
    drop(process);
    drop(closed);
    scheduler::wake_all();
    Ok(())
}

impl Program {
    pub fn load(path: &str, arguments: &[String], environment: &[String]) -> Result<Self> {
        let node = fs::find(path)?;
        let contents = node.executable_contents().ok_or(EACCES)?;
        let elf = Elf::minimal_parse(&contents).map_err(|_| ENOEXEC)?;
        let segments = elf.segments().ok_or(ENOEXEC)?;
        if elf.ehdr.e_machine != abi::EM_X86_64
            || segments.iter().any(|s| s.p_type == abi::PT_INTERP)
        {
            return Err(ENOEXEC);
        }
        let base = if elf.ehdr.e_type == abi::ET_DYN { next_base() } else { 0 };
        let address = |link_address: u64| base.wrapping_add(link_address as usize);

        let mut space = AddressSpace::new()?;
        let mut code = Code { path: node.path(), build_id: build_id(&elf), ..Code::default() };
        let mut file_start = None;
        for segment in segments.iter().filter(|segment| segment.p_type == abi::PT_LOAD) {
            let (start, size) = (address(segment.p_vaddr), segment.p_memsz as usize);
            space.map(start, size, protection(&segment))?;
            space.fill(start, elf.segment_data(&segment).map_err(|_| ENOEXEC)?)?;
            let end = (start + size).next_multiple_of(PAGE_SIZE);
            space.heap = end..end;
            file_start.get_or_insert(start.wrapping_sub(segment.p_offset as usize));
            if segment.p_flags & abi::PF_X != 0 {
                (code.addresses, code.file_offset) = (start..start + size, segment.p_offset);
            }
        }
        let entry = address(elf.ehdr.e_entry);
        if !code.addresses.contains(&entry) {
            return Err(ENOEXEC);
        }
        space.code = code.addresses.clone();
        let auxiliary = [
            (AT_PHDR, file_start.unwrap_or(0).wrapping_add(elf.ehdr.e_phoff as usize)),
            (AT_PHENT, elf.ehdr.e_phentsize.into()),
            (AT_PHNUM, elf.ehdr.e_phnum.into()),
            (AT_PAGESZ, PAGE_SIZE),
            (AT_ENTRY, entry),
            // Any 16 readable bytes will do.
            (AT_RANDOM, entry),
            (AT_NULL, 0),
        ];
        let sp = build_stack(&mut space, [arguments, environment], &auxiliary)?;
        Ok(Self { space: Arc::new(SpinMutex::new(space)), frame: TrapFrame::user(entry, sp), code })
    }
}

/// A different address each time, as under ASLR.
fn next_base() -> usize {
    // Relaxed: only a counter.
    static LOADED: AtomicUsize = AtomicUsize::new(0);
    0x5555_0000_0000 + LOADED.fetch_add(1, Relaxed) % 256 * 0x10_0000
}

fn protection(segment: &ProgramHeader) -> Protection {
    // ELF has the three bits in the opposite order.
    Protection((segment.p_flags.reverse_bits() >> 29) as usize)
}

fn build_id(elf: &Elf) -> Vec<u8> {
    let segments = elf.segments().into_iter().flatten();
    let mut notes =
        segments.filter_map(|segment| elf.segment_data_as_notes(&segment).ok()).flatten();
    let id = notes.find_map(|note| if let Note::GnuBuildId(id) = note { Some(id.0) } else { None });
    id.unwrap_or_default().into()
}

/// Lays out argc, argv, envp, the auxiliary vector and the strings. Returns the stack pointer.
fn build_stack(
    space: &mut AddressSpace,
    lists: [&[String]; 2],
    auxiliary: &[(u32, usize)],
) -> Result<usize> {
    let text_size: usize = lists.iter().copied().flatten().map(|string| string.len() + 1).sum();
    if text_size > STACK.len() / 4 {
        return Err(E2BIG);
    }
    let text_start = STACK.end - text_size;
    let (mut words, mut text) = (Vec::from([lists[0].len()]), Vec::with_capacity(text_size));
    for list in lists {
        for string in list {
            words.push(text_start + text.len());
            text.extend(string.bytes().chain([0]));
        }
        words.push(0);
    }
    words.extend(auxiliary.iter().flat_map(|&(key, value)| [key as usize, value]));
    let sp = (text_start - size_of_val(&words[..])) & !15;
    space.grow_stack(sp)?;
    space.fill(sp, cast_slice(&words))?;
    space.fill(text_start, &text)?;
    Ok(sp)
}
