//! Headings, sentences, tables and stacks, within the width of a terminal.

use std::io::{self, Write};

use clap::builder::styling::Style;

use crate::model::schedule::{Actor, Finding, Samples, Schedule, duration};
use crate::model::{Line, percent, task_id};
use crate::terminal::{Colours, counted, printable};

const COLUMNS: usize = 100;
/// The callers beyond these are left to the JSON and to the flame graphs.
const MAX_FRAMES: usize = 10;
/// Of the functions that were sampled in one place.
const MAX_FUNCTIONS: usize = 3;

/// Everything that is written through it is made printable.
pub struct Text<'a> {
    pub schedule: &'a Schedule,
    output: &'a mut dyn Write,
    bold: Style,
    /// The most rows of a table.
    pub limit: usize,
    /// Names that several tasks have.
    shared_names: rustc_hash::FxHashSet<String>,
}

/// Cells, of which the last may have any length, and the lines that go beneath them.
pub struct Row {
    pub cells: Vec<String>,
    pub details: Vec<Vec<String>>,
}

impl<const N: usize> From<[String; N]> for Row {
    fn from(cells: [String; N]) -> Self {
        Self { cells: cells.into(), details: Vec::new() }
    }
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

pub fn duration_or_dash(ns: Option<u64>) -> String {
    ns.map_or("-".to_owned(), duration)
}

impl<'a> Text<'a> {
    pub fn new(
        schedule: &'a Schedule,
        limit: usize,
        colours: Colours,
        output: &'a mut dyn Write,
    ) -> Self {
        let tracks = (0..).zip(&schedule.tracks).filter(|(_, track)| !track.stretches.is_empty());
        let mut seen = rustc_hash::FxHashSet::default();
        let names = tracks.map(|(id, _)| schedule.name_of(Actor::Task(id)));
        let shared_names = names.filter(|name| !seen.insert(name.clone())).collect();
        Self { schedule, output, bold: colours.style(Style::new().bold()), limit, shared_names }
    }

    /// With the id of a task that has a namesake.
    pub fn name(&self, actor: Actor) -> String {
        let name = self.schedule.name_of(actor);
        match super::json::tid(self.schedule, actor).filter(|_| self.shared_names.contains(&name)) {
            Some(id) => format!("{name} ({})", task_id(id)),
            None => name,
        }
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.output)
    }

    /// Pieces with a space between them, indented by so much on the first line and on the others. A
    /// line is never broken within a piece.
    pub fn wrapped<T: AsRef<str>>(
        &mut self,
        [indent, hanging]: [usize; 2],
        pieces: impl IntoIterator<Item = T>,
    ) -> io::Result<()> {
        let mut used = 0;
        for piece in pieces {
            let piece = printable(piece.as_ref());
            let width = piece.chars().count();
            let (gap, spaces) = match used {
                0 => ("", indent),
                _ if used + 1 + width > COLUMNS => ("\n", hanging),
                _ => ("", 1),
            };
            used = if gap.is_empty() { used } else { 0 } + spaces + width;
            write!(self.output, "{gap}{:spaces$}{piece}", "")?;
        }
        writeln!(self.output)
    }

    pub fn sentence(&mut self, indent: usize, text: &str) -> io::Result<()> {
        self.wrapped([indent; 2], text.split(' '))
    }

    /// A sentence that begins a part of the output.
    pub fn title(&mut self, text: &str) -> io::Result<()> {
        let bold = self.bold;
        write!(self.output, "\n{bold}")?;
        self.sentence(0, text)?;
        write!(self.output, "{bold:#}")
    }

    pub fn heading(&mut self, name: &str, findings: &[Finding]) -> io::Result<()> {
        let Schedule { profile, extent, cpus, events, .. } = self.schedule;
        let mut heading = format!(
            "{name}: {} and {} in {} on {}, lost {}",
            counted(*events, "event"),
            counted(profile.samples(), "sample"),
            duration(extent.ns()),
            counted(cpus.len() as u64, "CPU"),
            counted(profile.summary.lost_events, "event"),
        );
        if profile.summary.damaged_stretches != 0 {
            heading += ", and an unknown number to damage";
        }
        if self.schedule.seen_ns() < extent.ns() {
            heading += &format!("; {} lie outside gaps", duration(self.schedule.seen_ns()));
        }
        self.sentence(0, &heading)?;
        if let Some(caveat) = profile.blindness() {
            self.sentence(0, &caveat.to_string())?;
        }
        for finding in findings.iter().take(self.limit) {
            let moment = self.schedule.moment(finding.during.start);
            self.title(&format!("{} {moment}", finding.kind.title()))?;
            self.sentence(2, &finding.text)?;
        }
        Ok(())
    }

    /// All columns but the last are aligned to the right. An empty one is left out.
    ///
    /// `rows` are the first of `of`.
    pub fn table(
        &mut self,
        indent: usize,
        titles: &[&str],
        rows: Vec<Row>,
        of: usize,
    ) -> io::Result<()> {
        let width = |column: usize| {
            let cells = rows.iter().map(|row| row.cells[column].len());
            cells.chain([titles[column].len()]).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..titles.len() - 1).map(width).collect();
        let numbers = |cells: &[&str]| -> String {
            let cells = cells
                .iter()
                .zip(&widths)
                .filter(|(_, width)| **width > 0)
                .map(|(cell, width)| format!("{cell:>width$}  "));
            " ".repeat(indent) + &cells.collect::<String>()
        };
        let (bold, last) = (self.bold, widths.len());
        writeln!(self.output, "{bold}{}{}{bold:#}", numbers(titles), titles[last])?;
        for Row { cells, details } in &rows {
            let cells: Vec<&str> = cells.iter().map(String::as_str).collect();
            let (start, mut words) = (numbers(&cells), cells[last].split(' '));
            let first = format!("{start}{}", words.next().unwrap_or_default());
            self.wrapped([0, start.len() + 2], [first.as_str()].into_iter().chain(words))?;
            details.iter().try_for_each(|pieces| self.wrapped([indent + 6, indent + 8], pieces))?;
        }
        match of - rows.len() {
            0 => Ok(()),
            more => self.sentence(indent, &format!("and {more} more; -n shows more rows")),
        }
    }

    /// The pieces of a stack, innermost first, after a few words.
    pub fn stack<'b>(&self, lead: &str, lines: impl IntoIterator<Item = &'b Line>) -> Vec<String> {
        let mut pieces = Vec::new();
        for (depth, line) in lines.into_iter().enumerate().take(MAX_FRAMES + 1) {
            pieces.push(match depth {
                0 => format!("{lead} {}", self.schedule.frame(line)),
                MAX_FRAMES => "< ...".to_owned(),
                _ => format!("< {}", self.schedule.frame(line)),
            });
        }
        pieces
    }

    /// A line for each of the most sampled functions.
    pub fn samples(&self, samples: &Samples) -> Vec<Vec<String>> {
        let functions = samples.by_leaf(&self.schedule.profile);
        let (shown, rest) = functions.split_at(functions.len().min(MAX_FUNCTIONS));
        let lead = |count: u64| format!("{} in", counted(count, "sample"));
        let lines = shown.iter().map(|it| self.stack(&lead(it.samples), it.lines.iter().copied()));
        let others = counted(rest.len() as u64, "other function");
        let others = format!("{} {others}", lead(rest.iter().map(|it| it.samples).sum()));
        lines.chain((!rest.is_empty()).then(|| vec![others])).collect()
    }
}
