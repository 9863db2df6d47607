//! Says when a profile might mislead, and what to do about it.

mod emulated;
mod stacks;
mod timer;

pub(super) use stacks::Walks;

use super::selection::listed;
use super::tables::{UNKNOWN_KERNEL, UNKNOWN_USER};
use super::{FunctionKind, Profile, Summary};
use crate::failure::Failure;
use crate::terminal::{Notice, counted};

/// With fewer samples, a share's 95% interval can be wider than 10 points each way.
const FEW_SAMPLES: u64 = 100;
/// From this percentage on, lost, late or truncated samples can change a conclusion.
const NOTABLE_PERCENT: f64 = 5.0;

/// Zero of nothing is 0%.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// The likely cause, if a capture has no samples at all.
pub(super) fn no_samples(summary: &Summary) -> Option<Failure> {
    let (cause, fix) = match summary.totals {
        _ if summary.samples > 0 => return None,
        _ if summary.damaged_stretches > 0 => {
            ("all that the capture held is damaged", "see the warnings above for the cause")
        }
        _ if summary.lost > 0 => {
            ("the kernel lost every one", "give the ring more memory, or lower the depth limit")
        }
        Some(totals) if totals.filtered > 0 => {
            ("the kernel's allow-lists left out every one", "check the ids given to -P and -t")
        }
        _ if summary.origin.is_dump => (
            "the rings in this memory are empty",
            "a pump empties them, and a flight recorder keeps them full; \
             if one ran, check that the timer interrupt calls the tick hook",
        ),
        _ if summary.events.is_empty() && summary.task_records == 0 => (
            "the capture is empty",
            "check that the profiler was started, that the timer interrupt calls its tick hook, \
             that the run lasted a period or more, and that the stream reaches this file",
        ),
        _ => (
            "the profiler ran, but was never called to take one",
            "call the tick hook from the timer interrupt (or the event's hook), check that the \
             interrupt fires, and record for longer than one period",
        ),
    };
    Some(Failure::new(format!("0 samples: {cause}")).help(fix))
}

/// A warning for each of the first few damaged stretches of the latest capture.
pub fn damage_notices(summary: &Summary) -> Vec<Notice> {
    let (kept, count) = summary.latest_damage();
    let stretches = kept.iter().map(|damage| {
        let cost = damage.samples.map(|samples| format!(" ({} lost)", counted(samples, "sample")));
        format!("damage at byte {}: {}{}", damage.offset, damage.cause, cost.unwrap_or_default())
    });
    let more = count - kept.len() as u64;
    let more = (more > 0).then(|| format!("damage in {}", counted(more, "more place")));
    stretches.chain(more).map(|message| Notice { is_warning: true, message, help: None }).collect()
}

/// For a format that has an end record. A cut between two frames shows only in this way.
pub fn unended_notice(summary: &Summary) -> Option<Notice> {
    summary.lacks_an_end().then(|| {
        Notice::note("the stream has no end record: it was still running, or the file is cut short")
    })
}

pub(super) fn notices(profile: &Profile, walks: &Walks) -> Vec<Notice> {
    let mut notices = Vec::new();
    if profile.entries.is_empty() {
        return notices;
    }
    missing_symbols(profile, &mut notices);
    emulated::notices(&profile.summary, &mut notices);
    if !emulated::is_flat(&profile.summary) {
        stacks::notices(&profile.summary, walks, &mut notices);
    }
    coverage(profile, &mut notices);
    timer::notices(profile, &mut notices);
    notices
}

fn missing_symbols(profile: &Profile, notices: &mut Vec<Notice>) {
    let mut unnamed = vec![0; profile.modules.len()];
    for entry in &profile.entries {
        let leaf = profile.leaf(entry.stack);
        if profile.functions[leaf.lines[0].function].kind == FunctionKind::Unnamed {
            unnamed[leaf.module] += entry.ticks;
        }
    }
    let (total, mut files) = (profile.ticks(), Vec::new());
    for (module, &ticks) in profile.modules.iter().zip(&unnamed) {
        let share = percent(ticks, total);
        if share < 1.0 {
            continue;
        }
        match module.name.as_str() {
            UNKNOWN_KERNEL => notices.push(Notice::warning(
                format!("{share:.0}% of the samples are at kernel addresses that no file covers"),
                "pass the kernel or its System.map with --elf; if it was moved, as FILE@BASE",
            )),
            UNKNOWN_USER => notices.push(Notice::warning(
                format!("{share:.0}% of the samples are at user addresses that no file covers"),
                "pass the guest's files with --root, or a program with --elf FILE[@BASE]",
            )),
            name if name.starts_with('[') => {}
            name if module.image.is_some() => files.push(format!("{name} (stripped)")),
            name => files.push(format!("{name} (not found)")),
        }
    }
    if !files.is_empty() {
        notices.push(Notice::warning(
            format!("functions have no names in {}", listed(files.into_iter())),
            "pass files with their symbols, with --root DIR or --elf FILE",
        ));
    }
}

fn coverage(profile: &Profile, notices: &mut Vec<Notice>) {
    let summary = &profile.summary;
    let all =
        [summary.lost, summary.damaged].into_iter().fold(summary.samples, u64::saturating_add);
    let relief =
        "sample less often, read sooner or over a faster line, or give the ring more memory";
    let gone = summary.lost.saturating_sub(summary.estimated);
    if percent(gone, all) >= NOTABLE_PERCENT {
        let place = match profile.lost_ticks() {
            0 => "they are not in this view, and may have been the samples that matter",
            _ => "what they would have shown is unknown, and stands as [lost]",
        };
        let (count, share) = (counted(gone, "sample"), percent(gone, all));
        let message = format!("the kernel lost {count} ({share:.0}%): {place}");
        notices.push(match summary.bins {
            0 => Notice::warning(message, relief),
            _ => Notice::warning(message, "record for less long, or sample less often"),
        });
    }
    let estimated = percent(profile.estimated_ticks(), profile.ticks());
    if estimated >= NOTABLE_PERCENT {
        let message = format!(
            "{estimated:.0}% of the profile is estimated from fewer samples, because the ring was \
             filling; the shares hold, with the wider margins that --confidence shows"
        );
        notices.push(Notice { help: Some(relief.to_owned()), ..Notice::note(message) });
    }
    let damaged = percent(summary.damaged, all);
    if damaged >= NOTABLE_PERCENT && summary.damaged >= FEW_SAMPLES {
        notices.push(Notice::note(format!(
            "{damaged:.0}% of the samples could not be read; the shares are of the rest"
        )));
    }
    if summary.saturated_bins > 0 {
        notices.push(Notice::warning(
            format!("{} reached the limit", counted(summary.saturated_bins, "histogram counter")),
            "the hottest code is hotter than shown; record for less long, or sample less often",
        ));
    }
    notices.extend(few_samples_notice(profile));
}

/// A profile's notices, for a view that shows no shares of its samples.
pub fn notices_without_shares(profile: &Profile) -> impl Iterator<Item = &Notice> {
    let needless = few_samples_notice(profile);
    profile.notices.iter().filter(move |&it| Some(it) != needless.as_ref())
}

fn few_samples_notice(profile: &Profile) -> Option<Notice> {
    let count = counted(profile.samples(), "sample");
    (profile.samples() < FEW_SAMPLES).then(|| {
        Notice::warning(
            format!("only {count}: too few for the shares to mean much"),
            "record for longer or sample more often; prof report --confidence shows the margins",
        )
    })
}
