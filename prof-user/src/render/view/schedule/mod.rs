//! The views of a traced capture's schedule, and what they share.

mod json;
pub mod latency;
mod text;
pub mod waits;

use std::io::{self, Write};

/// How many rows a table for people has, unless they ask for another number.
pub const ROWS: usize = 20;

/// Writes a line of titles and the rows.
pub(super) fn write_csv(
    titles: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(titles)?;
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    output.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

/// A number's cell, which is empty if it is not known.
pub(super) fn cell(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}
