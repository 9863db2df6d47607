.section .start, "ax"
.global _start
_start:
    ldr x0, =stack_top
    mov sp, x0
    adr x0, vectors
    msr vbar_el1, x0
    mov x19, #0
    mov x29, #0
rounds:
1:  mov x0, x19
    bl round
    add x19, x19, #1
    b 1b
.ltorg

.balign 0x800
vectors:
.skip 0x200
// The trap's caller treats it as a call, so the other registers need not be saved.
trap_entry:
    stp x29, x30, [sp, #-32]!
    mrs x9, elr_el1
    str x9, [sp, #16]
    bl on_trap
    ldr x9, [sp, #16]
    msr elr_el1, x9
    ldp x29, x30, [sp], #32
    eret

.text
.global take_trap
.type take_trap, %function
take_trap:
    svc #0
    ret
.size take_trap, . - take_trap
