//! Configuring, starting and stopping through the device.

use core::mem::MaybeUninit;

use super::attr::{Stored, is_attr};
use super::command::Command;
use super::{Device, Handle, Node};
use crate::abi::{Format, Options};
use crate::error::Error;
use crate::kernel::Kernel;
use crate::session::Config;
use crate::store::Storage;
use crate::store::settings::DEFAULT_PERIOD_US;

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

    pub(super) fn config(&self) -> Option<Config<'_>> {
        // SAFETY: only `store` sets the flag, after it has written the value.
        self.is_stored.then(|| unsafe { self.stored.assume_init_ref() }.config())
    }

    pub(super) fn store(&mut self, stored: &Stored) {
        self.stored.write(*stored);
        self.is_stored = true;
    }

    pub(super) fn forget(&mut self) {
        self.is_stored = false;
    }
}

impl<K: Kernel, S: Storage> Device<K, S> {
    /// Takes a [`ConfigAttr`](crate::abi::ConfigAttr) for the next start. `/dev/prof` also takes the
    /// lines `start`, `start ID`, `overwrite`, `overwrite ID`, `stop`, `drain`, `finish`, `format NAME` and
    /// `events NAME PERIOD...`, for kernels that have no ioctl.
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
        if handle.node == Node::Perf || is_attr(bytes) {
            let count = if handle.node == Node::Perf { 0 } else { bytes.len() };
            return self.write_attr(handle, bytes).and(Ok(count));
        }
        match Command::parse(bytes)? {
            Command::Ioctl(request, value) => self.ioctl(handle, request, value as usize, &mut []),
            Command::Configure(ref config) => self.write_config(handle, config),
        }
        .and(Ok(bytes.len()))
    }

    // These two are never inlined, so that a command's stack does not hold a configuration too.

    #[inline(never)]
    fn write_attr(&self, handle: &Handle, bytes: &[u8]) -> Result<(), Error> {
        let stored = &mut Stored::new();
        let parsed = stored.parse(bytes, handle.node).ok_or(Error::Invalid)?;
        match handle.node {
            Node::Prof => self.configure(handle, parsed.and(Ok(stored))),
            Node::Perf => self.configure_as_liteos(handle, parsed.and(Ok(stored))),
        }
    }

    #[inline(never)]
    fn write_config(&self, handle: &Handle, config: &Config<'static>) -> Result<(), Error> {
        let stored = &mut Stored::new();
        stored.set(config);
        self.configure(handle, Ok(stored))
    }

    #[inline(never)]
    fn configure(&self, handle: &Handle, stored: Result<&Stored, Error>) -> Result<(), Error> {
        let mut settings = self.lock(&self.settings)?;
        let mut session = self.control()?;
        session.refuse_if_running()?;
        let stored = stored?;
        session.check(&stored.config().with_options(handle.options()))?;
        session.end_background()?;
        settings.store(stored);
        Ok(())
    }

    pub(super) fn start_session(&self, handle: &Handle, id: u32) -> Result<(), Error> {
        let mut settings = self.lock(&self.settings)?;
        let overwrites = handle.options().contains(Options::OVERWRITE);
        let periods = self.kernel().periods();
        let default = Config::timed(DEFAULT_PERIOD_US.max(*periods.start()).min(*periods.end()));
        let config = settings.config().unwrap_or(default).with_options(handle.options());
        let keeps_oldest = matches!(handle.format(), Format::Astral | Format::LiteOs);
        let config = Config { keeps_oldest, ..config.section(id) };
        let mut session = self.control_for(&config, overwrites)?;
        match overwrites {
            true => session.start_overwriting(&config)?,
            false => session.start(&config)?,
        }
        if handle.options().contains(Options::STOP_ON_CLOSE) {
            settings.tie = (handle.id, session.number());
        }
        Ok(())
    }

    pub(super) fn stop_if_tied_to(&self, handle: &Handle) -> Result<(), Error> {
        if handle.options().contains(Options::STOP_ON_CLOSE) {
            let settings = self.lock(&self.settings)?;
            let mut session = self.control()?;
            if settings.tie == (handle.id, session.number()) {
                session.stop()?;
            }
        }
        Ok(())
    }
}
