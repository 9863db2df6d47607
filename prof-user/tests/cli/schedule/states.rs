//! Running, ready and blocked.

use super::script::{INVERSION, brief, briefs, desk, latency, named, waits};

const TIMES: &str = "name running_ns ready_ns blocked_ns";

#[test]
fn each_task_has_its_times_and_interrupts_are_nobodys() {
    let all = waits(INVERSION);
    assert_eq!(
        briefs(&all["tasks"], TIMES),
        ["mid 6000 10 2990", "low 4480 6500 0", "high 500 20 9480"]
    );
    let blocked = &named(&all["tasks"], "high")["blocked"];
    assert_eq!(
        briefs(blocked, "object ns count still_blocked_ns"),
        ["bus 8990 1 -", "[time] 490 1 490"]
    );
    assert_eq!(briefs(&blocked[0]["stack"], "function line"), ["unmask 32", "main 51"]);
    assert_eq!(briefs(&blocked[0]["wakers"], "name kind count"), ["low task 1"]);
}

#[test]
fn a_switch_and_a_wait_inside_an_interrupt_are_the_tasks_but_the_time_is_not() {
    let script = "0 preempt a, 100 enter pendsv, 105 wait queue leaf, 110 block b, 120 exit
        200 irq-wake a, 200 enter pendsv, 210 preempt a, 220 exit, 300 mark end";
    let all = waits(script);
    assert_eq!(briefs(&all["tasks"], TIMES), ["a 180 10 90", "b 80 90 0"]);
    let members = "object stack/0/function wakers/0/name wakers/0/kind";
    assert_eq!(briefs(&all["tasks"][0]["blocked"], members), ["queue leaf [interrupt] interrupt"]);
    assert_eq!(briefs(&latency(script)["interrupts"], "name count worst_ns"), ["pendsv 2 20"]);
}

#[test]
fn a_wake_up_may_come_before_the_switch_or_twice() {
    for early in ["50 wake a", "40 wait queue, 50 wake a", "50 wake a, 60 wait queue"] {
        let script = format!("0 preempt a, {early}, 100 block b, 400 block a, 500 mark end");
        assert_eq!(brief(named(&waits(&script)["tasks"], "a"), TIMES), "a 200 300 0", "{early}");
        assert_eq!(briefs(&latency(&script)["tasks"], "name count worst_ns"), ["a 1 300"]);
    }
    let twice = "0 preempt a, 100 block b, 200 wake a, 300 wake a, 400 block a, 500 mark end";
    assert_eq!(briefs(&latency(twice)["tasks"], "name count worst_ns"), ["a 1 200"]);
}

#[test]
fn a_wake_up_of_a_running_task_does_not_cancel_a_later_sleep() {
    let script = "0 preempt a, 50 wake a, 90 wait time, 100 block b, 900 wake a, 1000 block a";
    assert_eq!(brief(named(&waits(script)["tasks"], "a"), TIMES), "a 100 100 800");
}

#[test]
fn a_sleep_without_a_wake_up_is_blocked_time_and_no_latency() {
    let script = "0 preempt a, 100 wait queue, 100 block b, 150 enter tick, 160 exit, 400 block a";
    let blocked = named(&waits(script)["tasks"], "a")["blocked"].clone();
    assert_eq!(briefs(&blocked, "object ns wakers"), ["queue 300 []"]);
    assert_eq!(briefs(&latency(script)["tasks"], "name"), [""; 0]);
}

#[test]
fn a_reused_id_is_another_task_and_an_unannounced_one_is_whoever_has_it() {
    let script = "0 preempt job#1, 100 die shell, 150 wake job#2, 200 block job#2, 230 block shell
        300 wake ?job, 350 block job#2, 400 mark end";
    let tasks = briefs(&waits(script)["tasks"], TIMES);
    assert_eq!(tasks, ["shell 220 0 80", "job#1 100 0 0", "job#2 80 100 70"]);
}

#[test]
fn cpus_are_merged_by_time_and_share_an_idle_task() {
    let script = "@0 0 preempt a, @1 0 preempt idle, @0 100 block idle, @1 200 enter disk
        @1 210 wake a, @1 220 exit, @1 250 preempt a, @1 400 mark end, @0 400 mark end";
    assert_eq!(briefs(&waits(script)["tasks"], TIMES), ["a 250 40 110"]);
    let worst = latency(script)["tasks"][0]["worst"].clone();
    assert_eq!(brief(&worst, "ns cpu"), "40 1");
    assert_eq!(briefs(&worst["causes"], "name ns"), ["[idle] 30", "disk 10"]);
    let on_one = desk(script).json("prof waits capture --cpu 1 --json");
    assert_eq!(briefs(&on_one["tasks"], TIMES), ["a 150 40 0"]);
}

#[test]
fn a_task_that_hogs_the_cpu_to_the_end_is_timed_to_the_last_sample() {
    let script = "0 preempt hog, 0 sample hog leaf, 10 wake starved, 9010 sample hog leaf";
    let all = latency(script);
    assert_eq!(
        brief(&all["tasks"][0], "name count cut worst_ns worst/is_whole"),
        "starved 0 1 9000 false"
    );
    assert!(brief(&all, "findings/0/text").starts_with("starved had not yet run 9.00 ms after"));
}

#[test]
fn a_handler_that_never_reports_its_exit_is_pointed_out() {
    let steps: String = (1..100).map(|time| format!(", {time} enter timer")).collect();
    let ran = desk(&format!("0 preempt a {steps}")).succeed("prof waits capture");
    ran.says(&["timer is entered and never left"]);
}
