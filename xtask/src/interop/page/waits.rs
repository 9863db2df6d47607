//! The sections that a traced capture adds, against `prof waits` and `prof latency`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Page, one, write};
use crate::guests::lateness::answer;
use crate::interop::viewers::TRACED;
use crate::paths;

const FOCUSED: &str = "document.activeElement";

/// A time as the page has it, such as `13.0 ms`.
fn nanoseconds(shown: &str) -> Option<f64> {
    let (number, unit) = shown.trim_start_matches('≥').split_once(' ')?;
    let power = ["ns", "us", "ms", "s"].iter().position(|it| *it == unit)?;
    Some(number.parse::<f64>().ok()? * 1000_f64.powi(power as i32))
}

/// Fails unless the list has these items in order, and ends each row in these times.
fn expect_rows(page: &mut Page, list: &str, items: &Value, keys: &[&str]) -> Result<()> {
    let rows: Vec<Vec<String>> = serde_json::from_value(page.0.evaluate(&format!(
        "[...document.querySelectorAll('#{list} > details > summary')]
            .map(row => [...row.children].map(cell => cell.textContent))"
    ))?)?;
    let items = items.as_array().filter(|items| !items.is_empty()).context("nothing to compare")?;
    ensure!(rows.len() == items.len(), "#{list} has {} of {} rows", rows.len(), items.len());
    for (row, item) in rows.iter().zip(items) {
        let is_named = item["name"].as_str().is_some_and(|name| row[0].starts_with(name));
        let has_times = row.iter().rev().zip(keys.iter().rev()).all(|(shown, key)| {
            match (nanoseconds(shown), item[key].as_f64()) {
                (Some(shown), Some(exact)) => (shown - exact).abs() <= 0.005 * exact,
                (shown, exact) => shown == exact,
            }
        });
        ensure!(is_named && has_times, "{row:?} is not {item}");
    }
    Ok(())
}

/// Tabs to a list's first row, and gives the text that Enter then shows.
fn open_first(page: &mut Page, list: &str) -> Result<String> {
    let shown = format!("{FOCUSED}.parentElement.innerText");
    page.tab_to(&format!("#{list} > details > summary"))?;
    let closed = page.0.evaluate(&shown)?;
    page.0.press("Enter")?;
    let open = page.0.evaluate(&shown)?;
    ensure!(open != closed, "Enter does not open {closed}");
    Ok(serde_json::from_value(open)?)
}

pub fn waits_and_latency_open_by_keyboard_and_have_the_commands_figures() -> Result<()> {
    let mut page = Page::open(&write(TRACED.get()?, "waits.html", &[])?)?;
    let (waits, latency) = (answer(TRACED.get()?, "waits")?, answer(TRACED.get()?, "latency")?);
    let why = page.text(&one("#why"))?;
    for part in
        ["Priority inversion. motor", "compress_log", "Missed deadline. ", "verify_signature"]
    {
        ensure!(why.contains(part), "the findings lack {part:?}: {why}");
    }
    ensure!(page.text(&one("#where"))?.contains("The profiler's own work takes "));
    expect_rows(&mut page, "tasks", &waits["tasks"], &["running_ns", "ready_ns", "blocked_ns"])?;
    expect_rows(
        &mut page,
        "lock-rows",
        &waits["locks"],
        &["held_ns", "waited_ns", "longest_wait_ns"],
    )?;
    for (list, kind) in [("wake-ups", "tasks"), ("interrupts", "interrupts"), ("spans", "spans")] {
        expect_rows(&mut page, list, &latency[kind], &["median_ns", "p99_ns", "worst_ns"])?;
    }

    page.0.emulate(380, "dark")?;
    page.tab_to("#why .moment")?;
    page.0.press("Enter")?;
    let hottest = page.rows("#functions")?.swap_remove(0);
    ensure!(hottest[2] == "compress_log", "{hottest:?} is hottest during the inversion");
    for (list, part) in
        [("lock-rows", "write_flash"), ("tasks", "Woken by"), ("spans", "verify_signature")]
    {
        let shown = open_first(&mut page, list)?;
        ensure!(shown.contains(part), "the first row of #{list} lacks {part:?}: {shown}");
    }
    let bars = page.rows("#spans > [open] .histogram")?;
    let counted: u64 = bars.iter().filter_map(|bar| bar[1].as_str()?.parse::<u64>().ok()).sum();
    ensure!(latency["spans"][0]["count"] == counted, "the histogram is {bars:?}");
    page.0.wait_for("document.documentElement.scrollWidth <= innerWidth && innerWidth == 380")?;
    let is_clear = "[...document.querySelectorAll('summary > span + span')].every(cell => {
        const text = new Range(); text.selectNodeContents(cell);
        return !cell.offsetWidth || text.getBoundingClientRect().width < cell.offsetWidth - 4 })";
    ensure!(page.0.evaluate(is_clear)? == true, "the figures run into each other");
    page.0.screenshot(&paths::output("interop")?.join("waits-dark.png"))?;
    page.0.emulate(1400, "light")?;
    page.close("waits-light.png")
}
