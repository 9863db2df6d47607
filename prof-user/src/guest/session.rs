//! Configuring, starting and stopping the profiler.

use anyhow::{Result, bail};
use bytemuck::bytes_of;
use kernel_prof::abi::{self, Options};
use nix::errno::Errno;

use super::device::{Device, busy};
use super::selection::Plan;

/// Fails if somebody's session runs. The kernel's background session gives way by itself.
pub(super) fn ensure_free(device: &impl Device) -> Result<()> {
    let status = device.status()?;
    if status.running != 0 && status.background == 0 {
        bail!(busy());
    }
    Ok(())
}

pub(super) fn set_options(device: &impl Device, options: Options) -> Result<()> {
    let set = device.command(abi::SET_OPTIONS, options.bits());
    set.map_err(|errno| device.failure("set options on", errno))
}

pub(super) fn configure(device: &impl Device, plan: &Plan) -> Result<()> {
    match device.retry(|| device.write(bytes_of(&plan.config))) {
        Ok(_) => Ok(()),
        Err(Errno::EINVAL) => {
            let events: Vec<String> = plan.events.iter().map(ToString::to_string).collect();
            bail!("the kernel refused this configuration of {}", events.join(","))
        }
        Err(errno) => Err(device.failure("configure", errno)),
    }
}

pub(super) fn stop(device: &impl Device) -> Result<()> {
    device.command(abi::STOP, 0).map_err(|errno| device.failure("stop", errno))
}

/// A session that ends with this value at the latest.
pub(super) struct Session<'a, D: Device> {
    device: Option<&'a D>,
}

impl<'a, D: Device> Session<'a, D> {
    /// The plan's options must have been set.
    pub fn start(device: &'a D, plan: &Plan, section: u32) -> Result<Self> {
        configure(device, plan)?;
        device.command(abi::START, section).map_err(|errno| device.failure("start", errno))?;
        Ok(Self { device: Some(device) })
    }

    /// Somebody else has stopped it. Whatever runs by now is not ours to stop.
    pub fn disown(&mut self) {
        self.device = None;
    }

    pub fn stop(mut self) -> Result<()> {
        self.device.take().map_or(Ok(()), stop)
    }
}

impl<D: Device> Drop for Session<'_, D> {
    fn drop(&mut self) {
        // An error is already on its way out, and closing the handle stops the session too.
        let _ = self.device.map(stop);
    }
}
