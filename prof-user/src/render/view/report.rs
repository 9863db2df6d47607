//! Writes rows as a table, as JSON or as CSV.

use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};

use super::rows::{By, Row};
use super::statistics;
use crate::capture::Space;
use crate::model::{Profile, marker, percent};
use crate::terminal::{Colours, counted, printable};

/// Deeper rows of a tree are indented no further, so that a deep stack stays on the screen.
const MAX_INDENT: usize = 64;

/// The width within which a heading is kept, where it can be.
const COLUMNS: usize = 100;

pub struct Report<'a> {
    profile: &'a Profile,
    rows: &'a [Row],
    by: By,
    samples: u64,
    ticks: u64,
    squares: f64,
    lost_ticks: u64,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Profile, rows: &'a [Row], by: By) -> Self {
        let (samples, ticks, lost_ticks) =
            (profile.samples(), profile.ticks(), profile.lost_ticks());
        let squares = profile.entries.iter().map(|entry| entry.squares).sum();
        Self { profile, rows, by, samples, ticks, squares, lost_ticks }
    }

    fn rate(&self) -> Option<f64> {
        let seconds = self.profile.duration_seconds().filter(|&seconds| seconds > 0.0)?;
        Some(self.samples as f64 / seconds)
    }

    /// Of the row's own share or its total. Any lost tick may have been the row's.
    fn interval_percent(&self, row: &Row, is_total: bool) -> [f64; 2] {
        let ticks = if is_total { row.total } else { row.own };
        let part = (ticks as f64, row.squares[usize::from(is_total)]);
        let samples = statistics::effective_samples(part, (self.ticks as f64, self.squares));
        let (low, high) = statistics::interval(percent(ticks, self.ticks) / 100.0, samples);
        let unknown = if row.label.name == marker::LOST { 0 } else { self.lost_ticks };
        [100.0 * low, (100.0 * high + percent(unknown, self.ticks)).min(100.0)]
    }

    /// What the name and detail columns hold.
    fn titles(&self) -> (&'static str, &'static str) {
        match self.by {
            By::Function => ("function", ""),
            By::Line => ("line", "function"),
            By::File => ("file", ""),
            By::Module => ("module", ""),
            By::Task => ("task", "tid"),
            By::TaskName => ("task", "tasks"),
            By::Cpu => ("cpu", ""),
        }
    }

    fn heading(&self, name: &str, output: &mut dyn Write) -> io::Result<()> {
        let (profile, summary) = (self.profile, &self.profile.summary);
        let (samples, event) = (counted(self.samples, "sample"), printable(&profile.event.name));
        let mut what = format!("{}: {samples} of {event}", printable(name));
        if self.ticks != self.samples {
            what += &format!(", standing for {} ticks", self.ticks);
        }
        let when = match (profile.duration_seconds(), self.rate()) {
            (Some(seconds), Some(rate)) => format!("duration {seconds:.3} s, rate {rate:.0}/s"),
            _ => "duration and rate unknown".to_owned(),
        };
        write_pair(&what, &when, output)?;
        let hidden = if profile.hidden_idle_ticks > 0 { " (hidden)" } else { "" };
        let mut shares = format!("idle {}{hidden}, ", profile.idle_share());
        shares.extend(profile.interrupt_percent().map(|share| format!("interrupts {share:.1}%, ")));
        shares +=
            &format!("masked {}, user {:.1}%", profile.masked_share(), profile.user_percent());
        let lost = match summary.knows_losses() {
            true => summary.lost.saturating_sub(summary.estimated).to_string(),
            false => "not measured".to_owned(),
        };
        let (damaged, truncated) = (summary.damaged, summary.truncated);
        write_pair(
            &shares,
            &format!("lost {lost}, damaged {damaged}, truncated {truncated}"),
            output,
        )?;
        for caveat in profile.caveats() {
            writeln!(output, "{}", printable(&caveat.to_string()))?;
        }
        writeln!(output)
    }

    pub fn write_text(
        &self,
        name: &str,
        confidence: bool,
        colours: Colours,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        self.heading(name, output)?;
        let digits = self.ticks.to_string().len().max("total".len());
        let widths = self.rows.iter().map(|row| printable(&row.label.module).chars().count());
        let module_width = widths.max().filter(|&width| width > 0).map(|width| width.max(6));
        let module = |name: &str| match module_width {
            Some(width) => format!("{:width$}  ", printable(name)),
            None => String::new(),
        };
        let detail = |text: &str| match text {
            "" => String::new(),
            _ => format!("  ({})", printable(text)),
        };
        let share = |row: &Row, is_total: bool| {
            let ticks = if is_total { row.total } else { row.own };
            let [low, high] = self.interval_percent(row, is_total);
            let interval = format!(" {:>13}", format!("{low:.2}-{high:.2}"));
            let interval = if confidence { interval.as_str() } else { "" };
            format!("{:6.2}%{interval} {ticks:digits$}", percent(ticks, self.ticks))
        };
        let interval = if confidence { "  95% interval" } else { "" };
        let (title, detail_title) = self.titles();
        let bold = colours.style(Style::new().bold());
        writeln!(
            output,
            "{bold}  self%{interval} {:>digits$}   total%{interval} {:>digits$}  {}{title}{}{bold:#}",
            "self",
            "total",
            module("module"),
            detail(detail_title),
        )?;
        for row @ Row { label, depth, .. } in self.rows {
            let colour = colours.style(match label.space {
                Some(Space::Kernel) => AnsiColor::Yellow.on_default(),
                Some(Space::User) => AnsiColor::Cyan.on_default(),
                None => Style::new(),
            });
            writeln!(
                output,
                "{}  {}  {}{}{colour}{}{colour:#}{}",
                share(row, false),
                share(row, true),
                module(&label.module),
                "  ".repeat(MAX_INDENT.min(*depth)),
                printable(&label.name),
                detail(&label.detail),
            )?;
        }
        Ok(())
    }

    fn json_row(&self, row: &Row) -> Value {
        let mut value = json!({
            "name": row.label.name,
            "module": Some(&row.label.module).filter(|module| !module.is_empty()),
            "space": row.label.space.map(Space::name),
            "depth": row.depth,
            "self": row.own,
            "total": row.total,
            "self_percent": percent(row.own, self.ticks),
            "total_percent": percent(row.total, self.ticks),
            "self_interval": self.interval_percent(row, false),
            "total_interval": self.interval_percent(row, true),
        });
        match self.by {
            By::Line => value["function"] = json!(row.label.detail),
            By::Task => value["tid"] = json!(row.label.detail.parse::<u64>().ok()),
            By::TaskName => value["tasks"] = json!(row.label.detail.parse::<u64>().ok()),
            _ => {}
        }
        value
    }

    pub fn write_json(&self, output: &mut dyn Write) -> io::Result<()> {
        let (profile, summary) = (self.profile, &self.profile.summary);
        let notices = profile.notices.iter().map(|notice| &notice.message);
        let report = json!({
            "format": summary.origin.name,
            "event": profile.event.name,
            "samples": self.samples,
            "ticks": self.ticks,
            "duration_seconds": profile.duration_seconds(),
            "rate": self.rate(),
            "lost_ticks": self.lost_ticks,
            "estimated_ticks": profile.estimated_ticks(),
            "idle_percent": profile.idle_share().percent(),
            "interrupt_percent": profile.interrupt_percent(),
            "masked_percent": profile.masked_share().percent(),
            "piled_up_percent": profile.pile_up().map(|(share, _)| share),
            "user_percent": profile.user_percent(),
            "blind": profile.blindness().is_some(),
            "caveats": profile.caveats().iter().map(ToString::to_string).collect::<Vec<_>>(),
            "lost": summary.lost,
            "estimated": summary.estimated,
            "damaged": summary.damaged,
            "truncated": summary.truncated,
            "late": summary.late,
            "missed": summary.missed,
            "warnings": notices.collect::<Vec<_>>(),
            "by": self.titles().0,
            "rows": self.rows.iter().map(|row| self.json_row(row)).collect::<Vec<_>>(),
        });
        writeln!(output, "{report:#}")
    }

    pub fn write_csv(
        &self,
        confidence: bool,
        is_tree: bool,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let (title, detail_title) = self.titles();
        let mut lines = vec![vec![]; self.rows.len() + 1];
        let mut column = |title: &str, cell: &dyn Fn(&Row) -> String| {
            let cells = [title.to_owned()].into_iter().chain(self.rows.iter().map(cell));
            lines.iter_mut().zip(cells).for_each(|(line, cell)| line.push(cell));
        };
        column(title, &|row| csv_text(&row.label.name));
        if !detail_title.is_empty() {
            column(detail_title, &|row| csv_text(&row.label.detail));
        }
        if matches!(self.by, By::Function | By::Line | By::File) {
            column("module", &|row| csv_text(&row.label.module));
        }
        if is_tree {
            column("depth", &|row| row.depth.to_string());
        }
        for (name, is_total) in [("self", false), ("total", true)] {
            let ticks = |row: &Row| if is_total { row.total } else { row.own };
            column(name, &|row| ticks(row).to_string());
            column(&format!("{name}_percent"), &|row| {
                format!("{:.2}", percent(ticks(row), self.ticks))
            });
            for (index, bound) in ["low", "high"].iter().enumerate().filter(|_| confidence) {
                let cell =
                    |row: &Row| format!("{:.2}", self.interval_percent(row, is_total)[index]);
                column(&format!("{name}_{bound}"), &cell);
            }
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        lines.iter().try_for_each(|line| writer.write_record(line))?;
        output.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }
}

/// On one line, if they fit.
fn write_pair(first: &str, second: &str, output: &mut dyn Write) -> io::Result<()> {
    let fits = first.chars().count() + ", ".len() + second.len() <= COLUMNS;
    writeln!(output, "{first},{}{second}", if fits { ' ' } else { '\n' })
}

/// A spreadsheet would run a cell that starts like a formula.
pub(super) fn csv_text(text: &str) -> String {
    let quote = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{}", printable(text))
}
