//! Makes a schedule from what was collected: names what the events speak of, and replays them.

use std::hash::Hash;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::naming::ImageNames;
use super::replay::{Cast, Replay, Role};
use super::{Cpu, CpuId, Interrupt, Interval, Log, NameId, Object, Schedule, Site, Track, TrackId};
use crate::binary::symbols::Library;
use crate::capture::Context;
use crate::failure::Failure;
use crate::model::advice::no_samples;
use crate::model::collect::Who;
use crate::model::interner::Interner;
use crate::model::resolve::Traced;
use crate::model::{Basis, Collector, Idle, Profile, Selection, Summary, percent};
use crate::terminal::{Notice, counted};

impl Collector {
    /// `None` if the capture has no events, or they were not [kept](Self::with_events).
    ///
    /// The filters on tasks and CPUs only set `is_chosen`. The others leave things out.
    pub fn schedule(
        &mut self,
        library: &mut Library,
        selection: &Selection,
    ) -> Result<Option<Schedule>> {
        if !self.log.as_ref().is_some_and(Log::has_events) || self.summary.header.raw_times {
            return Ok(None);
        }
        let (pid, tid, comm, cpu) = Default::default();
        let idle = if selection.idle == Idle::Hide { Idle::Show } else { selection.idle };
        let everyone = Selection { pid, tid, comm, cpu, idle, ..selection.clone() };
        let (profile, traced) = self.resolve(library, &everyone, true)?;
        let Some(log) = &self.log else { return Ok(None) };
        let (mut schedule, cast) = stage(log, profile, &traced, selection);
        let mut replay = Replay::new(&mut schedule, &cast);
        let mut extents = Vec::new();
        for stream in &log.streams {
            let origin =
                stream.origin_ns.unwrap_or(stream.extent.start).saturating_add(stream.shift_ns);
            let window = self.time.map_or(Interval { start: 0, end: u64::MAX }, |time| Interval {
                start: if time.start == 0 { 0 } else { origin.saturating_add(time.start) },
                end: origin.saturating_add(time.end),
            });
            extents.push((origin, replay.stream(stream, window, selection.section)));
        }
        replay.finish();
        schedule.origin_ns = extents.first().map_or(0, |&(origin, _)| origin);
        let extent = extents.iter().filter_map(|&(_, extent)| extent);
        schedule.extent =
            extent.reduce(|all, next| Interval { end: next.end, ..all }).unwrap_or_default();
        schedule.sampler = schedule.find_sampler();
        schedule.notices.extend(gap_notice(&schedule));
        Ok(Some(schedule))
    }
}

impl Schedule {
    /// Why a capture has no schedule.
    pub fn absence(summary: &Summary) -> Failure {
        match (summary.trace_events, summary.lost_events) {
            (0, 0) if summary.origin.is_dump => Failure::new("a dump holds no trace events")
                .help("let the pump send them, or see the dump's samples with prof last"),
            (0, 0) => no_samples(summary).unwrap_or_else(|| {
                Failure::new("this capture has no events: no switches, waits, locks or spans").help(
                    "turn tracing on: TRACE in FreeRTOS's CMake call, the feature `trace` with \
                     Embassy, prof record --trace, Config::traced() in Rust, or \
                     KERNEL_PROF_OPTION_TRACE in C",
                )
            }),
            (0, _) => Failure::new("the kernel lost every event of this capture").help(RELIEF),
            _ => Failure::new("this capture's times are in ticks of unknown length")
                .help("let the kernel tell the profiler its clock's rate"),
        }
    }
}

const RELIEF: &str = "give the events more memory, sample less often, or use a faster line";

fn gap_notice(schedule: &Schedule) -> Option<Notice> {
    let gaps = schedule.gaps.iter().filter(|gap| gap.lost != Some(0));
    let (count, lost) = (gaps.clone().count() as u64, gaps.filter_map(|it| it.lost).sum::<u64>());
    let seen = percent(schedule.seen_ns(), schedule.extent.ns());
    let rest = format!("nothing is measured across a gap, and {seen:.1}% of the time is left");
    match lost {
        0 if count == 0 || seen >= 99.0 && schedule.profile.summary.damaged_stretches == 0 => None,
        0 => Some(Notice::note(format!(
            "events may be missing in {}: {rest}",
            counted(count, "place")
        ))),
        _ => Some(Notice::warning(
            format!("the kernel lost {}: {rest}", counted(lost, "event")),
            RELIEF,
        )),
    }
}

