.section .start, "ax"
.global _start
_start:
    la sp, stack_top
    la t0, trap_entry
    csrw mtvec, t0
    li s0, 0
    li s1, 0
rounds:
1:  mv a0, s1
    call round
    addi s1, s1, 1
    j 1b

.text
.balign 4
// The trap's caller treats it as a call, so the other registers need not be saved.
trap_entry:
    addi sp, sp, -16
    sd ra, 0(sp)
    csrr t0, mepc
    sd t0, 8(sp)
    call on_trap
    ld t0, 8(sp)
    addi t0, t0, 4
    csrw mepc, t0
    ld ra, 0(sp)
    addi sp, sp, 16
    mret

.global take_trap
.type take_trap, @function
take_trap:
    ecall
    ret
.size take_trap, . - take_trap
