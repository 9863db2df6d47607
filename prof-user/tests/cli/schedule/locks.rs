//! Holders, waiters and inversions.

use super::script::{INVERSION, brief, briefs, desk, named, waits};
use crate::program::KERNEL;

const HOLDERS: &str = "name holds held_ns kept_waiting_ns";

fn holders(script: &str) -> Vec<String> {
    briefs(&named(&waits(script)["locks"], "L")["holders"], HOLDERS)
}

#[test]
fn waiting_is_split_between_those_who_held_the_lock_meanwhile() {
    let all = waits(
        "@0 0 preempt a, @1 0 preempt b, @2 0 preempt c, @3 0 preempt d
        @0 0 take L, @1 100 wait L, @2 200 wait L, @0 300 sample a leaf main, @0 500 give L
        @1 510 take L, @1 550 sample b f main, @2 555 sample c mid main, @1 610 give L
        @2 610 take L, @2 620 give L
        @3 1000 take L, @3 9000 give L",
    );
    let lock = &all["locks"][0];
    assert_eq!(
        brief(lock, "waits waited_ns longest_wait_ns unheld_wait_ns holds"),
        "2 820 410 20 4"
    );
    assert_eq!(
        briefs(&lock["holders"], &format!("{HOLDERS} kept_waiting_percent function")),
        ["a 1 500 700 87.5 leaf", "b 1 100 100 12.5 f", "d 1 8000 0 0.0 -", "c 1 10 0 0.0 -"]
    );
}

#[test]
fn a_recursive_lock_is_held_from_the_first_acquire_to_the_last_release() {
    assert_eq!(holders("0 preempt a, 10 take L, 20 take L, 30 give L, 50 give L"), ["a 1 40 0"]);
}

#[test]
fn a_lock_that_was_held_at_the_start_is_its_releasers() {
    let script = "0 running b, 100 wait L, 110 block a, 400 give L, 400 wake b, 410 preempt b
        420 take L, 430 give L";
    assert_eq!(holders(script), ["a 1 300 300", "b 1 10 0"]);
}

#[test]
fn a_lock_may_be_released_by_another_task_handed_over_or_taken_in_an_interrupt() {
    assert_eq!(holders("0 preempt a, 10 take L, 20 block b, 50 give L, 90 mark x"), ["a 1 40 0"]);
    // The old holder reports its release only after the new one has the lock.
    let late = "@0 0 preempt a, @1 0 preempt b, @0 10 take L, @1 20 wait L, @1 50 take L
        @0 51 give L, @1 150 give L";
    assert_eq!(holders(late), ["a 1 40 30", "b 1 100 0"]);
    let in_handler = "@0 0 preempt a, @1 0 preempt b, @0 10 enter disk, @0 20 take L, @1 30 wait L
        @0 70 give L, @1 70 take L, @1 75 give L, @0 80 exit";
    assert_eq!(holders(in_handler), ["disk 1 50 40", "b 1 5 0"]);
}

#[test]
fn a_wait_that_timed_out_or_ended_in_silence_does_not_last_until_the_next_acquire() {
    let timed_out = "0 preempt a, 0 take L, 10 preempt b, 20 wait L, 20 block a, 120 irq-wake b
        120 preempt b, 200 yield a, 500 give L, 510 yield b, 900 take L, 910 give L";
    assert_eq!(briefs(&waits(timed_out)["locks"], "waits waited_ns"), ["1 100"]);
    let gave_up = "0 preempt a, 10 wait L, 20 mark gave-up, 900 take L, 910 give L";
    assert_eq!(briefs(&waits(gave_up)["locks"], "waits waited_ns"), ["0 0"]);
}

#[test]
fn a_sleep_keeps_its_object_through_a_spin_on_the_way() {
    let script =
        "0 preempt a, 10 wait disk, 11 wait L, 15 take L, 16 give L, 20 block b, 90 wake a";
    let all = waits(script);
    assert_eq!(briefs(&named(&all["tasks"], "a")["blocked"], "object ns"), ["disk 70"]);
    assert_eq!(briefs(&all["locks"], "name waited_ns"), ["L 4"]);
}

#[test]
fn a_deadlock_shows_as_waits_that_never_end() {
    let all = waits(
        "@0 0 preempt a, @1 0 preempt b, @0 10 take L, @1 10 take M, @0 20 wait M, @1 30 wait L
        @1 30 block idle, @1 1000 mark end",
    );
    assert_eq!(briefs(&all["locks"], "name waited_ns holders/0/name"), ["M 980 b", "L 970 a"]);
}

