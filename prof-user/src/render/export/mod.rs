//! Other viewers' formats, each written from a [`Profile`](crate::model::Profile).

pub mod bmon;
mod events;
pub mod firefox;
pub mod flat;
pub mod folded;
pub mod gmon;
pub mod native;
pub mod perfetto;
pub mod pprof;
pub mod speedscope;

use anyhow::{Result, bail};

use crate::failure::Failure;
use crate::model::Profile;
use crate::model::schedule::Schedule;

/// The time of the first sample or event, for a format that is a timeline.
fn first_time(profile: &Profile, schedule: Option<&Schedule>, format: &str) -> Result<u64> {
    let sample = profile.timeline.first().map(|moment| moment.time_ns);
    let first = sample.into_iter().chain(schedule.map(|schedule| schedule.extent.start)).min();
    let Some(first) = first.filter(|_| !profile.summary.header.raw_times) else {
        let problem =
            format!("the {format} format is a timeline, and this capture has no times in seconds");
        bail!(
            Failure::new(problem).help(
                "export speedscope or pprof, or record native stacks on a kernel with a clock"
            )
        );
    };
    Ok(first)
}
