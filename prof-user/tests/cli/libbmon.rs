//! libbmon as users get it: the release build, linked into a C program by gcc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::folder::{Folder, Ran};

/// 200 ms are 20 ticks at Linux's lowest rate.
const FEWEST_TICKS: u64 = 10;

static LIBRARY_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    Ran::of(cargo.args(["build", "--release", "--package", "bmon", "--target-dir"]).arg(target))
        .ok();
    target.join("release")
});

fn link(flags: &str, library: &str) -> Folder {
    let folder = Folder::new();
    folder.write("workload.c", include_str!("workload.c"));
    let mut gcc =
        folder.command("gcc", &format!("-g -Wall -Wextra -Werror {flags} workload.c -lm"));
    let linked = Ran::of(gcc.arg(LIBRARY_DIRECTORY.join(library)));
    assert_eq!(linked.stderr, "");
    folder
}

fn run(folder: &Folder, arguments: &str) -> Ran {
    Ran::of(
        folder.command(folder.path("a.out"), arguments).env("LD_LIBRARY_PATH", &*LIBRARY_DIRECTORY),
    )
}

/// Checks that the lines with these comments, and next to no others, have ticks in the listing.
#[track_caller]
fn assert_hot(folder: &Folder, capture: &str, comments: &[&str]) {
    folder.prof(&format!("annotate --bprof a.out {capture}")).ok();
    let listing = String::from_utf8(folder.read("workload.c.bprof")).unwrap();
    let ticks = |comment: &str| -> u64 {
        let lines = listing.lines().filter(|line| line.contains(comment));
        lines.filter_map(|line| line[..8].trim().parse::<u64>().ok()).sum()
    };
    assert!(comments.iter().all(|comment| ticks(comment) >= FEWEST_TICKS), "{listing}");
    assert!(
        comments.iter().map(|comment| ticks(comment)).sum::<u64>() + 3 >= ticks(""),
        "{listing}"
    );
}

#[test]
fn the_hot_line_is_marked_however_the_program_is_linked() {
    for (flags, library) in [
        ("-pg -pie -fPIE", "libbmon.a"),
        ("-pg -no-pie", "libbmon.a"),
        ("-pg -static", "libbmon.a"),
        ("-pg -static-pie -fPIE", "libbmon.a"),
        ("-pg", "libbmon.so"),
    ] {
        let folder = link(flags, library);
        run(&folder, "").ok();
        assert!(!folder.path("gmon.out").exists(), "{flags}");
        assert_hot(&folder, "bmon.out", &["hot line"]);
        // The export writes the format from its description, and sorts by address.
        folder.prof("export -f bmon bmon.out --elf a.out -o again").ok();
        assert_eq!(folder.read("again"), folder.read("bmon.out"), "{flags}");
    }
}

#[test]
fn threads_and_forked_children_are_counted() {
    let folder = link("-pg", "libbmon.a");
    for mode in ["thread", "fork"] {
        run(&folder, mode).ok();
        assert_hot(&folder, "bmon.out", &["hot line", "second line"]);
        std::fs::remove_file(folder.path("bmon.out")).unwrap();
    }
    // It passes for an old kernel, on which threads need the other timer.
    Ran::of(&mut folder.command("setarch", "--uname-2.6 ./a.out thread")).ok();
    assert_hot(&folder, "bmon.out", &["hot line", "second line"]);
}

#[test]
fn a_program_that_is_executed_is_not_killed_by_the_timer() {
    let (folder, plain) = (link("-pg", "libbmon.a"), link("", "libbmon.a"));
    let line = format!("exec {}", plain.path("a.out").display());
    run(&folder, &line).ok();
    Ran::of(&mut folder.command("setarch", &format!("--uname-2.6 ./a.out {line}"))).ok();
}

#[test]
fn bprofdir_says_where_the_file_goes() {
    let folder = link("-pg", "libbmon.a");
    let run_with =
        |directory| Ran::of(folder.command(folder.path("a.out"), "").env("BPROFDIR", directory));
    run_with("missing").fails_with(0, "$BPROFDIR: No such file or directory");
    folder.write("out/bmon.out", [0xFF; 4096]);
    run_with("out").ok();
    assert!(!folder.path("bmon.out").exists());
    assert_hot(&folder, "out/bmon.out", &["hot line"]);
}