#[test]
fn a_semaphore_that_signals_has_no_holder() {
    let round = |at: u64| {
        let [woken, done] = [at + 500, at + 600];
        format!(
            ", {at} wait S, {at} block idle, {woken} enter disk, {woken} give S, {woken} wake a
            {woken} exit, {woken} preempt a, {done} take S"
        )
    };
    let all = waits(&format!("0 preempt a {} {}", round(100), round(1000)));
    assert_eq!(briefs(&all["locks"], "name"), [""; 0]);
    assert_eq!(briefs(&all["tasks"][0]["blocked"], "object ns wakers/0/name"), ["S 1000 disk"]);
}

#[test]
fn a_name_that_comes_late_holds_for_the_earlier_events_too() {
    assert_eq!(holders("0 preempt a, 10 take ?L, 30 give L"), ["a 1 20 0"]);
}

#[test]
fn a_lock_without_a_name_has_that_of_its_static() {
    let disk = KERNEL.symbol("disk");
    let ids = [disk.start, disk.start + 8, disk.end + 64, KERNEL.symbol("leaf").start];
    let steps = ids.map(|id| format!("0 take {id:#x}")).join(",");
    let names = briefs(&waits(&format!("{steps}, 10 mark end"))["locks"], "name");
    assert_eq!(names, ["disk", "disk+0x8", &format!("{:#x}", ids[2]), &format!("{:#x}", ids[3])]);
}

#[test]
fn without_switches_locks_are_measured_and_no_task_is_blamed_wrongly() {
    let script = "0 running a, 0 sample a main, 10 take L, 20 sample b leaf main, 40 give L";
    let all = waits(script);
    assert_eq!(brief(&all, "has_switches tasks"), "false []");
    let members = "name held_ns function";
    assert_eq!(briefs(&all["locks"][0]["holders"], members), ["[unknown task] 30 leaf"]);
    let alone = waits(&script.replace("sample b", "sample a"));
    assert_eq!(briefs(&alone["locks"][0]["holders"], members), ["a 30 leaf"]);
    assert!(desk(script).succeed("prof waits capture").stdout.contains("reports no switches"));
}

#[test]
fn an_inversion_is_named_with_the_task_and_the_function_to_blame() {
    let all = waits(INVERSION);
    let members = "lock waiter/name holder/name count ns worst/waited_ns worst/at_seconds";
    assert_eq!(briefs(&all["inversions"], members), ["bus high low 1 6000 9000 0.0011"]);
    let members = "name ns samples function line stack/1/function";
    assert_eq!(briefs(&all["inversions"][0]["causes"], members), ["mid 6000 4 leaf 16 mid"]);
    assert_eq!(brief(&all, "findings/0/kind findings/0/cause/function"), "inversion leaf");
    let of_mid = desk(INVERSION).json("prof waits capture --comm mid --json");
    assert_eq!(brief(&of_mid, "inversions"), "[]");
    let of_high = desk(INVERSION).json("prof waits capture --elf kernel.elf --comm high --json");
    assert_eq!(of_high["inversions"], all["inversions"]);
}

#[test]
fn no_inversion_is_named_without_priorities_or_where_the_scheduler_did_right() {
    let unknown = INVERSION.replace(":1", "").replace(":2", "").replace(":3", "");
    let more_urgent = INVERSION.replace("mid:2", "mid:4");
    let as_urgent = INVERSION.replace("mid:2", "mid:3");
    // The holder is woken while `mid` runs, and comes in with the waiter's priority.
    let inherited = "0 preempt low:1, 10 take L, 20 wait disk, 20 block high:3, 30 wait L
        30 block mid:2, 500 irq-wake low, 520 preempt low:3, 600 give L, 600 wake high
        600 preempt high:3, 610 take L";
    for script in [&unknown, &more_urgent, &as_urgent, inherited] {
        assert_eq!(brief(&waits(script), "inversions findings"), "[] []", "{script}");
    }
    assert_eq!(briefs(&waits(&inherited.replace("low:3", "low:1"))["inversions"], "ns"), ["20"]);
}

#[test]
fn an_inversion_is_found_through_a_chain_of_locks_and_for_the_most_urgent_waiter() {
    let all = waits(
        "0 preempt low:1, 10 take M, 20 preempt link:2, 30 take L, 40 wait M, 40 block other:4
        45 wait L, 45 block high:5, 50 wait L, 50 block mid:3, 1050 block low:1, 1100 give M",
    );
    let members = "lock waiter/name holder/name ns causes/0/name";
    assert_eq!(briefs(&all["inversions"], members), ["L high low 1000 mid"]);
}
