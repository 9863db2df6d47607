//! The lines that `/dev/prof` takes in place of ioctls.

use crate::abi::{self, Format, NAMED_EVENTS};
use crate::error::Error;
use crate::session::Config;
use crate::store::EventSpec;

pub(super) enum Command {
    /// A request and its value.
    Ioctl(u32, u32),
    Configure(Config<'static>),
}

impl Command {
    pub(super) fn parse(line: &[u8]) -> Result<Self, Error> {
        let mut words = str::from_utf8(line).map_err(|_| Error::Invalid)?.split_ascii_whitespace();
        let (request, value) = match words.next().ok_or(Error::Invalid)? {
            "start" => (abi::START, words.next().map_or(Ok(0), number)?),
            "stop" => (abi::STOP, 0),
            "drain" => (abi::DRAIN, 0),
            "finish" => (abi::FINISH, 0),
            "format" => (abi::SET_FORMAT, format(words.next())? as u32),
            "options" => (abi::SET_OPTIONS, number(words.next().ok_or(Error::Invalid)?)?),
            "events" => return events(words).map(Self::Configure),
            _ => return Err(Error::Invalid),
        };
        if words.next().is_some() { Err(Error::Invalid) } else { Ok(Self::Ioctl(request, value)) }
    }
}

fn number(word: &str) -> Result<u32, Error> {
    word.parse().map_err(|_| Error::Invalid)
}

fn format(name: Option<&str>) -> Result<Format, Error> {
    match name {
        Some("astral") => Ok(Format::Astral),
        Some("native") => Ok(Format::Native),
        Some("text") => Ok(Format::Text),
        Some("liteos") => Ok(Format::LiteOs),
        _ => Err(Error::Invalid),
    }
}

/// Each name is followed by its period.
fn events<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<Config<'static>, Error> {
    let mut config = Config::empty();
    while let Some(name) = words.next() {
        let event =
            NAMED_EVENTS.iter().find(|event| event.name == name).ok_or(Error::Unsupported)?;
        let period = number(words.next().ok_or(Error::Invalid)?)?;
        config.section.push(EventSpec { kind: event.kind, id: event.id, period });
    }
    Ok(config)
}
