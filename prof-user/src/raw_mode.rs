//! Raw mode on a terminal, for as long as binary data crosses it.

use std::os::fd::{AsFd, OwnedFd};

use nix::sys::termios::{self, SetArg, Termios};

use crate::signals;

/// A terminal that passes every byte unchanged until this is dropped.
pub(crate) struct RawTerminal {
    terminal: OwnedFd,
    saved: Termios,
}

impl RawTerminal {
    /// Enters raw mode, with whatever else `adjust` sets.
    pub(crate) fn enter(
        terminal: OwnedFd,
        adjust: impl FnOnce(&mut Termios) -> nix::Result<()>,
    ) -> nix::Result<Self> {
        let saved = termios::tcgetattr(&terminal)?;
        let mut raw = saved.clone();
        termios::cfmakeraw(&mut raw);
        // With IXOFF the driver would put its own flow-control bytes on the line.
        raw.input_flags.remove(termios::InputFlags::IXOFF);
        adjust(&mut raw)?;
        termios::tcsetattr(&terminal, SetArg::TCSANOW, &raw)?;
        Ok(Self { terminal, saved })
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let restore = |when| termios::tcsetattr(self.terminal.as_fd(), when, &self.saved);
        // Queued bytes should leave in raw mode, but after a signal a stalled line must not hold us.
        if signals::received().is_some() || restore(SetArg::TCSADRAIN).is_err() {
            // This fails only if the line has gone, and its settings with it.
            let _ = restore(SetArg::TCSANOW);
        }
    }
}
