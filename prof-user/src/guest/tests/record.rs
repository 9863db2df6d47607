use std::fs;
use std::path::Path;

use kernel_prof::abi::{self, Options};
use nix::errno::Errno;

use super::fake::Fake;
use super::parse;
use crate::guest::record::Record;
use crate::guest::stat::Stat;

fn record(device: &Fake, options: &str, file: &Path, command: &[&str]) -> anyhow::Result<u8> {
    parse::<Record>(&format!("{options} -o {}", file.display()), command)?.run(device)
}

#[test]
fn record_streams_and_exits_with_the_commands_status() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("capture");
    let device = Fake::with_reads([Ok(b"ab".into()), Err(Errno::EAGAIN), Ok(b"c".into())]);
    device.refusals.borrow_mut().push((abi::START, Errno::EAGAIN));
    assert_eq!(record(&device, "", &file, &["sh", "-c", "exit 7"]).unwrap(), 7);
    assert_eq!(fs::read(&file).unwrap(), b"abc");
    assert_eq!(
        device.requests(),
        [abi::SET_FORMAT, abi::SET_OPTIONS, abi::DRAIN, abi::START, abi::STOP]
    );
    assert_eq!(device.value_of(abi::SET_OPTIONS), Some(Options::STOP_ON_CLOSE.bits()));
    let config = device.config.get().unwrap();
    assert_eq!((config.kind, config.event_count, { config.events }[0].period), (1, 1, 1000));
    assert_eq!(record(&device, "", &file, &["sh", "-c", "kill -PIPE $$"]).unwrap(), 128 + 13);
}

#[test]
fn command_only_lists_the_commands_own_pid() {
    let folder = tempfile::tempdir().unwrap();
    let (device, pid_file) = (Fake::empty(), folder.path().join("pid"));
    let script = format!("printf $$ > {}", pid_file.display());
    record(&device, "-c", &folder.path().join("capture"), &["sh", "-c", &script]).unwrap();
    let config = device.config.get().unwrap();
    assert_eq!({ config.process_id_count }, 1);
    assert_eq!({ config.process_ids }[0].to_string(), fs::read_to_string(pid_file).unwrap());
    let options = Options::STOP_ON_CLOSE | Options::FOLLOW_CHILDREN;
    assert_eq!(device.value_of(abi::SET_OPTIONS), Some(options.bits()));
}

#[test]
fn a_command_that_cannot_start_stops_the_profiler_and_changes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    fs::write(&old, "kept").unwrap();
    for (file, command, status) in [(&old, "no-such-command", 127), (&new, "/dev/null", 126)] {
        let device = Fake::empty();
        assert_eq!(record(&device, "", file, &[command]).unwrap(), status);
        assert_eq!(device.requests().last(), Some(&abi::STOP));
    }
    assert_eq!(fs::read(old).unwrap(), b"kept");
    assert!(!new.exists());
}

#[test]
fn a_refused_start_never_runs_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let (device, mark) = (Fake::empty(), folder.path().join("ran"));
    device.refusals.borrow_mut().push((abi::START, Errno::EBUSY));
    let error = record(&device, "", &folder.path().join("c"), &["touch", mark.to_str().unwrap()]);
    assert!(error.unwrap_err().to_string().contains("busy"));
    assert!(!mark.exists());
    assert!(!device.requests().contains(&abi::STOP));
}

#[test]
fn a_full_disk_stops_the_profiler() {
    let device = Fake::with_reads([Ok(vec![1])]);
    let error = record(&device, "", Path::new("/dev/full"), &["true"]).unwrap_err();
    assert!(error.to_string().contains("No space left"), "{error}");
    assert_eq!(device.requests().last(), Some(&abi::STOP));
}

#[test]
fn only_an_explicit_session_makes_the_profiler_busy() {
    let running = |background| {
        let mut device = Fake::empty();
        (device.status.running, device.status.background) = (1, background);
        device
    };
    let busy = running(0);
    let error = record(&busy, "", Path::new("/dev/null"), &["true"]).unwrap_err();
    assert!(error.to_string().contains("the profiler is busy"), "{error}");
    assert_eq!(busy.requests(), [0u32; 0]);
    assert_eq!(record(&running(1), "", Path::new("/dev/null"), &["true"]).unwrap(), 0);
}

#[test]
fn options_are_spelled_as_in_liteos() {
    let device = Fake::empty();
    let options = "-e clock -e cycles,,instruction -p 0x400,01000 -t 1,010 -P 0X10 -s 255 -d 1";
    record(&device, options, Path::new("/dev/null"), &["true", "-p"]).unwrap();
    let config = device.config.get().unwrap();
    let events = { config.events }.map(|event| (event.id, event.period));
    assert_eq!(events[..config.event_count as usize], [(0, 1024), (1, 512)]);
    assert_eq!({ config.task_ids }[..config.task_id_count as usize], [1, 8]);
    assert_eq!({ config.process_ids }[..config.process_id_count as usize], [16]);
    assert_eq!((config.kind, config.fields, config.predivided, config.need_sample), (0, 255, 1, 1));

    for (options, kind, id, period) in [("-F 4000", 1, 0, 250), ("--event r11", 3, 0x11, 0xFFFF)] {
        record(&device, options, Path::new("/dev/null"), &["true"]).unwrap();
        let config = device.config.get().unwrap();
        let event = { config.events }[0];
        assert_eq!((config.kind, event.id, event.period), (kind, id, period));
    }
}

#[test]
fn each_mistake_is_named_before_anything_changes() {
    let too_many_ids = format!("-P {}", "1,".repeat(33));
    for (options, message) in [
        ("-e clock,mem-alloc", "clock is timed and mem-alloc is software"),
        ("-e bogus", "unknown event `bogus`"),
        ("-e branch", "branch is not available"),
        ("-e instruction,dcache", "need 2 counters, and the CPU has 1"),
        ("-e r1,r2,r3,r4,r5,r6,r7,r8", "too many events"),
        ("-p 12x", "`12x` is not a number"),
        ("-p 09", "`09` is not a number"),
        ("-p 4294967296", "out of range"),
        ("-p 49", "takes 50 to 50000 microseconds"),
        ("-e cycles -p 255", "period 255 is out of range"),
        ("-e mem-alloc -p 0", "period 0 is out of range"),
        ("-e mem-alloc -F 10", "rate of `clock` only"),
        ("-F 0", "out of range"),
        ("-s 0x100", "outside the mask"),
        ("--histogram", "no memory for one"),
        (&too_many_ids, "too many ids: 33"),
    ] {
        let device = Fake::empty();
        let error = record(&device, options, Path::new("/dev/null"), &["true"]).unwrap_err();
        assert!(error.to_string().contains(message), "{options}: {error}");
        assert_eq!(device.requests(), [0u32; 0], "{options}");
    }
}

#[test]
fn stat_prints_counts_per_event_and_cpu() {
    let (mut device, mut out) = (Fake::empty(), Vec::new());
    device.status.elapsed_ns = 1_500_000;
    let stat = parse::<Stat>("-e mem-alloc,task-switch false", &[]).unwrap();
    assert_eq!(stat.run(&device, &mut out).unwrap(), 1);
    assert_eq!(
        String::from_utf8(out).unwrap(),
        "event                 total           cpu0           cpu1\n\
         mem-alloc                21             10             11\n\
         task-switch              14              7              7\n\
         elapsed 0.001500 s\n"
    );
    assert_eq!({ device.config.get().unwrap().need_sample }, 0);
    assert_eq!(device.requests(), [abi::SET_OPTIONS, abi::START, abi::STOP]);
}
