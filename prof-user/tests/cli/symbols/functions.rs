//! Which code is one function, and what it is called.

use super::workshop::{NATIVE, RISCV, THUMB, Workshop};
use crate::capture::astral;

#[test]
fn statics_of_one_name_are_told_apart_and_a_header_s_function_is_one() {
    let driver = |name: &str| {
        format!(
            r#"#include "../common.h"
            APART static void poll(void) {{ AT({name}); }}
            INLINE void wait(void) {{ AT({name}_wait); }}
            void {name}(void) {{ poll(); wait(); shared(); sink++; }}"#
        )
    };
    let shop = Workshop::new(&[
        ("common.h", "APART static void shared(void) { AT(shared); }"),
        ("uart/io.c", &driver("uart")),
        ("spi/io.c", &driver("spi")),
        ("main.c", "APART void poll(void) { AT(global); } void start(void) { poll(); }"),
    ]);
    shop.build(THUMB, "-g uart/io.c spi/io.c main.c -o fw");
    shop.sample(
        "fw",
        &["at_uart", "at_spi", "at_global", "at_shared", "at_uart_wait", "at_spi_wait"],
    );
    let rows = ["poll 3", "poll [spi/io.c] 2", "poll [uart/io.c] 1", "shared 8"];
    let inlined = ["spi;wait [spi/io.c] 6", "uart;wait [uart/io.c] 5"];
    assert_eq!(shop.stacks("--elf fw"), [&rows[..], &inlined].concat());
    assert_eq!(shop.stacks("--elf fw --no-inline")[..4], rows);

    // The name is the same when the others have no samples, so that two captures compare.
    assert_eq!(shop.sample("fw", &["at_spi"]).stacks("--elf fw"), ["poll [spi/io.c] 1"]);

    // Without debug information there is the file's name or, failing that, the address.
    shop.succeed("cp spi/io.c spi/spi.c");
    shop.build(THUMB, "uart/io.c spi/spi.c main.c -o bare").sample("bare", &["at_uart", "at_spi"]);
    assert_eq!(shop.stacks("--elf bare"), ["poll [io.c] 1", "poll [spi.c] 2"]);
    shop.build(THUMB, "-flto -Wl,-u,uart,-u,spi uart/io.c spi/spi.c main.c -o joined");
    let joined = shop.sample("joined", &["at_uart", "at_spi"]).stacks("--elf joined");
    assert!(
        joined.len() == 2 && joined.iter().all(|row| row.starts_with("poll [0x")),
        "{joined:?}"
    );
    shop.sample("bare", &["at_uart", "at_spi"]);
    shop.succeed("arm-none-eabi-nm -n bare | grep -v at_ > map");
    let [uart, spi] = ["at_uart", "at_spi"].map(|mark| shop.address("bare", mark));
    assert_eq!(
        shop.stacks("--elf map"),
        [format!("poll [{uart:#x}] 1"), format!("poll [{spi:#x}] 2")]
    );
}

#[test]
fn overloads_templates_and_lambdas_keep_their_names_when_inlined() {
    const SOURCE: &str = r#"
        namespace dsp {
            struct Frame {};
            INLINE void scale(int) { AT(int); }
            INLINE void scale(const Frame &, unsigned long) { AT(frame); }
            template <typename T> INLINE void twice(T) { if (sizeof(T) == 1) AT(char); else AT(short); }
        }
        namespace { INLINE void both(float) { AT(both); } }
        void (*volatile pointer)(float) = both;
        extern "C" void start() {
            dsp::scale(1), dsp::scale(dsp::Frame(), 2), dsp::twice('c'), dsp::twice(short(1));
            auto first = [](int) __attribute__((always_inline)) { AT(first); };
            auto second = [](int) __attribute__((always_inline)) { AT(second); };
            first(1), second(2), both(3);
        }
    "#;
    let shop = Workshop::new(&[("dsp.cc", SOURCE)]);
    let marks = ["at_int", "at_frame", "at_char", "at_short", "at_first", "at_second", "at_both"];
    for flags in ["-g", "-gdwarf-4", "-g -gsplit-dwarf", "-g -flto -Wl,-u,pointer"] {
        shop.build(THUMB, &format!("{flags} -fno-exceptions dsp.cc -o fw")).sample("fw", &marks);
        let expected = [
            "(anonymous namespace)::both(float) 7",
            "start;(anonymous namespace)::both(float) 7",
            "start;dsp::scale(dsp::Frame const&, unsigned long) 2",
            "start;dsp::scale(int) 1",
            "start;dsp::twice<char>(char) 3",
            "start;dsp::twice<short int>(short) 4",
            "start;start::{lambda#1}::operator()(int) const 5",
            "start;start::{lambda#2}::operator()(int) const 6",
        ];
        assert_eq!(shop.stacks("--elf fw"), expected, "with {flags}");
    }
}

