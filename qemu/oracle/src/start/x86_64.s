.section .start, "ax"
// A program for the x86_64 guest, which samples every instruction while the trap flag is set.
.global _start
_start:
    xor ebp, ebp
    xor ebx, ebx
    pushfq
    bts qword ptr [rsp], 8
    popfq
2:  mov edi, ebx
    call round
    inc ebx
    cmp ebx, {rounds}
    jne 2b
    pushfq
    btr qword ptr [rsp], 8
    popfq
    mov edi, {finish}
    mov eax, {system_call}
    syscall
    xor edi, edi
    mov eax, 231 // exit_group
    syscall

.text
.global take_trap
.type take_trap, @function
take_trap:
    mov esi, edi
    mov edi, {run_shapes}
    mov eax, {system_call}
    syscall
    ret
.size take_trap, . - take_trap
