//! Nothing is measured across lost events, a restart, damage or the ends of `--time`.

use super::script::{INVERSION, brief, briefs, capture, desk, latency, named, waits};
use crate::desk::Desk;

#[test]
fn lost_events_are_counted_and_cut_every_interval() {
    let script = "0 preempt a, 10 take L, 20 begin s 5000, 30 wake b, 40 enter disk, 100 mark last
        100 lose 42, 9000 running a, 9000 exit, 9010 give L, 9020 end s, 9030 block b, 9100 mark end";
    let all = latency(script);
    assert_eq!(brief(&all, "lost_events gaps duration_ns seen_ns"), "42 1 9100 200");
    for (kind, expected) in [("tasks", "0 1 70"), ("spans", "0 1 80"), ("interrupts", "0 1 60")] {
        assert_eq!(briefs(&all[kind], "count cut worst_ns"), [expected]);
    }
    assert_eq!(brief(&all["spans"][0], "met missed"), "0 0");
    assert_eq!(briefs(&waits(script)["locks"], "held_ns"), ["90"]);
    let desk = desk(script);
    for command in ["waits", "latency", "ps"] {
        desk.succeed(&format!("prof {command} capture"))
            .says(&["lost 42 events", "2.2% of the time"]);
    }
    assert!(desk.succeed("prof info capture").stdout.contains("trace events  12, and 42 lost"));
    assert_eq!(brief(&desk.json("prof info --json capture"), "trace_events lost_events"), "12 42");
}

#[test]
fn a_gap_on_one_cpu_hides_wake_ups_and_releases_for_all_but_not_their_running() {
    let script = "@0 0 preempt a, @0 10 take L, @0 20 wait queue, @0 20 block b, @0 600 begin s
        @0 2000 block a, @0 2100 give L, @0 2200 end s, @0 2300 wake b, @0 2350 block b
        @1 0 preempt c, @1 500 mark last, @1 500 lose 3, @1 1000 running c, @1 2350 mark end";
    let all = waits(script);
    let times = "running_ns blocked_ns";
    assert_eq!(brief(named(&all["tasks"], "a"), times), "370 480");
    assert_eq!(brief(named(&all["tasks"], "b"), times), "1980 300");
    assert_eq!(brief(named(&all["tasks"], "c"), times), "1850 0");
    assert_eq!(briefs(&all["locks"], "held_ns"), ["490"]);
    let all = latency(script);
    assert_eq!(
        (brief(&all, "spans"), briefs(&all["tasks"], "name worst_ns")),
        ("[]".into(), vec!["b 50".into()])
    );
}

#[test]
fn a_pause_between_sessions_is_nobodys_time_even_on_a_cpu_that_stays_silent() {
    let script = "@0 0 lose 0, @0 0 preempt a, @0 100 wake c, @0 100 lose 0, @0 5000 running a
        @0 5100 block c, @1 0 lose 0, @1 0 preempt b, @1 100 mark last";
    let ran = desk(script).succeed("prof waits capture --json");
    assert!(!ran.stderr.contains("gap"), "{}", ran.stderr);
    assert_eq!(briefs(&waits(script)["tasks"], "name running_ns ready_ns"), ["a 200 0", "b 100 0"]);
}

#[test]
fn two_boots_and_two_captures_are_summed_with_nothing_across_them() {
    let first = capture("0 preempt a, 0 sample a f, 10 begin s 100, 20 sample a f, 50 mark reset");
    let second = capture(
        "0 preempt a, 0 sample a leaf, 9 end s, 10 begin s 100, 20 sample a leaf, 900 end s",
    );
    let desk = Desk::new(&[first.clone(), second.clone()].concat());
    desk.write("first", first).write("second", second);
    for files in ["capture", "first second"] {
        let all = desk.json(&format!("prof latency {files} --elf kernel.elf --json"));
        let members = "count cut missed worst_ns worst/causes/0/samples worst/causes/0/function";
        assert_eq!(briefs(&all["spans"], members), ["1 1 1 890 1 leaf"], "{files}");
    }
}

#[test]
fn damage_and_truncation_never_lengthen_an_interval() {
    let round = |at: u64| {
        let [woken, run, done] = [at + 100, at + 130, at + 200];
        format!(
            "{woken} irq-wake a, {woken} begin s, {run} preempt a, {done} end s, {done} block idle\n"
        )
    };
    let whole = capture(&(0..3000).map(|n| round(n * 1000)).collect::<String>());
    for place in 1..4 {
        let at = whole.len() * place / 4;
        let mut flipped = whole.clone();
        flipped[at..at + 16].iter_mut().for_each(|byte| *byte ^= 0x55);
        for bytes in [flipped, [&whole[..at], &whole[at + 700..]].concat(), whole[..at].to_vec()] {
            let desk = Desk::new(&bytes);
            let text = desk.succeed("prof latency capture").stdout.replace('\n', " ");
            assert!(text.contains("an unknown number to damage"), "{text}");
            let all = desk.json("prof latency capture --json");
            assert_eq!(briefs(&all["tasks"], "min_ns worst_ns"), ["30 30"]);
            assert_eq!(briefs(&all["spans"], "min_ns worst_ns"), ["100 100"]);
            assert!(all["spans"][0]["count"].as_u64().unwrap() < 3000);
        }
    }
}

#[test]
fn a_time_range_clips_the_sums_and_leaves_cut_instances_out_of_the_lengths() {
    let desk = desk(INVERSION);
    let all = desk.json("prof waits capture --time 3ms..5ms --json");
    let times = briefs(&all["tasks"], "name running_ns ready_ns blocked_ns");
    assert_eq!(times[0], "mid 2000 0 0");
    assert!(times.contains(&"high 0 0 2000".into()) && times.contains(&"low 0 2000 0".into()));
    assert_eq!(briefs(&all["inversions"], "ns causes/0/samples"), ["2000 2"]);
    let all = desk.json("prof latency capture --time 1ms..2005us --json");
    assert_eq!(briefs(&all["interrupts"], "count cut"), ["1 1"]);
    assert_eq!(briefs(&all["spans"], "count cut missed"), ["0 1 0"]);
    desk.fail("prof latency capture --time 5..6", &["pass the filters"]);
}

#[test]
fn a_native_export_keeps_the_events_of_its_time_range() {
    let desk = desk(INVERSION);
    desk.succeed(
        "prof export -f native capture -o all; prof export -f native capture --time ..9ms -o part",
    );
    assert_eq!(desk.json("prof waits all --json"), desk.json("prof waits capture --json"));
    assert_eq!(
        briefs(&desk.json("prof latency part --json")["spans"], "count cut worst_ns"),
        ["0 1 7000"]
    );
}
