//! Where results go: standard output, or a file that is replaced only once it is complete.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::failure::Failure;
use crate::terminal::Colours;

/// Whether a result may be shown on a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Text,
    Binary,
}

/// A buffered result. Dropped without [`Output::finish`], it leaves an existing file as it was.
pub struct Output {
    writer: BufWriter<File>,
    name: String,
    /// The file being written and the one that it will replace.
    replacement: Option<(PathBuf, PathBuf)>,
}

impl Output {
    /// Text on standard output.
    pub fn stdout() -> Result<Self> {
        Self::create(None, Content::Text, &[])
    }

    /// Opens `path`, or standard output for none or `-`. It must be none of `inputs`.
    pub fn create(path: Option<&Path>, content: Content, inputs: &[&Path]) -> Result<Self> {
        let output = match path.filter(|path| *path != Path::new("-")) {
            None => {
                let stdout = io::stdout().as_fd().try_clone_to_owned();
                Self::new(stdout.context("standard output is closed")?.into(), "standard output")
            }
            Some(path) => {
                refuse_input(path, inputs)?;
                Self::open(path).with_context(|| format!("cannot write {}", path.display()))?
            }
        };
        if content == Content::Binary && output.writer.get_ref().is_terminal() {
            bail!(
                Failure::usage("this format is not for a terminal, and would garble it")
                    .help("name a file with -o, or redirect the output")
            );
        }
        Ok(output)
    }

    fn new(file: File, name: &str) -> Self {
        let writer = BufWriter::with_capacity(1 << 16, file);
        Self { writer, name: name.to_owned(), replacement: None }
    }

    fn open(path: &Path) -> io::Result<Self> {
        let name = path.display().to_string();
        let existing = fs::metadata(path).ok();
        if let Some(existing) = &existing {
            // This also refuses a read-only file, which a rename would replace.
            let file = File::options().append(true).open(path)?;
            if !existing.is_file() || path.starts_with("/dev/fd") || path == "/dev/stdout" {
                return Ok(Self::new(file, &name));
            }
        }
        // A symbolic link stays one: the file behind it is replaced.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (file, partial) = create_beside(&target)?;
        let mut output = Self::new(file, &name);
        output.replacement = Some((partial, target));
        if let Some(existing) = existing {
            output.writer.get_ref().set_permissions(existing.permissions())?;
        }
        Ok(output)
    }

    /// Whether what is written here may be coloured.
    pub fn colours(&self) -> Colours {
        Colours::of(self.writer.get_ref())
    }

    /// Flushes the result and puts it in place.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        if let Some((partial, target)) = &self.replacement {
            fs::rename(partial, target).map_err(|error| self.named(&error))?;
            self.replacement = None;
        }
        Ok(())
    }

    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.name))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(&error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((partial, _)) = &self.replacement {
            // The error that brought us here is the one to report.
            let _ = fs::remove_file(partial);
        }
    }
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
