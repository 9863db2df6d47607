//! The command line: which commands exist, and how each ends.

#[cfg(feature = "analysis")]
pub mod host;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

use crate::failure;
#[cfg(unix)]
use crate::guest;

const EXAMPLES: &str = "\
Examples:
  In the guest:
    prof /dev/ttyS1 -n                 stream samples, the boot's included, until Enter
    prof record -o /dev/ttyS1 make     sample while a command runs
  On the host:
    prof qemu -o run.prof -- qemu-system-riscv64 -M virt -kernel kernel.elf
    prof recv /dev/ttyUSB0 -o run.prof
    prof report run.prof --elf kernel.elf
    prof flamegraph run.prof --elf kernel.elf --root sysroot -o run.svg

A FILE that is named like a command is written ./report.
Exit status: 0 for success, also with a damaged capture; 1 for a failure; 2 for bad usage;
3 if prof diff --check finds a change for the worse.";

/// A binary that contains other people's code carries their notices.
const LONG_VERSION: &str = if cfg!(feature = "analysis") {
    concat!(env!("CARGO_PKG_VERSION"), "\n\n", include_str!("../../NOTICE")).trim_ascii_end()
} else {
    env!("CARGO_PKG_VERSION")
};

/// Records kernel-prof captures in the guest, and turns them into answers on the host
#[derive(Debug, Parser)]
#[command(name = "prof", version, long_version = LONG_VERSION, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[cfg_attr(windows, command(arg_required_else_help = true, bin_name = "prof"))]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[cfg(unix)]
    #[command(flatten)]
    client: guest::Client,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    #[cfg(unix)]
    #[command(flatten)]
    Guest(Box<guest::Command>),
    #[cfg(feature = "analysis")]
    #[command(flatten)]
    Host(Box<host::Command>),
}

/// The commands that a build may lack. They are never taken for the name of a file to write.
const OPTIONAL_COMMANDS: &[&str] = &[
    "annotate",
    "completions",
    "diff",
    "dump",
    "export",
    "flamegraph",
    "html",
    "info",
    "last",
    "latency",
    "man",
    "ps",
    "qemu",
    "recv",
    "report",
    "top",
    "unwind-table",
    "waits",
];

/// The commands that need a Unix-like system: the guest's, and the one that loads a plugin in QEMU.
const UNIX_COMMANDS: &[&str] = &["list", "qemu", "read", "record", "start", "stat", "stop"];

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let run = || run().unwrap_or_else(|error| failure::report(&error));
    // There, the main thread has an eighth of the stack that it has elsewhere.
    #[cfg(windows)]
    if let Ok(thread) = std::thread::Builder::new().stack_size(8 << 20).spawn(run) {
        return thread.join().unwrap_or(ExitCode::FAILURE);
    }
    run()
}

fn run() -> Result<ExitCode> {
    refuse_absent_command()?;
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => match mistyped_command(&error) {
            Some(error) => error.exit(),
            None => return Err(forgotten_command(&error).unwrap_or_else(|| error.exit()).into()),
        },
    };
    match cli.command {
        #[cfg(unix)]
        None => Ok(cli.client.run()),
        #[cfg(windows)]
        None => {
            Err(failure::Failure::usage("name a command").help("prof --help lists them").into())
        }
        #[cfg(unix)]
        Some(Command::Guest(command)) => command.run(),
        #[cfg(feature = "analysis")]
        Some(Command::Host(command)) => command.run(),
    }
}

/// A mistyped command is taken for FILE, so the error is about the word after it.
fn mistyped_command(error: &clap::Error) -> Option<clap::Error> {
    let commands = <Command as clap::Subcommand>::augment_subcommands(clap::Command::new("prof"));
    let about_command = commands.try_get_matches().err()?;
    let has_suggestion = about_command.get(ContextKind::SuggestedSubcommand).is_some();
    (error.kind() == ErrorKind::ArgumentConflict && has_suggestion).then_some(about_command)
}

/// An option of some command, given before the command or without one.
fn forgotten_command(error: &clap::Error) -> Option<failure::Failure> {
    let prof = <Cli as clap::CommandFactory>::command();
    let first = std::env::args_os().nth(1)?;
    if error.kind() != ErrorKind::UnknownArgument || prof.find_subcommand(&first).is_some() {
        return None;
    }
    let option = error.get(ContextKind::InvalidArg)?.to_string();
    let is_it = |known: &clap::Arg| {
        let long = known.get_long().map(|long| format!("--{long}"));
        [long, known.get_short().map(|short| format!("-{short}"))].contains(&Some(option.clone()))
    };
    let takers = prof.get_subcommands().filter(|command| command.get_arguments().any(is_it));
    let names: Vec<&str> = takers.map(clap::Command::get_name).collect();
    let is_given = |name: &&&str| std::env::args_os().any(|word| word == **name);
    let likeliest = names.iter().find(is_given).or(names.iter().find(|name| **name == "report"));
    let name = likeliest.or(names.first())?;
    let rest = std::env::args_os().skip(1).filter(|word| word != *name);
    let rest: Vec<String> = rest.map(|word| word.to_string_lossy().into_owned()).collect();
    let failure =
        failure::Failure::usage(format!("{option} belongs to a command, which comes first"));
    Some(failure.help(format!("try: prof {name} {}", rest.join(" "))))
}

fn refuse_absent_command() -> Result<(), failure::Failure> {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if cfg!(windows) && UNIX_COMMANDS.iter().any(|name| first == *name) {
        let message = format!("`prof {}` does not run on Windows", first.display());
        return Err(failure::Failure::usage(message)
            .help("run it on Linux or in the guest, and read its capture here"));
    }
    match OPTIONAL_COMMANDS.iter().find(|name| first == **name) {
        Some(name) if !<Command as clap::Subcommand>::has_subcommand(name) => {
            Err(failure::Failure::usage(format!("this build of prof has no `{name}` command"))
                .help(format!(
                    "use a build with the default features, on the host; \
                     to record into a file of that name, write ./{name}"
                )))
        }
        _ => Ok(()),
    }
}

#[cfg(all(test, unix, feature = "analysis"))]
mod tests {
    use clap::Subcommand;

    #[test]
    fn every_command_of_the_host_is_known_to_a_build_without_it() {
        let host = super::host::Command::augment_subcommands(clap::Command::new("prof"));
        let mut names: Vec<_> = host.get_subcommands().map(clap::Command::get_name).collect();
        names.sort_unstable();
        assert_eq!(names, super::OPTIONAL_COMMANDS);
    }
}
