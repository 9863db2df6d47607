//! Dumps of a real profiler's memory, `prof last`, and times that count from the end.

use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernel_prof::{Config, Kernel, Profiler, RawMemory, Registers, Sizes, Space, Task, Window};
use prof_user::binary::symbols::Image;
use serde_json::Value;

use crate::capture::{in_kernel, kernel_profile, native};
use crate::desk::Desk;
use crate::program::{KERNEL, REBUILT};

/// A machine that runs [`KERNEL`], moved so that its anchor is this program's.
struct Machine {
    code: Window,
    clock_hz: u64,
    cpu_and_task: AtomicU64,
    milliseconds: AtomicU64,
}

impl Kernel for Machine {
    fn window(&self, address: usize, _: Space) -> Option<Window> {
        // SAFETY: the only addresses are those of the frames that `crashed` has laid out.
        Some(unsafe { Window::new(address..address + 16) })
    }
    fn code(&self) -> Option<Window> {
        Some(self.code)
    }
    fn cpu(&self) -> usize {
        self.cpu_and_task.load(Relaxed) as usize
    }
    fn task(&self) -> Task {
        Task::new(self.cpu_and_task.load(Relaxed) + 1)
    }
    fn now(&self) -> u64 {
        self.milliseconds.load(Relaxed)
    }
    fn clock_hz(&self) -> u64 {
        self.clock_hz
    }
}

/// The address and the memory of a flight recorder. For 100 ms CPU 1 has been in `f`, and CPU 0 in
/// `mid`, but for its last three ticks in `leaf`.
pub fn crashed(clock_hz: u64) -> (u64, Vec<u8>) {
    let anchor = KERNEL.symbol("kernel_prof_anchor").start;
    let bias = (kernel_prof::format::anchor() as u64).wrapping_sub(anchor);
    let text = KERNEL.header(0).code.unwrap().range;
    let bytes = Image::open(Path::new(&KERNEL.path)).unwrap().bytes_from(text.start).unwrap();
    let start = text.start.wrapping_add(bias) as usize;
    let copy = &mut bytemuck::cast_slice_mut(vec![0_u64; bytes.len()].leak())[start % 8..];
    copy[..bytes.len()].copy_from_slice(bytes);
    // SAFETY: the copy is leaked, and has the code and then zeroes. Less is too short to probe.
    let code = unsafe { Window::mapped(start..start + 256, copy.as_ptr()) };

    let mut sizes = Sizes::new(2, 256);
    sizes.tasks = 2;
    let buffer: *mut [MaybeUninit<u8>] = vec![MaybeUninit::new(0); sizes.bytes().unwrap()].leak();
    let (cpu_and_task, milliseconds) = Default::default();
    let machine = Machine { code, clock_hz, cpu_and_task, milliseconds };
    // SAFETY: the buffer was leaked, so it is ours.
    let memory = RawMemory::new(unsafe { &mut *buffer }, sizes).unwrap();
    let profiler = Profiler::with_memory(machine, memory);
    profiler.task_named(Task::new(1), b"sensor");
    profiler.task_named(Task::new(2), b"logger\x1b[2J");
    profiler.start_overwriting(&Config::timed(1000)).unwrap();
    for tick in 0..200 {
        let functions: &[&str] = match (tick % 2, tick / 2) {
            (1, _) => &["f", "main"],
            (_, 97..) => &["leaf", "mid", "main"],
            _ => &["mid", "main"],
        };
        let stack: Vec<usize> =
            KERNEL.stack(functions, 0).iter().map(|at| at.wrapping_add(bias) as usize).collect();
        let mut frames = vec![[0; 2]; stack.len()];
        for depth in 1..stack.len() {
            frames[depth] = [
                frames.get(depth + 1).map_or(0, |outer| outer.as_ptr().expose_provenance()),
                stack[depth],
            ];
        }
        profiler.kernel().cpu_and_task.store(tick % 2, Relaxed);
        profiler.kernel().milliseconds.store(tick / 2, Relaxed);
        let [sp, fp] = [0, 1].map(|depth| frames[depth].as_ptr().expose_provenance());
        profiler.tick(&Registers::new(stack[0], sp, fp));
    }
    // SAFETY: it is filled in, and the profiler is not used again.
    (buffer.addr() as u64, unsafe { &*(buffer as *const [u8]) }.to_vec())
}

