//! Our exports of a guest's capture, in the programs that they are for, against `prof report`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::json;

use super::browser::Browser;
use crate::process::Run;
use crate::prof::Capture;
use crate::testing::{Shared, Test};
use crate::{guests, paths, provision, tests};

pub const TESTS: &[Test] = tests![
    pprof_shows_every_count_of_the_report,
    gprof_shows_every_kernel_count_of_the_report,
    speedscope_shows_the_hottest_counts_of_the_report,
    flame_graph_answers_hover_zoom_and_search,
];

/// The last release that comes with pprof already compiled.
const GO: &str = "go-nocgo=1.24";
const SPEEDSCOPE: &str = "speedscope@1.25.0";
/// A comparison of fewer functions than this would show little.
const FEWEST_FUNCTIONS: usize = 10;

pub(super) static CAPTURE: Shared<Capture> = Shared::new(|| {
    (guests::find(guests::DEFAULT)?.demo)(&paths::output("interop")?.join("capture.prof"))
});

/// FreeRTOS with trace events, a priority inversion and a missed deadline.
pub(super) static TRACED: Shared<Capture> = Shared::new(|| {
    (guests::find("freertos")?.demo)(&paths::output("interop")?.join("traced.prof"))
});

/// Ticks by function name. Names repeat across programs, and the viewers add those up.
type Ticks = BTreeMap<String, u64>;

/// The report's column `self` or `total`, without zeroes.
fn report(column: &str, options: &[&str]) -> Result<Ticks> {
    let report = CAPTURE.get()?.report(&[&["-n", "1000000"], options].concat())?;
    let mut ticks = Ticks::new();
    for row in report["rows"].as_array().context("the report has no rows")? {
        let (name, count) = row["name"].as_str().zip(row[column].as_u64()).context("a bad row")?;
        *ticks.entry(name.to_owned()).or_default() += count;
    }
    ticks.retain(|_, ticks| *ticks > 0);
    Ok(ticks)
}

fn export(format: &str, options: &[&str]) -> Result<PathBuf> {
    let file = paths::output("interop")?.join(format!("export.{format}"));
    CAPTURE.get()?.command(&["export", "-f", format])?.args(options).arg("-o").arg(&file).read()?;
    Ok(file)
}

fn expect_same(viewer: &str, mut theirs: Ticks, ours: &Ticks) -> Result<()> {
    theirs.retain(|_, ticks| *ticks > 0);
    let names = ours.keys().chain(theirs.keys());
    let differences: BTreeMap<_, _> = names
        .map(|name| (name, (ours.get(name), theirs.get(name))))
        .filter(|(_, (ours, theirs))| ours != theirs)
        .collect();
    ensure!(differences.is_empty(), "the report and {viewer} differ: {differences:#?}");
    ensure!(ours.len() >= FEWEST_FUNCTIONS, "only {} functions were compared", ours.len());
    Ok(())
}

/// The first words of a line, and what follows them.
fn columns<const N: usize>(mut line: &str) -> Option<([&str; N], &str)> {
    let mut words = [""; N];
    for word in &mut words {
        (*word, line) = line.trim_start().split_once(' ')?;
    }
    Some((words, line.trim()))
}

fn pprof_shows_every_count_of_the_report() -> Result<()> {
    let top = Command::new(provision::conda(GO)?.join("bin/go"))
        .args(["tool", "pprof", "-top", "-nodefraction=0", "-nodecount=1000000"])
        .arg(export("pprof", &[])?)
        .envs([("GOTOOLCHAIN", "local"), ("GOPROXY", "off")])
        .env_remove("GOROOT")
        .read()?;
    let (mut own, mut total) = (Ticks::new(), Ticks::new());
    for line in top.lines().skip_while(|line| !line.contains("flat%")).skip(1) {
        let ([flat, _, _, cumulative, _], name) = columns(line).context("a bad row")?;
        let name = name.trim_end_matches(" (inline)").trim_end_matches(" (partial-inline)");
        *own.entry(name.to_owned()).or_default() += flat.parse::<u64>()?;
        *total.entry(name.to_owned()).or_default() += cumulative.parse::<u64>()?;
    }
    expect_same("pprof", own, &report("self", &[])?)?;
    // A name that is in both the kernel and a program counts once in a stack, so take the stacks.
    let mut expected = Ticks::new();
    for (mut frames, ticks) in CAPTURE.get()?.folded(&[])?.0 {
        frames.sort();
        frames.dedup();
        frames.into_iter().for_each(|name| *expected.entry(name).or_default() += ticks);
    }
    let total = total.into_iter().map(|(name, ticks)| (name.replace(';', ","), ticks));
    expect_same("pprof's totals", total.collect(), &expected)
}

