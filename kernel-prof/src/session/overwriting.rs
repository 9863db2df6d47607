//! Starting a flight recorder.

use super::{Config, Session};
use crate::error::Error;
use crate::format::section_flag::{HISTOGRAM, TRACED};
use crate::kernel::Kernel;
use crate::store::Storage;

impl<K: Kernel, S: Storage> Session<'_, K, S> {
    #[inline]
    pub(crate) fn start_overwriting(&mut self, config: &Config<'_>) -> Result<(), Error> {
        let timer = self.check(config)?;
        if config.counts_only || config.section.has(HISTOGRAM | TRACED) {
            return Err(Error::Unsupported);
        }
        // Before the background session has given way for nothing.
        if self.store.settings.holds_background.get() != 0 && self.outlet.is_claimed() {
            return Err(Error::Contended);
        }
        self.make_way()?;
        // No reader may be at work when the rings pass to their producers.
        let mut reader = self.outlet.claim(self.kernel, self.store)?;
        reader.clear();
        self.begin(config, timer, true)?;
        reader.expect_section(self.section());
        Ok(())
    }
}