/// An ELF core with these pieces of physical memory.
fn core(pieces: &[(u64, &[u8])]) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x3e\0\x01\0\0\0".to_vec();
    file.extend([0, 64, 0].map(u64::to_le_bytes).concat());
    file.extend([0, 0, 64, 56, pieces.len() as u16, 64, 0, 0].map(u16::to_le_bytes).concat());
    let mut offset = 64 + 56 * pieces.len() as u64;
    for (address, bytes) in pieces {
        let size = bytes.len() as u64;
        file.extend([1, offset, 0, *address, size, size, 0].map(u64::to_le_bytes).concat());
        offset += size;
    }
    file.extend(pieces.iter().flat_map(|(_, bytes)| *bytes));
    file
}

#[test]
fn last_shows_each_cpu_and_task_with_the_newest_last() {
    let desk = Desk::new(&crashed(1000).1);
    let ran = desk.succeed("prof last capture --elf kernel.elf");
    let rows: Vec<String> = ran
        .stdout
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let cpu = &rows[rows.iter().position(|row| row == "CPU 0").expect(&ran.stdout)..];
    assert!(cpu[2].starts_with("-3.000 ms") && cpu[2].ends_with("sensor main > mid"), "{cpu:?}");
    assert_eq!(cpu[3], "0.000 ms 3 sensor main > mid > leaf");
    assert_eq!(cpu[5..7], ["CPU 0's last sample, innermost first", "leaf program.c:16"]);
    assert!(rows.contains(&r"0.000 ms 1 logger\u{1b}[2J main > f".to_owned()), "{rows:?}");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);

    let json =
        desk.succeed("cat capture | prof last - --elf kernel.elf --json -n 1 --cpu 0").stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    let [moment] = &json["cpus"][0]["moments"].as_array().unwrap()[..] else { panic!("{json}") };
    assert_eq!((&moment["ticks"], &moment["before_end_ns"]), (&3.into(), &0.into()));
    assert_eq!(
        (&moment["task"], &moment["stack"][2]["function"]),
        (&"sensor".into(), &"main".into())
    );
}

#[test]
fn last_keeps_the_order_without_a_clock_and_stays_within_100_columns() {
    let desk = Desk::new(&crashed(0).1);
    let ran = desk.succeed("prof last capture --elf kernel.elf --cpu 0");
    let rows: Vec<&str> = ran.stdout.lines().filter(|row| row.contains("sensor")).collect();
    assert!(rows.len() == 2 && rows[1].ends_with("3  sensor  main > mid > leaf"), "{rows:?}");
    assert!(
        ran.stdout.contains("with no times") && !ran.stderr.contains("warning"),
        "{}",
        ran.stderr
    );
    desk.fail("prof last capture --time -1ms..", &["clock"]);

    let deep: Vec<&str> = ["leaf"].into_iter().chain(["cpp", "rust"].repeat(20)).collect();
    let desk = Desk::new(&kernel_profile(&[(1, &deep)]));
    let text = desk.succeed("prof last capture --elf kernel.elf").stdout;
    assert!(text.lines().all(|row| row.len() <= 100) && text.contains("... > "), "{text}");
}

#[test]
fn a_dump_is_found_by_its_content_wherever_it_lies() {
    let (_, memory) = crashed(1000);
    let desk = Desk::new(&memory);
    let expected = desk.succeed("prof export -f folded capture --elf kernel.elf").stdout;
    assert!(expected.contains("main;mid;leaf 3\n"), "{expected}");
    // Firmware's constants look like the native stream.
    desk.write("ram", [b"~prof:kprof", &vec![0; 3 << 20][..], &memory, &[0xC0; 99]].concat());
    let (first, second) = memory.split_at(1000);
    desk.write("core", core(&[(0x9000 + 1000, second), (0, &[7; 64]), (0x9000, first)]));
    for input in ["ram", "core", "- <ram", "- <core"] {
        let line = format!("prof export -f folded --elf kernel.elf {input}");
        assert_eq!(desk.succeed(&line).stdout, expected);
    }
    assert_eq!(desk.succeed("cat ram | prof export -f folded --elf kernel.elf -").stdout, expected);
    desk.succeed("prof export -f native core -o again");
    assert_eq!(desk.succeed("prof export -f folded --elf kernel.elf again").stdout, expected);
    assert!(desk.succeed("prof info ram").stdout.contains("memory"));

    desk.write("empty", core(&[(0, &[0; 4096])]));
    desk.fail("prof last empty", &["holds no profiler", "dump all of RAM"]);
    desk.write("cut", &desk.read("core")[..100]);
    desk.fail("prof report cut", &["headers are damaged"]);
}

