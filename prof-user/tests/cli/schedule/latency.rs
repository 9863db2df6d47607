//! Wake-ups, handlers and spans, and the causes of the worst.

use super::script::{INVERSION, brief, briefs, desk, latency, named};

#[test]
fn the_median_the_percentile_and_the_histogram_are_those_of_the_lengths() {
    let steps = (1..=200).map(|n| format!("{} enter disk, {} exit\n", n * 1000, n * 1001));
    let all = latency(&steps.collect::<String>());
    let disk = &all["interrupts"][0];
    assert_eq!(brief(disk, "count min_ns median_ns p99_ns worst_ns"), "200 1 100 198 200");
    assert_eq!(
        briefs(&disk["histogram"], "from_ns count"),
        ["1 1", "2 3", "5 5", "10 10", "20 30", "50 50", "100 100", "200 1"]
    );
}

#[test]
fn a_long_poll_is_named_as_the_cause_of_another_tasks_lateness() {
    let script = "0 preempt slow, 0 sample slow f main, 100 irq-wake blink, 5000 enter disk
        5100 sample slow unmask, 5200 exit, 6000 sample slow leaf mid main
        7000 sample slow leaf mid main, 13300 block blink, 13400 sample blink f main";
    let all = latency(script);
    let causes = &named(&all["tasks"], "blink")["worst"]["causes"];
    let members = "name ns samples function line";
    assert_eq!(briefs(causes, members), ["slow 13000 2 leaf 16", "disk 200 1 unmask 32"]);
    assert_eq!(
        brief(&all, "findings/0/text"),
        "blink ran 13.2 ms after it was woken. For 13.0 ms of that, slow ran, in leaf \
         (program.c:16), called by mid (program.c:21)."
    );
    let filtered = desk(script).json("prof latency capture --elf kernel.elf --comm blink --json");
    assert_eq!((&filtered["tasks"], brief(&filtered, "interrupts")), (&all["tasks"], "[]".into()));
}

#[test]
fn the_profilers_own_task_is_listed_but_is_no_finding() {
    for (function, latest) in [("hook", "b"), ("leaf", "pump")] {
        let samples: String =
            (0..10).map(|n| format!("{} sample pump {function} main\n", 6000 + n)).collect();
        let script = format!(
            "0 preempt a, 10 wake pump, 20 wake b, 300 block b, 5000 block pump\n{samples}"
        );
        assert_eq!(briefs(&latency(&script)["tasks"], "name"), ["pump", "b"]);
        assert_eq!(brief(&latency(&script), "findings/0/subject"), latest);
        let shown = desk(&script).succeed("prof latency capture --elf kernel.elf").stdout;
        let finding = format!("ms before the first sample\n  {latest} ran ");
        assert!(shown.contains(&finding), "{shown}");
    }
}

#[test]
fn it_says_so_when_no_sample_fell_in_the_worst_instance() {
    let all = latency("0 preempt a, 0 sample a leaf, 100 wake b, 300 block b, 400 sample b leaf");
    assert_eq!(
        brief(&all["tasks"][0]["worst"]["causes"][0], "name ns samples function"),
        "a 200 0 -"
    );
    assert!(brief(&all, "findings/0/text").ends_with("a ran; no sample fell in that time."));
}

#[test]
fn samples_that_a_traced_timer_took_are_of_what_it_interrupted() {
    let tick = |at: u64| format!("{at} enter tick, {} sample a leaf, {} exit\n", at + 1, at + 2);
    let ticks: String = (1..=5).map(|n| tick(n * 1000)).collect();
    let all = latency(&format!("0 preempt a, 10 wake b, {ticks} 6000 block b"));
    let causes = &all["tasks"][0]["worst"]["causes"];
    assert_eq!(briefs(causes, "name ns samples"), ["a 5980 5", "tick 10 0"]);
}

#[test]
fn a_missed_deadline_is_followed_through_the_lock_to_the_function() {
    let all = latency(INVERSION);
    assert_eq!(briefs(&all["spans"], "name count met missed worst_ns"), ["frame 1 0 1 9500"]);
    assert_eq!(
        briefs(&all["spans"][0]["worst"]["causes"], "name ns function"),
        ["mid 6000 leaf", "low 2990 f", "high 500 -", "tick 10 -"]
    );
    let members = "kind subject cause/name cause/function";
    assert_eq!(brief(&all["findings"][0], members), "missed_deadline frame mid leaf");
}