/// For each symbol, the name in `known` of the function that holds it. gprof may choose another
/// alias than we do, and takes a label inside a function for a function.
fn synonyms(elf: &Path, known: &Ticks) -> Result<BTreeMap<String, String>> {
    let table = Command::new("nm").args(["--portability", "--defined-only"]).arg(elf).read()?;
    let symbols = table.lines().filter_map(|line| {
        let mut words = line.split(' ');
        let (name, _kind) = (words.next()?, words.next()?);
        let mut number = || u64::from_str_radix(words.next()?, 16).ok();
        let (start, size) = (number()?, number().unwrap_or(1));
        Some((name, format!("{:#}", rustc_demangle::demangle(name)), start..start + size))
    });
    let symbols: Vec<_> = symbols.collect();
    let functions: Vec<_> = symbols.iter().filter(|symbol| known.contains_key(&symbol.1)).collect();
    let synonyms = symbols.iter().filter_map(|(name, _, range)| {
        let function = functions.iter().find(|function| function.2.contains(&range.start))?;
        Some((name.to_string(), function.1.clone()))
    });
    Ok(synonyms.collect())
}

fn gprof_shows_every_kernel_count_of_the_report() -> Result<()> {
    let options = ["--kernel", "--idle=hide", "--no-inline"];
    let ours = report("self", &options)?;
    // gprof overlooks local symbols with `$` or `.` in their names, which Rust's often have.
    let kernel = paths::output("interop")?.join("global.elf");
    Command::new(provision::program("objcopy", "binutils")?)
        .args(["--wildcard", "--globalize-symbol=*"])
        .args([&CAPTURE.get()?.elf, &kernel])
        .read()?;
    let flat = Command::new(provision::program("gprof", "binutils")?)
        .args(["--brief", "--flat-profile", "--no-demangle"])
        .args([kernel, export("gmon", &options)?])
        .read()?;
    ensure!(flat.contains("Each sample counts as 0.001 seconds."), "the rate is wrong:\n{flat}");
    // Seconds are rounded to tens of samples, but percentages are fine enough to give the counts.
    let all: u64 = ours.values().sum();
    ensure!(all < 10_000, "{all} ticks are too many to tell from two decimals");
    let (mut theirs, synonyms) = (Ticks::new(), synonyms(&CAPTURE.get()?.elf, &ours)?);
    for line in flat.lines().skip_while(|line| !line.ends_with("name    ")).skip(1) {
        let ([percent, _, _], name) = columns(line).context("a bad row")?;
        let ticks = (percent.parse::<f64>()? / 100.0 * all as f64).round() as u64;
        *theirs.entry(synonyms.get(name).cloned().unwrap_or(name.into())).or_default() += ticks;
    }
    expect_same("gprof", theirs, &ours)
}

fn speedscope_shows_the_hottest_counts_of_the_report() -> Result<()> {
    // The list of profiles is a table too, but has no percentages.
    const ROWS: &str = "[...document.querySelectorAll('tr')].filter(row => row.cells[1]?.textContent.endsWith('%)'))";
    let package = provision::cached(&SPEEDSCOPE.replace('@', "-"), |directory| {
        eprintln!("xtask: fetching {SPEEDSCOPE}");
        let mut npm = Command::new(provision::program("npm", "npm")?);
        let archive = npm.args(["pack", "--silent", SPEEDSCOPE]).current_dir(directory).read()?;
        Command::new("tar").args(["-xf", archive.trim()]).current_dir(directory).run()
    })?;
    // This is how speedscope's own command hands a file to the page.
    let encoded =
        base64::engine::general_purpose::STANDARD.encode(fs::read(export("speedscope", &[])?)?);
    let loader = paths::output("interop")?.join("load.js");
    fs::write(&loader, format!("speedscope.loadFileFromBase64('export.json', '{encoded}')"))?;
    let fragment = format!("#localProfilePath={}&view=sandwich", loader.display());
    let mut browser = Browser::open(&package.join("package/dist/release/index.html"), &fragment)?;
    browser.wait_for(&format!("{ROWS}.length > {FEWEST_FUNCTIONS}"))?;
    browser.screenshot(&paths::output("interop")?.join("speedscope.png"))?;

    // The table has total, self and name, hottest first, for as many rows as fit in the window.
    let cells = format!("{ROWS}.map(row => [...row.cells].map(cell => cell.textContent))");
    let mut theirs = Vec::new();
    for [_, own, name] in serde_json::from_value::<Vec<[String; 3]>>(browser.evaluate(&cells)?)? {
        let own = own.split('(').next().unwrap_or_default().trim().replace(',', "");
        theirs.push((own.parse::<u64>().with_context(|| format!("{name} has {own:?}"))?, name));
    }
    let report = CAPTURE.get()?.report(&["-n", "1000000"])?;
    let ours = report["rows"].as_array().context("the report has no rows")?;
    ensure!(theirs.len() >= FEWEST_FUNCTIONS, "only {} rows are shown", theirs.len());
    for ((ticks, name), same_rank) in theirs.iter().zip(ours) {
        let is_ours = ours.iter().any(|row| row["name"] == *name && row["self"] == *ticks);
        ensure!(is_ours && same_rank["self"] == *ticks, "{name} has {ticks}; we have {same_rank}");
    }
    Ok(())
}

