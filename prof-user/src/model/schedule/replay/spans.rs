//! Finds the beginning that belongs to a span's end.
//!
//! It is the latest open one of that name that the same task or handler began, as when spans nest.
//! Failing that it is the oldest, as when an interrupt begins what a task ends.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Replay;
use crate::model::schedule::{Actor, CpuId, Interval, NameId, Span};

/// Indices of spans. Each is in both tables, and is dropped from the second when it is met there.
#[derive(Default)]
pub(super) struct OpenSpans {
    by_name: FxHashMap<NameId, VecDeque<usize>>,
    /// An entry stays when it is empty, to show that the actor has been seen since the last gap.
    by_beginner: FxHashMap<(NameId, (Actor, CpuId)), Vec<usize>>,
}

impl Replay<'_> {
    pub(super) fn begin_span(&mut self, cpu: CpuId, (name, deadline_ns): (NameId, Option<u64>)) {
        self.move_on(cpu);
        let (index, beginner) = (self.schedule.spans.len(), self.individual(cpu));
        self.spans.by_name.entry(name).or_default().push_back(index);
        self.spans.by_beginner.entry((name, beginner)).or_default().push(index);
        let (during, begun_by) = (Interval { start: self.now, end: self.now }, (beginner.0, cpu));
        self.schedule.spans.push(Span { during, name, deadline_ns, begun_by, ended_by: None });
    }

    pub(super) fn end_span(&mut self, cpu: CpuId, name: NameId) {
        self.move_on(cpu);
        let (ender, spans) = (self.individual(cpu), &mut self.schedule.spans);
        let is_open = |index: &usize| spans[*index].ended_by.is_none();
        let is_new = !self.spans.by_beginner.contains_key(&(name, ender));
        let own = self.spans.by_beginner.entry((name, ender)).or_default();
        let own = std::iter::from_fn(|| own.pop()).find(is_open);
        let all = self.spans.by_name.entry(name).or_default();
        while all.pop_front_if(|index| !is_open(index)).is_some() {}
        // It began this one itself, before the events did, and must not take another task's.
        let ends_its_own = is_new
            && matches!(ender.0, Actor::Task(track) if self.cast.beginners.contains(&(name, track)));
        if let Some(index) = own.or(all.front().copied().filter(|_| !ends_its_own)) {
            (spans[index].during.end, spans[index].ended_by) = (self.now, Some((ender.0, cpu)));
        }
    }

    pub(super) fn cut_spans(&mut self) {
        for index in std::mem::take(&mut self.spans).by_name.into_values().flatten() {
            let span = &mut self.schedule.spans[index];
            if span.ended_by.is_none() {
                span.during.end = self.now;
            }
        }
    }

    /// Of the spans from `first` on, keeps those that begin in the window, as far as it reaches.
    pub(super) fn clip_spans(&mut self, first: usize) {
        let Interval { start, end } = self.window;
        let spans = &mut self.schedule.spans;
        spans.extract_if(first.., |it| !(start..end).contains(&it.during.start)).for_each(drop);
        for span in spans[first..].iter_mut().filter(|span| span.during.end > end) {
            (span.during.end, span.ended_by) = (end, None);
        }
    }
}
