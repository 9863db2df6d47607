//! The way in from reset, and from exceptions.

/// What `interrupt_entry` saves. The interrupted sp is just above it.
#[repr(C)]
pub struct TrapFrame {
    scratch: [u64; 20],
    pub fp: u64,
    pub lr: u64,
}

core::arch::global_asm!(
    r#"
    .text
    .global boot
    .type boot, %function
boot:
    .cfi_startproc
    .cfi_undefined x30
    ldr x0, =stack_top
    mov sp, x0
    adr x0, vectors
    msr vbar_el1, x0
    mov x29, #0
    bl {main}
    .cfi_endproc
    .size boot, . - boot

    .macro scratch operation
    \operation x0, x1, [sp]
    \operation x2, x3, [sp, #16]
    \operation x4, x5, [sp, #32]
    \operation x6, x7, [sp, #48]
    \operation x8, x9, [sp, #64]
    \operation x10, x11, [sp, #80]
    \operation x12, x13, [sp, #96]
    \operation x14, x15, [sp, #112]
    \operation x16, x17, [sp, #128]
    \operation x18, x19, [sp, #144]
    \operation x29, x30, [sp, #160]
    .endm

    // Of the sixteen vectors only the sixth is expected: an IRQ from this level.
    .balign 2048
vectors:
    .rept 5
    b {unexpected}
    .balign 128
    .endr
    b interrupt_entry
    .rept 10
    .balign 128
    b {unexpected}
    .endr

    .type interrupt_entry, %function
interrupt_entry:
    .cfi_startproc
    .cfi_undefined x30
    sub sp, sp, #{size}
    scratch stp
    mov x0, sp
    bl {interrupt}
    scratch ldp
    add sp, sp, #{size}
    eret
    .cfi_endproc
    .size interrupt_entry, . - interrupt_entry
"#,
    main = sym crate::main,
    interrupt = sym crate::interrupt,
    unexpected = sym unexpected_exception,
    size = const size_of::<TrapFrame>(),
);

extern "C" fn unexpected_exception() -> ! {
    use aarch64_cpu::registers::{ELR_EL1, ESR_EL1, Readable};
    panic!("exception {:#x} at {:#x}", ESR_EL1.get(), ELR_EL1.get());
}
