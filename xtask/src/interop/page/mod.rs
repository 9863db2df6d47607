//! The page of `prof html` in Chromium, on a guest's capture, against `prof`'s other views.

mod waits;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::waits::waits_and_latency_open_by_keyboard_and_have_the_commands_figures;
use super::browser::Browser;
use super::viewers::CAPTURE;
use crate::process::Run;
use crate::prof::{Capture, Folded, is_named};
use crate::testing::{Shared, Test};
use crate::{paths, provision, tests};

/// Each leaves a screenshot in `target/interop`.
pub const TESTS: &[Test] = tests![
    mouse_zooms_searches_sorts_and_selects_to_the_counts_of_the_report,
    keyboard_does_the_same_in_a_dark_and_narrow_window,
    names_and_source_stay_text,
    waits_and_latency_open_by_keyboard_and_have_the_commands_figures,
];

/// True once the graph has been drawn.
pub const IS_DRAWN: &str = "document.querySelectorAll('.frame').length > 1";
/// With these, the page's names are those of JSON and of the exports.
const AS_EXPORTED: [&str; 2] = ["--full-names", "--profiler-frames"];
/// A function of the demo's load, and the one that calls it.
const WORKER: &str = "count_words";
const CALLER: &str = "index_words";

static FOLDED: Shared<Folded> = Shared::new(|| CAPTURE.get()?.folded(&[]));

fn write(capture: &Capture, name: &str, options: &[&str]) -> Result<PathBuf> {
    let file = paths::output("interop")?.join(name);
    capture.command(&["html"])?.args(options).arg("-o").arg(&file).read()?;
    Ok(file)
}

struct Page(Browser);

impl Page {
    fn open(file: &Path) -> Result<Self> {
        let mut browser = Browser::open_plain(file)?;
        browser.wait_for(IS_DRAWN)?;
        Ok(Self(browser))
    }

    fn text(&mut self, element: &str) -> Result<String> {
        Ok(serde_json::from_value(self.0.evaluate(&format!("({element}).textContent"))?)?)
    }

    /// The rows under a selector: the ticks of a cell with a share, and the text of any other.
    fn rows(&mut self, within: &str) -> Result<Vec<Vec<Value>>> {
        Ok(serde_json::from_value(self.0.evaluate(&format!(
            "[...document.querySelectorAll('{within} tr:has(td)')].map(row => [...row.cells]
                .map(cell => cell.title ? parseInt(cell.title) : cell.textContent))"
        ))?)?)
    }

    fn width(&mut self, frame: &str) -> Result<f64> {
        let share = format!("({frame}).offsetWidth / ({}).offsetWidth", one(".frames"));
        self.0.evaluate(&share)?.as_f64().context("the frame has no width")
    }

    /// Fails unless the table has the counts of `prof report OPTIONS`, in its order.
    fn expect_table(&mut self, options: &[&str]) -> Result<()> {
        let (report, shown) = (CAPTURE.get()?.report(options)?, self.rows("#functions")?);
        let rows = report["rows"].as_array().context("the report has no rows")?;
        ensure!(shown.len() == rows.len().min(200), "{} of {} rows", shown.len(), rows.len());
        for (shown, same_rank) in shown.iter().zip(rows) {
            let has_counts = |row: &Value| row["self"] == shown[0] && row["total"] == shown[1];
            let is_known = rows.iter().any(|row| has_counts(row) && row["name"] == shown[2]);
            ensure!(is_known && has_counts(same_rank), "{shown:?} with {options:?}: {same_rank}");
        }
        Ok(())
    }

    /// The range in the two fields, as `--time` takes it.
    fn range(&mut self) -> Result<String> {
        let range = format!("`${{{}.value}}ms..${{{}.value}}ms`", one("#from"), one("#to"));
        Ok(serde_json::from_value(self.0.evaluate(&range)?)?)
    }

    fn tab_to(&mut self, selector: &str) -> Result<()> {
        for _ in 0..100 {
            self.0.press("Tab")?;
            if self.0.evaluate(&format!("document.activeElement.matches('{selector}')"))? == true {
                return Ok(());
            }
        }
        anyhow::bail!("Tab never reaches {selector}")
    }

    fn close(mut self, screenshot: &str) -> Result<()> {
        self.0.screenshot(&paths::output("interop")?.join(screenshot))?;
        let Browser { exceptions, complaints, requests, .. } = &self.0;
        ensure!(exceptions.is_empty() && complaints.is_empty(), "{exceptions:?} {complaints:?}");
        let others: Vec<_> = requests.iter().filter(|url| !url.starts_with("data:")).collect();
        ensure!(others.len() == 1, "the page is not the only file that was asked for: {others:?}");
        Ok(())
    }
}

