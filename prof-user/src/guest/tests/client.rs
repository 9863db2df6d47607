use std::fs;
use std::path::Path;

use kernel_prof::abi;
use nix::errno::Errno;

use super::fake::Fake;
use super::parse;
use crate::guest::Client;

fn run(device: &Fake, options: &str, file: &Path) -> anyhow::Result<String> {
    let mut out = Vec::new();
    parse::<Client>(options, &[file.to_str().unwrap()])?.copy(device, "prof", &mut out)?;
    Ok(String::from_utf8(out)?)
}

fn temporary(content: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

#[test]
fn prints_astrals_messages_and_uses_only_its_ioctls() {
    let device = Fake { hits: [1, 2], ..Fake::empty() };
    assert_eq!(
        run(&device, "", temporary("").path()).unwrap(),
        "prof: draining /dev/prof\nprof: working...\nprof: 3 hits\n\
         prof: 1 userspace hits (33.33%)\nprof: 2 kernel hits    (66.67%)\nprof: done\n"
    );
    assert_eq!(*device.requests.borrow(), [(abi::DRAIN, 0), (abi::HITS, 0)]);
}

#[test]
fn zero_hits_print_no_nan_and_no_drain_keeps_the_queue() {
    let device = Fake::empty();
    assert_eq!(
        run(&device, "-n", temporary("").path()).unwrap(),
        "prof: working...\nprof: 0 hits\n\
         prof: 0 userspace hits (0.00%)\nprof: 0 kernel hits    (0.00%)\nprof: done\n"
    );
    assert_eq!(device.requests(), [abi::HITS]);
}

#[test]
fn everything_queued_is_copied_whenever_stdin_ends() {
    for format in ["astral", "native"] {
        for stdin_at_poll in 0..8 {
            let reads = [Ok(b"a".into()), Err(Errno::EINTR), Ok(b"bc".into()), Err(Errno::EAGAIN)];
            let reads = reads.into_iter().chain([Ok(b"def".into())]);
            let device = Fake { stdin_at_poll, ..Fake::with_reads(reads) };
            let file = temporary("an older and longer capture");
            run(&device, &format!("--format {format}"), file.path()).unwrap();
            assert_eq!(fs::read(&file).unwrap(), b"abcdef", "{format} {stdin_at_poll}");
        }
    }
}

#[test]
fn a_native_stream_that_somebody_stops_ends_the_client() {
    let reads = [Ok(b"all".into()), Ok(Vec::new())];
    let device = Fake { stdin_at_poll: u32::MAX, ..Fake::with_reads(reads) };
    let file = temporary("");
    assert!(run(&device, "-n --format text", file.path()).unwrap().ends_with("done\n"));
    assert_eq!(fs::read(&file).unwrap(), b"all");
    assert_eq!(device.requests(), [abi::SET_FORMAT, abi::HITS]);
}

#[test]
fn a_duration_outlasts_stdin() {
    let start = std::time::Instant::now();
    run(&Fake::empty(), "--duration 0.05", temporary("").path()).unwrap();
    assert!(start.elapsed().as_millis() >= 50);
}

#[test]
fn a_second_reader_drains_nothing_and_keeps_the_file() {
    let device = Fake { other_reader: true, ..Fake::empty() };
    let file = temporary("kept");
    let error = run(&device, "", file.path()).unwrap_err().to_string();
    assert!(error.contains("another program is reading"), "{error}");
    assert_eq!(device.requests(), [0u32; 0]);
    assert_eq!(fs::read(&file).unwrap(), b"kept");
}

#[test]
fn a_full_disk_is_named() {
    let error = run(&Fake::with_reads([Ok(vec![1])]), "", Path::new("/dev/full")).unwrap_err();
    assert_eq!(error.to_string(), "write /dev/full: No space left on device");
}
