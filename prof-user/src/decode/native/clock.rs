//! A clock that is a raw counter of 16, 24 or 32 bits, and so wraps.
//!
//! The stream does not say how wide its clock is. The evidence is a step that makes sense only
//! modulo a width that holds every time so far. Until there is some, times pass unchanged.

use kernel_prof::format::header_flag;

use super::records::Key;
use crate::capture::{Period, Record, Section, Sink};
use crate::terminal::Notice;

const WIDTHS: [u32; 3] = [16, 24, 32];
/// The times of a CPU with a higher number pass unchanged.
const MAX_CPUS: usize = 4096;
/// After this many wraps, a counter has been seen close to its top.
const WRAPS_TO_REACH_TOP: u64 = 8;
/// After this many steps of about one period, the timer is known to keep its pace.
const STEPS_TO_TRUST: u64 = 16;
const FIX: &str = "return a counter that counts up, with 16, 24, 32 or 64 bits, as the time";

#[derive(Default)]
pub(super) struct Clock {
    /// Ticks in a second; 0 if there is nothing to follow, as in a converted capture.
    hz: u64,
    /// The sampling period in ticks, if a timer is the only event; otherwise 0.
    period: u64,
    /// The counter's width, once it has shown.
    bits: Option<u32>,
    highest: u64,
    /// How many steps have been as long as the period, within a factor of two.
    paced_steps: u64,
    cpus: Vec<Cpu>,
    /// Where a CPU's first sample is taken to be near: the stream's first if a timer runs on all
    /// of them, and otherwise the latest.
    reference: Option<Reading>,
    /// The latest sample of any CPU, which places the events after a gap.
    latest_sample: Option<Reading>,
    findings: Findings,
}

#[derive(Clone, Copy)]
struct Reading {
    raw: u64,
    unwrapped: u64,
}

#[derive(Clone, Copy, Default)]
struct Cpu {
    latest: Option<Reading>,
    /// Ticks of the timer since then that left no sample in the capture.
    unseen: u64,
    latest_event: Option<Reading>,
    /// Events are missing since that one.
    has_event_gap: bool,
}

#[derive(Default)]
struct Findings {
    wraps: u64,
    has_run_backwards: bool,
    /// Some wraps were counted by the period, since no sample fell between them.
    has_estimates: bool,
    has_events: bool,
}

impl Clock {
    pub(super) fn enter_section(&mut self, section: &Section, key: &Key) {
        let is_converted = key.has(header_flag::NO_TIMER | header_flag::NO_CPUS);
        self.hz = key.header.clock_hz.filter(|_| !is_converted).unwrap_or(0);
        self.period = match section.events.as_slice() {
            [only] if let Period::Nanoseconds(ns) = only.period => {
                (u128::from(ns) * u128::from(self.hz) / 1_000_000_000) as u64
            }
            _ => 0,
        };
    }

    /// Notes samples that were taken and will not be read: of one CPU, or shared among all.
    pub(super) fn miss(&mut self, cpu: Option<u32>, samples: u64) {
        let cpus = match cpu.map(|cpu| cpu as usize) {
            Some(cpu) => self.cpus.get_mut(cpu..=cpu).unwrap_or_default(),
            None => &mut self.cpus,
        };
        let share = samples / cpus.len().max(1) as u64;
        cpus.iter_mut().for_each(|cpu| cpu.unseen = cpu.unseen.saturating_add(share));
    }

    /// The time of a sample that stands for `weight` ticks of the timer, with the wraps added.
    #[inline]
    pub(super) fn unwrap(&mut self, cpu: u64, raw: u64, weight: u32) -> u64 {
        let Some(index) = self.admit(cpu, raw) else { return raw };
        let Cpu { latest, unseen, .. } = self.cpus[index];
        let unwrapped = match (latest, self.reference) {
            (Some(latest), _) => self.after(latest, raw, unseen.saturating_add(weight.into())),
            (None, Some(reference)) => self.near(reference, raw),
            (None, None) => raw,
        };
        let reading = Some(Reading { raw, unwrapped });
        (self.cpus[index].latest, self.cpus[index].unseen) = (reading, 0);
        self.latest_sample = reading;
        if self.period == 0 || self.reference.is_none() {
            self.reference = reading;
        }
        unwrapped
    }