fn one(selector: &str) -> String {
    format!("document.querySelector('{selector}')")
}

/// The first element under a selector whose tooltip ends in this name.
fn named(selector: &str, name: &str) -> String {
    let ends = format!("/(^|[ :]){name}$/.test(it.title)");
    format!("[...document.querySelectorAll('{selector}')].find(it => {ends})")
}

fn mouse_zooms_searches_sorts_and_selects_to_the_counts_of_the_report() -> Result<()> {
    let (capture, folded) = (CAPTURE.get()?, FOLDED.get()?);
    let mut page = Page::open(&write(capture, "exact.html", &AS_EXPORTED)?)?;
    let share = |ticks: u64| ticks as f64 / folded.total() as f64;
    page.expect_table(&[])?;
    let findings = page.text(&one(".findings"))?;
    ensure!(findings.contains("The hottest code is ") && findings.contains("No sample was lost"));

    let (frame, under_caller) = (named(".frame", CALLER), folded.under(CALLER));
    let widest = page.width(&frame)?;
    page.0.click(&frame)?;
    ensure!(page.width(&frame)? > 0.99, "a click does not zoom");
    ensure!(page.text(&one("#chosen"))?.ends_with(CALLER), "a click does not show the details");
    let callees = page.rows("#callees")?;
    ensure!(callees[0][0] == folded.under_path(&[CALLER, WORKER]), "{callees:?}");
    page.0.click(&one("#unzoom"))?;
    let width = page.width(&frame)?;
    ensure!(width == widest && width < share(under_caller) + 0.002, "it is {width} wide");

    page.0.click(&named("#callees .name", WORKER))?;
    let callers = page.rows("#callers")?;
    ensure!(callers[0][0] == folded.under_path(&[CALLER, WORKER]), "{callers:?}");
    let own = folded.weight(|stack| stack.last().is_some_and(|it| is_named(it, WORKER)));
    let source = page.rows(".source")?;
    ensure!(source.iter().filter_map(|line| line[0].as_u64()).sum::<u64>() == own, "{source:?}");
    let file = fs::read_to_string(page.text(&one("#details h3 + p"))?)?;
    let first = source.iter().find(|line| line[0] != 0).context("no line has ticks")?;
    let number: usize = first[2].as_str().unwrap_or_default().parse()?;
    ensure!(first[3].as_str() == file.lines().nth(number - 1), "{first:?} is not that line");

    page.0.click(&one("#invert"))?;
    let hottest = page.rows("#functions")?[0][0].as_u64().context("no ticks")?;
    let width = page.width("document.querySelectorAll('.frame')[1]")?;
    ensure!((width - share(hottest)).abs() < 0.002, "the hottest leaf is {width} wide");
    page.0.click(&one("#invert"))?;

    page.0.drag(&one(".lanes"), 0.25, 0.6)?;
    let range = page.range()?;
    ensure!(!range.starts_with("0ms"), "dragging selects {range}");
    page.expect_table(&["--time", &range])?;
    page.0.click(&one("#whole"))?;
    let lane = page.text(&one(".strip .name"))?;
    page.0.click(&one(".strip .name"))?;
    ensure!(page.text(&one("#selected"))?.contains(" of "), "the lane {lane} is not selected");
    let tasks = capture.report(&["--by", "task"])?;
    let ticks = page.rows("#functions")?.iter().filter_map(|row| row[0].as_u64()).sum::<u64>();
    ensure!(tasks["rows"][0]["self"] == ticks, "{lane} has {ticks}, not {}", tasks["rows"][0]);
    page.0.click(&one("#whole"))?;

    for is_descending in [true, false] {
        page.0.click(&named("th .name", "total"))?;
        let totals: Vec<_> = page.rows("#functions")?.iter().map(|row| row[1].as_u64()).collect();
        let is_sorted = totals.is_sorted_by(|a, b| a == b || (a > b) == is_descending);
        ensure!(is_sorted && totals.first() != totals.last(), "{totals:?}");
    }

    page.0.click(&one("#search"))?;
    page.0.type_text("_WORDS")?;
    let found = 100.0 * share(folded.weight(|stack| stack.iter().any(|it| it.contains("_words"))));
    ensure!(page.text(&one("#found"))? == format!("{found:.2}% match"), "{found}% should match");
    ensure!(page.width(&named(".frame.match", CALLER))? > 0.0);
    ensure!(page.rows("#functions")?.iter().all(|row| row[2].to_string().contains("_words")));
    page.close("page-light.png")
}

