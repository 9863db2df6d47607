//! Assembly in which `yes` and `no` mark the instructions of which a query must and must not hold.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};

use super::Analysis;
use super::decode::{Code, Role};
use super::machine::Machine;
use crate::binary::symbols::Image;

const X86_64: &[&str] = &["gcc"];
const I686: &[&str] = &["gcc", "-m32"];
const THUMB: &[&str] = &["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m3"];
const A32: &[&str] = &["arm-none-eabi-gcc", "-marm", "-mcpu=cortex-a15"];
const RISCV: &[&str] = &["riscv64-unknown-elf-gcc"];

/// The marks are absolute symbols, so that the code has no labels but its own.
const MACROS: &str = r"
    .macro yes; .set yes\@, . - _start; .endm
    .macro no; .set no\@, . - _start; .endm
    .macro function name; .type \name, %function; \name:; .endm
    .macro end name; .size \name, . - \name; .endm
    .global _start; _start:
";

fn check(query: fn(&Analysis, u64) -> bool, gcc: &[&str], source: &str) {
    let directory = tempfile::tempdir().unwrap();
    let (path, elf) = (directory.path().join("marked.s"), directory.path().join("elf"));
    let syntax = if gcc == THUMB { ".syntax unified; .thumb" } else { "" };
    fs::write(&path, format!("{syntax}{MACROS}{source}\n")).unwrap();
    let mut command = Command::new(gcc[0]);
    command.args(&gcc[1..]).args(["-nostdlib", "-static", "-o"]).args([&elf, &path]);
    assert!(command.status().unwrap_or_else(|_| panic!("this test needs {}", gcc[0])).success());
    let image = Image::open(&elf).unwrap();
    let (analysis, start) = (Analysis::of(&image).unwrap(), image.address_of("_start").unwrap());
    let mut checked = 0;
    for symbol in image.elf().unwrap().symbols() {
        let name = symbol.name().unwrap();
        if let mark @ ("yes" | "no") = name.trim_end_matches(char::is_numeric) {
            let offset = symbol.address();
            assert_eq!(query(&analysis, start + offset), mark == "yes", "{gcc:?} at {offset:#x}");
            checked += 1;
        }
    }
    assert_eq!(checked, source.matches("yes;").count() + source.matches("no;").count());
}

#[test]
fn held_back_interrupt_lands_just_after_the_unmasking() {
    let follows_unmask = |analysis: &Analysis, at| analysis.follows_unmask(at, false);
    let x86 = "
        no; sti; yes; inc %eax; yes; inc %eax; yes; inc %eax; no; popf; yes; inc %eax
        inc %eax; inc %eax; cli; no; sti; hlt; no; call enable; yes; inc %eax; inc %eax
        call tail; yes; inc %eax; inc %eax; call other; no; sti; call work; no; ud2
        function enable; sti; ret; end enable
        function tail; jmp enable; end tail
        function other; no; ret; end other
        function work; yes; inc %eax; inc %eax; no; ret; end work";
    check(follows_unmask, X86_64, x86);
    check(follows_unmask, I686, x86);
    let riscv = "
        .option norelax
        csrr a0, sstatus; no; csrci mstatus, 8; no; csrw sstatus, zero; no; csrs mtvec, a0
        no; csrsi mstatus, 8; yes; nop; nop; nop; no; csrs sstatus, a0; yes; wfi
        no; call write; yes; nop; no; unimp
        function write; no; csrw sstatus, a5; yes; nop; yes; ret; end write";
    check(follows_unmask, RISCV, riscv);
    let thumb = "
        cpsid i; no; cpsie i; yes; nop; nop; yes; nop; no; movs r0, #0xa0; msr basepri, r0
        no; msr basepri_max, r1; no; movs r0, #0; msr basepri, r0; dsb; isb; yes; nop
        no; bl restore; yes; nop; nop; no; udf 0
        function restore; msr primask, r0; yes; bx lr; end restore";
    check(follows_unmask, THUMB, thumb);
    let above_basepri = "movs r0, #0; msr basepri, r0; no; nop; no; cpsie i; yes; nop; udf 0";
    check(|analysis, at| analysis.follows_unmask(at, true), THUMB, above_basepri);
    let a32 = "
        cpsid i; no; cpsie i; yes; nop; nop; nop; no; msr cpsr_f, r0; no; msr cpsr_c, r0
        bxeq lr; yes; isb; yes; nop; no; udf 0";
    check(follows_unmask, A32, a32);
}

#[test]
fn aarch64_instructions_have_their_roles() {
    for (text, word, role) in [
        ("msr daifclr, #2", 0xd503_42ff_u32, Role::Unmask),
        ("msr daifclr, #8", 0xd503_48ff, Role::None),
        ("msr daifset, #2", 0xd503_42df, Role::None),
        ("msr daif, x3", 0xd51b_4223, Role::Unmask),
        ("mrs x3, daif", 0xd53b_4223, Role::None),
        ("msr icc_pmr_el1, x1", 0xd518_4601, Role::Unmask),
        ("isb", 0xd503_3fdf, Role::Barrier),
        ("wfi", 0xd503_207f, Role::Wait),
    ] {
        let bytes = &word.to_le_bytes();
        let code = Code { machine: Machine::Aarch64, start: 0, bytes, has_zcmp: false };
        assert_eq!(code.decode(0).unwrap().role, role, "{text}");
    }
}

#[test]
fn context_switch_is_told_from_other_moves_of_the_stack_pointer() {
    let x86_64 = "
        no; mov (%rdi), %rsp; jmp *%rax
        switch: yes; push %rbp; mov %rsp, (%rdi); mov %rsi, %rsp; pop %rbp; yes; ret
        after: no; ret
        preempt: yes; mov %rsp, %rdi; call after; mov %rax, %rsp; yes; iretq
        function variable; push %rbp; mov %rsp, %rbp; mov %rsp, %rbx; sub %rdi, %rsp
        mov %rsp, (%rsi); call after; no; mov %rbx, %rsp; leave; ret; leave; ret; end variable
        function schedule; .rept 200; inc %eax; .endr; no; jz 1f
        yes; mov %rsp, (%rdi); mov (%rsi), %rsp; yes; jz 1f; 1: no; ret; end schedule";
    check(Analysis::switches_stacks, X86_64, x86_64);
    let i686 = "
        no; ud2
        switch: yes; mov 4(%esp), %eax; mov 8(%esp), %edx; mov %esp, (%eax); mov %edx, %esp; ret
        aligned: lea 4(%esp), %ecx; and $-16, %esp; push %ecx; pop %ecx; no; lea -4(%ecx), %esp; ret";
    check(Analysis::switches_stacks, I686, i686);
    let riscv = "
        no; ld sp, 0(a0); jr a1
        swtch: yes; sd ra, 0(a0); sd sp, 8(a0); ld ra, 0(a1); ld sp, 8(a1); yes; ret
        kernelvec: no; addi sp, sp, -16; sd sp, 8(sp); ld sp, 8(sp); addi sp, sp, 16; sret";
    check(Analysis::switches_stacks, RISCV, riscv);
    let thumb = "
        no; msr psp, r0; bx r1
        function pendsv; yes; mrs r0, psp; bl choose; msr psp, r0; yes; bx lr; end pendsv
        function choose; no; mrs r0, psp; bx lr; end choose";
    check(Analysis::switches_stacks, THUMB, thumb);
}