fn flame_graph_answers_hover_zoom_and_search() -> Result<()> {
    const TITLE: &str = "</text><script>throw 1</script> & <b>";
    let (capture, svg) = (CAPTURE.get()?, paths::output("interop")?.join("flamegraph.svg"));
    capture
        .command(&["flamegraph", "--full-names", "--profiler-frames", "--title", TITLE])?
        .arg("-o")
        .arg(&svg)
        .read()?;
    let mut browser = Browser::open(&svg, "")?;
    browser.screenshot(&svg.with_extension("png"))?;
    let text_of = |browser: &mut Browser, id: &str| -> Result<String> {
        let text = browser.evaluate(&format!("document.getElementById('{id}').textContent"))?;
        Ok(text.as_str().unwrap_or_default().to_owned())
    };
    ensure!(text_of(&mut browser, "title")? == TITLE, "the title is not shown as text");

    // The widest frame of a plain name that takes less than half of the graph.
    let folded = capture.folded(&[])?;
    let mut frames: BTreeMap<&[String], u64> = BTreeMap::new();
    for (stack, ticks) in &folded.0 {
        (1..=stack.len()).for_each(|depth| *frames.entry(&stack[..depth]).or_default() += ticks);
    }
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
    let frames = frames.iter().filter_map(|(path, &ticks)| Some((ticks, path.last()?)));
    let fits = frames.filter(|&(ticks, name)| 2 * ticks < folded.total() && is_plain(name));
    let (ticks, name) = fits.max().context("no frame suits")?;
    let frame = format!(
        "[...document.querySelectorAll('#frames > g')].find(g => g.querySelector('title')\
         .textContent.replaceAll(',', '').startsWith({})).querySelector('rect')",
        json!(format!("{name} ({ticks} "))
    );
    let share = format!("({frame}).getBoundingClientRect().width / innerWidth");
    let share =
        |browser: &mut Browser| anyhow::Ok(browser.evaluate(&share)?.as_f64().unwrap_or(0.0));
    let due = ticks as f64 / folded.total() as f64;

    ensure!((share(&mut browser)? - due).abs() < 0.02, "{name} has the wrong width");
    browser.hover(&frame)?;
    let details = text_of(&mut browser, "details")?;
    ensure!(details.contains(&format!("{name} (")), "hovering over {name} shows {details:?}");
    browser.click(&frame)?;
    ensure!(share(&mut browser)? > 0.95, "a click does not zoom in on {name}");
    browser.click("document.getElementById('unzoom')")?;
    ensure!((share(&mut browser)? - due).abs() < 0.02, "the zoom is not reset");

    browser.evaluate(&format!("window.prompt = () => {}", json!(format!("^{name} "))))?;
    browser.click("document.getElementById('search')")?;
    let matched = text_of(&mut browser, "matched")?;
    let percent: f64 = matched.trim_start_matches("Matched: ").trim_end_matches('%').parse()?;
    let due = 100.0 * folded.weight(|stack| stack.contains(name)) as f64 / folded.total() as f64;
    ensure!((percent - due).abs() < 0.5, "a search for {name} finds {percent}%, not {due:.1}%");
    ensure!(browser.exceptions.is_empty(), "the page threw {:?}", browser.exceptions);
    Ok(())
}
