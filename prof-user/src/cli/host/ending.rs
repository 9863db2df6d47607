//! A `--time` that counts back from the end, which only a first reading can tell.

use std::path::Path;

use anyhow::{Result, bail};

use super::capture;
use crate::capture::Record;
use crate::decode::Hints;
use crate::failure::Failure;
use crate::model::TimeRange;

/// The same range, counted from the first sample.
pub fn resolve(
    range: Option<TimeRange>,
    paths: &[&Path],
    hints: Hints,
    runs: &[usize],
) -> Result<Option<TimeRange>> {
    let Some(range) = range.filter(TimeRange::needs_end) else { return Ok(range) };
    let [path] = paths else { bail!(several()) };
    if !path.is_file() && *path == Path::new("-") || path.exists() && !path.is_file() {
        bail!(
            Failure::usage("a time before the end needs a file, which can be read twice")
                .help("save the capture first")
        );
    }
    // The first and the latest time of each stream that has any.
    let (mut streams, mut is_new) = (Vec::<(u64, u64)>::new(), true);
    capture::read(path, hints, runs, &mut |record: Record<'_>| match record {
        Record::Restart => is_new = true,
        Record::Sample(sample) if let Some(time) = sample.time_ns => match streams.last_mut() {
            Some((_, last)) if !is_new => *last = time.max(*last),
            _ => {
                streams.push((time, time));
                is_new = false;
            }
        },
        _ => {}
    })?;
    match streams[..] {
        [] => Ok(Some(range.before_end_at(0))),
        [(first, last)] => Ok(Some(range.before_end_at(last - first))),
        _ => bail!(several()),
    }
}

fn several() -> Failure {
    Failure::usage("a time before the end needs one end, and there are several streams")
        .help("name one capture, and pick a run with --run")
}
