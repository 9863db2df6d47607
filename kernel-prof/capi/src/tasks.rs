//! Telling the profiler of tasks.

use core::ffi::{c_char, c_int};

use kernel_prof::Mapping;

use crate::argument::{array, reference, status, string};
use crate::kernel::kernel_prof_task;
use crate::sampling::{Instance, profiler};

/// A task is about to run for the first time. It takes the name and the mappings of `parent`,
/// which may be null. Like the other task calls, this never waits, and works in a critical section.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_task_created(
    prof: *mut Instance,
    task: *const kernel_prof_task,
    parent: *const kernel_prof_task,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let parent = if parent.is_null() { None } else { Some(reference(parent)?.id) };
        profiler(prof)?.task_created(reference(task)?.into(), parent);
        Ok(())
    })
}

/// A task has this name now. It need not have been announced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_task_named(
    prof: *mut Instance,
    task: *const kernel_prof_task,
    name: *const c_char,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        profiler(prof)?.task_named(reference(task)?.into(), string(name)?);
        Ok(())
    })
}

/// A task runs a new program, whose mappings the kernel reports next. The arguments are in kernel
/// memory, and the first becomes its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_task_executed(
    prof: *mut Instance,
    task: *const kernel_prof_task,
    arguments: *const *const c_char,
    argument_count: usize,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let arguments = array(arguments, argument_count)?;
        arguments.iter().try_for_each(|&argument| reference(argument).map(drop))?;
        let strings = arguments.iter().filter_map(|&argument| string(argument).ok());
        profiler(prof)?.task_executed(reference(task)?.into(), strings);
        Ok(())
    })
}

/// Executable code from a file, in a user address space.
#[repr(C)]
pub struct kernel_prof_mapping {
    pub start: usize,
    pub end: usize,
    /// Where in the file `start` is.
    pub offset: u64,
    pub path: *const c_char,
    /// The file's GNU build id, if it is known.
    pub build_id: *const u8,
    pub build_id_length: usize,
}

/// Code has been mapped into a task's process. It replaces every mapping that it overlaps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_task_mapped(
    prof: *mut Instance,
    id: u64,
    mapping: *const kernel_prof_mapping,
) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let given = reference(mapping)?;
        let mapping = Mapping::new(given.start..given.end, given.offset, string(given.path)?)
            .with_build_id(array(given.build_id, given.build_id_length)?);
        profiler(prof)?.task_mapped(id, &mapping);
        Ok(())
    })
}

/// A task has ended, and its id may be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernel_prof_task_exited(prof: *mut Instance, id: u64) -> c_int {
    // SAFETY: the crate's contract.
    status(|| unsafe { profiler(prof) }.map(|profiler| profiler.task_exited(id)))
}
