//! Starting a flight recorder.

use super::{Config, Session};
use crate::error::Error;
use crate::format::section_flag::{HISTOGRAM, OVERWRITING, TRACED};
use crate::kernel::Kernel;
use crate::store::Storage;

impl<K: Kernel, S: Storage> Session<'_, K, S> {
    #[inline]
    pub(crate) fn start_overwriting(&mut self, config: &Config<'_>) -> Result<(), Error> {
        self.check(config)?;
        if config.counts_only || config.section.has(HISTOGRAM | TRACED) {
            return Err(Error::Unsupported);
        }
        self.end_background()?;
        // No reader may be at work when the rings pass to their producers.
        let mut reader = self.outlet.claim(self.kernel, self.store)?;
        self.outlet.discard(self.kernel, self.store);
        reader.obey();
        self.store.lanes().for_each(|(_, lane)| lane.cpu.gap.close());
        self.start(&config.with_flag(OVERWRITING))?;
        reader.expect_section(self.section());
        Ok(())
    }
}