#[test]
fn a_span_that_spins_for_a_lock_is_late_because_of_the_holder() {
    let all = latency(
        "@0 0 preempt a, @1 0 preempt b, @1 0 take L, @0 10 begin job 100, @0 30 wait L
        @0 500 sample a f, @1 500 sample b leaf, @1 930 give L, @0 940 take L, @0 950 end job",
    );
    let causes = &all["spans"][0]["worst"]["causes"];
    assert_eq!(briefs(causes, "name ns function"), ["b 900 leaf", "a 40 -"]);
}

#[test]
fn a_spans_usual_work_is_not_blamed_for_what_came_on_top() {
    let all = latency(
        "0 preempt a, 0 begin job 7000, 6000 end job, 10000 begin job 7000, 11000 sample a f
        12000 preempt b, 13000 sample b leaf, 14000 block a, 18000 end job",
    );
    let causes = &all["spans"][0]["worst"]["causes"];
    assert_eq!(briefs(causes, "name ns usual_ns function"), ["b 2000 0 leaf", "a 6000 6000 f"]);
}

#[test]
fn what_ran_while_a_span_slept_is_not_blamed_unless_it_was_waited_for() {
    let script =
        "0 preempt a, 0 begin job 100, 10 wait time mid main, 10 block b, 500 sample b leaf
        900 wake a, 900 preempt a, 910 end job";
    let first = |script: &str| {
        brief(
            &latency(script)["spans"][0]["worst"]["causes"][0],
            "name ns blocked_on stack/0/function",
        )
    };
    assert_eq!(first(script), "a 890 [time] mid");
    assert_eq!(first(&script.replace("wait time", "wait queue")), "b 890 - leaf");
}

#[test]
fn spans_nest_overlap_and_pass_from_an_interrupt_to_a_task() {
    let lengths = |script| briefs(&latency(script)["spans"], "count cut min_ns worst_ns");
    assert_eq!(lengths("0 preempt a, 0 begin s, 10 begin s, 15 end s, 100 end s"), ["2 0 5 100"]);
    let on_two =
        "@0 0 preempt a, @1 0 preempt b, @0 0 begin s, @1 10 begin s, @1 15 end s, @0 90 end s";
    assert_eq!(lengths(on_two), ["2 0 5 90"]);
    let queued = "0 preempt a, 0 enter rx, 0 begin s, 1 exit, 10 enter rx, 10 begin s, 11 exit
        50 end s, 70 end s";
    assert_eq!(lengths(queued), ["2 0 50 60"]);
    // The first end of `a` is of a span that began before the events did.
    let begun_before = "@0 0 preempt a, @1 0 preempt b, @1 10 begin s, @0 12 end s, @0 20 begin s
        @1 110 end s, @0 120 end s";
    assert_eq!(lengths(begun_before), ["2 0 100 100"]);
}

#[test]
fn an_open_span_has_missed_its_deadline_only_once_that_has_passed() {
    let all = latency("0 preempt a, 0 begin late 500, 0 begin early 5000, 1000 mark end");
    let members = "name count cut met missed median_ns";
    assert_eq!(briefs(&all["spans"], members), ["late 0 1 0 1 -", "early 0 1 0 0 -"]);
    assert_eq!(briefs(&all["findings"], "subject"), ["late"]);
    assert!(brief(&all, "findings/0/text").contains("had not ended after 1.00 ms"));
}

#[test]
fn the_instance_that_is_explained_is_the_one_that_missed_its_deadline() {
    let all = latency("0 running a, 0 begin s 9000, 8000 end s, 10000 begin s 100, 10300 end s");
    assert_eq!(brief(&all["spans"][0], "worst_ns worst/ns worst/deadline_ns"), "8000 300 100");
}

#[test]
fn without_switches_a_span_is_explained_by_its_samples() {
    let all = latency("0 sample a main, 10 begin s 100, 200 sample b leaf main, 500 end s");
    assert_eq!(
        brief(&all["spans"][0]["worst"]["causes"][0], "kind ns function"),
        "unknown 490 leaf"
    );
}