#[test]
fn clones_and_cold_parts_belong_to_their_function() {
    const SOURCE: &str = r#"
        __attribute__((cold)) APART void fail(void) { sink = 0; }
        __attribute__((noinline)) static void shift(int by) { AT(clone); sink <<= by; }
        APART void check(int x) { if (x > 9) { fail(); AT(cold); sink = x; fail(); } AT(hot); }
        void start(void) { shift(3); shift(3); check(sink); }
    "#;
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    for flags in ["-g", ""] {
        shop.build(NATIVE, &format!("{flags} -freorder-blocks-and-partition a.c -o fw"));
        shop.succeed(
            "nm -n fw | grep -v at_ > map; grep shift.constprop map && grep check.cold map",
        );
        shop.sample("fw", &["at_clone", "at_cold", "at_hot"]);
        for file in ["fw", "map"] {
            assert_eq!(shop.stacks(&format!("--elf {file}")), ["check 5", "shift 1"]);
        }
    }
}

#[test]
fn a_function_that_calls_its_split_off_part_is_one_frame_and_recursion_is_two() {
    let shop = Workshop::new(&[(
        "map",
        "00001000 t walk.part.0\n00001100 T walk\n00001200 T start\n00001300 T _etext\n",
    )]);
    let stacks: [&[u64]; 3] =
        [&[0x1004, 0x1104, 0x1204], &[0x1104, 0x1104, 0x1204], &[0x1004, 0x1008, 0x1104, 0x1204]];
    shop.write("capture", stacks.map(astral).concat());
    assert_eq!(shop.stacks("--elf map"), ["start;walk 1", "start;walk;walk 2"]);
}

#[test]
fn of_the_names_at_one_address_the_function_s_own_is_taken() {
    const SOURCE: &str = r#"
        .syntax unified
        .thumb
        .macro function binding, name
            .\binding \name
            .type \name, %function
            \name: nop; nop
            .size \name, 4
        .endm
        .global _stext, __vectors_end, copy_words, __fast_start
        _stext: __vectors_end:
        function weak, start
        __fast_start: copy_words: again: nop; b again

        function weak, Default_Handler
        function local, halt
        function global, DefaultHandler_
        .irp name, SysTick_Handler, USART1_IRQHandler
            .weak \name, Other\name
            .thumb_set \name, Default_Handler
            .thumb_set Other\name, halt
            .global Provided\name
            .thumb_set Provided\name, DefaultHandler_
        .endr
    "#;
    let shop = Workshop::new(&[("start.S", SOURCE)]);
    // An absolute symbol, such as a stack's size, may have a value inside a function.
    shop.build(THUMB, "start.S -Wl,-Ttext=0x400,--defsym,STACK_SIZE=0x402 -o fw");
    shop.succeed("arm-none-eabi-nm -n fw > map");
    shop.write("capture", [0x402, 0x404, 0x408, 0x40C, 0x410].map(|at| astral(&[at])).concat());
    for file in ["fw", "map"] {
        let names = ["DefaultHandler_ 1", "Default_Handler 1", "copy_words 1", "halt 1", "start 1"];
        let folded = shop.fold(&format!("--elf {file}"));
        assert_eq!(folded.stdout.lines().collect::<Vec<_>>(), names, "in {file}");
        assert!(!folded.stderr.contains("stands for"), "{}", folded.stderr);
    }
}

#[test]
fn a_function_goes_on_after_another_inside_it() {
    const SOURCE: &str = ".global start\nstart: nop\ninner: nop\n.size inner, . - inner\n\
                          label: nop\n.size start, . - start\n";
    let shop = Workshop::new(&[("nested.S", SOURCE)]);
    shop.build(THUMB, "nested.S -o fw").sample("fw", &["start", "inner", "label"]);
    assert_eq!(shop.stacks("--elf fw"), ["inner 2", "start 4"]);
}

