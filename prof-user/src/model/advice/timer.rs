//! Advice on the interrupt that took the samples.

use super::{NOTABLE_PERCENT, percent};
use crate::capture::{Arch, Period, Timer};
use crate::model::Profile;
use crate::model::pace::Drift;
use crate::model::sight::is_timed;
use crate::terminal::{Notice, counted};

/// Periodic work mostly runs at whole milliseconds, and a multiple of this meets it at few phases.
const ROUND_PERIOD_NS: u64 = 100_000;
/// From this share on at a few instructions, the timer may be in step with the work.
const IN_STEP_PERCENT: f64 = 50.0;

const BLIND: &str = "cannot see code that runs with interrupts masked, whose time goes to the code that unmasks them";

/// How to get a source that sees masked code.
fn seeing_source(profile: &Profile) -> &'static str {
    let of_images = || profile.modules.iter().find_map(|module| module.image.as_ref()?.arch());
    match profile.summary.header.arch.or_else(of_images) {
        Some(Arch::X86_64 | Arch::I686) => {
            "sample from an NMI: a performance counter's overflow, or the PIT routed through the \
             I/O APIC in NMI mode"
        }
        Some(Arch::Aarch64) => {
            "sample from an FIQ that the kernel leaves unmasked, or mask by the GIC's priority \
             register and give the timer a priority above it"
        }
        Some(Arch::Arm) => {
            "on Cortex-M, give the timer the highest priority and mask with BASEPRI, not PRIMASK, \
             or sample from the NMI; on other Arm cores, sample from an FIQ"
        }
        Some(Arch::Riscv32 | Arch::Riscv64) => {
            "for a supervisor, sample from the machine-mode timer or through SBI's supervisor \
             software events, which sstatus.SIE does not mask; in machine mode, mask by the bits \
             of mie and leave the timer's set"
        }
        _ => "sample from an NMI, or from an interrupt above every priority that the kernel masks",
    }
}

pub fn notices(profile: &Profile, notices: &mut Vec<Notice>) {
    let (summary, pile_up) = (&profile.summary, profile.pile_up());
    if let Some((share, function)) = pile_up {
        notices.push(Notice::warning(
            format!(
                "{share:.0}% of the ticks fell just after interrupts were unmasked, most in \
                 {function}: that time was spent before, in masked code that this source cannot see"
            ),
            seeing_source(profile),
        ));
    }
    if !is_timed(&profile.event) {
        return;
    }
    let (late, missed) = (summary.late, summary.missed);
    let delays = format!("{} came late and {missed} never came", counted(late, "tick"));
    let is_delayed = percent(late.saturating_add(missed), summary.samples) >= NOTABLE_PERCENT;
    match profile.sight.timer {
        Some(Timer::SchedulerTick) => notices.push(Notice::warning(
            format!(
                "samples were taken only on the scheduler's tick, so work that the tick starts \
                 or ends may be missed or exaggerated; it also {BLIND}"
            ),
            "sample from a timer of the profiler's own, with randomised intervals",
        )),
        Some(Timer::Maskable) if is_delayed => notices.push(Notice::warning(
            format!("the timer is maskable and {BLIND}: {delays}"),
            seeing_source(profile),
        )),
        // A kernel that does not call `tick_late` has no late ticks, however late they are.
        Some(Timer::Maskable) if pile_up.is_none() && !profile.outranks_locks() => {
            let delays = if late > 0 || missed > 0 { format!(": {delays}") } else { String::new() };
            notices.push(Notice::note(format!("the timer is maskable and {BLIND}{delays}")));
        }
        _ if is_delayed => notices.push(Notice::warning(
            format!("{delays}; the next sample stands for each"),
            "sample less often",
        )),
        _ => {}
    }
    notices.extend(drift(profile));
    notices.extend(lockstep(profile).filter(|_| pile_up.is_none()));
}

fn drift(profile: &Profile) -> Option<Notice> {
    let caveat = profile.drift()?;
    let fix = match profile.sight.drift? {
        Drift::Rate(factor) if factor < 1.0 => {
            "times that are counted in ticks are too short; check the timer's and the clock's \
             frequency, set each deadline from the last and not from now, or sample less often"
        }
        Drift::Rate(_) => {
            "times that are counted in ticks are too long; check the timer's and the clock's \
             frequency"
        }
        Drift::Stalls(_) => {
            "the timer was masked or asleep, or the session was for some tasks only; with \
             `tick_late` a late sample stands for the ticks that it missed"
        }
    };
    Some(Notice::warning(format!("the timer is {caveat}"), fix))
}

fn lockstep(profile: &Profile) -> Option<Notice> {
    let (Period::Nanoseconds(period), sight) = (profile.event.period, &profile.sight) else {
        return None;
    };
    let is_suspect = sight.is_fixed
        && sight.timer != Some(Timer::SchedulerTick)
        && period.is_multiple_of(ROUND_PERIOD_NS)
        && sight.concentration_percent >= IN_STEP_PERCENT;
    is_suspect.then(|| {
        Notice::note(format!(
            "{:.0}% of the ticks fell on a few instructions, and the intervals were not \
             randomised: work with a period like their {} us may be misjudged",
            sight.concentration_percent,
            period / 1000
        ))
    })
}