/// A schedule without intervals, and what the log's numbers stand for in it.
fn stage(log: &Log, profile: Profile, traced: &Traced, selection: &Selection) -> (Schedule, Cast) {
    let mut names = vec![String::new(); log.names.len()];
    log.names.iter().for_each(|(name, &id)| names[id as usize].clone_from(name));
    let name_or = |name: NameId, otherwise: String| match names[name as usize].as_str() {
        "" => otherwise,
        name => name.to_owned(),
    };
    let in_image = ImageNames::new(&traced.kernels);
    let (object_of, objects) = join_unnamed(&log.objects, &names);
    let objects = objects.into_iter().map(|(id, name)| {
        let name = name_or(
            name,
            match id {
                0 => "[time]".into(),
                _ => in_image.object(id).unwrap_or_else(|| format!("{id:#x}")),
            },
        );
        Object { id, name, ..Object::default() }
    });
    let (interrupt_of, interrupts) = join_unnamed(&log.interrupts, &names);
    let interrupts = interrupts.into_iter().map(|(number, name)| Interrupt {
        number: Some(number),
        name: name_or(
            name,
            in_image.interrupt(number).unwrap_or_else(|| format!("[interrupt {number}]")),
        ),
    });
    let unnumbered = Interrupt { number: None, name: crate::model::marker::INTERRUPT.to_owned() };
    let (objects, interrupts) = (objects.collect(), interrupts.chain([unnumbered]).collect());

    let mut sites = Interner::default();
    sites.number(&Site::default());
    let site_of = log.sites.values().into_iter().zip(&traced.stacks).map(|(raw, &stack)| {
        sites.number(&Site { object: Some(object_of[raw.object as usize]), stack })
    });
    let site_of = site_of.collect();

    let (tracks, track_of) = tracks(&profile, selection);
    let roles = roles(log, traced, &track_of);
    let beginners = log.beginners.iter().map(|&(name, who)| (name, roles[who as usize].track));
    let runners: Vec<_> = log.runners.values().into_iter().copied().collect();
    // A kernel that switches and does not say so would have all put down to its first task.
    let named: FxHashSet<TrackId> = runners.iter().map(|it| roles[it.0 as usize].track).collect();
    let knows_tasks = log.has_switches
        || (profile.entries.iter())
            .filter(|entry| entry.context == Context::Task && entry.basis == Basis::Sampled)
            .all(|entry| named.contains(&track_of[entry.task]));
    let cast = Cast {
        beginners: beginners.collect(),
        idle_tracks: runners
            .iter()
            .filter(|it| it.1)
            .map(|it| roles[it.0 as usize].track)
            .collect(),
        openings: log.openings.values().into_iter().copied().collect(),
        roles,
        runners,
        object_of,
        interrupt_of,
        site_of,
        knows_tasks,
    };
    let (extent, origin_ns, seen, spans, marks, wakeups, gaps, notices) = Default::default();
    let schedule = Schedule {
        cpus: cpus(log, &profile, selection),
        has_switches: log.has_switches,
        sites: sites.into_values(),
        profile,
        extent,
        origin_ns,
        seen,
        tracks,
        interrupts,
        objects,
        names,
        spans,
        marks,
        wakeups,
        gaps,
        notices,
        track_of,
        events: 0,
        sampler: None,
        chooses_all: !selection.names_tasks(),
    };
    (schedule, cast)
}

/// Notes `value` under `key`, or that the key has several.
fn note_only<K: Eq + Hash, V: PartialEq + Copy>(
    only: &mut FxHashMap<K, Option<V>>,
    key: K,
    value: V,
) {
    only.entry(key).or_insert(Some(value)).take_if(|known| *known != value);
}

/// A name may come after the first events. Gives each raw one's index among the distinct.
fn join_unnamed(raw: &Interner<(u64, NameId)>, names: &[String]) -> (Vec<u32>, Vec<(u64, NameId)>) {
    let (raw, mut only_name) = (raw.values(), FxHashMap::default());
    for &&(id, name) in raw.iter().filter(|(_, name)| !names[*name as usize].is_empty()) {
        note_only(&mut only_name, id, name);
    }
    let mut distinct = Interner::default();
    let numbers = raw.iter().map(|&&(id, name)| {
        distinct.number(&(id, only_name.get(&id).copied().flatten().unwrap_or(name)))
    });
    (numbers.collect(), distinct.into_values())
}

fn tracks(profile: &Profile, selection: &Selection) -> (Vec<Track>, Vec<TrackId>) {
    let mut last_life = vec![0; profile.tasks.len()];
    (0..).zip(&profile.tasks).for_each(|(id, task)| last_life[task.life] = id);
    let track_of: Vec<TrackId> = profile.tasks.iter().map(|task| last_life[task.life]).collect();
    let mut tracks: Vec<Track> = profile.tasks.iter().map(|_| Track::default()).collect();
    for (task, &track) in profile.tasks.iter().zip(&track_of) {
        tracks[track as usize].is_chosen |= selection.admits_task(task);
    }
    (tracks, track_of)
}

fn roles(log: &Log, traced: &Traced, track_of: &[TrackId]) -> Vec<Role> {
    let whos = || log.whos.values().into_iter().zip(&traced.tasks);
    let mut only_track = FxHashMap::default();
    for (who, &task) in whos().filter(|(who, _)| who.serial.is_some()) {
        note_only(&mut only_track, (who.boot, who.tid), track_of[task]);
    }
    let mut ids = Interner::default();
    let role = |(who, &task): (&Who, &usize)| {
        let only = only_track.get(&(who.boot, who.tid)).copied().flatten();
        Role {
            track: only.unwrap_or(track_of[task]),
            id: ids.number(&(who.boot, who.tid)),
            is_announced: who.serial.is_some(),
        }
    };
    whos().map(role).collect()
}

fn cpus(log: &Log, profile: &Profile, selection: &Selection) -> Vec<Cpu> {
    let numbers = log.cpus.values().into_iter().take(usize::from(CpuId::MAX) + 1);
    let cpu =
        |&number| Cpu { number, is_chosen: selection.admits_cpu(Some(number)), ..Cpu::default() };
    let mut cpus: Vec<Cpu> = numbers.map(cpu).collect();
    let ids: FxHashMap<u32, usize> = cpus.iter().map(|cpu| cpu.number).zip(0..).collect();
    for (index, moment) in (0..).zip(&profile.timeline) {
        let entry = &profile.entries[moment.entry as usize];
        // A stand-in has the stack of another moment.
        if let (Some(&id), Basis::Sampled) = (ids.get(&entry.cpu.unwrap_or(0)), entry.basis) {
            cpus[id].samples.push(index);
        }
    }
    cpus
}
