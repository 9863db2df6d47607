//! `/dev/perf`: where LiteOS's rules and results differ from the engine's.

use super::attr::Stored;
use super::{Device, Handle};
use crate::abi::{KIND_SOFTWARE, KIND_TIMED};
use crate::error::Error;
use crate::kernel::Kernel;
use crate::session::Config;
use crate::store::Storage;

/// LiteOS's timer runs no faster.
const MIN_PERIOD_US: u32 = 100;

/// The size of LiteOS's buffer. Its `perf record` reads that much once, and takes it for the run.
pub(super) const BUFFER_BYTES: usize = 20_480;

/// Any timed id passes beside id 0, whose period sets the timer and is raised if it is too short.
fn settle_timer<K: Kernel>(kernel: &K, config: &mut Config<'_>) {
    let shortest = MIN_PERIOD_US.max(*kernel.periods().start());
    let mut events = config.section.events().iter();
    let clock = events.find(|event| event.kind == KIND_TIMED && event.id == 0);
    config.timer_us = clock.map(|clock| clock.period.max(shortest));
}

impl<K: Kernel, S: Storage> Device<K, S> {
    /// A refusal forgets the last configuration, and has one errno whatever its cause.
    #[inline(never)]
    pub(super) fn configure_as_liteos(
        &self,
        handle: &Handle,
        stored: Result<&mut Stored, Error>,
    ) -> Result<(), Error> {
        let mut settings = self.lock(&self.settings)?;
        let mut session = self.control()?;
        session.refuse_if_running().map_err(|_| Error::Invalid)?;
        let checked = stored.and_then(|stored| {
            settle_timer(self.kernel(), &mut stored.config);
            let config = stored.config().with_options(handle.options());
            // A software configuration may have no events, and then starts nothing.
            if config.section.event_count != 0 || stored.kind != KIND_SOFTWARE {
                session.check(&config)?;
            }
            Ok(stored)
        });
        let stored = checked.inspect_err(|_| settings.forget())?;
        session.end_background()?;
        settings.store(stored);
        Ok(())
    }

    /// A start that fails says so only in the log.
    pub(super) fn start_as_liteos(&self, id: u32) -> Result<(), Error> {
        let started = {
            let settings = self.lock(&self.settings)?;
            let has_period =
                |config: &Config<'_>| config.section.events().iter().any(|event| event.period != 0);
            let config = settings.config().filter(has_period).ok_or(Error::BadEventCount);
            config
                .and_then(|config| self.start(&Config { keeps_oldest: true, ..config.section(id) }))
        };
        match started {
            Err(Error::Contended) => return Err(Error::Contended),
            Err(error) => self.kernel().log(format_args!("perf did not start: {error}")),
            Ok(()) => {}
        }
        Ok(())
    }

    /// A stop knows nothing of the background session, and prints a summary.
    pub(super) fn stop_as_liteos(&self) -> Result<(), Error> {
        let summary = {
            let mut session = self.control()?;
            let is_running = self.store().settings.run().is_explicit();
            is_running.then(|| session.stop().map(|()| session.summary())).transpose()?
        };
        match summary {
            Some(summary) => self.kernel().log(format_args!("{summary}")),
            None => self.kernel().log(format_args!("perf did not stop: it is not running")),
        }
        Ok(())
    }
}
