    .syntax unified
    .thumb
    .cfi_sections .debug_frame

    .macro function name
    .text
    .global \name
    .type \name, %function
\name:
    .cfi_startproc
    .endm

    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm

/* The outermost frame of every task: calls r0. */
function task_entry
    .cfi_undefined lr
    blx r0
    udf #0
end task_entry

function run_on_process_stack
    .cfi_undefined lr
    msr psp, r1
    movs r1, #2
    msr control, r1
    isb
    cpsie i
    b task_entry
end run_on_process_stack

/* Bit 4 of the exception return value is clear if the task has used the FPU. */
function pendsv_handler
    .cfi_undefined lr
    mrs r0, psp
    tst lr, #0x10
    it eq
    vstmdbeq r0!, {s16-s31}
    stmdb r0!, {r4-r11, lr}
    ldr r4, =current_task
    ldr r1, [r4]
    str r0, [r1]
    bl choose_task
    str r0, [r4]
    ldr r0, [r0]
    ldmia r0!, {r4-r11, lr}
    tst lr, #0x10
    it eq
    vldmiaeq r0!, {s16-s31}
    msr psp, r0
    bx lr
end pendsv_handler
