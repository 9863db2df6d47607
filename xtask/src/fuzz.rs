//! Runs the targets of `fuzz/` with cargo-fuzz, from corpora that start as real captures.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::{cargo, paths, prof, provision};

const CARGO_FUZZ_VERSION: &str = "0.13";
/// Longer inputs are slower and reach nothing new. Longer seeds are cut here.
const MAX_LENGTH: usize = 16 << 10;
/// The limits that no input may make a parser exceed.
const LIMITS: [&str; 2] = ["-rss_limit_mb=1024", "-timeout=30"];

type Seeds = Vec<Vec<u8>>;

struct Target {
    name: &'static str,
    /// Makes real inputs, in a scratch directory.
    seeds: fn(&Path) -> Result<Seeds>,
}

const TARGETS: &[Target] = &[
    Target { name: "any_capture", seeds: |_| from_guest(&["text", "native", "astral", "liteos"]) },
    Target {
        name: "native",
        seeds: |_| from_guest(&["native", "native --histogram", "native --trace"]),
    },
    Target { name: "astral", seeds: |_| from_guest(&["astral"]) },
    Target { name: "liteos", seeds: |_| from_guest(&["liteos", "liteos -s 0xff"]) },
    Target { name: "perfrecord", seeds: perfrecord },
    Target { name: "bmon", seeds: bmon },
    Target { name: "perf_data", seeds: perf_data },
    Target { name: "memory", seeds: memory },
    Target { name: "symbol_map", seeds: symbol_map },
    Target { name: "device_config", seeds: device_config },
    Target { name: "unwind_table", seeds: unwind_table },
];