fn keyboard_does_the_same_in_a_dark_and_narrow_window() -> Result<()> {
    const FOCUSED: &str = "document.activeElement";
    const PAPER: &str = "getComputedStyle(document.body).backgroundColor";
    let mut page = Page::open(&write(CAPTURE.get()?, "page.html", &[])?)?;
    page.0.emulate(1400, "light")?;
    let light = page.0.evaluate(PAPER)?;
    page.0.screenshot(&paths::output("interop")?.join("page.png"))?;
    page.0.emulate(380, "dark")?;
    ensure!(page.0.evaluate(PAPER)? != light, "the page stays light");
    page.0.wait_for("document.documentElement.scrollWidth <= innerWidth && innerWidth == 380")?;

    page.tab_to("#by")?;
    page.0.press("ArrowDown")?;
    ensure!(page.text(&one(".strip .name"))? == "CPU 0", "the lanes are not by CPU");
    page.tab_to("#from")?;
    page.0.type_text("1000")?;
    page.0.press("Enter")?;
    let ticks = &CAPTURE.get()?.report(&["--time", "1s..", "--no-inline"])?["ticks"];
    let selected = page.text(&one("#selected"))?;
    ensure!(selected.contains(&format!(" {ticks} of ")), "{selected} is not of {ticks} ticks");

    page.tab_to(".frame")?;
    for key in ["ArrowDown", "ArrowRight", "ArrowLeft", "ArrowRight"] {
        page.0.press(key)?;
    }
    let (pointed, width) = (page.text(&one("#pointed"))?, page.width(FOCUSED)?);
    page.0.press("Enter")?;
    ensure!(width <= 0.5 && page.width(FOCUSED)? > 0.99, "Enter does not zoom in on {pointed}");
    ensure!(page.text(&one("#pointed"))? == pointed, "the zoom is not on {pointed}");
    page.0.press("Escape")?;
    ensure!(page.text(FOCUSED)? == "all", "Escape does not zoom out");

    page.tab_to("#functions td .name")?;
    page.0.press("ArrowDown")?;
    page.0.press("Enter")?;
    ensure!(page.text(&one("#chosen"))? == page.text(FOCUSED)?, "Enter does not show the details");
    page.0.press("/")?;
    ensure!(page.0.evaluate(&format!("{FOCUSED}.id"))? == "search", "/ does not start a search");
    page.close("page-dark.png")
}

fn names_and_source_stay_text() -> Result<()> {
    const MARKUP: &str = "</script></title><img/src=x/onerror=throw(1)><!--&amp'\"@data@";
    let (demo, directory) = (CAPTURE.get()?, tempfile::tempdir()?);
    let report = demo.report(&["--kernel", "--idle=hide", "--no-inline", "--by=file"])?;
    for row in report["rows"].as_array().context("the report has no rows")? {
        let name = Path::new(row["name"].as_str().unwrap_or_default()).file_name();
        fs::write(
            directory.path().join(name.unwrap_or_default()),
            format!("{MARKUP}\n").repeat(999),
        )?;
    }
    // Without its debug information, every function of the kernel has the name of its symbol.
    let marked = Capture { elf: directory.path().join("<b>.elf"), ..demo.clone() };
    Command::new(provision::program("objcopy", "binutils")?)
        .args(["--strip-debug", &format!("--prefix-symbols={MARKUP}")])
        .args([&demo.elf, &marked.elf])
        .run()?;

    let sources = format!("--source-dir={}", directory.path().display());
    let options =
        ["--kernel", "--idle=hide", "--full-names", "--force", "--title", MARKUP, &sources];
    let mut page = Page::open(&write(&marked, "names.html", &options)?)?;
    ensure!(page.0.evaluate("document.title")? == MARKUP);
    for place in ["h1", "#where", "#functions td .name", "#chosen", ".frames"] {
        ensure!(page.text(&one(place))?.contains(MARKUP), "{place} does not have the name as text");
    }
    ensure!(page.0.evaluate("document.querySelectorAll('img, b').length")? == 0);
    page.0.go_to(&write(demo, "source.html", &[&options[..], &["--no-inline"]].concat())?, "")?;
    page.0.wait_for(IS_DRAWN)?;
    ensure!(page.rows(".source")?.iter().any(|line| line[3] == json!(MARKUP)));
    ensure!(page.0.evaluate("document.querySelectorAll('img').length")? == 0);
    page.close("page-names.png")
}
