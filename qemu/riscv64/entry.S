    .cfi_sections .debug_frame

    .macro function name
    .balign 4
    .global \name
    .type \name, @function
\name:
    .cfi_startproc
    .endm

    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm

    .macro each_trap_register operation
    .set offset, 0
    .irp register, ra, s0, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    \operation \register, offset(sp)
    .set offset, offset + 8
    .endr
    .endm

    .macro each_task_register operation, task
    .set offset, 0
    .irp register, ra, sp, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    \operation \register, offset(\task)
    .set offset, offset + 8
    .endr
    .endm

    .section .boot, "ax"
function boot
    .cfi_undefined ra
    csrr a0, mhartid
    addi t0, a0, 1
    slli t0, t0, 14
    la sp, boot_stacks
    add sp, sp, t0
    la t0, trap_entry
    csrw mtvec, t0
    li s0, 0
    call main
end boot

    .text
function trap_entry
    addi sp, sp, -144
    each_trap_register sd
    csrr t0, mepc
    sd t0, 136(sp)
    mv a0, sp
    call trap
    each_trap_register ld
    addi sp, sp, 144
    mret
end trap_entry

/* switch_context(from, to). Half way through, the registers belong to neither task. */
function switch_context
    each_task_register sd, a0
    each_task_register ld, a1
    ret
end switch_context

/* The outermost frame of every task: calls s1. */
function task_entry
    .cfi_undefined ra
    jalr s1
    call task_exit
end task_entry

    .bss
    .balign 16
boot_stacks:
    .zero 2 << 14
