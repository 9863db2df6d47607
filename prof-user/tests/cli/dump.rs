use std::fs::File;

use crate::folder::{Folder, Ran};
use crate::tiny_elf::{BASE, TinyElf, pack};

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn pair(low: u64, high: u64) -> u64 {
    high << 32 | low
}

/// The start of a perfrecord file, with a counter for each type and config.
fn header(
    attr_size: usize,
    sample_type: u64,
    read_format: u64,
    counters: &[(u64, u64)],
) -> Vec<u8> {
    let mut file = [&b"BADCHEESE\0"[..], &[counters.len() as u8, 0]].concat();
    for &(kind, config) in counters {
        let mut attr = words(&[kind, config, 1_000_000, sample_type, read_format, 0xE0]);
        attr.resize(attr_size, 0);
        file.extend(attr);
    }
    file
}

fn record(kind: u64, body: &[u8]) -> Vec<u8> {
    [&pack(&[(kind, 4), (2, 2), (8 + body.len() as u64, 2)]), body].concat()
}

fn dump(options: &str, parts: &[Vec<u8>]) -> Ran {
    let folder = Folder::new();
    folder.write("in", parts.concat());
    Ran::of(
        folder
            .prof_command(&format!("dump {options}"))
            .stdin(File::open(folder.path("in")).unwrap()),
    )
}

#[test]
fn every_kind_of_record_is_printed_as_perfdump_prints_it() {
    let every_field =
        [0xA, pair(1, 2), 3, 0xB, 4, 5, pair(6, 7), 8, 20, 21, 22, 23, 2, 0xC, 0xD, 0];
    let file = [
        header(128, 0x7FF, 7, &[(0, 0)]),
        record(1, &[&words(&[pair(1, 2), 0x400, 0x10, 0])[..], b"/bin/a\0\0"].concat()),
        record(2, &words(&[3, 4])),
        record(3, &[&words(&[pair(1, 2)])[..], b"name\0\0\0\0"].concat()),
        record(4, &words(&[pair(1, 2), pair(3, 4), 5])),
        record(5, &words(&[1, 2, 3])),
        record(6, &words(&[1, 2, 3])),
        record(7, &words(&[pair(1, 2), pair(3, 4), 5])),
        record(8, &words(&[pair(1, 2), 10, 11, 12, 13])),
        record(9, &words(&every_field)),
        record(0x4D, &[0; 16]),
    ];
    let expected = "\
[MMAP] pid: 1 tid: 2 addr: 0x400 len: 0x10 pgoff: 0x0 file: /bin/a
[LOST] id: 3 lost: 4
[COMM] pid: 1 tid: 2 DATA
[EXIT] pid: 1 tid: 3 ppid: 2 ptid: 4 time: 5
[THROTTLE] time: 1 id: 2 stream_id: 3
[UNTHROTTLE] time: 1 id: 2 stream_id: 3
[FORK] pid: 1 tid: 3
[READ] pid: 1 tid: 2  ---
  value: 10\n  time_enabled: 11\n  time_running: 12\n  id: 13\n  ---
[SAMPLE]
  IP: 0xa\n  PID: 1 TID: 2\n  TIME: 3\n  ADDR: 0xb\n  ID: 4\n  STREAM_ID: 5\n  CPU: 6 RES: 7
  PERIOD: 8\n  ---\n  value: 20\n  time_enabled: 21\n  time_running: 22\n  id: 23\n  ---
  Call Chain: 0xc 0xd\n  Raw Sample - Unhandled
[UNKNOWN:0x4d] Misc: 2 Size: 16
";
    assert_eq!(dump("", &file).ok(), expected);
    let warning = "Warning: Delta mode not supported by this data dumper.\n";
    assert_eq!(dump("-d", &file).ok(), format!("{warning}{expected}"));
}

#[test]
fn csv_is_the_same_for_every_size_of_attribute() {
    for attr_size in [64, 72, 80, 96, 104, 112, 120, 128, 136] {
        let file = [
            header(attr_size, 0x14, 8, &[(0, 1), (1, 2), (3, 16), (4, 17), (5, 18)]),
            record(9, &words(&[100, 5, 1, 2, 3, 4, 5])),
            record(2, &words(&[0, 0])),
            record(9, &words(&[150, 5, 0, 4, 6, 8, 10])),
        ];
        let start = "#time,hw:1,sw:2,hwc:0x10,0x11,5:18\n0,1,2,3,4,5\n";
        assert_eq!(dump("-f csv", &file).ok(), format!("{start}50,0,4,6,8,10\n"));
        assert_eq!(
            dump("--format csv --delta", &file).ok(),
            format!("{start}50,{},2,3,4,5\n", u64::MAX)
        );
    }
}

