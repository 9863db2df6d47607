//! Perfetto's trace format: the schedule as track events, and the ticks as its perf samples.

mod schema;
mod stacks;
mod tracks;

use std::io::{self, Write};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use self::schema::{DebugAnnotation, PerfSample, TracePacket, TrackEvent};
use self::stacks::Stacks;
use self::tracks::Tracks;
use super::events::{self, Arrow, Item};
use crate::capture::Space;
use crate::failure::Failure;
use crate::model::schedule::Schedule;
use crate::model::{Basis, Profile, TaskId};
use crate::render::ticks;

/// About 1.5 GB, which is more than the viewer loads.
const MOST_TICKS: u64 = 50_000_000;
const SEQUENCE: u32 = 1;

struct Writer<'a> {
    output: &'a mut dyn Write,
    buffer: Vec<u8>,
    tracks: Tracks<'a>,
    stacks: Stacks<'a>,
}

/// Needs a profile with its timeline.
pub fn write(profile: &Profile, schedule: Option<&Schedule>, output: &mut dyn Write) -> Result<()> {
    let first = super::first_time(profile, schedule, "perfetto")?;
    let count: u64 = profile.timeline.iter().map(|moment| u64::from(moment.ticks)).sum();
    if count > MOST_TICKS {
        bail!(
            Failure::new(format!(
                "{count} ticks are too many for Perfetto: the most is {MOST_TICKS}"
            ))
            .help("choose a stretch with --time, or leave lost ticks out with --hide-lost")
        );
    }
    let tasks = schedule.map_or(&profile.tasks, |schedule| &schedule.profile.tasks);
    let tracks = Tracks::new(tasks, profile.title());
    let mut writer = Writer { output, buffer: Vec::new(), tracks, stacks: Stacks::default() };
    writer.packet(TracePacket { sequence_flags: schema::STATE_CLEARED, ..<_>::default() })?;
    if let Some(schedule) = schedule {
        events::items(schedule).try_for_each(|item| writer.item(schedule, item))?;
    }
    let thread_of = |task: TaskId| match schedule {
        Some(schedule) => schedule.track_of(profile.tasks[task].unfiltered) as TaskId,
        None => task,
    };
    Ok(writer.samples(profile, first, thread_of)?)
}

impl<'a> Writer<'a> {
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet };
        self.buffer.clear();
        prost::encoding::message::encode(schema::PACKET_FIELD, &packet, &mut self.buffer);
        self.output.write_all(&self.buffer)
    }

    /// Writes it behind the tracks and with the stacks that it is the first to use.
    fn timed(&mut self, time: u64, packet: TracePacket) -> io::Result<()> {
        for track in std::mem::take(&mut self.tracks.unsent) {
            self.packet(TracePacket { track_descriptor: Some(track), ..<_>::default() })?;
        }
        let (timestamp, interned_data) = (Some(time), self.stacks.unsent.take());
        let sequence_flags = schema::NEEDS_STATE;
        self.packet(TracePacket { timestamp, interned_data, sequence_flags, ..packet })
    }

    fn event(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        self.timed(time, TracePacket { track_event: Some(event), ..<_>::default() })
    }

    fn item(&mut self, schedule: &Schedule, item: Item) -> io::Result<()> {
        let track_uuid = self.tracks.place(schedule, item.lane, item.start, item.end);
        let detail = |(name, string_value): (&str, String)| DebugAnnotation {
            name: name.replace(' ', "_"),
            string_value,
        };
        // As text: to older viewers, an event's own field for a stack is an error.
        let stack = item.stack.map(|stack| {
            let frames = schedule.profile.lines(stack).map(|line| schedule.frame(line));
            ("stack", frames.collect::<Vec<_>>().join("\n"))
        });
        let (flow_id, terminating_flow_id) = match item.arrow {
            Some(Arrow::From(number)) => (Some(number), None),
            Some(Arrow::To(number)) => (None, Some(number)),
            None => (None, None),
        };
        let event = TrackEvent {
            debug_annotations: item.details.into_iter().chain(stack).map(detail).collect(),
            r#type: if item.end.is_some() { schema::SLICE_BEGIN } else { schema::INSTANT },
            track_uuid,
            category: Some(item.category.into()),
            name: Some(item.name),
            flow_id,
            terminating_flow_id,
        };
        self.event(item.start, event)?;
        let Some(end) = item.end else { return Ok(()) };
        self.event(end, TrackEvent { r#type: schema::SLICE_END, track_uuid, ..<_>::default() })
    }

    /// A perf sample has no weight. So each tick is one, and the viewer's shares are the report's.
    fn samples(
        &mut self,
        profile: &'a Profile,
        first: u64,
        thread_of: impl Fn(TaskId) -> TaskId,
    ) -> io::Result<()> {
        let period_ns = ticks::period_ns(profile);
        let (mut stacks, mut cpus) = (vec![None; profile.stacks.len()], FxHashMap::default());
        for (moment, (start, _)) in profile.timeline.iter().zip(ticks::spans(profile, first)) {
            let entry = &profile.entries[moment.entry as usize];
            let thread = self.tracks.thread(thread_of(entry.task));
            let stack = *stacks[entry.stack]
                .get_or_insert_with(|| self.stacks.number(profile, entry.stack));
            for tick in 0..u64::from(moment.ticks) {
                let perf_sample = Some(PerfSample {
                    cpu: entry.cpu.unwrap_or(0),
                    pid: thread.pid,
                    tid: thread.tid,
                    callstack_iid: stack,
                    cpu_mode: match entry.space {
                        Space::Kernel => schema::MODE_KERNEL,
                        Space::User => schema::MODE_USER,
                    },
                });
                let time =
                    first.saturating_add(start).saturating_add(period_ns.saturating_mul(tick));
                self.timed(time, TracePacket { perf_sample, ..<_>::default() })?;
            }
            if entry.basis == Basis::Sampled {
                let function = &profile.functions[profile.leaf(entry.stack).lines[0].function];
                let event = TrackEvent {
                    r#type: schema::INSTANT,
                    track_uuid: *cpus
                        .entry(entry.cpu)
                        .or_insert_with(|| self.tracks.samples(entry.cpu)),
                    category: Some("sample".into()),
                    name: Some(function.name.clone()),
                    ..<_>::default()
                };
                self.event(moment.time_ns, event)?;
            }
        }
        Ok(())
    }
}
