//! A comparison as a table, or as JSON.

use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};

use super::{Change, Changes, Comparison, Verdict};
use crate::capture::Space;
use crate::model::Profile;
use crate::terminal::{Colours, counted, printable};

impl Verdict {
    fn of_row(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Small => "small",
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Unsure => "unsure",
        }
    }

    fn of_whole(self) -> &'static str {
        if self == Self::Noise { "unchanged" } else { self.of_row() }
    }

    fn style(self) -> Style {
        match self {
            Self::Worse => AnsiColor::Red.on_default(),
            Self::Better => AnsiColor::Green.on_default(),
            Self::Unsure => AnsiColor::Yellow.on_default(),
            Self::Noise | Self::Small => Style::new().dimmed(),
        }
    }
}

fn json_row(change: &Change) -> Value {
    json!({
        "name": change.name,
        "space": change.space.map(Space::name),
        "before": change.judged.amounts[0],
        "after": change.judged.amounts[1],
        "before_ticks": change.ticks[0],
        "after_ticks": change.ticks[1],
        "change": change.difference(),
        "verdict": change.verdict.of_row(),
    })
}

impl Comparison<'_> {
    fn samples(&self, side: usize) -> u64 {
        self.sides[side].iter().map(Profile::samples).sum()
    }

    pub fn write_text(
        &self,
        changes: &Changes,
        names: [&str; 2],
        colours: Colours,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        for (side, label) in ["before:", "after: "].iter().enumerate() {
            let samples = counted(self.samples(side), "sample");
            let event = printable(&self.sides[side][0].event.name);
            writeln!(output, "{label} {}, {samples} of {event}", printable(names[side]))?;
        }
        if let Some(blind) = self.profiles().find_map(Profile::blindness) {
            writeln!(output, "{}", printable(&blind.to_string()))?;
        }
        let [before, after, change] =
            ["before", "after", "change"].map(|word| format!("{word} {}", self.unit));
        let (bold, width) = (colours.style(Style::new().bold()), before.len() + 1);
        writeln!(
            output,
            "\n{bold}{before:>width$} {after:>width$} {change:>width$}  verdict  function{bold:#}"
        )?;
        for change in &changes.functions {
            let style = colours.style(change.verdict.style());
            let ([before, after], difference) = (change.judged.amounts, change.difference());
            let (verdict, name) = (change.verdict.of_row(), printable(&change.name));
            writeln!(
                output,
                "{before:width$.2} {after:width$.2} {style}{difference:+width$.2}  {verdict:7}{style:#}  {name}"
            )?;
        }
        let (style, verdict) = (colours.style(changes.verdict.style()), changes.verdict.of_whole());
        writeln!(output, "\nverdict: {style}{verdict}{style:#}: {}", printable(&changes.reason))
    }

    pub fn write_json(&self, changes: &Changes, output: &mut dyn Write) -> io::Result<()> {
        let comparison = json!({
            "event": self.sides[1][0].event.name,
            "unit": self.unit,
            "before_runs": self.sides[0].len(),
            "after_runs": self.sides[1].len(),
            "before_samples": self.samples(0),
            "after_samples": self.samples(1),
            "busy": changes.busy.as_ref().map(json_row),
            "verdict": changes.verdict.of_whole(),
            "reason": changes.reason,
            "rows": changes.functions.iter().map(json_row).collect::<Vec<_>>(),
        });
        writeln!(output, "{comparison:#}")
    }
}
