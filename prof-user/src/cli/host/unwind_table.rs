//! `prof unwind-table`.

use std::cmp::Reverse;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kernel_prof::format::ANCHOR_SYMBOL;

use crate::binary::frame_rules::{Reserved, Table};
use crate::binary::symbols::Image;
use crate::failure::Failure;
use crate::output::{Content, Output};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  prof unwind-table kernel.elf                  fill the space that the image reserves
  prof unwind-table kernel.elf -o kernel.table  write a table to hand over at run time

Run it after every link, before stripping the file or making a raw image of it.";

const FLAGS: &str = "build with -g (C), or with `debug = true` or `-C force-unwind-tables=yes` \
    (Rust), and keep .eh_frame or .debug_frame in the linker script";

/// Make the table by which a kernel walks stacks without frame pointers
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The linked kernel or firmware
    elf: PathBuf,
    /// Write the table alone to this file, and leave the ELF file as it is
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List the functions in which some callers cannot be found
    #[arg(short, long)]
    verbose: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let image = Image::open(&self.elf)?;
        let name = self.elf.display();
        let Some(anchor) = image.elf().and(image.address_of(ANCHOR_SYMBOL)) else {
            bail!(
                Failure::new(format!("{name} is not an ELF file with the symbol {ANCHOR_SYMBOL}"))
                    .help("pass the linked kernel that embeds kernel-prof, before it is stripped")
            );
        };
        let space = if self.output.is_some() { None } else { Reserved::of(&image) };
        let reserved = space.as_ref().map(|space| space.addresses.clone());
        let table = Table::build(&image, anchor, reserved)
            .with_context(|| format!("cannot make a table for {name}"))?;
        match (&self.output, space) {
            (Some(path), _) => write(path, &[&self.elf], &[&table.bytes])?,
            (None, Some(space)) if table.bytes.len() <= space.in_file.len() => {
                let (file, unused) = (image.data(), space.in_file.len() - table.bytes.len());
                let (before, after) = (&file[..space.in_file.start], &file[space.in_file.end..]);
                write(&self.elf, &[], &[before, &table.bytes, &vec![0xFF; unused], after])?;
            }
            (None, space) => bail!(no_room(&self.elf, table.bytes.len(), space)),
        }
        self.report(&image, table);
        warn_of_unused_handler(&image);
        Ok(())
    }

    fn report(&self, image: &Image, mut table: Table) {
        let percent = |part: u64| 100.0 * part as f64 / table.code.max(1) as f64;
        let covered = percent(table.code - table.unknown.iter().map(|gap| gap.1).sum::<u64>());
        terminal::note(format_args!(
            "the table takes {} bytes, {:.1}% of {} bytes of code, and covers {:.1}% of it",
            table.bytes.len(),
            percent(table.bytes.len() as u64),
            table.code,
            (covered * 10.0).floor() / 10.0,
        ));
        let described = percent(table.described);
        if described < 50.0 {
            terminal::warning(format_args!(
                "only {described:.0}% of the code has call-frame information; the rest was read \
                 from its instructions, which misses some frames"
            ));
            terminal::help(FLAGS);
        }
        table.unknown.sort_by_key(|&(start, size)| (Reverse(size), start));
        for &(start, size) in table.unknown.iter().filter(|_| self.verbose) {
            let name = image
                .symbols()
                .find(start)
                .map(|symbol| crate::binary::symbols::demangle(&symbol.name));
            let name = name.unwrap_or_default();
            terminal::note(format_args!(
                "no caller for {size} bytes at {start:#x} {}",
                terminal::printable(&name)
            ));
        }
    }
}

/// C cannot check a handler's name, but the linker drops one that nothing names, and the tick with it.
fn warn_of_unused_handler(image: &Image) {
    let has = |symbol| image.address_of(symbol).is_some();
    if has("kernel_prof_freertos_task_created") && !has("kernel_prof_tick") {
        terminal::warning("nothing calls the FreeRTOS port's handler, so it can take no samples");
        terminal::help(
            "give KERNEL_PROF_FREERTOS_HANDLER the name that the vector table has for the timer; \
             on RISC-V, call kernel_prof_freertos_tick from the timer's interrupt",
        );
    }
}

fn no_room(elf: &Path, needed: usize, space: Option<Reserved>) -> Failure {
    // Reserving it moves the code a little, and so changes the table.
    let advised = (needed + needed / 8).next_multiple_of(256);
    let line = format!(
        "`kernel_prof::reserve_unwind_table!({advised})` in Rust, or \
         `KERNEL_PROF_RESERVE_UNWIND_TABLE({advised});` in C"
    );
    let found = space.map_or("no space".into(), |space| format!("only {}", space.in_file.len()));
    Failure::new(format!("the table needs {needed} bytes, and {} reserves {found}", elf.display()))
        .help(format!("reserve enough with {line}, and link again; or write it to a file with -o"))
}

fn write(path: &Path, inputs: &[&Path], parts: &[&[u8]]) -> Result<()> {
    let mut output = Output::create(Some(path), Content::Binary, inputs)?.editing_input();
    parts.iter().try_for_each(|part| output.write_all(part))?;
    output.finish()
}