#[test]
fn a_dump_that_misses_the_profiler_is_not_taken_for_another_format() {
    // Zeroes, a stack's fill, and a few words that would pass for Astral's records.
    let record = [&[1][..], &0x2000_1000_u64.to_le_bytes()].concat();
    let memory = [&record.repeat(5)[..], &[0; 2000], &[0xA5; 2000]].concat();
    for bytes in [memory.clone(), [&[0xA5; 99], &memory[..]].concat()] {
        Desk::new(&bytes).fail("prof last capture", &["0 samples", "a dump must hold"]);
    }
    let ran = Desk::new(&crashed(1000).1[100..]).run("prof last capture");
    ran.says(&["damage at byte 0: ", "CPU 0's ring"]);
    Desk::new(&[]).fail("prof last gdb:localhost:1234", &["only prof recv"]);
    Desk::new(&crashed(1000).1).fail("prof waits capture", &["a dump holds no trace events"]);
}

#[test]
fn last_counts_from_the_captures_end_under_a_filter_and_says_what_it_leaves_out() {
    let desk = Desk::new(&crashed(1000).1);
    let text = desk.succeed("prof last capture --elf kernel.elf --cpu 0 --time ..-3500us").stdout;
    assert!(text.contains("-4.000 ms") && !text.contains(" 0.000 ms"), "{text}");
    assert!(text.contains("CPU 0's last sample that passes the filters"), "{text}");
    let text = desk.succeed("prof last capture --elf kernel.elf -n 1").stdout;
    assert!(text.contains("and 1 task seen only before these"), "{text}");
}

#[test]
fn a_dump_of_another_build_is_refused() {
    let desk = Desk::new(&crashed(1000).1);
    REBUILT.install(&desk, "rebuilt.elf");
    for command in ["last", "dump"] {
        let ran = desk.run(&format!("prof {command} capture --elf rebuilt.elf"));
        assert_eq!(ran.status, Some(1));
        ran.says(&["not the kernel that was recorded"]);
    }
}

#[test]
fn dump_names_the_addresses() {
    let desk = Desk::new(&kernel_profile(&[(1, &["leaf", "main"])]));
    let text = desk.succeed("prof dump capture --elf kernel.elf").stdout;
    let leaf = KERNEL.stack(&["leaf"], 0)[0];
    assert!(text.contains(&format!("\n    {leaf:#x} leaf program.c:16\n")), "{text}");
    let csv = desk.succeed("prof dump capture -f csv --elf kernel.elf").stdout;
    assert!(csv.contains(",stack,functions\n") && csv.ends_with(",\"leaf;main\"\n"), "{csv}");
}

#[test]
fn time_counts_back_from_the_last_sample() {
    let desk = Desk::new(&native(&KERNEL.header(0), |capture| {
        capture
            .add(100, in_kernel(&["main"]))
            .add(10, in_kernel(&["mid"]))
            .add(5, in_kernel(&["leaf"]));
    }));
    let folded = |time| {
        desk.succeed(&format!("prof export -f folded capture --elf kernel.elf --time {time}"))
            .stdout
    };
    assert_eq!(folded("-4ms.."), "leaf 5\n");
    assert_eq!(folded("-7ms..-2ms"), "leaf 2\nmid 3\n");
    assert_eq!(folded("98ms..-14ms"), "main 2\n");
    assert_eq!(folded("-9s..1ms"), "main 1\n");
    let sifted = desk.succeed("prof export -f native capture --time -4ms.. | prof dump -f csv");
    assert_eq!(sifted.stdout.lines().count(), 1 + 5);
    for refused in
        ["capture --time -1..-2", "capture capture --time -1..", "- --time -1.. <capture"]
    {
        assert_eq!(desk.run(&format!("prof report {refused}")).status, Some(2), "{refused}");
    }
}

#[test]
fn last_picks_the_run_that_ended_over_the_boot_that_followed() {
    let crash = kernel_profile(&[(3, &["leaf"])]);
    let next = kernel_profile(&[(3000, &["main"])]);
    let desk = Desk::new(&[&crash, &next[..next.len() / 2]].concat());
    let ran = desk.succeed("prof last capture --elf kernel.elf");
    ran.says(&["showing run 1 of 2"]);
    assert!(ran.stdout.contains("leaf") && !ran.stdout.contains("main"), "{}", ran.stdout);
    assert!(desk.succeed("prof last capture --elf kernel.elf --run 2").stdout.contains("main"));
}
