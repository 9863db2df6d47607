//! The text, CSV and pictures of a schedule.

use super::script::{INVERSION, briefs, desk};
use crate::capture::kernel_profile;
use crate::desk::Desk;

#[test]
fn waits_reads_as_a_story() {
    let text = desk(INVERSION).succeed("prof waits capture --elf kernel.elf").stdout;
    assert_eq!(text, include_str!("waits.txt"), "{text}");
}

#[test]
fn latency_reads_as_a_story() {
    let line = "prof latency capture --elf kernel.elf --name frame --name high";
    let text = desk(INVERSION).succeed(line).stdout;
    assert_eq!(text, include_str!("latency.txt"), "{text}");
}

#[test]
fn csv_has_a_row_for_each_kind_of_time() {
    let desk = desk(INVERSION);
    let rows = |command: &str| -> Vec<String> {
        let text = desk.succeed(&format!("prof {command} capture --elf kernel.elf --csv")).stdout;
        let without_id = |line: &str| {
            let mut cells: Vec<&str> = line.split(',').collect();
            cells.remove(2);
            cells.join(",").replace(crate::program::SOURCE, "program.c")
        };
        text.lines().map(without_id).collect()
    };
    let waits = rows("waits");
    assert_eq!(waits[0], "kind,name,object,ns,count,longest_ns,stack");
    for row in [
        "running,low,,4480000,,,",
        "blocked,high,bus,8990000,1,8990000,main (program.c:51);unmask (program.c:32)",
        "kept_waiting,low,bus,8990000,,,main (program.c:51);f (program.c:47)",
        "waited,high,bus,9000000,1,9000000,",
    ] {
        assert!(waits.iter().any(|it| it == row), "no {row} in {waits:#?}");
    }
    assert_eq!(
        rows("latency --name frame"),
        [
            "kind,name,count,median_ns,p99_ns,worst_ns,missed,worst_at_seconds,cause,cause_ns,function,file,line",
            "span,frame,1,9500000,9500000,9500000,1,0.001010000,mid,6000000,leaf,program.c,16"
        ]
    );
}

#[test]
fn the_off_cpu_graph_has_each_wait_at_its_stack() {
    let svg = desk(INVERSION).succeed("prof flamegraph capture --elf kernel.elf --off-cpu").stdout;
    for title in [
        "all (19,000 us",
        "high (9,500 us",
        "unmask (9,000 us",
        "[blocked on bus] (8,990 us",
        "[blocked on time] (2,990 us",
        "[preempted] (6,500 us",
    ] {
        assert!(svg.contains(&format!("<title>{title}")), "no {title} in {svg}");
    }
}

#[test]
fn ps_has_exact_times_beside_the_sampled() {
    let desk = desk(INVERSION);
    let tasks = |options: &str| {
        let all = desk.json(&format!("prof ps capture --json {options}"));
        briefs(&all["tasks"], "name cpu_time_us exact_ns")
    };
    let all = ["mid 4000 6000", "low 2000 4480", "high 0 500", "[interrupt] 0 20", "idle 1000 0"];
    assert_eq!(tasks(""), all);
    assert_eq!(tasks("--comm high"), ["high 0 500"]);
    assert_eq!(tasks("--kernel")[0], "mid 4000 -");
    let text = desk.succeed("prof ps capture").stdout;
    assert!(
        text.starts_with("  pid parent   cpu_time      %      %      exact      % flags argv\n")
    );
    assert!(text.contains("       4000  57.14  57.14       6000  54.55     T mid\n"), "{text}");
    assert!(
        desk.succeed("prof ps capture --csv").stdout.contains(",mid,4,4000,57.14,6000000,54.55\n")
    );
}

#[test]
fn a_capture_without_events_is_told_how_to_get_them() {
    let plain = Desk::new(&kernel_profile(&[(200, &["leaf", "main"])]));
    for command in ["waits", "latency", "flamegraph --off-cpu"] {
        let words = ["no events", "TRACE", "feature `trace`", "--trace", "Config::traced()"];
        plain.fail(&format!("prof {command} capture"), &words);
    }
    desk("0 mark alone").fail("prof waits capture", &["no switches or locks"]);
    desk(INVERSION).fail("prof waits capture --comm nobody", &["pass the filters"]);
    desk(INVERSION).fail("prof latency capture --name nothing", &["named nothing"]);
}

#[test]
fn filters_that_leave_nothing_fail_every_view() {
    let desk = desk(INVERSION);
    for command in ["html -o page", "export -f perfetto -o out", "export -f firefox -o out", "ps"] {
        for filter in ["--comm nobody", "--time 10..20", "--cpu 3"] {
            desk.fail(&format!("prof {command} capture {filter}"), &["passes the filters"]);
        }
    }
    desk.fail("prof latency capture --comm mid --name frame", &["passes the filters"]);
    for refused in ["latency capture --user", "waits capture --kernel", "waits capture -n 0"] {
        assert_eq!(desk.run(&format!("prof {refused}")).status, Some(2), "{refused}");
    }
    Desk::new(&[]).fail("prof latency capture", &["the capture is empty"]);
}

#[test]
fn the_heading_counts_the_events_of_its_time_range() {
    let desk =
        desk("0 sample main, 0 preempt a, 1000 begin s, 2000 end s, 5000 begin s, 6000 end s");
    let events = |time| desk.json(&format!("prof latency capture --json {time}"))["events"].clone();
    assert_eq!([events(""), events("--time 4ms..")], [5, 2]);
}

#[test]
fn hostile_names_stay_text() {
    let evil = "=<b>\"x\";\u{1b}[2J\u{202e}";
    let names = ["high", "bus", "frame", "tick"];
    let script = names
        .iter()
        .fold(INVERSION.to_owned(), |it, name| it.replace(name, &format!("{evil}{name}")));
    let desk = desk(&script);
    for command in ["waits", "latency", "ps"] {
        for form in ["", "--json", "--csv"] {
            let text = desk.succeed(&format!("prof {command} capture {form}")).stdout;
            assert!(text.contains("<b>") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
            assert!(form != "--csv" || !text.contains(",\"="), "{text}");
        }
    }
    assert_eq!(desk.json("prof waits capture --json")["locks"][0]["name"], format!("{evil}bus"));
    let svg = desk.succeed("prof flamegraph capture --off-cpu").stdout;
    assert!(svg.contains("&lt;b&gt;") && !svg.contains("<b>") && !svg.contains('\u{1b}'));
}
