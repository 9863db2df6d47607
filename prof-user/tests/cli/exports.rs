//! The structure of each export. `cargo xtask interop` opens them in their viewers.

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::tiny_elf::{BASE, TinyElf, pack};

const AWKWARD: &str = "a\"<b>\\";
const ELF: TinyElf = TinyElf {
    machine: 62,
    pointer_size: 8,
    code: &[0xC3; 128],
    symbols: &[("f", 0, 4), (AWKWARD, 4, 124)],
};

/// A perfrecord file: task 5 in the kernel, in its program, and task 6 in the kernel.
fn timeline() -> Folder {
    let mut file =
        [&b"BADCHEESE\0\x01\0"[..], &pack(&[(1, 8), (0, 8), (1_000_000, 8), (0x27, 8)]), &[0; 96]]
            .concat();
    let (kernel, user) = (-128i64 as u64, -512i64 as u64);
    for (task, time_ms, context) in [(5, 10, kernel), (6, 11, kernel), (5, 12, user)] {
        let mode = if context == user { 2 } else { 1 };
        file.extend(pack(&[
            (9, 4),
            (mode, 2),
            (64, 2),
            (BASE, 8),
            (task, 4),
            (task, 4),
            (time_ms * 1_000_000, 8),
        ]));
        file.extend(pack(&[(3, 8), (context, 8), (BASE, 8), (BASE + 6, 8)]));
    }
    let folder = Folder::new();
    folder.write("image", ELF.bytes()).write("in", file);
    folder
}

fn export(folder: &Folder, format: &str) -> Value {
    serde_json::from_str(&folder.prof(&format!("export -f {format} in --elf image")).ok()).unwrap()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

fn at<'a>(array: &'a Value, index: &Value) -> &'a Value {
    &array[index.as_u64().unwrap() as usize]
}

#[test]
fn speedscope_has_everything_and_then_each_task() {
    let file = export(&timeline(), "speedscope");
    let summary =
        items(&file["profiles"]).map(|profile| json!([profile["name"], profile["endValue"]]));
    assert_eq!(
        Value::from_iter(summary),
        json!([["all tasks", 3], ["[task 5]", 2], ["[task 6]", 1]])
    );
    let names = items(&file["profiles"][2]["samples"][0])
        .map(|frame| at(&file["shared"]["frames"], frame)["name"].clone());
    assert_eq!(Value::from_iter(names), json!([AWKWARD, "f"]));
}

#[test]
fn firefox_has_a_timeline_for_each_task_with_categories() {
    let file = export(&timeline(), "firefox");
    let threads = items(&file["threads"]).map(|thread| {
        let leaves = items(&thread["samples"]["stack"]).map(|stack| {
            let frame = at(&thread["stackTable"]["frame"], stack);
            let name = at(&thread["funcTable"]["name"], at(&thread["frameTable"]["func"], frame));
            let category =
                at(&file["meta"]["categories"], at(&thread["frameTable"]["category"], frame));
            json!([at(&thread["stringArray"], name), category["name"]])
        });
        json!([thread["tid"], thread["samples"]["timeDeltas"], Value::from_iter(leaves)])
    });
    let (kernel, user) = (["f", "Kernel"], ["f", "User"]);
    assert_eq!(
        Value::from_iter(threads),
        json!([["5", [0.0, 2.0], [kernel, user]], ["6", [1.0], [kernel]]])
    );
}

#[test]
fn gmon_repeats_a_bin_that_overflows() {
    let folder = Folder::new();
    folder
        .write("image", ELF.bytes())
        .write("in", ELF.bmon(&[(0, 1), (1, 2), (4, 5), (6, 70_000)]));
    folder.prof("export -f gmon in --elf image -o gmon.out").ok();
    let histogram = |low: u64, bins: &[u64]| {
        let count = bins.len() as u64;
        let head =
            pack(&[(0, 1), (BASE + low, 8), (BASE + low + 2 * count, 8), (count, 4), (1, 4)]);
        let bins = bins.iter().flat_map(|&bin| pack(&[(bin, 2)])).collect();
        [head, b"samples\0\0\0\0\0\0\0\0s".to_vec(), bins].concat()
    };
    let head = [&b"gmon\x01"[..], &[0; 15]].concat();
    let expected = [head, histogram(0, &[3, 0, 5]), histogram(6, &[65_535]), histogram(6, &[4465])];
    assert_eq!(folder.read("gmon.out"), expected.concat());
}

#[test]
fn gmon_keeps_a_functions_last_byte_out_of_its_neighbours_bin() {
    let (folder, elf) = (Folder::new(), TinyElf { symbols: &[("f", 0, 3), ("g", 3, 5)], ..ELF });
    folder.write("image", elf.bytes()).write("in", elf.bmon(&[(2, 7), (3, 9)]));
    folder.prof("export -f gmon in --elf image -o gmon.out").ok();
    assert!(folder.read("gmon.out").ends_with(&[b's', 7, 0, 9, 0]));
}

#[test]
fn an_export_says_what_its_input_lacks() {
    let folder = Folder::new();
    folder.write("image", ELF.bytes()).write("in", ELF.bmon(&[(0, 1)]));
    folder.prof("export -f firefox in --elf image").fails_with(1, "no times");
    folder.prof("export -f perfetto in --elf image -o out").fails_with(1, "no times");
    folder.prof("export -f gmon in -o out").fails_with(1, "--elf");
    folder
        .prof("export -f bmon in --elf image --module other -o out")
        .fails_with(1, "choose one of: image");
    assert!(!folder.path("out").exists());
}

#[test]
fn bmon_files_of_both_widths_are_found_and_one_cut_short_keeps_its_entries() {
    for pointer_size in [4, 8] {
        let (folder, elf) = (Folder::new(), TinyElf { pointer_size, ..ELF });
        for entries in 1..40 {
            let ticks: Vec<(u64, u64)> = (0..entries).map(|entry| (3 * entry, 2)).collect();
            let remainder = if entries % 3 == 0 { &[1, 2, 3][..] } else { &[] };
            folder.write("in", [&elf.bmon(&ticks), remainder].concat());
            let info: Value = serde_json::from_str(&folder.prof("info --json in").ok()).unwrap();
            let expected = json!(["bmon", 2 * entries, remainder.len().min(1)]);
            assert_eq!(json!([info["format"], info["samples"], info["damaged"]]), expected);
        }
    }
}
