//! The guest commands against a scripted device. The x86_64 guest runs them against the real one.

mod client;
mod control;
mod fake;
mod record;

use clap::{Args, FromArgMatches};

/// Parses a command line of words that are separated by spaces, then `more`.
fn parse<T: Args + FromArgMatches>(line: &str, more: &[&str]) -> anyhow::Result<T> {
    let words = ["prof"].into_iter().chain(line.split_whitespace()).chain(more.iter().copied());
    let matches = T::augment_args(clap::Command::new("prof")).try_get_matches_from(words)?;
    Ok(T::from_arg_matches(&matches)?)
}
