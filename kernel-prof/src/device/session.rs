//! Configuring, starting and stopping through the device, with each node's results.

use core::mem::MaybeUninit;

use super::attr::Stored;
use super::{Device, Handle, Node};
use crate::abi::{self, KIND_SOFTWARE, Options};
use crate::control::active::DEFAULT_PERIOD_US;
use crate::{Config, Error, Kernel, Storage};

pub(super) struct Settings {
    /// Not an `Option`, whose `None` would not be zeroes and would put the device in the image.
    stored: MaybeUninit<Stored>,
    is_stored: bool,
    /// The handle that started a session with `STOP_ON_CLOSE`, and that session's number.
    tie: (u32, u32),
}

impl Settings {
    pub(super) const fn new() -> Self {
        Self { stored: MaybeUninit::zeroed(), is_stored: false, tie: (0, 0) }
    }

    fn stored(&self) -> Option<&Stored> {
        // SAFETY: only `store` sets the flag, after it has written the value.
        self.is_stored.then(|| unsafe { self.stored.assume_init_ref() })
    }

    fn store(&mut self, stored: Stored) {
        self.stored.write(stored);
        self.is_stored = true;
    }
}

/// LiteOS has one errno for every refusal.
fn as_liteos(error: Error) -> Error {
    if error == Error::Busy { Error::Invalid } else { error }
}

impl<K: Kernel, S: Storage> Device<K, S> {
    /// Takes a [`ConfigAttr`](abi::ConfigAttr) for the next start. `/dev/prof` also takes the
    /// lines `start`, `start ID`, `stop`, `drain` and `finish`, for kernels that have no ioctl.
    ///
    /// Gives what `write` returns: the byte count, but on `/dev/perf` 0, as LiteOS does.
    ///
    /// # Errors
    /// What is wrong with the configuration, or [`Error::Busy`] while a session runs.
    pub fn write(&self, handle: &Handle, bytes: &[u8]) -> Result<usize, Error> {
        if !handle.is_writable {
            return Err(Error::NotWritable);
        }
        if bytes.is_empty() {
            return Ok(0);
        }
        match (Stored::parse(bytes, handle.node), handle.node) {
            (Some(stored), Node::Prof) => self.configure(handle, stored).map(|()| bytes.len()),
            (Some(stored), Node::Perf) => {
                self.configure(handle, stored).map_err(as_liteos).and(Ok(0))
            }
            (None, Node::Prof) => self.obey(handle, bytes).map(|()| bytes.len()),
            (None, Node::Perf) => Err(Error::Invalid),
        }
    }

    fn obey(&self, handle: &Handle, line: &[u8]) -> Result<(), Error> {
        let mut words = str::from_utf8(line).map_err(|_| Error::Invalid)?.split_ascii_whitespace();
        let (request, value) = match [words.next(), words.next(), words.next()] {
            [Some("start"), id, None] => {
                (abi::START, id.map_or(Ok(0), str::parse::<u32>).map_err(|_| Error::Invalid)?)
            }
            [Some("stop"), None, None] => (abi::STOP, 0),
            [Some("drain"), None, None] => (abi::DRAIN, 0),
            [Some("finish"), None, None] => (abi::FINISH, 0),
            _ => return Err(Error::Invalid),
        };
        self.ioctl(handle, request, value as usize, &mut [])
    }

    fn configure(&self, handle: &Handle, stored: Result<Stored, Error>) -> Result<(), Error> {
        let mut settings = self.lock(&self.settings)?;
        let mut control = self.lock(&self.control)?;
        self.refuse_if_running()?;
        let checked = stored.and_then(|stored| {
            let config = stored.config().with_options(handle.options());
            // LiteOS takes a software configuration with no events, and then starts nothing.
            let is_idle = config.section.event_count == 0 && stored.kind == KIND_SOFTWARE;
            if !(config.is_liteos && is_idle) {
                self.check(&config)?;
            }
            Ok(stored)
        });
        if checked.is_err() && handle.node == Node::Perf {
            settings.is_stored = false;
        }
        let stored = checked?;
        self.end_background(&mut control)?;
        settings.store(stored);
        Ok(())
    }

    pub(super) fn start_session(&self, handle: &Handle, id: u32) -> Result<(), Error> {
        let mut settings = self.lock(&self.settings)?;
        let mut control = self.lock(&self.control)?;
        let config = settings.stored().map(Stored::config);
        if handle.node == Node::Perf {
            let has_period =
                |config: &Config<'_>| config.section.events().iter().any(|event| event.period != 0);
            let started = config.filter(has_period).ok_or(Error::BadEventCount);
            match started.and_then(|config| self.start_locked(&mut control, &config.section(id))) {
                Err(Error::Contended) => return Err(Error::Contended),
                Err(error) => self.kernel.log(format_args!("perf did not start: {error}")),
                Ok(()) => {}
            }
            return Ok(());
        }
        let periods = self.kernel.periods();
        let default = Config::timed(DEFAULT_PERIOD_US.max(*periods.start()).min(*periods.end()));
        let config = config.unwrap_or(default).with_options(handle.options());
        self.start_locked(&mut control, &config.section(id))?;
        if handle.options().contains(Options::STOP_ON_CLOSE) {
            settings.tie = (handle.id, control.section.number);
        }
        Ok(())
    }

    /// `/dev/perf` knows nothing of the background session, and prints a summary.
    pub(super) fn stop_as_liteos(&self) -> Result<(), Error> {
        let mut control = self.lock(&self.control)?;
        if !self.active.run().is_explicit() {
            self.kernel.log(format_args!("perf did not stop: it is not running"));
            return Ok(());
        }
        self.stop_locked(&mut control);
        let summary = self.summarize(&control);
        drop(control);
        self.kernel.log(format_args!("{summary}"));
        Ok(())
    }

    pub(super) fn stop_if_tied_to(&self, handle: &Handle) -> Result<(), Error> {
        if handle.options().contains(Options::STOP_ON_CLOSE) {
            let settings = self.lock(&self.settings)?;
            let mut control = self.lock(&self.control)?;
            if settings.tie == (handle.id, control.section.number) {
                self.stop_locked(&mut control);
            }
        }
        Ok(())
    }
}
