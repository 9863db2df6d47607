//! Which file holds the names, and whether it is the right one.

use prof_user::capture::{
    ANCHOR_SYMBOL, Anchor, CodeHash, End, Header, Mapping, Record, Segment, Space,
};

use super::workshop::{NATIVE, RISCV, THUMB, Workshop};
use crate::capture::{astral, in_kernel, in_user, native, of, sample, segment, task};
use crate::desk::Desk;
use crate::program::{KERNEL, REBUILT};
use crate::tiny_elf::pack;

const SOURCE: &str = r#"
    void kernel_prof_anchor(void) {}
    INLINE void inner(void) { AT(inner); }
    APART void leaf(void) { inner(); }
    APART void middle(void) { leaf(); AT(middle); }
    void start(void) { middle(); AT(start); }
"#;

/// A header that places this file, and has nothing to compare it with.
fn header(shop: &Workshop, file: &str, bias: u64) -> Header {
    let address = shop.address(file, ANCHOR_SYMBOL) + bias;
    Header { anchor: Some(Anchor { symbol: ANCHOR_SYMBOL.into(), address }), ..Header::default() }
}

fn capture(header: &Header, segment: Segment<'_>) -> Vec<u8> {
    native(header, |capture| _ = capture.add(1, sample(&[segment])))
}

#[test]
fn a_debug_only_file_finds_its_code_or_says_that_callers_are_missing() {
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    let flags = "-g -fno-omit-frame-pointer -momit-leaf-frame-pointer -Wl,--build-id";
    shop.build(NATIVE, &format!("{flags} a.c -o fw.elf"));
    // `leaf` has no frame record, so the chain skips `middle`.
    let [inner, middle, start] =
        ["at_inner", "at_middle", "at_start"].map(|at| shop.address("fw.elf", at));
    let chain = [inner, start];
    let walk = Segment {
        hints: [Some(middle), None],
        end: End::Complete,
        ..Segment::plain(Space::Kernel, &chain)
    };
    shop.write("capture", capture(&header(&shop, "fw.elf", 0), walk));
    shop.succeed("objcopy --only-keep-debug fw.elf fw.sym; cp fw.sym alone; strip fw.elf");
    for files in ["fw.sym", "alone --elf fw.elf", "fw.elf --elf alone"] {
        let folded = shop.fold(&format!("--elf {files}"));
        assert_eq!(folded.stdout, "start;middle;leaf;inner 1\n", "with {files}");
        assert!(!folded.stderr.contains("no code") && !folded.stderr.contains("no use"));
    }
    shop.fold("--elf alone").says(&["alone has no code", "callers"]);
}

#[test]
fn a_debug_link_is_followed_unless_it_is_of_another_build() {
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    shop.build(THUMB, "-g a.c -o fw")
        .build(THUMB, "-g -O1 a.c -o other")
        .sample("fw", &["at_inner"]);
    shop.succeed(
        "alias objcopy=arm-none-eabi-objcopy
        objcopy --only-keep-debug fw fw.dbg && objcopy --add-gnu-debuglink=fw.dbg -g fw &&
        objcopy --strip-all fw bare",
    );
    for moved in ["true", "mkdir .debug; mv fw.dbg .debug"] {
        shop.succeed(moved);
        assert_eq!([shop.stacks("--elf fw"), shop.stacks("--elf bare")], [["leaf;inner 1"]; 2]);
    }
    shop.succeed("mv other .debug/fw.dbg");
    assert_eq!(shop.stacks("--elf fw"), ["leaf 1"]);
    shop.fold("--elf fw").says(&["fw.dbg is not the debug file of this build of fw"]);
    shop.succeed("rm .debug/fw.dbg");
    shop.fail("prof report capture --elf bare", &["stripped", "fw.dbg", "not found"]);
}

#[test]
fn split_dwarf_is_read_where_it_was_built_or_beside_the_image_or_from_a_package() {
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    for version in [5, 4] {
        shop.succeed("rm -rf moved; mkdir moved");
        shop.build(NATIVE, &format!("-gdwarf-{version} -gsplit-dwarf -c a.c"));
        shop.build(NATIVE, "a.o -o moved/fw").sample("moved/fw", &["at_inner"]);
        assert_eq!(shop.stacks("--elf moved/fw"), ["leaf;inner 1"]);
        shop.succeed("mv a.dwo moved");
        assert_eq!(shop.stacks("--elf moved/fw"), ["leaf;inner 1"]);
    }
    shop.succeed("dwp moved/a.dwo -o package; rm moved/a.dwo");
    assert_eq!(shop.stacks("--elf moved/fw"), ["leaf 1"]);
    shop.fold("--elf moved/fw").says(&["inlined functions are missing", "a.dwo"]);
    shop.succeed("mv package moved/fw.dwp");
    assert_eq!(shop.stacks("--elf moved/fw"), ["leaf;inner 1"]);
}

