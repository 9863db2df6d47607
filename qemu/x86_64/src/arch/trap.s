# The way into the kernel and out again. It builds a TrapFrame and links it into the CPU's chain.
#
# A sample can arrive at any of these instructions, when the frame is not linked yet or any more.
# So `state` records, for each of them, where the interrupted context is: see `half_built_frame`.

.macro state value
.Lstate\@:
    .pushsection .rodata.trap_states, "a"
    .long .Lstate\@ - trap_code_start, \value
    .popsection
.endm

# From here on, the processor's own five words are this many bytes above rsp.
.macro at_depth bytes
    .set depth, \bytes
    state depth
.endm

.macro this_cpu_into_rax
    str eax
    lea rdx, [rip + {cpus} - {first_tss} * 8]
    lea rax, [rdx + rax * 8]
.endm

# No stub has a caller: what lies under it is found through its frame.
.macro begin name
.global \name
.type \name, @function
\name:
    .cfi_startproc
    .cfi_undefined rip
.endm

.macro end name
    .cfi_endproc
.size \name, . - \name
.endm

.pushsection .rodata.trap_states, "a"
.balign 4
.global trap_states_start
trap_states_start:
.popsection

.pushsection .text.trap, "ax"
.balign 64
.global trap_code_start
trap_code_start:

# One for each CPU, since nothing else tells them apart before a register is free.
begin system_call_entry
.set cpu, 0
.rept {max_cpus}
    .balign {system_call_stub_size}
    state {in_registers}
    mov [rip + {cpus} + cpu * {cpu_size} + {user_sp}], rsp
    state {sp_saved}
    mov rsp, [rip + {cpus} + cpu * {cpu_size} + {stack_top}]
    push {user_data}
    push qword ptr [rip + {cpus} + cpu * {cpu_size} + {user_sp}]
    push r11
    push {user_code}
    push rcx
    push {system_call}
    jmp trap_entry
    .set cpu, cpu + 1
.endr
end system_call_entry

.balign {vector_stub_size}
begin vector_entry
.set vector, 0
.rept {vectors}
    .balign {vector_stub_size}
    .if vector == 8 || (vector >= 10 && vector <= 14) || vector == 17 || vector == 21
        at_depth 8
        mov qword ptr [rsp], offset vector      # in place of the error code
    .else
        at_depth 0
        push offset vector
        at_depth 8
    .endif
    jmp trap_entry
    .set vector, vector + 1
.endr
end vector_entry

begin trap_entry
    at_depth 8
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
        push \register
        at_depth (depth+8)
    .endr
    this_cpu_into_rax
    push qword ptr [rax + {trap}]
    at_depth (depth+8)
    mov [rax + {trap}], rsp
    state {linked}
    xor ebp, ebp
    cld
    mov rdi, rsp
    call {dispatch}

.global trap_return
trap_return:
    mov rbp, [rsp + {rbp}]
    this_cpu_into_rax
    mov rdx, [rsp]
    mov [rax + {trap}], rdx
    at_depth depth
    .irp register, rdx, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
        pop \register
        at_depth (depth-8)
    .endr
    add rsp, 8
    at_depth 0
    iretq
end trap_entry

.global trap_code_end
trap_code_end:
.popsection

.pushsection .rodata.trap_states, "a"
.global trap_states_end
trap_states_end:
.popsection
