/* `f` is a handler whose last instruction calls `g`, so its return address is where `g` starts. */
    .syntax unified
    .thumb
    .cfi_sections .debug_frame
    .global f

    .type f, %function
f:
    .cfi_startproc
    push {r7, lr}
    .cfi_def_cfa_offset 8
    .cfi_offset r7, -8
    .cfi_offset lr, -4
    mov r7, sp
    .cfi_def_cfa_register r7
    .rept 4
    nop
    .endr
    bl g
    .cfi_endproc
    .size f, . - f

    .type g, %function
g:
    .cfi_startproc
    nop
    b g
    .cfi_endproc
    .size g, . - g