    /// Takes note of a time, and gives its CPU's index if it is to be followed.
    #[inline]
    fn admit(&mut self, cpu: u64, raw: u64) -> Option<usize> {
        let index = usize::try_from(cpu).ok().filter(|&cpu| cpu < MAX_CPUS && self.hz != 0)?;
        if index >= self.cpus.len() {
            self.cpus.resize(index + 1, Cpu::default());
        }
        self.highest = self.highest.max(raw);
        self.bits = self.bits.filter(|&bits| self.highest >> bits == 0);
        Some(index)
    }

    /// Notes that trace events are missing: of one CPU, or of any.
    pub(super) fn miss_events(&mut self, cpu: Option<u32>) {
        let is_hit = |(index, _): &(u32, _)| cpu.is_none_or(|cpu| cpu == *index);
        (0..).zip(&mut self.cpus).filter(is_hit).for_each(|(_, cpu)| cpu.has_event_gap = true);
    }

    /// The time of a trace event, with the wraps added. A CPU's events are in order, so a long step
    /// back is a wrap. After a gap, the samples tell how many there have been.
    #[inline]
    pub(super) fn unwrap_event(&mut self, cpu: u32, raw: u64) -> u64 {
        let Some(index) = self.admit(cpu.into(), raw) else { return raw };
        let Cpu { latest_event, has_event_gap, .. } = self.cpus[index];
        let unwrapped = match (latest_event, self.latest_sample) {
            (Some(latest), sample) if !has_event_gap || sample.is_none() => {
                self.event_after(latest, raw)
            }
            (_, Some(sample)) => self.near(sample, raw),
            (_, None) => raw,
        };
        let cpu = &mut self.cpus[index];
        (cpu.latest_event, cpu.has_event_gap) = (Some(Reading { raw, unwrapped }), false);
        self.findings.has_events = true;
        unwrapped
    }

    fn event_after(&mut self, latest: Reading, raw: u64) -> u64 {
        let back = latest.raw.saturating_sub(raw);
        match self.narrowest_width() {
            Some(bits) if back > 1 << bits >> 1 || self.bits.is_some() && back > 1 << bits >> 6 => {
                (self.bits, self.findings.wraps) = (Some(bits), self.findings.wraps + 1);
                latest.unwrapped.saturating_add((1 << bits) - back)
            }
            _ => {
                self.findings.has_run_backwards |= back > self.hz / 100;
                latest.unwrapped.wrapping_add(raw.wrapping_sub(latest.raw))
            }
        }
    }

    fn narrowest_width(&self) -> Option<u32> {
        WIDTHS.into_iter().find(|&bits| self.highest >> bits == 0)
    }

    /// The time of a CPU's first sample, which may be a little earlier than another CPU's.
    fn near(&mut self, other: Reading, raw: u64) -> u64 {
        let Some(bits) = self.bits.or(self.narrowest_width()) else { return raw };
        let ahead = (raw.wrapping_sub(other.raw) << (64 - bits)).cast_signed() >> (64 - bits);
        let crosses_top = raw.abs_diff(other.raw) != ahead.unsigned_abs();
        if crosses_top && ahead.unsigned_abs() < self.period.saturating_mul(2) {
            self.bits = Some(bits);
        }
        if self.bits.is_some() { other.unwrapped.saturating_add_signed(ahead) } else { raw }
    }