#[test]
fn damage_is_named_by_its_offset_and_intact_records_still_come() {
    let (head, sample) = (header(128, 5, 0, &[(1, 0)]), record(9, &words(&[1, 2])));
    for (rest, samples, cause) in [
        (sample[..20].to_vec(), 1, "the file ends inside a record"),
        ([record(9, &[]), sample.clone()].concat(), 2, "a record of type 9 has an empty body"),
        ([record(9, &[0; 8]), sample.clone()].concat(), 2, "a record of type 9 is too short"),
        ([pack(&[(9, 4), (0, 2), (4, 2)]), sample.clone()].concat(), 1, "a record's size is 4"),
    ] {
        let ran = dump("", &[head.clone(), sample.clone(), rest]);
        assert!(ran.stderr.contains(&format!("at byte 164: {cause}")), "{}", ran.stderr);
        assert_eq!(ran.ok(), "[SAMPLE]\n  IP: 0x1\n  TIME: 2\n".repeat(samples));
    }
    dump("", &[b"BADCHEESY\0\x01\0".to_vec()]).fails_with(1, "at byte 8: bad magic");
    dump("", &[header(128, 5, 0, &[])]).fails_with(1, "at byte 10: the header names no counters");
    dump("", &[head[..100].to_vec()]).fails_with(1, "at byte 100: the file ends inside its header");
    let misfit = [header(128, 0x10, 8, &[(1, 0)]), record(9, &words(&[2, 7, 7]))];
    dump("-f csv", &misfit).fails_with(1, "at byte 140: a sample has 2 values");
}

#[test]
fn a_failed_dump_keeps_the_output_and_never_replaces_the_input() {
    let folder = Folder::new();
    folder.write("in", "BADCHEESE\0").write("out", "kept");
    folder.prof("dump -o out in").fails_with(1, "header");
    folder.prof("dump -o in in").fails_with(1, "is an input");
    assert_eq!(folder.read("out"), b"kept");
}

#[test]
fn a_perfrecord_file_is_a_profile_too() {
    let elf = TinyElf {
        machine: 62,
        pointer_size: 8,
        code: &[0xC3; 8],
        symbols: &[("f", 0, 4), ("g", 4, 4)],
    };
    let (folder, at, user) = (Folder::new(), 0x7000_0000 + BASE, -512i64 as u64);
    let file = [
        header(128, 0x23, 0, &[(1, 0)]),
        record(1, &[&words(&[pair(5, 5), at, 8, 128])[..], b"/image\0\0"].concat()),
        record(9, &words(&[at, pair(5, 5), 3, user, at, at + 6])),
        record(9, &words(&[at + 4, pair(5, 5), 0])),
    ];
    folder.write("root/image", elf.bytes()).write("in", file.concat());
    assert_eq!(folder.prof("export -f folded in --root root").ok(), "g 1\ng;f 1\n");
}

#[test]
fn other_formats_are_shown_record_by_record() {
    const KERNEL: u64 = 0xFFFF_FFFF_8000_1000;
    let astral = [[vec![2], words(&[KERNEL, KERNEL + 1])].concat(), vec![1, 0, 0x10]];
    let text = dump("--input-format astral", &astral).ok();
    assert!(text.contains("kernel: 0xffffffff80001000 0xffffffff80001001"), "{text}");
    assert!(text.contains("[DAMAGE] offset: 17"), "{text}");
    let bmon = [pack(&[(0x1234, 8), (7, 4), (0x1240, 8), (1, 4)])];
    assert_eq!(
        dump("", &bmon).ok(),
        "[BIN] user: 0x1234 size: 1 count: 7\n[BIN] user: 0x1240 size: 1 count: 1\n"
    );
    assert_eq!(dump("-f csv", &bmon).ok().lines().nth(1), Some("0,,,,,,7,user,0,0,0,0x1234"));
}

#[test]
fn a_damaged_first_record_and_text_ahead_of_the_magic_are_named() {
    let mut start = header(128, 1, 0, &[(0, 0)]);
    start[16] = 128;
    let mut records = record(9, &words(&[BASE])).repeat(20);
    dump("", &[b"hello\n".to_vec(), start.clone(), records.clone()]).fails_with(1, "tail -c +7");
    records[6] = 0;
    dump("", &[start, records]).says(&["at byte 140"]);
}
