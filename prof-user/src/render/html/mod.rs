//! The whole answer as one page that needs no other file.
//!
//! The findings and the waits are plain HTML. The rest is drawn by the script in `page/`, from the
//! `data` that `page/data.js` describes. A new section is a [`Topic`](findings::Topic) if it is
//! sentences. One that follows the reader's choices is a field of the data, a module in [`SCRIPTS`]
//! and a line in `page/main.js`.

mod data;
mod findings;
mod schedule;
mod sources;
mod time;

use std::io::{self, Write};
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use html_escape::encode_text;
use serde_json::{Map, Value, json};

use self::schedule::Sections;
use crate::model::Profile;
use crate::model::schedule::Schedule;
use crate::terminal::printable;

const TEMPLATE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");

/// The script's modules, which import each other as `prof/NAME`.
const SCRIPTS: &[(&str, &str)] = &[
    ("data", include_str!("page/data.js")),
    ("details", include_str!("page/details.js")),
    ("dom", include_str!("page/dom.js")),
    ("flame", include_str!("page/flame.js")),
    ("main", include_str!("page/main.js")),
    ("moments", include_str!("page/moments.js")),
    ("profile", include_str!("page/profile.js")),
    ("state", include_str!("page/state.js")),
    ("strip", include_str!("page/strip.js")),
    ("table", include_str!("page/table.js")),
];

pub struct Options<'a> {
    pub title: &'a str,
    pub schedule: Option<&'a Schedule>,
    /// Where to look first for sources; `None` to leave them out.
    pub source_directories: Option<&'a [PathBuf]>,
}

/// Text that stays text in an element.
fn text(raw: &str) -> String {
    encode_text(&printable(raw)).into_owned()
}

pub fn write(profile: &Profile, options: &Options<'_>, output: &mut dyn Write) -> io::Result<()> {
    let sections = options.schedule.map(|schedule| Sections::new(profile, schedule));
    // The template's holes are filled in one pass, so no name can be taken for another hole.
    for (index, piece) in TEMPLATE.split('@').enumerate() {
        let filled = match piece {
            _ if index % 2 == 0 => piece.to_owned(),
            "title" => text(options.title),
            "subtitle" => text(&findings::subtitle(profile)),
            "findings" => {
                let why = sections.as_ref().map(Sections::topic);
                let topics = why.into_iter().chain(findings::topics(profile, options.schedule));
                topics.map(|topic| topic.html()).collect()
            }
            "schedule" => sections.as_ref().map(Sections::html).unwrap_or_default(),
            "style" => STYLE.to_owned(),
            "modules" => import_map(),
            "data" => packed(&data::Data::new(profile, options))?,
            _ => unreachable!("the template has no hole named {piece}"),
        };
        output.write_all(filled.as_bytes())?;
    }
    Ok(())
}

fn import_map() -> String {
    let module = |&(name, script): &(&str, &str)| {
        let address = format!("data:text/javascript;base64,{}", STANDARD.encode(script));
        (format!("prof/{name}"), Value::from(address))
    };
    json!({ "imports": SCRIPTS.iter().map(module).collect::<Map<_, _>>() }).to_string()
}

/// Gzipped JSON in base64: small, and without a character that HTML gives a meaning to.
fn packed(data: &data::Data) -> io::Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&serde_json::to_vec(data)?)?;
    Ok(STANDARD.encode(gzip.finish()?))
}
