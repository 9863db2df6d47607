//! The front of the flight recorder.

use super::Profiler;
use crate::drain::Remains;
use crate::error::Error;
use crate::kernel::Kernel;
use crate::session::Config;
use crate::store::{Memory, Storage};

impl<K: Kernel, S: Storage> Profiler<K, S> {
    /// Starts a flight recorder: a session whose newest samples overwrite the oldest. What was
    /// unread is discarded.
    ///
    /// The pump sends nothing until a [`stop`](Self::stop) or a
    /// [`stop_for_panic`](Self::stop_for_panic). A dump of the memory can be read at any moment.
    ///
    /// # Errors
    /// As for [`start`](Self::start), and [`Error::Unsupported`] for a session that only counts,
    /// fills a histogram or is traced. Unlike other starts it needs the reader's place, so a pump
    /// or a read that is under way gives [`Error::Contended`].
    pub fn start_overwriting(&self, config: &Config<'_>) -> Result<(), Error> {
        self.control_for(config, true)?.start_overwriting(config)
    }
}

/// For a `static` in a section that start-up leaves alone, such as cortex-m-rt's `.uninit`.
impl<K: Kernel, const C: usize, const R: usize, const P: usize, const T: usize, const M: usize>
    Profiler<K, Memory<C, R, P, T, M>>
{
    /// Shows `send` what the last boot left here, if it left anything, and then makes this a new
    /// profiler. The kernel's type must have no fields, since start-up has not filled them in.
    ///
    /// ```no_run
    /// # use kernel_prof::{Config, Kernel, Memory, Profiler, Space, Window};
    /// # struct Board;
    /// # impl Kernel for Board { fn window(&self, _: usize, _: Space) -> Option<Window> { None } }
    /// #[unsafe(link_section = ".uninit.PROFILER")]
    /// static PROFILER: Profiler<Board, Memory<1, 512>> = Profiler::new(Board);
    ///
    /// // SAFETY: this is the first call, and the timer is not running yet.
    /// unsafe { PROFILER.recover(|remains| remains.send_text(|line| println!("{line}"))) };
    /// PROFILER.start_overwriting(&Config::timed(1000))?;
    /// # Ok::<(), kernel_prof::Error>(())
    /// ```
    ///
    /// # Safety
    /// No other call may be made, in any context, from the reset until this one has returned.
    pub unsafe fn recover(&self, send: impl FnOnce(Remains<'_>)) {
        const { assert!(size_of::<K>() == 0, "start-up does not fill in the kernel's fields") };
        let memory = &self.store().memory;
        // SAFETY: the memory is ours, and nothing else uses it.
        unsafe { Remains::within(core::ptr::from_ref(memory).cast(), size_of_val(memory)) }
            .map(send);
        let words = core::ptr::from_ref(self).cast_mut().cast::<usize>();
        for index in 0..size_of::<Self>() / size_of::<usize>() {
            // SAFETY: a new profiler is all zeroes, every field of it is an atomic or in a cell,
            // and nothing else uses it. Volatile, as the compiler believes that it is zero already.
            unsafe { words.add(index).write_volatile(0) };
        }
    }
}
