//! What each task waited for, and who held each lock.

use super::{Sections, items, list, occasions, row, section};
use crate::model::percent;
use crate::model::schedule::{Actor, Holder, LockTimes, Sleeps, TaskTimes, duration};
use crate::render::html::findings::joined;
use crate::render::html::text;

const MOST_WAKERS: usize = 3;

impl Sections<'_> {
    pub(super) fn tasks(&self) -> String {
        let task = |times: &TaskTimes| {
            let figures = [times.running_ns, times.ready.ns, times.blocked.ns].map(duration);
            let more = match times.sleeps.is_empty() {
                true => "<p class=\"faint\">It never blocked.</p>".to_owned(),
                false => items(times.sleeps.iter().map(|sleeps| self.sleeps(sleeps))),
            };
            row(&self.schedule.name_of(Actor::Task(times.track)), &figures, &more)
        };
        let (times, headings) =
            (self.schedule.task_times(), ["task", "running", "ready", "blocked"]);
        let remark = "Of the whole capture. Open a task for what it was blocked on, and where.";
        section("waits", "Waits", remark, &list("tasks", &headings, times.iter().map(task)))
    }

    fn sleeps(&self, Sleeps { site, total, wakers, still_ns }: &Sleeps) -> String {
        let schedule = self.schedule;
        let wakers = wakers.iter().take(MOST_WAKERS).map(|&(waker, count)| {
            format!("<code>{}</code> ({count})", text(&schedule.name_of(waker)))
        });
        let wakers = joined(wakers.collect()).map(|wakers| format!(" Woken by {wakers}."));
        let still =
            still_ns.map(|ns| format!(" At the end it has been blocked for {}.", duration(ns)));
        let stack = schedule.sites[*site as usize].stack;
        format!(
            "{} on <code>{}</code>, in {}.{}{}{}",
            duration(total.ns),
            text(schedule.name_of_site(*site)),
            occasions(*total, "wait"),
            wakers.unwrap_or_default(),
            still.unwrap_or_default(),
            stack.map(|stack| self.stack(schedule.profile.lines(stack))).unwrap_or_default(),
        )
    }

    pub(super) fn locks(&self) -> String {
        let lock = |times: &LockTimes| {
            let figures = [times.held.ns, times.waited.ns, times.waited.longest_ns].map(duration);
            let holders = times.holders.iter().map(|holder| self.holder(holder, times));
            let waiters = times.waiters.iter().map(|&(actor, total)| {
                let (name, ns) = (text(&self.schedule.name_of(actor)), duration(total.ns));
                format!("<code>{name}</code> waited {ns}, in {}.", occasions(total, "wait"))
            });
            row(
                &self.schedule.object(times.object).name,
                &figures,
                &(items(holders) + &items(waiters)),
            )
        };
        let (times, headings) =
            (self.schedule.lock_times(), ["lock", "held", "waiting", "longest"]);
        let remark = "Open a lock for its holders, the code that they ran, and its waiters.";
        section("locks", "Locks", remark, &list("lock-rows", &headings, times.iter().map(lock)))
    }

    fn holder(&self, holder: &Holder, lock: &LockTimes) -> String {
        let share = percent(holder.kept_waiting_ns, lock.waited.ns - lock.unheld_ns);
        let kept = (holder.kept_waiting_ns > 0).then(|| {
            format!(
                ", and kept others waiting for {} ({share:.1}%)",
                duration(holder.kept_waiting_ns)
            )
        });
        format!(
            "<code>{}</code> held it for {}, in {}{}.{}",
            text(&self.schedule.name_of(holder.actor)),
            duration(holder.held.ns),
            occasions(holder.held, "hold"),
            kept.unwrap_or_default(),
            self.blame(&holder.samples),
        )
    }
}
