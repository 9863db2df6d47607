//! Looking into a guest that has crashed or hung: through QEMU's monitor, and its GDB stub.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::Run;
use crate::prof::{self, Capture};
use crate::qemu::{Qemu, Running};

/// A guest with a monitor and a stub.
pub struct Inspected {
    /// Its console. Wait for something on it first: the monitor is there by then.
    pub running: Running,
    directory: TempDir,
}

impl Inspected {
    /// Starts the guest. The stub listens on a free port of this machine.
    pub fn spawn(qemu: Qemu) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let monitor = format!("unix:{},server=on,wait=off", directory.path().join("qmp").display());
        let running = qemu.args(["-qmp", &monitor, "-gdb", "tcp:127.0.0.1:0"]).spawn()?;
        Ok(Self { running, directory })
    }

    fn ask(&self, command: &str, arguments: Value) -> Result<Value> {
        let mut stream = UnixStream::connect(self.directory.path().join("qmp"))?;
        let request = json!({"execute": command, "arguments": arguments, "id": 1});
        write!(stream, "{}{request}", json!({"execute": "qmp_capabilities"}))?;
        let mut lines = BufReader::new(stream).lines();
        loop {
            let mut reply: Value = serde_json::from_str(&lines.next().context("QEMU hung up")??)?;
            if reply["id"] == 1 {
                ensure!(reply["error"].is_null(), "QEMU answered {command} with {reply}");
                return Ok(reply["return"].take());
            }
        }
    }

    /// Writes a raw dump of physical memory.
    pub fn save(&self, address: u64, size: u64, path: &Path) -> Result<()> {
        self.ask("stop", json!({}))?;
        self.ask("pmemsave", json!({"val": address, "size": size, "filename": path}))?;
        self.ask("cont", json!({})).map(drop)
    }

    /// Writes an ELF core.
    pub fn save_core(&self, path: &Path) -> Result<()> {
        // QEMU leaves it read-only.
        let _ = std::fs::remove_file(path);
        let protocol = format!("file:{}", path.display());
        self.ask("dump-guest-memory", json!({"paging": false, "protocol": protocol})).map(drop)
    }

    /// Runs `prof recv` on the stub.
    pub fn receive(&self, elf: &Path, path: &Path) -> Result<()> {
        let devices = self.ask("query-chardev", json!({}))?;
        let stub = devices.as_array().into_iter().flatten().find(|device| device["label"] == "gdb");
        let name = stub.and_then(|stub| stub["filename"].as_str()?.split_once("tcp:"));
        let address = name.and_then(|(_, rest)| rest.split(',').next());
        let source = format!("gdb:{}", address.with_context(|| format!("no stub in {devices}"))?);
        let mut command = Command::new(prof::binary()?);
        command.args(["recv", &source, "--elf"]).arg(elf).arg("-o").arg(path).read().map(drop)
    }
}

/// What `prof last --json OPTIONS…` says.
pub fn last(capture: &Capture, options: &[&str]) -> Result<Value> {
    let text = capture.command(&["last", "--json", "--no-inline"])?.args(options).read()?;
    serde_json::from_str(&text).context("prof last printed no JSON")
}

/// The functions of one of its moments, innermost first.
pub fn functions(moment: &Value) -> Vec<&str> {
    let frames = moment["stack"].as_array().into_iter().flatten();
    frames.filter_map(|frame| frame["function"].as_str()).collect()
}
