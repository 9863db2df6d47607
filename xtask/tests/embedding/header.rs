//! Generates the header: cbindgen's declarations, kernel-prof's own constants, and the macros.

use std::fs;

use anyhow::{Context as _, Result, anyhow, bail};
use kernel_prof::abi::{self, Format, Options};
use kernel_prof::{Context, Error, Leaving, Node, Software, Timer};
use xtask::{capi, paths};

#[test]
fn committed_header_is_the_generated_one() -> Result<()> {
    let (path, header) = (capi::header(), generate()?);
    if fs::read_to_string(&path)? != header {
        fs::write(&path, header)?;
        bail!("{} was out of date, and has been written anew: commit it", path.display());
    }
    Ok(())
}

fn generate() -> Result<String> {
    let directory = paths::root().join(capi::CRATE);
    let mut config = cbindgen::Config::from_file(directory.join("cbindgen.toml"))
        .map_err(|error| anyhow!(error))?;
    let macros = fs::read_to_string(directory.join("macros.h"))?;
    config.after_includes = Some(format!("{}\n{}", constants(), macros.trim_end()));
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(directory.join("src/lib.rs"))
        .generate()?
        .write(&mut header);
    let (header, inlined) =
        (String::from_utf8(header)?, fs::read_to_string(directory.join("trace.h"))?);
    let end = header.rfind("#endif").context("the header has no guard")?;
    Ok(format!("{}{inlined}\n{}", &header[..end], &header[end..]))
}

fn constants() -> String {
    const CONTEXT_SEAL: u32 = (kernel_prof::Registers::C_SEAL as u32) << 8;
    let errno = |error: Error| error.errno().cast_unsigned();
    let groups: [(&str, &[(&str, u32)]); 9] = [
        (
            "Errors, by Linux's numbering",
            &[
                ("EBADF", errno(Error::NotWritable)),
                ("EAGAIN", errno(Error::Contended)),
                ("EFAULT", errno(Error::Fault)),
                ("EBUSY", errno(Error::Busy)),
                ("EINVAL", errno(Error::Invalid)),
                ("ENOTTY", errno(Error::UnknownRequest)),
                ("ENOSPC", errno(Error::NoRoom)),
            ],
        ),
        (
            "What can be sampled",
            &[
                ("EVENT_CLOCK", 0),
                ("EVENT_TASK_SWITCH", Software::TaskSwitch as u32),
                ("EVENT_INTERRUPT", Software::Interrupt as u32),
                ("EVENT_ALLOCATION", Software::Allocation as u32),
                ("EVENT_MUTEX_WAIT", Software::MutexWait as u32),
            ],
        ),
        (
            "The interrupt that calls kernel_prof_tick",
            &[
                ("TIMER_MASKABLE", Timer::Maskable as u32),
                ("TIMER_UNMASKABLE", Timer::Unmaskable as u32),
                ("TIMER_SCHEDULER_TICK", Timer::SchedulerTick as u32),
            ],
        ),
        (
            "On whose behalf code runs, if not on the current task's",
            &[
                ("CONTEXT_INTERRUPT", CONTEXT_SEAL | Context::Interrupt as u32),
                ("CONTEXT_SWITCH", CONTEXT_SEAL | Context::Switch as u32),
            ],
        ),
        (
            "Why a task stops running",
            &[
                ("LEFT_PREEMPTED", Leaving::Preempted as u32),
                ("LEFT_BLOCKED", Leaving::Blocked as u32),
                ("LEFT_YIELDED", Leaving::Yielded as u32),
                ("LEFT_EXITED", Leaving::Exited as u32),
            ],
        ),
        (
            "Options of a session",
            &[
                ("OPTION_HISTOGRAM", Options::HISTOGRAM.bits()),
                ("OPTION_FOLLOW_CHILDREN", Options::FOLLOW_CHILDREN.bits()),
                ("OPTION_FIXED_INTERVAL", Options::FIXED_INTERVAL.bits()),
                ("OPTION_TRACE", Options::TRACE.bits()),
            ],
        ),
        (
            "The device's two names",
            &[("NODE_PROF", Node::Prof as u32), ("NODE_PERF", Node::Perf as u32)],
        ),
        (
            "The ioctls that a kernel may want to make itself",
            &[
                ("IOCTL_START", abi::START),
                ("IOCTL_STOP", abi::STOP),
                ("IOCTL_DRAIN", abi::DRAIN),
                ("IOCTL_FINISH", abi::FINISH),
                ("IOCTL_SET_FORMAT", abi::SET_FORMAT),
                ("IOCTL_SET_OPTIONS", abi::SET_OPTIONS),
                ("MAX_ARGUMENT_SIZE", abi::MAX_ARGUMENT_SIZE as u32),
            ],
        ),
        (
            "What a file reads as",
            &[
                ("FORMAT_ASTRAL", Format::Astral as u32),
                ("FORMAT_NATIVE", Format::Native as u32),
                ("FORMAT_TEXT", Format::Text as u32),
                ("FORMAT_LITEOS", Format::LiteOs as u32),
            ],
        ),
    ];
    let mut text = String::new();
    for (title, constants) in groups {
        text += &format!("\n/* {title}. */\n");
        text.extend(
            constants.iter().map(|(name, value)| format!("#define KERNEL_PROF_{name} {value}\n")),
        );
    }
    text
}
