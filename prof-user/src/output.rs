//! Where results go: standard output, or a file that is replaced only once it is complete.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::failure::Failure;
use crate::terminal::{Colours, printable_json};

/// Whether a result may be shown on a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Text,
    /// Text, which comes in pieces that split no character.
    Json,
    Binary,
}

/// A buffered result. Dropped without [`Output::finish`], it leaves an existing file as it was.
pub struct Output {
    destination: Destination,
    content: Content,
    name: String,
}

enum Destination {
    /// Standard output, a device or a pipe.
    Stream(BufWriter<File>),
    /// A file for which nothing has been written. Ctrl-C during a long read leaves no litter.
    Unopened(PathBuf),
    Partial {
        writer: BufWriter<File>,
        partial: PathBuf,
        target: PathBuf,
    },
}

impl Output {
    /// Text on standard output.
    pub fn stdout() -> Result<Self> {
        Self::create(None, Content::Text, &[])
    }

    /// Opens `path`, or standard output for none or `-`. It must be none of `inputs`.
    pub fn create(path: Option<&Path>, content: Content, inputs: &[&Path]) -> Result<Self> {
        let (destination, name) = match path.filter(|path| *path != Path::new("-")) {
            None => {
                let stdout = io::stdout().as_fd().try_clone_to_owned();
                let stdout = stdout.context("standard output is closed")?;
                (Destination::Stream(buffered(stdout.into())), "standard output".to_owned())
            }
            Some(path) => {
                refuse_input(path, inputs)?;
                let name = path.display().to_string();
                (Destination::at(path).with_context(|| format!("cannot write {name}"))?, name)
            }
        };
        let is_terminal =
            matches!(&destination, Destination::Stream(to) if to.get_ref().is_terminal());
        if content == Content::Binary && is_terminal {
            bail!(
                Failure::usage("this format is not for a terminal, and would garble it")
                    .help("name a file with -o, or redirect the output")
            );
        }
        Ok(Self { destination, content, name })
    }

    /// Whether what is written here may be coloured.
    pub fn colours(&self) -> Colours {
        match &self.destination {
            Destination::Stream(writer) => Colours::of(writer.get_ref()),
            _ => Colours::default(),
        }
    }

    /// Flushes the result and puts it in place.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        if let Destination::Partial { partial, target, .. } = &self.destination {
            fs::rename(partial, target).map_err(|error| self.named(&error))?;
        }
        Ok(())
    }

    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.name))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let json = (self.content == Content::Json).then(|| str::from_utf8(bytes).ok()).flatten();
        let written = self.destination.writer().and_then(|writer| match json {
            Some(json) => writer.write_all(printable_json(json).as_bytes()).map(|()| bytes.len()),
            None => writer.write(bytes),
        });
        written.map_err(|error| self.named(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.writer().and_then(Write::flush).map_err(|error| self.named(&error))
    }
}

impl Destination {
    fn at(path: &Path) -> io::Result<Self> {
        if let Ok(existing) = fs::metadata(path) {
            // This also refuses a read-only file, which a rename would replace.
            let file = File::options().append(true).open(path)?;
            if !existing.is_file() || path.starts_with("/dev/fd") || path == "/dev/stdout" {
                return Ok(Self::Stream(buffered(file)));
            }
        }
        // A symbolic link stays one: the file behind it is replaced.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        // A trial, so that a bad path is reported before the work and not after it.
        fs::remove_file(create_beside(&target)?.1)?;
        Ok(Self::Unopened(target))
    }

    fn writer(&mut self) -> io::Result<&mut BufWriter<File>> {
        match self {
            Self::Stream(writer) | Self::Partial { writer, .. } => Ok(writer),
            Self::Unopened(target) => {
                let (file, partial) = create_beside(target)?;
                let existing = fs::metadata(&target);
                *self = Self::Partial { writer: buffered(file), partial, target: target.clone() };
                let writer = self.writer()?;
                if let Ok(existing) = existing {
                    writer.get_ref().set_permissions(existing.permissions())?;
                }
                Ok(writer)
            }
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Self::Partial { partial, .. } = self {
            // Either it has been renamed, or there is a more important error to report.
            let _ = fs::remove_file(partial);
        }
    }
}

fn buffered(file: File) -> BufWriter<File> {
    BufWriter::with_capacity(1 << 16, file)
}

fn create_beside(target: &Path) -> io::Result<(File, PathBuf)> {
    let mut attempt = 0;
    loop {
        let path = target.with_file_name(format!(".prof-{}-{attempt}.part", std::process::id()));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            result => return result.map(|file| (file, path)),
        }
    }
}

/// Fails if `output` is one of `inputs` under any name. An input `-` is standard input.
pub fn refuse_input(output: &Path, inputs: &[&Path]) -> Result<()> {
    let identity = |file: Metadata| file.is_file().then(|| (file.dev(), file.ino()));
    let Some(written) = fs::metadata(output).ok().and_then(identity) else { return Ok(()) };
    for &input in inputs {
        let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
        if fs::metadata(input).ok().and_then(identity) == Some(written) {
            bail!(
                Failure::new(format!("{} is an input, and would be overwritten", output.display()))
                    .help("name another file with -o")
            );
        }
    }
    Ok(())
}
