//! Streaming through a serial line that keeps to its speed.

use anyhow::{Result, ensure};

use super::super::machine::{Machine, Outcome};
use super::{expect_balance, expect_split, stacks};
use crate::testing::Test;
use crate::tests;

pub(super) const TESTS: &[Test] =
    tests![one_kilohertz_fits_115200_baud, far_too_slow_line_loses_exactly_and_keeps_the_shares];

/// Far more samples than the ring and the terminal's buffer can hold back.
const SECONDS: u64 = 10;

fn stream(baud: u32, period_us: u32) -> Result<Outcome> {
    let script = format!(
        "set -e; stty -F /dev/ttyS1 {baud}
        prof record -p {period_us} -o /dev/ttyS1 work repeat {} split",
        SECONDS * 100
    );
    Machine::new(1, &[]).run(&format!("baud-{baud}"), &script)
}

fn one_kilohertz_fits_115200_baud() -> Result<()> {
    let outcome = stream(115_200, 1000)?;
    let (samples, lost) = expect_balance(&outcome.capture("line")?)?;
    ensure!(lost == 0 && samples.abs_diff(SECONDS * 1000) < 300, "{samples} samples, {lost} lost");
    let bytes = outcome.bytes("line")?.len() as u64;
    ensure!(bytes <= SECONDS * 11_520, "{bytes} bytes would not fit the line for ever");
    Ok(())
}

fn far_too_slow_line_loses_exactly_and_keeps_the_shares() -> Result<()> {
    let capture = stream(9600, 200)?.capture("line")?;
    let (samples, lost) = expect_balance(&capture)?;
    ensure!(
        lost > 5 * samples && samples + lost >= SECONDS * 4950,
        "{samples} samples, {lost} lost"
    );
    expect_split(&stacks(&capture, &[])?, 100)
}