#[test]
fn merged_functions_are_all_named() {
    const SOURCE: &str = r#"
        #define TWIN(name) __attribute__((noinline)) static void name(void) { sink = sink * 7 + 1; }
        TWIN(mix_left)
        TWIN(mix_right)
        void start(void) { mix_left(); mix_right(); sink++; }
    "#;
    let shop = Workshop::new(&[("a.c", SOURCE)]);
    shop.build(THUMB, "-g a.c -o fw").sample("fw", &["mix_right"]);
    assert_eq!(shop.address("fw", "mix_left"), shop.address("fw", "mix_right"));
    shop.fold("--elf fw").says(&["mix_left also stands for mix_right", "merged"]);
}

#[test]
fn an_address_in_overlays_names_each_function_that_it_may_be() {
    const SOURCE: &str = r#"
        __attribute__((section(".one"))) void load(void) { AT(shared); }
        __attribute__((section(".two"))) void save(void) { sink++; sink++; AT(alone); }
        void start(void) {}
    "#;
    let script = "SECTIONS { .text 0x100 : { *(.text*) } .bss 0x9000 : { *(.bss*) }
        OVERLAY 0x4000 : AT(0x1000) { .one { *(.one) } .two { *(.two) } } }";
    let shop = Workshop::new(&[("a.c", SOURCE), ("link.ld", script)]);
    shop.build(THUMB, "-g a.c -T link.ld -o fw").sample("fw", &["at_shared", "at_alone"]);
    assert_eq!(shop.stacks("--elf fw"), ["load or save 1", "save 2"]);
    shop.fold("--elf fw").says(&["33% of the stacks pass through overlays of fw"]);
}

#[test]
fn discarded_code_lends_real_code_neither_names_nor_lines() {
    let discarded = format!(
        "INLINE void ghost(void) {{ {} }} void unused(void) {{ ghost(); }}",
        "sink++;".repeat(99)
    );
    let used = "void bare(void);\nINLINE void step(void) { AT(step); }\n\
                void start(void) { step(); bare(); }\n";
    let shop = Workshop::new(&[
        ("a.c", &format!("{used}{discarded}")),
        ("b.c", &discarded.replace("unused", "unwanted")),
        ("bare.c", "void bare(void) { AT(bare); }"),
    ]);
    for (compiler, flags, skipped) in [
        (THUMB, "-gdwarf-5", 64),
        (THUMB, "-gdwarf-4", 64),
        (THUMB, "-g -gsplit-dwarf", 64),
        (RISCV, "-g", 64),
        (THUMB, "-g", 0),
    ] {
        let script = format!(
            "SECTIONS {{ .text 0 : {{ . = {skipped}; *(.text.start) *(.text*) }} \
             .bss 0x9000 : {{ *(.*bss*) }} }}"
        );
        shop.write("link.ld", script);
        shop.build(compiler, "-c bare.c");
        let link = "-ffunction-sections -Wl,--gc-sections -T link.ld b.c a.c bare.o -o fw";
        shop.build(compiler, &format!("{flags} {link}")).sample("fw", &["at_step", "at_bare"]);
        let case = format!("{compiler} {flags}, from {skipped}");
        assert_eq!(shop.stacks("--elf fw"), ["bare 2", "start;step 1"], "{case}");
        let lines = shop.json("prof report capture --elf fw --by line --json");
        let line = |row: usize| lines["rows"][row]["name"].as_str().unwrap().rsplit('/').next();
        assert_eq!([line(0), line(1)], [Some("[no source]"), Some("a.c:2")], "{case}");
    }
}

#[test]
fn a_file_that_is_reached_through_dots_is_one_file_and_is_found_inside_the_folder() {
    let shop = Workshop::new(&[
        ("tree/inner/lib/pause.h", "INLINE void pause(void) { AT(pause); } /* the inner one */"),
        ("tree/lib/pause.h", "/* the outer one */"),
        ("tree/inner/a/a.c", "#include \"../lib/pause.h\"\nvoid start(void) { pause(); }"),
        ("tree/inner/b/b.c", "#include \"./../lib/pause.h\"\nvoid other(void) { pause(); }"),
    ]);
    let sources = "tree/inner/a/a.c tree/inner/a/../b/b.c";
    shop.build(THUMB, &format!("-g -fdebug-prefix-map=$PWD=/gone {sources} -o fw"));
    let files =
        shop.sample("fw", &["at_pause"]).json("prof report capture --elf fw --by file --json");
    assert_eq!(files["rows"][0]["name"], "/gone/tree/inner/lib/pause.h");
    assert_eq!(files["rows"][0]["self"], 2);
    let listing = shop.succeed("prof annotate pause capture --elf fw -d tree/inner").stdout;
    assert!(listing.contains("the inner one") && !listing.contains("the outer one"), "{listing}");
}
