//! `prof diff`.

use prof_user::capture::{Sample, Space};

use crate::capture::{in_kernel, kernel_profile, native, sample, segment};
use crate::desk::Desk;
use crate::program::{KERNEL, REBUILT};

const DIFF: &str = "prof diff capture new --elf-a kernel.elf --elf-b new.elf";

/// The new build makes `leaf` six times as fast, and leaves the rest alone.
fn two_builds() -> Desk {
    let desk = Desk::new(&kernel_profile(&[
        (600, &["leaf", "main"]),
        (395, &["mid", "main"]),
        (5, &["f", "main"]),
    ]));
    let new = native(&REBUILT.header(0), |capture| {
        for (count, function) in [(100, "leaf"), (396, "mid"), (4, "f")] {
            capture.add(
                count,
                sample(&[segment(Space::Kernel, &REBUILT.stack(&[function, "main"], 0))]),
            );
        }
    });
    desk.write("new", &new);
    REBUILT.install(&desk, "new.elf");
    desk
}

#[test]
fn changes_are_ranked_and_those_within_the_noise_are_marked() {
    let desk = two_builds();
    let shares = "\
before: capture, 1000 samples of clock
after:  new, 500 samples of clock

 before %   after %  change %  verdict  function
    60.00     20.00    -40.00  better   leaf
    39.50     79.20    +39.70  worse    mid
     0.50      0.80     +0.30  noise    f

verdict: better: leaf went from 60.00% to 20.00% (-66.7%)
";
    assert_eq!(desk.succeed(DIFF).stdout, shares);
    assert_eq!(desk.succeed("prof diff capture new --elf new.elf --elf kernel.elf").stdout, shares);
    let times = desk.json(&format!("{DIFF} --absolute --json"));
    let rows = times["rows"].as_array().unwrap().iter();
    let rows: Vec<_> =
        rows.map(|row| format!("{} {} {}", row["name"], row["change"], row["verdict"])).collect();
    assert_eq!(rows, [r#""leaf" -500.0 "better""#, r#""f" -1.0 "noise""#, r#""mid" 1.0 "noise""#]);
    desk.fail("prof diff capture new --elf kernel.elf", &["not the kernel that was recorded"]);
}

#[test]
fn without_names_no_change_is_not_called_unchanged() {
    let desk = two_builds();
    let verdict = |options: &str| desk.json(&format!("prof diff capture capture --json {options}"));
    assert_eq!(verdict("--elf kernel.elf")["verdict"], "unchanged");
    let unsure = verdict("--check");
    assert_eq!(unsure["verdict"], "unsure");
    assert!(unsure["reason"].as_str().unwrap().starts_with("100% of the busy time"), "{unsure}");
}

#[cfg(feature = "flamegraph")]
#[test]
fn the_differential_graph_is_blue_for_better_red_for_worse_and_white_for_noise() {
    let desk = two_builds();
    desk.succeed(&format!("{DIFF} --flamegraph out"));
    let [better, worse, noise] =
        ["leaf (", "mid (", "f ("].map(|title| crate::views::fill(&desk.text("out"), title));
    assert!(better[2] > better[0] && worse[0] > worse[2], "{better:?} {worse:?}");
    assert!(noise.iter().all(|&part| part == noise[0]), "{noise:?}");
}

#[test]
fn the_output_file_takes_the_table() {
    let desk = two_builds();
    assert_eq!(desk.succeed(&format!("{DIFF} --json -o table")).stdout, "");
    assert_eq!(desk.text("table"), desk.succeed(&format!("{DIFF} --json")).stdout);
    desk.fail(&format!("{DIFF} -o new"), &["is an input"]);
    for clash in ["--flamegraph -", "--flamegraph ./table -o table"] {
        assert_eq!(desk.run(&format!("{DIFF} {clash}")).status, Some(2), "{clash}");
    }
}

/// Each run's ticks in `leaf`, in `mid` and idle, as the files `a0`, `a1` ... and `b0`, `b1` ...
fn runs(before: &[[usize; 3]], after: &[[usize; 3]]) -> Desk {
    let desk = Desk::new(b"");
    for (side, runs) in [("a", before), ("b", after)] {
        for (index, &[leaf, mid, idle]) in runs.iter().enumerate() {
            let run = native(&KERNEL.header(0), |capture| {
                capture
                    .add(leaf, in_kernel(&["leaf", "main"]))
                    .add(mid, in_kernel(&["mid", "main"]));
                capture.add(idle, Sample { idle: true, ..in_kernel(&["main"]) });
            });
            desk.write(&format!("{side}{index}"), run);
        }
    }
    desk
}

const SIDES: &str = "prof diff --before a? --after b? --elf kernel.elf";

#[test]
fn a_difference_that_the_runs_of_one_side_have_too_is_noise() {
    let desk = runs(
        &[[1000, 1000, 0], [1500, 1000, 0], [1200, 1000, 0]],
        &[[1600, 1000, 0], [1100, 1000, 0], [1500, 1000, 0]],
    );
    let single = desk.run("prof diff a0 b0 --elf kernel.elf --check");
    assert_eq!(single.status, Some(3));
    single.says(&["one run on each side", "the check failed: leaf went from 50.00% to 61.54%"]);
    let several = desk.succeed(&format!("{SIDES} --check")).stdout;
    assert!(
        several.starts_with("before: a0 and 2 more runs, 6700 samples of clock\n"),
        "{several}"
    );
    assert!(several.ends_with("verdict: unchanged: every difference is within the noise\n"));
}

#[test]
fn a_check_fails_for_a_slow_down_beyond_the_threshold_and_for_nothing_else() {
    let desk = runs(
        &[[1190, 805, 0], [1210, 790, 0], [1200, 805, 0]],
        &[[1255, 840, 0], [1270, 835, 0], [1255, 845, 0]],
    );
    let failed = desk.run(&format!("{SIDES} --absolute --threshold 4 --check -o table"));
    assert_eq!(failed.status, Some(3));
    let verdict = "verdict: worse: the busy time went from 2000.00 ms to 2100.00 ms (+5.0%)\n";
    assert!(desk.text("table").ends_with(verdict), "{}", desk.text("table"));
    let lenient = desk.json(&format!("{SIDES} --absolute --threshold 6 --check --json"));
    assert_eq!([&lenient["verdict"], &lenient["busy"]["verdict"]], ["unchanged", "small"]);
    assert_eq!(desk.json(&format!("{SIDES} --absolute --json"))["verdict"], "worse");
    let back = "prof diff --before b? --after a? --elf kernel.elf --absolute --check --json";
    assert_eq!(desk.json(back)["verdict"], "better");
    for misuse in ["a0", "--before a0", "a0 b0 --after b1", "a0 --before a1 --after b0"] {
        assert_eq!(desk.run(&format!("prof diff {misuse}")).status, Some(2), "{misuse}");
    }
}

#[test]
fn more_idle_time_is_better() {
    let desk = runs(&[[500, 500, 1000]; 2], &[[200, 500, 1300]; 2]);
    let diff = desk.json(&format!("{SIDES} --check --json"));
    assert_eq!(diff["reason"], "the busy time went from 50.00% to 35.00% (-30.0%)");
    let rows = diff["rows"].as_array().unwrap().iter();
    let rows: Vec<String> = rows.map(|row| format!("{} {}", row["name"], row["verdict"])).collect();
    assert_eq!(rows, [r#""[idle]" "better""#, r#""leaf" "better""#, r#""mid" "noise""#]);
}
