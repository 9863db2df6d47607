//! Flame graphs, as interactive SVG.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::palette::{Palette, Rgb, grey};
use crate::capture::Space;
use crate::model::{Function, FunctionKind, Profile};
use crate::render::export::folded::{self, frame_name};
use crate::terminal::{counted, printable};

// inferno hides these suffixes. They keep a kernel function apart from a program's of the same
// name, and stop a name that ends in a number from being read as a count.
const KERNEL: &str = "_[k]";
const USER: &str = "_[j]";
const MARKER: &str = "_[w]";

#[derive(Debug, Default, clap::Args)]
pub struct Style {
    /// The graph's title [default: the capture's name]
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Put each stack under the name of its task
    #[arg(long)]
    pub task_names: bool,
    /// Merge stacks from the sampled function outwards, and hang them from the top
    #[arg(long)]
    pub reverse: bool,
}

fn label(function: &Function) -> String {
    let suffix = match (function.kind, function.space) {
        (FunctionKind::Marker, _) => MARKER,
        (_, Space::Kernel) => KERNEL,
        (_, Space::User) => USER,
    };
    frame_name(&function.name) + suffix
}

/// The ticks of each stack, as inferno reads it.
pub fn stacks(profile: &Profile, style: &Style) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::new();
    for (stack, ticks) in folded::fold(profile, style.task_names, MARKER, label) {
        let mut frames: Vec<&str> = stack.split(';').collect();
        let task = style.task_names.then(|| frames.remove(0));
        if style.reverse {
            frames.reverse();
        }
        let frames: Vec<&str> = task.into_iter().chain(frames).collect();
        // inferno would drop a line that starts with "# " as a comment.
        let stack = frames.join(";").trim_start().to_owned();
        let stack = if stack.starts_with("# ") { stack.replacen(' ', "\u{A0}", 1) } else { stack };
        *stacks.entry(stack).or_default() += ticks;
    }
    stacks
}

fn colour([red, green, blue]: Rgb) -> Color {
    Color::new(red, green, blue)
}

/// Adds what the colours stand for below the graph: a line for the kernel, and one for programs.
fn with_legend(svg: &str, palette: &Palette) -> Option<String> {
    const LINE: usize = 18;
    let height: usize = svg.split_once(" height=\"")?.1.split_once('"')?.0.parse().ok()?;
    let (mut legend, mut baseline) = (String::new(), height + LINE / 3);
    let spaces = palette.legend.iter().zip(["kernel", "programs"]);
    for (families, space) in spaces.filter(|(families, _)| !families.is_empty()) {
        legend +=
            &format!(r#"<text x="10" y="{baseline}">{space}</text><text x="70" y="{baseline}">"#);
        for (name, [red, green, blue]) in families {
            let name =
                printable(name).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            legend +=
                &format!(r#"<tspan dx="14" fill="rgb({red},{green},{blue})">█</tspan> {name}"#);
        }
        legend += "</text>";
        baseline += LINE;
    }
    // The picture and its background have the first two heights, and the view box comes between.
    let [old, new] = [height, baseline].map(|height| format!(r#" height="{height}""#));
    let svg =
        svg.replacen(&old, &new, 2).replacen(&format!(" {height}\""), &format!(" {baseline}\""), 1);
    Some(format!("{}{legend}</svg>", svg.rsplit_once("</svg>")?.0))
}

fn options<'a>(style: &Style, name: &str, subtitle: &str) -> Options<'a> {
    let mut options = Options::default();
    options.title = printable(style.title.as_deref().unwrap_or(name)).into_owned();
    options.subtitle = Some(printable(subtitle).into_owned());
    options.count_name = "ticks".to_owned();
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.frame_height = 18;
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 250)));
    options.direction = if style.reverse { Direction::Inverted } else { Direction::Straight };
    options
}

/// inferno's XML writer wraps I/O errors, which would hide a closed pipe, so it writes to memory.
fn draw(options: &mut Options<'_>, lines: &[String]) -> io::Result<String> {
    let mut svg = Vec::new();
    flamegraph::from_lines(options, lines.iter().map(String::as_str), &mut svg)?;
    String::from_utf8(svg).map_err(io::Error::other)
}

pub fn write(
    profile: &Profile,
    name: &str,
    style: &Style,
    output: &mut dyn Write,
) -> io::Result<()> {
    let subtitle = format!("{} of {}", counted(profile.samples(), "sample"), profile.title());
    write_with(profile, style, options(style, name, &subtitle), output)
}

/// Draws what [`Schedule::into_off_cpu`](crate::model::schedule::Schedule::into_off_cpu) gives.
pub fn write_off_cpu(
    profile: &Profile,
    name: &str,
    style: &Style,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut options = options(style, name, "time off the CPU: blocked, or ready and not running");
    "us".clone_into(&mut options.count_name);
    write_with(profile, style, options, output)
}

fn write_with(
    profile: &Profile,
    style: &Style,
    options: Options<'_>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let stacks = stacks(profile, style);
    let (palette, mut colours) = (Palette::of(profile), PaletteMap::default());
    for (function, &own) in profile.functions.iter().zip(&palette.colours) {
        colours.insert(label(function), colour(own));
    }
    for frame in stacks.keys().flat_map(|stack| stack.split(';')).chain([""]) {
        if colours.get(frame).is_none() {
            colours.insert(frame, colour(grey(frame)));
        }
    }
    let mut options: Options<'_> = options;
    options.palette_map = Some(&mut colours);
    let lines: Vec<String> =
        stacks.iter().map(|(stack, ticks)| format!("{stack} {ticks}")).collect();
    let svg = draw(&mut options, &lines)?;
    writeln!(output, "{}", with_legend(&svg, &palette).unwrap_or(svg))
}

/// Draws each stack as wide as its second count, and colours it by the change from its first.
pub fn write_difference(
    stacks: impl Iterator<Item = (String, u64, u64)>,
    name: &str,
    style: &Style,
    output: &mut dyn Write,
) -> io::Result<()> {
    let subtitle =
        "widths are those after; red is worse, blue is better, white is within sampling noise";
    let lines: Vec<String> =
        stacks.map(|(stack, before, after)| format!("{stack} {before} {after}")).collect();
    writeln!(output, "{}", draw(&mut options(style, name, subtitle), &lines)?)
}