#[test]
fn a_second_image_is_used_where_it_was_linked_and_another_build_is_named_as_unused() {
    let rom = "void start(void) {} void rom_copy(void) { AT(rom); }";
    let shop = Workshop::new(&[("a.c", SOURCE), ("rom.c", rom)]);
    shop.build(THUMB, "a.c -o fw").build(THUMB, "rom.c -o old");
    shop.build(THUMB, "rom.c -Wl,-Ttext=0x100000 -o rom");
    let stack = [shop.address("rom", "at_rom"), shop.address("fw", "at_start") + 1];
    for space in [Space::Kernel, Space::User] {
        shop.write(
            "capture",
            native(&header(&shop, "fw", 0), |capture| {
                let task = task(1, "idle");
                capture
                    .record(Record::Task(&task))
                    .add(1, of(&task, sample(&[segment(space, &stack)])));
            }),
        );
        let folded = shop.fold("--elf old --elf rom --elf fw");
        assert_eq!(folded.stdout, "start;rom_copy 1\n");
        folded.says(&["old was of no use"]);
        assert_eq!(folded.stderr.matches("no use").count(), 1);
    }
}

#[test]
fn a_relocatable_module_has_names_and_lines_at_its_base() {
    const BASE: u64 = 0xA000_0000;
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    for compiler in [NATIVE, THUMB, RISCV] {
        // The linker lays the same sections out in the same order, which gives the true addresses.
        shop.write("link.ld", format!("SECTIONS {{ .text {BASE} : {{ *(.text*) }} }}"));
        shop.build(compiler, "-g -ffunction-sections -c a.c -o module.ko");
        shop.build(compiler, "module.ko -Wl,--no-relax,--build-id=none -T link.ld -o loaded");
        shop.sample("loaded", &["at_inner", "at_start"]);
        let placed = format!("--elf module.ko@{BASE:x}");
        assert_eq!(shop.stacks(&placed), ["leaf;inner 1", "start 2"], "{compiler}");
        let lines = shop.succeed(&format!("prof report capture {placed} --by line --csv")).stdout;
        assert!(lines.contains("a.c:3") && lines.contains("a.c:6"), "{compiler}: {lines}");
        shop.fold("--elf module.ko").says(&["module.ko was of no use", "module.ko@BASE"]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_pe_kernel_is_read_wherever_it_was_loaded() {
    const BIAS: u64 = 0x7E00_0000;
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    shop.build(NATIVE, "-g a.c -o fw");
    shop.succeed(
        "objcopy -O pei-x86-64 --long-section-names enable fw fw.efi; strip fw.efi -o bare.efi",
    );
    // COFF has no sizes to show that the marks lie inside functions.
    shop.succeed("objcopy --long-section-names enable -w -N 'at_*' fw.efi");
    let stack = ["at_inner", "at_middle"].map(|mark| shop.address("fw", mark) + BIAS);
    shop.write("capture", capture(&header(&shop, "fw", BIAS), segment(Space::Kernel, &stack)));
    assert_eq!(shop.stacks("--elf fw.efi"), ["middle;leaf;inner 1"]);
    shop.fail("prof report capture --elf bare.efi", &["PE file", "PDB", "/debug:dwarf"]);
}

#[test]
fn flash_between_sections_may_be_erased_or_zero_but_the_code_must_be_the_same() {
    const FAR: &str = r#"int counter = 7; __attribute__((section(".far"))) void far(void) {}"#;
    let shop = Workshop::new(&[("a.c", SOURCE), ("b.c", FAR)]);
    // The first gap lies inside a segment. The second does not, and has the image of .data in it.
    for (data, far) in [("", "ALIGN(256)"), ("AT(0x2000)", "0x30000")] {
        let script = format!(
            "SECTIONS {{ .text 0x1000 : {{ *(.text*) }} .far {far} : AT(ADDR(.far)) {{ *(.far) }} \
             .data 0x20000000 : {data} {{ *(.data*) }} .bss : {{ *(.bss*) }} }}"
        );
        shop.write("link.ld", script);
        shop.build(THUMB, "a.c b.c -T link.ld -o fw");
        let (stack, end) = ([shop.address("fw", "at_inner")], shop.address("fw", "far") + 2);
        let only = if data.is_empty() { "-R .data" } else { "" };
        let record = |fill: u8, change: u8| {
            shop.succeed(&format!(
                "arm-none-eabi-objcopy -O binary {only} --gap-fill {fill} fw flash"
            ));
            let (mut flash, mut crc) = (shop.read("flash"), flate2::Crc::new());
            flash[0] ^= change;
            crc.update(&flash[..(end - 0x1000) as usize]);
            let code = Some(CodeHash { range: 0x1000..end, crc32: crc.sum() });
            let header = Header { code, ..header(&shop, "fw", 0) };
            shop.write("capture", capture(&header, segment(Space::Kernel, &stack)));
        };
        for fill in [0x00, 0xFF] {
            record(fill, 0);
            let folded = shop.fold("--elf fw");
            assert_eq!(folded.stdout, "leaf 1\n");
            assert!(!folded.stderr.contains("unverified"), "{fill:#x} up to {far}");
        }
        record(0xFF, 1);
        match data {
            "" => shop.fail("prof report capture --elf fw", &["not the kernel", "checksum"]),
            _ => shop.fold("--elf fw").says(&["unverified"]),
        }
    }
}

#[test]
fn a_checksum_that_comes_with_a_later_header_holds_for_the_whole_run() {
    let task = task(1, "early");
    let desk = Desk::new(&native(&Header { code: None, ..KERNEL.header(0) }, |capture| {
        capture.record(Record::Task(&task)).add(1, of(&task, in_kernel(&["leaf"])));
        capture.record(Record::Header(&KERNEL.header(0))).add(1, of(&task, in_kernel(&["leaf"])));
    }));
    let folded = desk.succeed("prof export -f folded capture --elf kernel.elf --task-names");
    assert_eq!(folded.stdout, "early;leaf 2\n");
    assert!(!folded.stderr.contains("unverified"));
    REBUILT.install(&desk, "new.elf");
    desk.fail("prof report capture --elf new.elf", &["not the kernel", "checksum"]);
    let dumped = desk.run("prof dump capture --elf new.elf");
    assert_eq!((dumped.status, dumped.stdout.as_str()), (Some(1), ""));
}

#[test]
fn a_program_without_a_build_id_is_named_when_it_was_rebuilt() {
    let shop = Workshop::new(&[("a.c", SOURCE), ("root/bin/.keep", "")]);
    shop.build(NATIVE, "-Wl,--build-id=none a.c -o root/bin/app");
    let stack = ["at_inner", "at_middle", "at_start"].map(|at| shop.address("root/bin/app", at));
    let start = stack[0] & !0xFFF;
    let (range, path) = (start..start + 0x1000, "/bin/app".to_owned());
    let mapping = Mapping {
        space: Some(1),
        range,
        offset: Some(start - 0x40_0000),
        path,
        ..Mapping::default()
    };
    let mapped = native(&Header::default(), |capture| {
        let task = task(1, "app");
        capture.record(Record::Task(&task)).record(Record::Mapping(&mapping));
        capture.add(1, of(&task, in_user(&stack)));
    });
    let unmapped = astral(&stack);
    let runs = [(mapped, "--root root"), (unmapped, "--elf root/bin/app")];
    for (capture, files) in &runs {
        shop.write("capture", capture);
        assert_eq!(shop.stacks(files), ["start;middle;leaf 1"]);
        shop.fold(files).says(&["root/bin/app is the build that was recorded is unverified"]);
    }
    shop.write("a.c", SOURCE.replace("inner();", &"sink++;".repeat(20)));
    shop.build(NATIVE, "-Wl,--build-id=none a.c -o root/bin/app");
    for (capture, files) in &runs {
        shop.write("capture", capture);
        shop.fold(files)
            .says(&["root/bin/app seems not to be the build", "2 of 2 return addresses"]);
    }
}

#[test]
fn liteos_s_main_program_resolves_from_offsets_and_from_absolute_addresses() {
    let shop = Workshop::new(&[("a.c", SOURCE), ("root/bin/.keep", "")]);
    for (flags, linked) in [("-fpie -pie", 0), ("-Wl,-Ttext-segment=0x2000000", 0x200_0000)] {
        shop.build("arm-none-eabi-gcc -march=armv7-a", &format!("{flags} a.c -o root/bin/app"));
        let offset = shop.address("root/bin/app", "at_inner") - linked;
        for address in [offset, 0x200_0000 + offset] {
            let header = pack(&[0xEFEF_EF00, 1, 20, 0x20, 0].map(|word| (word, 4)));
            let sample = [&pack(&[(address, 4), (8, 4)])[..], b"/bin/app"].concat();
            shop.write("capture", [header, sample.repeat(9)].concat());
            assert_eq!(shop.stacks("--root root"), ["leaf 9"], "{flags}, at {address:#x}");
        }
    }
}
