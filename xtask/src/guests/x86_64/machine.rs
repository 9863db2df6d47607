//! One boot of the guest: its files, its QEMU, and what it leaves behind.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::{NAME, image};
use crate::process::Run;
use crate::prof::Capture;
use crate::qemu::Qemu;
use crate::{guests, paths};

/// What `isa-debug-exit` makes of the kernel's orderly power-off.
const POWERED_OFF: i32 = 1;

/// How to boot.
pub struct Machine {
    /// How many CPUs.
    pub cpus: u32,
    /// The kernel, if not the usual one.
    pub kernel: Option<PathBuf>,
    /// The kernel's command line.
    pub options: Vec<String>,
    /// More programs for `/bin`.
    pub programs: Vec<PathBuf>,
    /// In seconds.
    pub time_limit: u64,
}

impl Machine {
    /// A machine for a test, with these words on the kernel's command line.
    pub fn new(cpus: u32, options: &[&str]) -> Self {
        let options = options.iter().map(|&word| word.to_owned()).collect();
        Self { cpus, kernel: None, options, programs: Vec::new(), time_limit: 300 }
    }

    /// Runs a shell script in the guest's `/out`, and brings the files that it leaves there to
    /// `target/guests/x86_64/runs/NAME`. What it sends to `/dev/ttyS1` becomes the file `line`.
    pub fn run(&self, name: &str, script: &str) -> Result<Outcome> {
        let directory = paths::output("guests/x86_64/runs")?.join(name);
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir(&directory)?;
        let script = format!("mkdir /out; cd /out\n{script}\ntar -cf - . | gzip -1 >/dev/host");
        let (qemu, boot) =
            self.prepare(Some(&script), &line_to_file(Some(&directory.join("line"))))?;
        let finished = qemu.run()?;
        let (status, archive) = boot.finish(finished.status)?;
        ensure!(status == 0, "the guest's script ended with status {status}");
        tar::Archive::new(GzDecoder::new(&archive[..]))
            .unpack(&directory)
            .context("cannot unpack the guest's files")?;
        Ok(Outcome { directory, console: finished.text(), kernel: self.kernel()? })
    }

    /// The QEMU command for a script, or for a shell on the console. `line` is QEMU's name for
    /// where the second serial port goes, such as `file:PATH` or `unix:PATH,server`.
    pub fn prepare(&self, script: Option<&str>, line: &OsString) -> Result<(Qemu, Boot)> {
        let boot = Boot(tempfile::tempdir_in(guests::directory(NAME)?)?);
        let archive = boot.0.path().join("files.tar");
        self.pack(script, &archive)?;
        let qemu = Qemu::new("x86_64", self.cpus)?
            .args([
                "-cpu",
                "qemu64",
                "-m",
                "512M",
                "-vga",
                "none",
                "-device",
                "isa-debug-exit,iobase=0xf4",
            ])
            .arg("-kernel")
            .arg(self.kernel()?)
            .arg("-initrd")
            .arg(archive)
            // Never empty, or the loader passes no command line at all.
            .args(["-append", &format!("{} ", self.options.join(" "))])
            .arg("-serial")
            .arg(line)
            .arg("-debugcon")
            .arg(line_to_file(Some(&boot.host_file())))
            .time_limit(self.time_limit);
        Ok((qemu, boot))
    }

    /// The kernel that it boots.
    pub fn kernel(&self) -> Result<PathBuf> {
        self.kernel.clone().map_or_else(|| image::KERNEL.get().cloned(), Ok)
    }

    /// Writes the boot archive, and copies the programs to where `--root` finds them.
    fn pack(&self, script: Option<&str>, path: &Path) -> Result<()> {
        let busybox = image::busybox()?;
        let mut programs = BTreeMap::new();
        for program in
            [&busybox, image::PROF.get()?, image::WORK.get()?].into_iter().chain(&self.programs)
        {
            let name =
                program.file_name().with_context(|| format!("{} is no file", program.display()))?;
            programs.insert(Path::new("bin").join(name), program);
        }
        let mut archive = tar::Builder::new(io::BufWriter::new(File::create(path)?));
        for directory in ["bin", "etc", "proc", "proc/self"] {
            archive.append_data(&mut header(EntryType::Directory, 0), directory, io::empty())?;
        }
        fs::create_dir_all(root()?.join("bin"))?;
        for (name, program) in &programs {
            let bytes =
                fs::read(program).with_context(|| format!("cannot read {}", program.display()))?;
            archive.append_data(&mut header(EntryType::Regular, bytes.len()), name, &bytes[..])?;
            guests::publish(NAME, program, &format!("root/{}", name.display()))?;
        }
        // Its shell runs applets through /proc/self/exe, and other programs find them on PATH.
        let applets = Command::new(&busybox).arg("--list").read()?;
        let links = applets.lines().map(|applet| Path::new("bin").join(applet));
        for link in
            links.filter(|link| !programs.contains_key(link)).chain(["proc/self/exe".into()])
        {
            archive.append_link(&mut header(EntryType::Link, 0), link, "bin/busybox")?;
        }
        if let Some(script) = script {
            archive.append_data(
                &mut header(EntryType::Regular, script.len()),
                "etc/rc",
                script.as_bytes(),
            )?;
        }
        archive.into_inner()?.into_inner()?;
        Ok(())
    }
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header
}

/// Where the host has the guest's programs.
pub fn root() -> Result<PathBuf> {
    paths::output("guests/x86_64/root")
}

/// QEMU's name for a character device that writes this file, or nothing.
pub fn line_to_file(path: Option<&Path>) -> OsString {
    path.map_or("null".into(), |path| OsString::from_iter(["file:".as_ref(), path.as_os_str()]))
}

/// The temporary files of one boot. Keep it until QEMU has ended.
pub struct Boot(TempDir);

impl Boot {
    fn host_file(&self) -> PathBuf {
        self.0.path().join("host")
    }

    /// The status of the guest's shell, and what was written to `/dev/host`.
    pub fn finish(self, qemu_status: i32) -> Result<(u8, Vec<u8>)> {
        ensure!(
            qemu_status == POWERED_OFF,
            "the guest crashed or was interrupted (QEMU's status is {qemu_status})"
        );
        let mut bytes = fs::read(self.host_file()).unwrap_or_default();
        let status = bytes.pop().context("QEMU ended before the guest had powered off")?;
        Ok((status, bytes))
    }
}

/// What a script left.
pub struct Outcome {
    /// Holds its files.
    pub directory: PathBuf,
    /// Everything that was printed.
    pub console: String,
    kernel: PathBuf,
}

impl Outcome {
    /// One of its files, as a capture.
    pub fn capture(&self, name: &str) -> Result<Capture> {
        Ok(Capture {
            path: self.directory.join(name),
            elf: self.kernel.clone(),
            root: Some(root()?),
        })
    }

    /// One of its files.
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.directory.join(name))
            .with_context(|| format!("the guest left no file {name}"))
    }

    /// One of its files, as text.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(name)?).into_owned())
    }

    /// The number after `label` at the start of a line in one of its files.
    pub fn number(&self, name: &str, label: &str) -> Result<f64> {
        number_after(&self.text(name)?, label)
    }
}

/// The number that follows the word `label` at the start of a line.
pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let number = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [first, value, ..] if first == label => value.parse().ok(),
        _ => None,
    };
    text.lines().find_map(number).with_context(|| format!("no number after {label:?} in:\n{text}"))
}
