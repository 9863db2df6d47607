//! `prof record`: streams samples while a command runs.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use kernel_prof::abi::{self, Capabilities, Format, Options};

use super::child::{Child, Held};
use super::device::{Device, DevicePath, Ready};
use super::selection::{Plan, Selection};
use super::session::{self, Session};
use super::stream::{Progress, Stream};
use crate::number;
use crate::{signals, terminal};

/// How soon the command's end is noticed on a kernel that sends no SIGCHLD.
const CHILD_CHECK_MS: u16 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum RecordFormat {
    /// With time, task, user stacks and losses; survives a bad line
    Native,
    /// The native stream as printable lines, for a console
    Text,
    /// The file that LiteOS's perf writes
    Liteos,
    /// Kernel stacks alone, as Astral's tools read them
    Astral,
}

#[derive(Debug, Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  prof record make                            the whole system at 1 kHz, into prof.data
  prof record -c -F 5000 -o /dev/ttyS1 make   only make and its children, to a serial line
  prof record -e mem-alloc -p 1 ./server      the stack of every allocation"
)]
pub(crate) struct Record {
    #[command(flatten)]
    selection: Selection,
    /// The file or terminal to write
    #[arg(short, long, value_name = "FILE", default_value = "prof.data")]
    output: PathBuf,
    /// How the capture is encoded
    #[arg(long, value_enum, default_value = "native")]
    format: RecordFormat,
    /// Sample only the command and its children, not the whole system
    #[arg(short, long, conflicts_with_all = ["pids", "tids"])]
    command_only: bool,
    /// Count hits per address in the kernel, and send only the totals: for long runs on slow lines
    #[arg(long)]
    histogram: bool,
    /// Also record every task's switches, waits and locks, for `prof waits` and `prof latency`
    #[arg(long)]
    trace: bool,
    /// Keep only the newest samples, and send them when the command ends
    #[arg(long, conflicts_with_all = ["histogram", "trace"])]
    overwrite: bool,
    /// The id by which `--section` finds this run
    #[arg(long, value_name = "ID", default_value = "0", value_parser = number::integer)]
    section: u32,
    #[command(flatten)]
    pub(super) device: DevicePath,
    /// The command, found on PATH, and its arguments. `prof` exits with its status
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Record {
    pub(super) fn run(&self, device: &impl Device) -> Result<u8> {
        let mut plan = self.plan(&device.capabilities()?)?;
        session::ensure_free(device)?;
        let format = match self.format {
            RecordFormat::Native => Format::Native,
            RecordFormat::Text => Format::Text,
            RecordFormat::Liteos => Format::LiteOs,
            RecordFormat::Astral => Format::Astral,
        };
        let mut stream = Stream::open(device, format, &self.output)?;
        session::set_options(device, plan.options)?;
        let held = Held::fork(&self.command)?;
        signals::catch();
        if self.command_only {
            plan.config.process_ids[0] = held.pid();
            plan.config.process_id_count = 1;
        }
        device.command(abi::DRAIN, 0).map_err(|errno| device.failure("drain", errno))?;
        let session = Session::start(device, &plan, self.section)?;
        let before = device.status()?;
        let mut child = match held.release() {
            Ok(child) => child,
            Err(status) => return Ok(status),
        };

        let copied = copy_while_running(&mut stream, session, &mut child);
        let written = copied.and_then(|()| stream.output.finish());
        let after = device.status();
        // Even when the capture has failed, the command's work is not ours to cut short.
        let status = child.finish();
        self.summarize(written?, &before, &after?);
        status
    }

    fn plan(&self, capabilities: &Capabilities) -> Result<Plan> {
        let mut plan = self.selection.plan(capabilities)?;
        let available = Options::from_bits_truncate(capabilities.options);
        plan.options |= Options::STOP_ON_CLOSE;
        let is_native = matches!(self.format, RecordFormat::Native | RecordFormat::Text);
        if self.trace {
            ensure!(is_native, "only the native and text formats can carry a trace");
            ensure!(
                available.contains(Options::TRACE),
                "--trace is not available: this kernel gives the profiler no memory for one"
            );
            plan.options |= Options::TRACE;
        }
        if self.histogram {
            ensure!(is_native, "only the native and text formats can carry a histogram");
            ensure!(
                available.contains(Options::HISTOGRAM),
                "--histogram is not available: this kernel gives the profiler no memory for one"
            );
            plan.options |= Options::HISTOGRAM;
        }
        if self.overwrite {
            ensure!(
                available.contains(Options::OVERWRITE),
                "--overwrite is not available: this kernel's profiler is too old"
            );
            plan.options |= Options::OVERWRITE;
        }
        if self.command_only {
            ensure!(
                available.contains(Options::FOLLOW_CHILDREN),
                "--command-only is not available: this kernel does not report its tasks"
            );
            plan.options |= Options::FOLLOW_CHILDREN;
        }
        Ok(plan)
    }

    fn summarize(&self, bytes: u64, before: &abi::Status, after: &abi::Status) {
        let samples = after.delivered.saturating_sub(before.delivered);
        let lost = after.lost.saturating_sub(before.lost);
        let path = self.output.display();
        let samples = terminal::counted(samples, "sample");
        terminal::note(format_args!("{samples}, {lost} lost, {bytes} bytes in {path}"));
        if lost > 0 {
            terminal::help("to lose none, use a longer period (-p) or a faster output");
        }
    }
}

fn copy_while_running<D: Device>(
    stream: &mut Stream<D>,
    mut session: Session<D>,
    child: &mut Child,
) -> Result<()> {
    stream.output.begin()?;
    while signals::received().is_none() && !child.has_exited()? {
        if !stream.wait(Ready::DEVICE, CHILD_CHECK_MS)?.device {
            continue;
        }
        match stream.copy()? {
            Progress::Bytes(_) => {}
            // The device is contended. Its holder may need this CPU.
            Progress::Empty => _ = stream.wait(Ready::NOTHING, 1)?,
            Progress::Ended => {
                session.disown();
                break;
            }
        }
    }
    session.stop()?;
    if stream.is_native() {
        return stream.copy_to_end();
    }
    let queued = stream.take_queued()?;
    stream.output.write(&queued)
}
