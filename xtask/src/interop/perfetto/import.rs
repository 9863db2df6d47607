//! Reads a trace by Perfetto's own schema.
//!
//! Its makers' package has no trace processor, so the rules by which that one imports are checked
//! here: whatever a packet refers to is defined before it, and a track's slices do not overlap.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::Value;

use crate::process::Run;
use crate::prof::Capture;
use crate::{paths, provision};

const PACKAGES: [&str; 2] = ["perfetto==0.59.1", "protobuf==7.37.1"];
/// Prints a trace as JSON, unless it has a field that the schema lacks.
const TO_JSON: &str = "\
import sys
from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open(sys.argv[1], 'rb').read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, 'the schema lacks some of its fields'
print(MessageToJson(trace, indent=None))";

/// A slice, or an instant.
pub struct Slice {
    /// The name of its track or thread.
    pub track: String,
    pub start: u64,
    pub end: Option<u64>,
    /// Its `TrackEvent`.
    pub event: Value,
}

#[derive(Default)]
pub struct Trace {
    pub slices: Vec<Slice>,
    /// How many samples each thread has of each stack, whose names are joined by `;`.
    pub samples: BTreeMap<(String, String), u64>,
}

/// JSON has 64-bit numbers as strings.
fn number(value: &Value) -> Result<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).context("a number is missing")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Names, by their kind and number.
#[derive(Default)]
struct Definitions(BTreeMap<(&'static str, u64), String>);

impl Definitions {
    fn get(&self, kind: &'static str, id: &Value) -> Result<String> {
        let name = self.0.get(&(kind, number(id)?));
        name.cloned().with_context(|| format!("{kind} {id} is used before it is defined"))
    }

    fn set(&mut self, kind: &'static str, id: &Value, name: String) -> Result<()> {
        ensure!(self.0.insert((kind, number(id)?), name).is_none(), "{kind} {id} is defined twice");
        Ok(())
    }

    fn add_track(&mut self, track: &Value) -> Result<()> {
        let (thread, process) = (&track["thread"], &track["process"]);
        let name = [&track["name"], &thread["threadName"], &process["processName"]];
        let name = name.into_iter().find_map(Value::as_str).context("a track has no name")?;
        if thread.is_object() {
            self.get("process", &thread["pid"])?;
            self.set("thread", &thread["tid"], name.into())?;
        } else if process.is_object() {
            self.set("process", &process["pid"], name.into())?;
        } else if let Some(parent) = track.get("parentUuid") {
            self.get("track", parent)?;
        }
        self.set("track", &track["uuid"], name.into())
    }

    fn add_stacks(&mut self, data: &Value) -> Result<()> {
        for kind in ["functionNames", "mappingPaths"] {
            for name in list(&data[kind]) {
                let encoded = name["str"].as_str().unwrap_or_default();
                let bytes = base64::engine::general_purpose::STANDARD.decode(encoded)?;
                self.set(kind, &name["iid"], String::from_utf8(bytes)?.replace(';', ","))?;
            }
        }
        for mapping in list(&data["mappings"]) {
            let path = self.get("mappingPaths", &mapping["pathStringIds"][0])?;
            self.set("mapping", &mapping["iid"], path)?;
        }
        for frame in list(&data["frames"]) {
            self.get("mapping", &frame["mappingId"])?;
            self.set("frame", &frame["iid"], self.get("functionNames", &frame["functionNameId"])?)?;
        }
        for stack in list(&data["callstacks"]) {
            let frames = list(&stack["frameIds"]).iter().map(|frame| self.get("frame", frame));
            self.set("stack", &stack["iid"], frames.collect::<Result<Vec<_>>>()?.join(";"))?;
        }
        Ok(())
    }
}

pub fn export(capture: &Capture, name: &str) -> Result<Trace> {
    let python = || anyhow::Ok(Command::new(provision::program("python3", "python3")?));
    let packages = provision::cached(&PACKAGES[0].replace("==", "-"), |directory| {
        eprintln!("xtask: fetching {}", PACKAGES[0]);
        if python()?.args(["-m", "pip", "--version"]).read().is_err() {
            provision::install("python3-pip", "pip")?;
        }
        let install = ["-m", "pip", "install", "--no-deps", "--target"];
        python()?.args(install).arg(directory).args(PACKAGES).read().map(drop)
    })?;
    let file = paths::output("interop")?.join(name);
    capture.command(&["export", "-f", "perfetto"])?.arg("-o").arg(&file).read()?;
    let json = python()?.args(["-c", TO_JSON]).arg(&file).env("PYTHONPATH", packages).read()?;
    import(list(&serde_json::from_str::<Value>(&json)?["packet"]))
}

fn import(packets: &[Value]) -> Result<Trace> {
    ensure!(packets[0]["sequenceFlags"] == 1, "the first packet does not clear the state");
    let (mut trace, mut names) = (Trace::default(), Definitions::default());
    // Each track's open slice, and the end of its last.
    let mut tracks: BTreeMap<u64, (Option<usize>, u64)> = BTreeMap::new();
    for packet in packets {
        ensure!(packet["trustedPacketSequenceId"] == 1, "{packet} is of another sequence");
        names.add_stacks(&packet["internedData"])?;
        if let Some(track) = packet.get("trackDescriptor") {
            names.add_track(track)?;
        } else if let Some(sample) = packet.get("perfSample") {
            number(&packet["timestamp"])?;
            let key = (
                names.get("thread", &sample["tid"])?,
                names.get("stack", &sample["callstackIid"])?,
            );
            *trace.samples.entry(key).or_default() += 1;
        } else if let Some(event) = packet.get("trackEvent") {
            let (time, track) =
                (number(&packet["timestamp"])?, names.get("track", &event["trackUuid"])?);
            let (open, free_from) = tracks.entry(number(&event["trackUuid"])?).or_default();
            if event["type"] == "TYPE_SLICE_END" {
                let slice =
                    &mut trace.slices[open.take().context("a slice ends that never began")?];
                ensure!(slice.start <= time, "{packet} ends before it began");
                (slice.end, *free_from) = (Some(time), time);
                continue;
            } else if event["type"] == "TYPE_SLICE_BEGIN" {
                ensure!(open.is_none() && *free_from <= time, "{packet} overlaps another slice");
                *open = Some(trace.slices.len());
            }
            trace.slices.push(Slice { track, start: time, end: None, event: event.clone() });
        }
    }
    ensure!(tracks.values().all(|(open, _)| open.is_none()), "a slice never ends");
    Ok(trace)
}