    /// The time of a sample that came `periods` ticks of the timer after its CPU's latest.
    #[inline]
    fn after(&mut self, latest: Reading, raw: u64, periods: u64) -> u64 {
        let expected = self.period.saturating_mul(periods);
        if self.bits.is_none() && (raw < latest.raw || periods > 1) {
            let shows = |&bits: &u32| self.shows_wrap(1 << bits, latest.raw, raw, periods);
            self.bits = self.narrowest_width().filter(shows);
        }
        let range = self.bits.map(|bits| 1_u64 << bits);
        let back = latest.raw.saturating_sub(raw);
        let is_slip = |range: u64| back > 0 && back < range / 64 && expected < range / 4;
        let Some(range) = range.filter(|&range| !is_slip(range)) else {
            let step = raw.wrapping_sub(latest.raw);
            self.paced_steps += u64::from(step / 2 < expected && expected / 2 <= step);
            // Events may nest, and so be stored out of order. A timer's ticks do not.
            self.findings.has_run_backwards |=
                back > if self.period == 0 { self.hz / 100 } else { 0 };
            return latest.unwrapped.wrapping_add(step);
        };
        let step = raw.wrapping_sub(latest.raw) % range;
        let whole_laps = expected.saturating_sub(step).saturating_add(range / 2) / range;
        self.findings.wraps += u64::from(back > 0);
        self.findings.has_estimates |= whole_laps > 0;
        latest.unwrapped.saturating_add(step).saturating_add(whole_laps * range)
    }

    #[cold]
    fn shows_wrap(&self, range: u64, before: u64, raw: u64, periods: u64) -> bool {
        let expected = self.period.saturating_mul(periods);
        let step = raw.wrapping_sub(before) % range;
        if raw < before && self.highest >= range / 2 {
            let longest = if self.period == 0 { range / 2 } else { range / 8 };
            return step <= longest.max(expected.saturating_mul(2));
        }
        // A wider clock would have passed the top by now.
        if self.paced_steps >= STEPS_TO_TRUST && expected / 2 > range {
            return true;
        }
        // A shorter gap may hide a wrap too: the step then falls short of its ticks by whole laps.
        // The margin is 3.5 standard deviations of randomised intervals, and 1% for the rate.
        let margin = self.period.saturating_mul(periods.isqrt() + 2).saturating_add(expected / 100);
        let misfit = expected.abs_diff(step);
        let off_lap = (misfit % range).min(range - misfit % range);
        let is_lap = if misfit > range / 2 { expected > step } else { raw < before };
        self.highest > 0 && margin < range / 16 && is_lap && off_lap <= margin
    }

    /// Says what the stream's times have shown. `has_silences`: a filter left ticks out unmarked.
    pub(super) fn end_stream(&mut self, has_silences: bool, sink: &mut dyn Sink) {
        if let Some(remark) = self.remark(has_silences) {
            sink.record(Record::Remark(&remark));
        }
        *self = Self { bits: self.bits, highest: self.highest, ..Self::default() };
    }

    fn remark(&self, has_silences: bool) -> Option<Notice> {
        let Findings { wraps, has_run_backwards, has_estimates, has_events } = self.findings;
        let range = self.bits.map(|bits| 1_u64 << bits);
        let wraps_early =
            range.is_some_and(|range| wraps >= WRAPS_TO_REACH_TOP && self.highest < range / 8 * 7);
        if wraps_early || has_run_backwards && !has_estimates {
            let message = "the clock runs backwards, so durations and --time cannot be trusted";
            return Some(Notice::warning(message, FIX));
        }
        let bits = self.bits.filter(|_| wraps > 0 || has_estimates)?;
        let lap = std::time::Duration::from_secs_f64(range? as f64 / self.hz.max(1) as f64);
        let found = format!("the clock is a {bits}-bit counter, which wraps every {lap:.1?}");
        Some(if has_events && bits < 32 {
            let message = format!("{found}; waits and latencies may be short by whole laps");
            Notice::warning(message, "for a trace, use a counter of 32 bits or more")
        } else if has_estimates {
            let message = format!("{found}; longer gaps are estimated from the sampling period");
            Notice::warning(message, "for exact times, use a wider or a slower counter")
        } else if has_silences || self.period == 0 {
            Notice::note(format!("{found}; a longer gap between samples would look shorter"))
        } else {
            Notice::note(format!("{found}; times allow for that"))
        })
    }
}
