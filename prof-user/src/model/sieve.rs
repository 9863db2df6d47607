//! Applying the filters to records as they pass, for output that is not made from a profile.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Interrupts, Selection, Summary, Task, marker};
use crate::capture::{Context, Record, Sample, Section, Sink, Totals, Trace, TraceGap};

/// A sink that passes on everything but the samples and bins that a selection leaves out.
///
/// Trace events are chosen by time, section and CPU. They are not by task, since one task's times
/// rest on the events of all.
///
/// A task has the name that it was last given before the sample. Without the image, only the
/// kernel's word makes a sample an interrupt's; whoever reads the result can still find the others.
pub struct Sieve<'a> {
    /// Of all records, passed on or not.
    pub summary: Summary,
    /// How many sample and bin records were passed on.
    pub kept: u64,
    selection: &'a Selection,
    next: &'a mut dyn Sink,
    section: Section,
    names: FxHashMap<u64, String>,
    last_time_ns: Option<u64>,
    /// The lost ticks of this stream that were left out.
    lost_elsewhere: u64,
    /// The CPUs whose latest event was left out.
    silenced: FxHashSet<u32>,
}

impl<'a> Sieve<'a> {
    pub fn new(selection: &'a Selection, next: &'a mut dyn Sink) -> Self {
        let (summary, section, names) = Default::default();
        Self {
            summary,
            kept: 0,
            selection,
            next,
            section,
            names,
            last_time_ns: None,
            lost_elsewhere: 0,
            silenced: FxHashSet::default(),
        }
    }

    /// A gap takes the place of those that are left out.
    fn event(&mut self, trace: Trace<'_>) {
        let (selection, cpu) = (self.selection, trace.cpu);
        // Events may come before the first sample, from which times count.
        let elapsed = self.summary.since_origin(trace.time_ns).unwrap_or(0);
        let is_in_time = selection.time.is_none_or(|it| (it.start..it.end).contains(&elapsed))
            && selection.section.is_none_or(|id| id == u64::from(self.section.id));
        let is_on_cpu = selection.admits_cpu(Some(cpu));
        if is_in_time && is_on_cpu {
            self.silenced.remove(&cpu);
            self.next.record(Record::Trace(trace));
        } else if self.silenced.insert(cpu) {
            let lost = is_on_cpu.then_some(0);
            self.next.record(Record::TraceGap(TraceGap { cpu: Some(cpu), lost }));
        }
    }

    fn admits(&self, sample: &Sample) -> bool {
        let name = sample.serial.and_then(|serial| self.names.get(&serial));
        let name = name.cloned().unwrap_or_default();
        let nobody = match sample.context {
            Context::Switch => Some(marker::SWITCH),
            Context::Interrupt if self.selection.interrupts == Interrupts::Apart => {
                Some(marker::INTERRUPT)
            }
            _ => None,
        };
        let task = match nobody {
            Some(marker) => Task { name: marker.to_owned(), ..Task::default() },
            None => Task { tid: sample.tid, pid: sample.pid, name, ..Task::default() },
        };
        let event = self.section.events.get(sample.event).map_or("clock", |event| &event.name);
        let selection = self.selection;
        selection.time.is_none_or(|range| self.summary.is_within(range, sample.time_ns))
            && selection.admits_task(&task)
            && selection.section.is_none_or(|id| id == u64::from(self.section.id))
            && selection.admits_event(event)
            && !(sample.idle && nobody.is_none() && selection.idle == super::Idle::Hide)
    }
}

impl Sink for Sieve<'_> {
    fn record(&mut self, record: Record<'_>) {
        self.summary.record(record);
        let is_kept = match record {
            Record::Sample(sample) => {
                self.last_time_ns = sample.time_ns;
                let is_kept = self.admits(sample)
                    && self.selection.admits_place(sample.cpu, sample.stack.space());
                if sample.stands_in && !is_kept {
                    self.lost_elsewhere = self.lost_elsewhere.saturating_add(sample.weight.into());
                }
                is_kept
            }
            Record::Loss(loss) => {
                let (time_ns, tid, serial) = (self.last_time_ns, loss.tid, loss.serial);
                let like = Sample { time_ns, tid, serial, idle: loss.idle, ..Sample::default() };
                // A loss that may be a chosen task's stays in the account.
                let has_task = tid.or(serial).is_some();
                let is_kept = !self.selection.hide_lost
                    && (!has_task || self.admits(&like))
                    && (loss.cpu.is_none() || self.selection.admits_cpu(loss.cpu));
                match is_kept {
                    true => self.next.record(record),
                    false => self.lost_elsewhere = self.lost_elsewhere.saturating_add(loss.samples),
                }
                return;
            }
            Record::End(totals) => {
                let lost = totals.lost.saturating_sub(std::mem::take(&mut self.lost_elsewhere));
                return self.next.record(Record::End(Totals { lost, ..totals }));
            }
            Record::Trace(trace) => return self.event(trace),
            Record::TraceGap(gap) if gap.cpu.is_some_and(|it| self.silenced.contains(&it)) => {
                return;
            }
            Record::Restart => {
                self.silenced.clear();
                return self.next.record(record);
            }
            Record::Bin(bin) => {
                self.admits(&Sample::default()) && self.selection.admits_place(bin.cpu, bin.space)
            }
            Record::Section(section) => {
                self.section.clone_from(section);
                return self.next.record(record);
            }
            Record::Task(task) if !self.selection.comm.is_empty() => {
                self.names.insert(task.serial, task.name.clone());
                return self.next.record(record);
            }
            _ => return self.next.record(record),
        };
        if is_kept {
            self.kept += 1;
            self.next.record(record);
        }
    }
}