/// The options of `cargo xtask fuzz`.
#[derive(clap::Args)]
pub struct Options {
    /// The targets to run [default: all]
    #[arg(value_parser = TARGETS.iter().map(|target| target.name).collect::<Vec<_>>())]
    targets: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

/// Runs each target in turn. Corpora, logs and findings stay in `target/fuzz`.
pub fn run(options: &Options) -> Result<()> {
    let is_wanted = |target: &&Target| {
        options.targets.is_empty() || options.targets.iter().any(|name| name == target.name)
    };
    let programs = build()?;
    let mut failed = Vec::new();
    for Target { name, seeds } in TARGETS.iter().filter(is_wanted) {
        let corpus = paths::output(format!("fuzz/corpus/{name}"))?;
        if fs::read_dir(&corpus)?.next().is_none() {
            for (index, seed) in seeds(tempfile::tempdir()?.path())?.iter().enumerate() {
                fs::write(
                    corpus.join(format!("seed-{index}")),
                    &seed[..seed.len().min(MAX_LENGTH)],
                )?;
            }
        }
        let log = paths::output("fuzz/logs")?.join(name);
        eprintln!("xtask: fuzzing {name} for {} s", options.seconds);
        let status = Command::new(programs.join(name))
            .args(LIMITS)
            .args([
                format!("-max_len={MAX_LENGTH}"),
                format!("-max_total_time={}", options.seconds),
            ])
            .arg(format!("-artifact_prefix={}/{name}-", paths::output("fuzz/findings")?.display()))
            .arg(&corpus)
            .stderr(File::create(&log)?)
            .status()?;
        let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        match text.lines().rfind(|line| line.contains("DONE")).filter(|_| status.success()) {
            Some(totals) => println!("ok      {name} {totals}"),
            None => {
                println!("FAILED  {name}: see {}", log.display());
                failed.push(*name);
            }
        }
    }
    ensure!(failed.is_empty(), "findings in {}", failed.join(", "));
    Ok(())
}

fn memory(_: &Path) -> Result<Seeds> {
    let files = fs::read_dir(paths::root().join("simulator/tests/captures"))?;
    let dumps = files.flatten().filter(|it| it.file_name().to_string_lossy().starts_with("memory"));
    dumps.map(|dump| Ok(fs::read(dump.path())?)).collect()
}

/// The directory that holds the targets. Sanitizers need a nightly compiler, so there is none.
fn build() -> Result<PathBuf> {
    let tool = provision::cached(&format!("cargo-fuzz-{CARGO_FUZZ_VERSION}"), |root| {
        eprintln!("xtask: installing cargo-fuzz");
        let package = format!("cargo-fuzz@^{CARGO_FUZZ_VERSION}");
        cargo::command()
            .args(["install", "--quiet", "--locked", "--debug", &package, "--root"])
            .arg(root)
            .run()
    })?;
    provision::program("c++", "g++")?;
    let host = Command::new("rustc").args(["--print", "host-tuple"]).read()?;
    let directory = paths::output("fuzz/build")?;
    eprintln!("xtask: building the fuzz targets");
    Command::new(tool.join("bin/cargo-fuzz"))
        .args([
            "build",
            "--features=libfuzzer",
            "--sanitizer=none",
            "--codegen-units=4",
            "--target",
            host.trim(),
            "--target-dir",
        ])
        .arg(&directory)
        .current_dir(paths::root())
        .run()?;
    Ok(directory.join(host.trim()).join("release"))
}

/// What `prof record --format` gives in the x86_64 guest, for each of these continuations.
fn from_guest(formats: &[&str]) -> Result<Seeds> {
    let record = |format: &&str| {
        let capture = tempfile::NamedTempFile::new()?;
        let line =
            format!("prof record -F 5000 -o /dev/ttyS1 --format {format} sh -c 'ls -l /bin; ls /'");
        let mut xtask = Command::new(std::env::current_exe()?);
        xtask.args(["qemu", "-c", &line, "--capture"]).arg(capture.path()).read()?;
        Ok(fs::read(capture)?)
    };
    formats.iter().map(record).collect()
}

fn unwind_table(scratch: &Path) -> Result<Seeds> {
    from_guest(&["native"])?;
    let (kernel, table) =
        (paths::output("guests/x86_64")?.join("kernel.elf"), scratch.join("table"));
    Command::new(prof::binary()?).arg("unwind-table").arg(kernel).arg("-o").arg(&table).read()?;
    // The target takes the registers and the stack from the input's end.
    let state = (0..256u32).map(|index| (index * 37 % 251) as u8);
    Ok(vec![fs::read(table)?.into_iter().chain(state).collect()])
}

fn perfrecord(_: &Path) -> Result<Seeds> {
    // One counter, whose samples have every field.
    let mut bare = [&b"BADCHEESE\0\x01\0"[..], &[0; 128]].concat();
    bare[36..38].copy_from_slice(&[0xFF, 0x07]);
    // A real recording is a better seed, but the fuzzer does without.
    match paths::reference("perfrecord.dat") {
        Ok(real) => Ok(vec![bare, fs::read(real)?]),
        Err(_) => Ok(vec![bare]),
    }
}

/// A recording of `prof` itself.
fn record_with_perf(file: &Path, options: &[&str]) -> Result<Vec<u8>> {
    let mut perf = Command::new(provision::program("perf", "linux-perf")?);
    perf.args(["record", "-N", "-F5000"]).args(options).arg("-o").arg(file);
    let output =
        perf.args(["sh", "-c", "\"$0\" man >/dev/null; true"]).arg(prof::binary()?).output()?;
    ensure!(output.status.success(), "perf failed: {}", String::from_utf8_lossy(&output.stderr));
    if file == Path::new("-") {
        Ok(output.stdout)
    } else {
        fs::read(file).context("perf wrote nothing")
    }
}

fn perf_data(scratch: &Path) -> Result<Seeds> {
    let file = scratch.join("perf.data");
    Ok(vec![
        record_with_perf(&file, &["-ecpu-clock", "-F200", "-g"])?,
        record_with_perf(&file, &["-ecpu-clock,task-clock", "-F200", "--buildid-mmap"])?,
        record_with_perf(Path::new("-"), &["-ecpu-clock", "-g"])?,
    ])
}

fn bmon(scratch: &Path) -> Result<Seeds> {
    let (recording, bmon) = (scratch.join("perf.data"), scratch.join("bmon.out"));
    record_with_perf(&recording, &["-ecpu-clock"])?;
    let mut export = Command::new(prof::binary()?);
    export
        .args(["export", "-f", "bmon", "--module", "prof", "-o"])
        .args([&bmon, &recording])
        .read()?;
    Ok(vec![fs::read(bmon)?])
}

fn symbol_map(_: &Path) -> Result<Seeds> {
    let map = Command::new(provision::program("nm", "binutils")?)
        .arg("-n")
        .arg(prof::binary()?)
        .read()?;
    let lines: Vec<&str> = map.lines().collect();
    Ok(lines.chunks(8).step_by(500).map(|lines| lines.join("\n").into_bytes()).collect())
}

/// Each text command, and a timed and a software configuration in both layouts.
fn device_config(_: &Path) -> Result<Seeds> {
    let mut seeds: Seeds = ["start 7\n", "stop", "drain", "finish"].map(Vec::from).into();
    for (size, fields_at, need_sample_at) in [(340, 332, 336), (352, 336, 344)] {
        for (kind, id) in [(1, 0), (2, 1)] {
            let mut config = vec![0; size];
            for (at, value) in
                [(0, kind), (4, id), (8, 100), (60, 1), (fields_at, 0xFF), (need_sample_at, 1)]
            {
                config[at] = value;
            }
            seeds.push(config);
        }
    }
    Ok(seeds)
}
